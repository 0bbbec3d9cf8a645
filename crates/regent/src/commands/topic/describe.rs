//! `regent topic describe`

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use cluster::{
    Admin, BrokerId, ErrorCode, LeaderEpoch, Metadata, Offset, PartitionIndex, PartitionInfo,
    TopicId, TopicMetadata, TopicName,
};
use derive_more::Display;
use futures_util::{TryStreamExt, stream};
use itertools::Itertools;
use serde::Serialize;

use super::find;
use super::replica_logs::{self, ReplicaLog, ReplicaLogs};
use crate::client::{Client, complete_metadata};
use crate::output::{Joined, Safe, Table, counted};

/// Each topic's settings take a request of their own.
const REQUESTS_AT_ONCE: usize = 8;

#[derive(Debug, clap::Args)]
pub(super) struct Describe {
    /// Only this topic
    #[arg(long)]
    topic: Option<TopicName>,
    /// Only partitions with a replica out of sync
    #[arg(long)]
    under_replicated_partitions: bool,
    /// Only partitions without a leader
    #[arg(long)]
    unavailable_partitions: bool,
    /// Only partitions without a leader, or with too few replicas in sync to commit a write
    #[arg(long)]
    under_min_isr_partitions: bool,
}

#[derive(Debug, Display, Serialize)]
#[display("{}", topics.iter().format("\n"))]
pub(super) struct Description {
    topics: Vec<Topic>,
}

#[derive(Debug, Serialize)]
struct Topic {
    name: TopicName,
    id: TopicId,
    partition_count: usize,
    replication_factor: usize,
    /// `None` while there is no controller to ask.
    config: Option<BTreeMap<String, String>>,
    /// Those of `config` that have no effect.
    ignored_config: Vec<String>,
    partitions: Vec<Partition>,
}

#[derive(Debug, Serialize)]
#[expect(clippy::struct_field_names, reason = "Kafka's JSON calls the number `partition`")]
struct Partition {
    partition: PartitionIndex,
    leader: Option<BrokerId>,
    leader_epoch: LeaderEpoch,
    replicas: Vec<BrokerId>,
    isr: Vec<BrokerId>,
    min_isr: u16,
    eligible: Vec<BrokerId>,
    offline: Vec<BrokerId>,
    adding: Vec<BrokerId>,
    removing: Vec<BrokerId>,
    last_unclean_election: Option<UncleanElection>,
    /// One for each of `replicas`.
    logs: Vec<ReplicaLog>,
}

#[derive(Debug, Serialize)]
struct UncleanElection {
    leader_epoch: LeaderEpoch,
    log_end: Option<Offset>,
}

impl Describe {
    pub(super) async fn run(self, client: &Client) -> Result<Description> {
        let admin = client.connect().await?;
        let metadata = complete_metadata(&admin).await?;
        let chosen = match &self.topic {
            Some(name) => vec![(name, find(&metadata, name)?)],
            None => metadata.topics.iter().map(|(name, topic)| (name, &**topic)).collect(),
        };
        let partitions = chosen.iter().flat_map(|(_, topic)| &topic.partitions);
        let shown: Vec<_> = partitions.filter(|info| self.shows(info, &metadata)).collect();
        let logs = ReplicaLogs::fetch(&admin, &metadata, shown).await;
        let describe = |(name, topic)| self.describe(name, topic, &metadata, &logs);
        let mut topics: Vec<_> = chosen.into_iter().map(describe).collect();
        topics.retain(|topic| !topic.partitions.is_empty());
        if metadata.controller.is_some() {
            stream::iter(topics.iter_mut().map(Ok))
                .try_for_each_concurrent(REQUESTS_AT_ONCE, |topic| topic.fetch_config(&admin))
                .await?;
        }
        Ok(Description { topics })
    }

    fn describe(
        &self,
        name: &TopicName,
        topic: &TopicMetadata,
        metadata: &Metadata,
        logs: &ReplicaLogs,
    ) -> Topic {
        let first = topic.partitions.first();
        let shown = topic.partitions.iter().filter(|info| self.shows(info, metadata));
        Topic {
            name: name.clone(),
            id: topic.id,
            partition_count: topic.partitions.len(),
            replication_factor: first.map_or(0, |info| info.assignment.replication_factor()),
            config: None,
            ignored_config: Vec::new(),
            partitions: shown.map(|info| Partition::of(info, metadata, logs)).collect(),
        }
    }

    /// As in Kafka, several filters show what any of them would.
    fn shows(&self, info: &PartitionInfo, metadata: &Metadata) -> bool {
        let conditions = metadata.conditions(info, &[]);
        let filters = [
            self.under_replicated_partitions.then_some(conditions.under_replicated),
            self.unavailable_partitions.then_some(conditions.offline),
            self.under_min_isr_partitions.then_some(conditions.under_min_isr),
        ];
        filters.contains(&Some(true)) || filters.iter().all(Option::is_none)
    }
}

impl Topic {
    async fn fetch_config(&mut self, admin: &Admin) -> Result<()> {
        let entries = match admin.topic_config(self.name.as_str()).await {
            // It has been deleted meanwhile, which must not hide the other topics.
            Err(error) if error.code() == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => return Ok(()),
            entries => {
                entries.with_context(|| format!("cannot read `{}`'s settings", self.name))?
            }
        };
        let ignored = entries.iter().filter(|entry| entry.is_ignored);
        self.ignored_config = ignored.map(|entry| entry.name.clone()).collect();
        let own = entries.into_iter().filter(|entry| !entry.is_default);
        self.config = Some(own.map(|entry| (entry.name, entry.value)).collect());
        Ok(())
    }
}

impl Partition {
    fn of(info: &PartitionInfo, metadata: &Metadata, logs: &ReplicaLogs) -> Self {
        let replicas = info.assignment.replicas();
        let is_offline = |id: &BrokerId| info.failed.contains(id) || metadata.node(*id).is_none();
        Self {
            partition: info.partition.partition,
            leader: info.leader,
            leader_epoch: info.leader_epoch,
            replicas: replicas.to_vec(),
            isr: info.isr.to_vec(),
            min_isr: info.min_isr,
            eligible: info.eligible.to_vec(),
            offline: replicas.iter().copied().filter(is_offline).collect(),
            adding: info.assignment.adding().to_vec(),
            removing: info.assignment.removing().to_vec(),
            last_unclean_election: info
                .last_unclean
                .map(|it| UncleanElection { leader_epoch: it.leader_epoch, log_end: it.log_end }),
            logs: logs.of(info),
        }
    }

    /// What is out of the ordinary.
    fn notes(&self) -> String {
        let lists = [
            ("offline", &self.offline),
            ("eligible", &self.eligible),
            ("adding", &self.adding),
            ("removing", &self.removing),
        ];
        let lists = lists.into_iter().filter(|(_, ids)| !ids.is_empty());
        let mut notes: Vec<_> =
            lists.map(|(label, ids)| format!("{label} {}", Joined(ids))).collect();
        if let Some(UncleanElection { leader_epoch, .. }) = self.last_unclean_election {
            notes.push(format!("unclean election at epoch {leader_epoch}"));
        }
        notes.join("; ")
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, id, replication_factor, .. } = self;
        let partitions = counted(self.partition_count, "partition");
        writeln!(
            f,
            "Topic {name}: {partitions}, replication factor {replication_factor}, id {id}"
        )?;
        for (key, value) in self.config.iter().flatten() {
            let note = if self.ignored_config.contains(key) { " (no effect)" } else { "" };
            writeln!(f, "  {}={}{note}", Safe(key), Safe(value))?;
        }
        let has_logs = self.partitions.iter().flat_map(|it| &it.logs).any(ReplicaLog::is_known);
        let [size, lag] = if has_logs { ["SIZE", "LAG"] } else { [""; 2] };
        let mut table =
            Table::new(["PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", size, lag, ""]);
        for it in &self.partitions {
            let (leader, replicas, isr) =
                (Joined(it.leader), Joined(&it.replicas), Joined(&it.isr));
            let [size, lag] =
                if has_logs { replica_logs::cells(&it.logs) } else { Default::default() };
            let (epoch, notes) = (it.leader_epoch, it.notes());
            table.row([&it.partition, &leader, &epoch, &replicas, &isr, &size, &lag, &notes]);
        }
        table.fmt(f)
    }
}
