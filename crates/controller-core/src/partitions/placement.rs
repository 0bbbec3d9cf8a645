//! Which of a partition's replicas the controller may replace of its own accord.

use controller_proto::Chore;
use replica_fsm::{Assignment, BrokerId, BrokerIds, Fitness};

use super::decider::Decider;
use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::{Partition, Topic};

impl Decider<'_> {
    /// Whether the partition moves as soon as a broker goes, as it has no records to wait for.
    pub(crate) fn follows_nodes(self, key: PartitionKey, topic: &Topic) -> bool {
        self.brokers.hold_no_records(self.env) && topic.is_balanced(key.index)
    }

    /// Whether the partition is not led by its preferred replica, which could take over once in sync.
    /// One that follows the nodes spares no flapping broker, or its move would be planned again.
    pub(crate) fn awaits_preferred(
        self,
        key: PartitionKey,
        topic: &Topic,
        partition: &Partition,
    ) -> bool {
        let first = partition.assignment.preferred();
        partition.leader() != Some(first)
            && self.brokers.is_live(first)
            && !self.brokers.is_in_maintenance(first)
            && !partition.replica(first).is_some_and(|replica| replica.failed)
            && (!self.brokers.is_flapping(first) || self.follows_nodes(key, topic))
    }

    /// Whether repair is to replace the partition's replica on `broker`.
    pub(crate) fn is_to_be_replaced(
        self,
        key: PartitionKey,
        topic: &Topic,
        broker: BrokerId,
    ) -> bool {
        // Where there are other replicas, a demotion has already moved the leadership.
        let is_alone = || topic.partitions[key.position()].assignment.replication_factor() == 1;
        let is_going = self.brokers.get(broker).is_none_or(|it| {
            it.leaving || it.in_maintenance || (it.fitness == Fitness::Demoted && is_alone())
        });
        is_going
            && self.brokers.is_on(self.env, Chore::Repair)
            && (self.follows_nodes(key, topic) || self.brokers.is_lost(self.env, broker))
    }

    /// Whether a broker that is given the partition may lead it without having been in its ISR. A topic
    /// that forbids unclean election says that its replicas know something, records or not.
    pub(crate) fn needs_no_copy(
        self,
        key: PartitionKey,
        topic: &Topic,
        partition: &Partition,
    ) -> bool {
        let (env, brokers) = (self.env, self.brokers);
        let is_automatic = || {
            let is_on = brokers.is_on(env, Chore::Repair) || brokers.is_on(env, Chore::Balance);
            (is_on && topic.is_balanced(key.index))
                || partition.assignment.replicas().iter().any(|&id| brokers.is_lost(env, id))
        };
        brokers.hold_no_records(env)
            && topic.overrides.unclean.unwrap_or(env.settings.allows_unclean(false))
            && is_automatic()
    }

    /// Whether a new replica could get in sync.
    pub(crate) fn can_copy(self, key: PartitionKey, topic: &Topic, partition: &Partition) -> bool {
        self.brokers.is_led(partition) || self.needs_no_copy(key, topic, partition)
    }

    /// See [`Facts::successors`](replica_fsm::Facts::successors). A leader that stays adds the new
    /// replicas to its ISR as ever.
    pub(super) fn successors(
        self,
        key: PartitionKey,
        topic: &Topic,
        partition: &Partition,
        assignment: &Assignment,
    ) -> BrokerIds {
        let moving = if assignment.is_moving() { assignment } else { &partition.assignment };
        if !moving.is_moving() || !self.needs_no_copy(key, topic, partition) {
            return BrokerIds::new();
        }
        let is_kept = |id| assignment.contains(id) && !assignment.removing().contains(&id);
        if self.brokers.is_led(partition) && partition.leader().is_some_and(is_kept) {
            return BrokerIds::new();
        }
        moving.adding().iter().copied().filter(|&id| is_kept(id)).collect()
    }
}
