//! A demo topic of one partition, and the records that it must hold.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use cluster::{BrokerId, NewTopic, Offset, PartitionInfo, TopicPartition};
use replica_log::Client;
use znodes::Key;

use super::nodes::DemoNodes;
use super::note;

const RECORDS_PER_WRITE: usize = 100;

pub(super) struct Topic {
    partition: TopicPartition,
    allows_unclean_election: bool,
    /// Each acknowledged record, but for those that a recorded unclean election accounts for.
    owed: BTreeMap<Offset, Vec<u8>>,
    acknowledged: usize,
}

impl Topic {
    pub(super) fn new(name: &str, allows_unclean_election: bool) -> Result<Self> {
        let partition = TopicPartition::new(name.parse()?, 0);
        Ok(Self { partition, allows_unclean_election, owed: BTreeMap::new(), acknowledged: 0 })
    }

    pub(super) async fn create(&self, nodes: &DemoNodes, replicas: [i32; 3]) -> Result<()> {
        let topic = NewTopic::explicit(self.name(), [replicas])
            // In the demo the last replica in sync writes alone, which the default refuses.
            .config("min.insync.replicas", 1)
            .config("unclean.leader.election.enable", self.allows_unclean_election);
        nodes.cluster.admin().await?.create_topic(topic).await?;
        Ok(())
    }

    pub(super) fn info(&self, nodes: &DemoNodes) -> Result<PartitionInfo> {
        let info = nodes.any_node()?.metadata().partition(&self.partition).cloned();
        info.with_context(|| format!("{} is gone", self.partition))
    }

    /// Waits for this leader and this ISR, in any order, and prints what the store then holds.
    pub(super) async fn expect_state(
        &self,
        nodes: &DemoNodes,
        leader: Option<i32>,
        isr: &[i32],
    ) -> Result<()> {
        let is_expected = |info: &PartitionInfo| {
            info.leader == leader.map(BrokerId)
                && info.isr.len() == isr.len()
                && info.isr.iter().all(|id| isr.contains(&id.0))
        };
        let node = nodes.any_node()?;
        node.metadata_where(|it| it.partition(&self.partition).is_some_and(is_expected)).await?;
        nodes.show(Key::State(self.partition.clone())).await.map(drop)
    }

    /// Writes more records at `acks=all`.
    pub(super) async fn write(&mut self, nodes: &DemoNodes) -> Result<()> {
        let numbers = (self.acknowledged..).take(RECORDS_PER_WRITE);
        let values: Vec<_> =
            numbers.map(|number| format!("record {number}").into_bytes()).collect();
        let first = self.client(nodes).await?.produce(self.partition.partition, &values).await?;
        self.acknowledged += values.len();
        self.owed.extend((first.0..).map(Offset).zip(values));
        Ok(())
    }

    /// Stops expecting the records from `log_end` on, of which there must be some.
    pub(super) fn expect_loss_from(&mut self, log_end: Offset) -> Result<()> {
        let lost = self.owed.split_off(&log_end);
        ensure!(!lost.is_empty(), "a log that ends at {log_end} should have lacked records");
        Ok(())
    }

    /// Checks that the log holds just the expected records, each at its offset.
    pub(super) async fn expect_records(&self, nodes: &DemoNodes) -> Result<()> {
        let records = self.client(nodes).await?.read(self.partition.partition, 0).await?;
        let found = records.iter().map(|it| (it.offset, it.value.as_deref()));
        let owed = self.owed.iter().map(|(offset, value)| (*offset, Some(&value[..])));
        let (name, read, acknowledged) = (self.name(), records.len(), self.acknowledged);
        ensure!(
            found.eq(owed),
            "`{name}` holds {read} records, and not the {} owed",
            self.owed.len()
        );
        let lost = match acknowledged - read {
            0 => "none lost".to_owned(),
            lost => format!("{lost} lost, just those past the recorded log end"),
        };
        note(format_args!(
            "{name}: {acknowledged} records acknowledged at acks=all, {read} read back, {lost}"
        ))
    }

    async fn client(&self, nodes: &DemoNodes) -> Result<Client> {
        Ok(Client::new(nodes.cluster.router().await?.topic(self.name()).await?))
    }

    fn name(&self) -> &str {
        self.partition.topic.as_str()
    }
}
