use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;

use replica_fsm::{Assignment, BrokerId, TopicId, TopicName, TopicPartition};

use crate::planner::{Goal, Planner};
use crate::{BalancePlan, PlanError};

/// A cluster, as far as planning needs to know it.
#[derive(Clone, Debug, Default)]
pub struct ClusterLayout {
    pub(crate) live: BTreeMap<BrokerId, Option<String>>,
    pub(crate) drained: BTreeSet<BrokerId>,
    pub(crate) partitions: BTreeMap<TopicPartition, PartitionLayout>,
}

#[derive(Clone, Debug)]
pub(crate) struct PartitionLayout {
    pub(crate) topic_id: TopicId,
    /// Where any move that is under way will leave it.
    pub(crate) replicas: Assignment,
    pub(crate) is_moving: bool,
    pub(crate) is_led: bool,
}

impl ClusterLayout {
    /// Adds a live broker. One that holds replicas and is not added counts as down.
    pub fn add_broker(&mut self, id: BrokerId, rack: Option<&str>) {
        self.live.insert(id, rack.map(str::to_owned));
    }

    /// Notes that a broker, live or not, is to hold nothing.
    pub fn mark_drained(&mut self, id: BrokerId) {
        self.drained.insert(id);
    }

    /// Adds a partition. One that is moving counts where it will end up.
    pub fn add_partition(
        &mut self,
        partition: TopicPartition,
        topic_id: TopicId,
        assignment: &Assignment,
        is_led: bool,
    ) {
        let (replicas, is_moving) = (assignment.target(), assignment.is_moving());
        self.partitions
            .insert(partition, PartitionLayout { topic_id, replicas, is_moving, is_led });
    }

    /// Whether the broker is live, is drained or has a replica. No other can be drained.
    pub fn knows(&self, id: BrokerId) -> bool {
        self.live.contains_key(&id)
            || self.drained.contains(&id)
            || self.partitions.values().any(|placed| placed.replicas.contains(id))
    }

    /// Plans to even out replicas and leaders, to mend rack spread, and to empty drained brokers.
    ///
    /// Partitions that are moving, have no leader, or keep a replica that is down are left alone.
    pub fn rebalance(&self) -> Result<BalancePlan, PlanError> {
        Planner::new(self, Goal::Rebalance)?.plan()
    }

    /// Plans to empty `brokers`, and moves no replica that is not on a drained broker.
    pub fn drain(
        &self,
        brokers: impl IntoIterator<Item = BrokerId>,
    ) -> Result<BalancePlan, PlanError> {
        Planner::new(self, Goal::Drain(brokers.into_iter().collect()))?.plan()
    }

    /// Plans to give each partition of `topic` `factor` replicas, and moves nothing else.
    ///
    /// Raising keeps every replica, and adds by racks and then on the emptiest broker. Lowering
    /// drops replicas that are down, then drained ones, and then followers by rack crowding and the
    /// fullest broker. So the preferred leader stays unless it is down or drained.
    pub fn set_replication_factor(
        &self,
        topic: &TopicName,
        factor: NonZeroU16,
    ) -> Result<BalancePlan, PlanError> {
        Planner::new(self, Goal::Rebalance)?.resize(topic, factor.get().into())
    }
}
