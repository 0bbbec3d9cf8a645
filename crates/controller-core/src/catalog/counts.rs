//! Counts that follow each change of the catalog, so that reading them costs nothing.

use super::topic::{Partition, Topic};

/// Its fields are those of [`ClusterStats`](controller_proto::ClusterStats).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub(crate) topics_to_delete: usize,
    pub(crate) partitions: usize,
    pub(crate) never_led: usize,
    pub(crate) offline: usize,
    pub(crate) not_preferred: usize,
}

impl Counts {
    pub(super) fn add(&mut self, partition: &Partition) {
        for count in self.concerned(partition) {
            *count += 1;
        }
    }

    pub(super) fn remove(&mut self, partition: &Partition) {
        for count in self.concerned(partition) {
            *count -= 1;
        }
    }

    pub(super) fn deletion_began(&mut self, topic: &Topic) {
        for partition in &topic.partitions {
            self.remove(partition);
        }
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
            (&mut self.offline, partition.leader().is_none()),
            (&mut self.not_preferred, is_not_preferred),
        ];
        counts.into_iter().filter_map(|(count, applies)| applies.then_some(count))
    }
}
