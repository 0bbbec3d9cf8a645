//! The topics of a cluster, the same for every peer.

use anyhow::Result;
use coord_api::Op;
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, ControllerEpoch, LeaderAndIsr, LeaderEpoch, Member,
    Placement, TopicId, TopicName, TopicPartition,
};
use znodes::{Key, StateZnode, TopicZnode};

use crate::figures::{Size, Topics};

pub(crate) const REPLICAS: usize = 3;

/// The broker that fails.
pub(crate) const VICTIM: BrokerId = BrokerId(0);

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    pub(crate) name: TopicName,
    pub(crate) id: TopicId,
    pub(crate) assignments: Vec<Assignment>,
}

impl Size {
    /// Three brokers are also their cluster's controllers, and keep every default timeout.
    pub(crate) fn is_all_in_one(self) -> bool {
        self.brokers == REPLICAS
    }

    pub(crate) fn broker_ids(self) -> impl Iterator<Item = BrokerId> {
        (0..).map(BrokerId).take(self.brokers)
    }

    pub(crate) fn topics(self) -> Result<Vec<Topic>> {
        let topic = |(number, first)| {
            let count = self.partitions_per_topic().min(self.partitions - first);
            self.spread(&format!("topic-{number}"), count, number)
        };
        (0..self.partitions).step_by(self.partitions_per_topic()).enumerate().map(topic).collect()
    }

    fn partitions_per_topic(self) -> usize {
        match self.topics {
            Topics::Thousands => 1000,
            Topics::One => self.partitions,
            Topics::Tens => 10,
        }
    }

    /// What the scenario of topic creation adds: one topic, a tenth as large as all the others.
    pub(crate) fn new_topic(self, serial: usize) -> Result<Topic> {
        self.spread(&format!("new-{serial}"), self.partitions / 10, serial)
    }

    fn spread(self, name: &str, count: usize, shift: usize) -> Result<Topic> {
        let placement = Placement::new(self.broker_ids().map(|id| (id, None)), REPLICAS)?;
        Topic::new(name, placement.place(count, shift * self.partitions_per_topic(), shift))
    }
}

impl Topic {
    fn new(name: &str, assignments: Vec<Assignment>) -> Result<Self> {
        let bits = name.bytes().fold(1_u128, |bits, byte| bits << 8 | u128::from(byte));
        Ok(Self { name: name.parse()?, id: TopicId::from_random(bits), assignments })
    }

    /// One partition on one broker. Once it is led, a new controller has proved that it serves.
    pub(crate) fn probe(serial: usize) -> Result<Self> {
        Self::new(&format!("probe-{serial}"), vec![Assignment::new([BrokerId(VICTIM.0 + 1)])?])
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = (TopicPartition, &Assignment)> {
        (0..).map(|index| TopicPartition::new(self.name.clone(), index)).zip(&self.assignments)
    }

    pub(crate) fn znode(&self) -> Op {
        let znode = TopicZnode::new(self.id, self.assignments.clone());
        Op::create(Key::Topic(self.name.clone()).path(), znode.encode())
    }

    /// Creates the states that a first controller would, for the partitions that are `wanted`.
    pub(crate) fn states(
        &self,
        wanted: impl Fn(&Assignment) -> bool,
        epoch_of: impl Fn(BrokerId) -> BrokerEpoch,
    ) -> impl Iterator<Item = Op> {
        self.partitions().filter(move |(_, it)| wanted(it)).map(move |(partition, assignment)| {
            let isr = assignment.replicas().iter().map(|&id| Member { id, epoch: epoch_of(id) });
            let state =
                LeaderAndIsr::new(Some(assignment.preferred()), LeaderEpoch(0), isr.collect());
            let mut znode = StateZnode::new(state, ControllerEpoch(1));
            znode.topic_id = Some(self.id);
            Op::create(Key::State(partition).path(), znode.encode())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_victim_has_its_fair_share() {
        let topics = Size::new(12_500, 10).topics().unwrap();
        let all: Vec<_> = topics.iter().flat_map(|topic| &topic.assignments).collect();
        assert_eq!(all.len(), 12_500);
        assert_eq!(all.iter().filter(|it| it.preferred() == VICTIM).count(), 1250);
        assert_eq!(all.iter().filter(|it| it.contains(VICTIM)).count(), 3750);
        assert_eq!(topics.iter().map(|topic| topic.id).collect::<BTreeSet<_>>().len(), 13);
    }
}
