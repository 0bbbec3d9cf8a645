//! Counts that follow each change of the context, so that reading them costs nothing.

use super::Term;
use super::context::{Partition, Topic};
use super::hold::HoldCause;
use crate::ClusterStats;

/// Its fields are those of [`ClusterStats`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    topics_to_delete: usize,
    partitions: usize,
    never_led: usize,
    pub(super) offline: usize,
    pub(super) not_preferred: usize,
}

impl Counts {
    pub(super) fn add(&mut self, partition: &Partition) {
        self.concerned(partition).for_each(|count| *count += 1);
    }

    pub(super) fn remove(&mut self, partition: &Partition) {
        self.concerned(partition).for_each(|count| *count -= 1);
    }

    pub(super) fn deletion_began(&mut self, topic: &Topic) {
        topic.partitions.iter().for_each(|partition| self.remove(partition));
        self.topics_to_delete += 1;
    }

    pub(super) fn remove_topic(&mut self, topic: &Topic) {
        if !topic.deleting {
            self.deletion_began(topic);
        }
        self.topics_to_delete -= 1;
    }

    fn concerned(&mut self, partition: &Partition) -> impl Iterator<Item = &mut usize> {
        let (state, preferred) = (partition.state(), partition.assignment.preferred());
        let is_not_preferred = state.is_some_and(|state| {
            state.leader != Some(preferred)
                && (!partition.assignment.adding().contains(&preferred)
                    || state.member(preferred).is_some())
        });
        let counts = [
            (&mut self.partitions, true),
            (&mut self.never_led, state.is_none()),
            (&mut self.offline, state.is_some_and(|state| state.leader.is_none())),
            (&mut self.not_preferred, is_not_preferred),
        ];
        counts.into_iter().filter_map(|(count, applies)| applies.then_some(count))
    }
}

impl Term {
    pub(crate) fn stats(&self) -> ClusterStats {
        if !self.is_loaded() {
            return ClusterStats {
                is_controller: self.mandate.is_some(),
                ..ClusterStats::default()
            };
        }
        let Counts { topics_to_delete, partitions, never_led, offline, not_preferred } =
            self.context.counts;
        ClusterStats {
            is_controller: true,
            is_braked: self.duties.holds.get(HoldCause::Brake).is_some(),
            brokers: self.context.brokers.len(),
            flapping_brokers: self.duties.holds.flapping_brokers(),
            topics: self.context.topics.len(),
            topics_to_delete,
            partitions,
            never_led,
            offline,
            not_preferred,
        }
    }
}
