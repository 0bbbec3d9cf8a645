//! All that a duty or a request may read.

use controller_proto::topic_config::MinIsr;
use controller_proto::{PartitionInfo, Shortage};
use replica_fsm::BrokerId;

use crate::brokers::BrokerManager;
use crate::catalog::Catalog;
use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::{Partition, Replica, Topic};
use crate::env::Env;
use crate::partitions::decider::Decider;
use crate::partitions::dirty::DirtyPartitions;
use crate::partitions::elections::Elections;
use crate::rounds::stale::StaleZnodes;
use crate::space::{BULK_PERCENT, ITEM_BYTES, SpaceBudget};
use crate::topics::{TopicManager, deletion};

/// The controller's copy of the store, and the work that is pending on it. What is stored changes
/// here only after a read, or after a write that has landed.
///
/// Each field has private state. Only the term holds the context mutably.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub(crate) env: Env,
    pub(crate) brokers: BrokerManager,
    pub(crate) topics: TopicManager,
    pub(crate) elections: Elections,
    pub(crate) dirty: DirtyPartitions,
    pub(crate) stale: StaleZnodes,
    pub(crate) space: SpaceBudget,
}

impl Context {
    pub(crate) fn new(env: Env) -> Self {
        let (brokers, topics, elections, dirty, stale, space) = Default::default();
        Self { env, brokers, topics, elections, dirty, stale, space }
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        self.topics.catalog()
    }

    pub(crate) fn decider(&self) -> Decider<'_> {
        let Self { env, brokers, topics, elections, .. } = self;
        Decider { env, brokers, catalog: topics.catalog(), elections }
    }

    /// The brokers that have been assigned a replica, and are not registered. One may come twice.
    pub(crate) fn absent_brokers(&self) -> Vec<BrokerId> {
        let is_absent = |id: &BrokerId| self.brokers.node(*id).is_none();
        let catalog = self.catalog();
        let known = catalog.hosts().filter(is_absent).filter(|&id| catalog.is_assigned(id));
        self.topics.replicas_without_id().filter(is_absent).chain(known).collect()
    }

    /// Why the store has no room for `items` more moves or partitions, beside the `planned` bytes of
    /// this round.
    pub(crate) fn shortage(&self, planned: u64, items: usize) -> Option<Shortage> {
        self.space.shortage(BULK_PERCENT, planned, items as u64 * ITEM_BYTES)
    }

    /// The least ISR that may commit. Brokers that enforce their own are taken to have our setting.
    pub(crate) fn min_isr(&self, topic: &Topic, partition: &Partition) -> u16 {
        if let Some(state) = partition.state()
            && self.env.capabilities().takes_min_isr
        {
            return state.min_isr;
        }
        let factor = partition.assignment.replication_factor();
        let setting = match topic.overrides.min_isr {
            MinIsr::Set(least) => least,
            MinIsr::Unset | MinIsr::Unreadable => {
                self.env.settings.least_isr(self.brokers.hold_records(), factor)
            }
        };
        // Kafka's brokers count the replicas that a move is adding.
        setting.min(partition.assignment.replicas().len().try_into().unwrap_or(u16::MAX))
    }

    /// The partition as brokers are told of it, but with the minimum ISR that they enforce.
    pub(crate) fn info(
        &self,
        key: PartitionKey,
        topic: &Topic,
        partition: &Partition,
    ) -> PartitionInfo {
        let mut info = topic.info(key, partition);
        info.min_isr = self.min_isr(topic, partition);
        info
    }

    /// What the topic's deletion still has to hear of.
    pub(crate) fn awaited_replicas<'a>(
        &'a self,
        topic: &'a Topic,
    ) -> impl Iterator<Item = &'a Replica> {
        deletion::awaited_replicas(&self.env, &self.brokers, topic)
    }

    /// A copy that shares all that is large, without the work in hand.
    pub(crate) fn snapshot(&self) -> Self {
        let Self { env, brokers, topics, elections, .. } = self;
        let (brokers, topics, elections) = (brokers.clone(), topics.clone(), elections.clone());
        Self { brokers, topics, elections, ..Self::new(env.clone()) }
    }
}
