use std::collections::BTreeSet;

use super::context::{PartitionKey, TopicKey};

/// Partitions that need a look, or that a broker must be told of. Listing one is always harmless,
/// and listing it twice is free.
#[derive(Clone, Debug, Default)]
pub(super) struct Agenda {
    /// Those that may be without a leader. Nothing is planned ahead of them.
    pub(super) urgent: BTreeSet<PartitionKey>,
    pub(super) routine: BTreeSet<PartitionKey>,
}

impl Agenda {
    pub(super) fn add(&mut self, key: PartitionKey, is_urgent: bool) {
        if is_urgent { &mut self.urgent } else { &mut self.routine }.insert(key);
    }

    /// Building from sorted keys is several times quicker than adding them one by one.
    pub(super) fn add_sorted(&mut self, urgent: Vec<PartitionKey>, routine: Vec<PartitionKey>) {
        for (listed, keys) in [(&mut self.urgent, urgent), (&mut self.routine, routine)] {
            if listed.is_empty() {
                *listed = keys.into_iter().collect();
            } else {
                listed.extend(keys);
            }
        }
    }

    pub(super) fn remove(&mut self, key: PartitionKey) {
        self.urgent.remove(&key);
        self.routine.remove(&key);
    }

    pub(super) fn remove_topic(&mut self, topic: TopicKey) {
        for keys in [&mut self.urgent, &mut self.routine] {
            keys.extract_if(topic.all_partitions(), |_| true).for_each(drop);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.urgent.is_empty() && self.routine.is_empty()
    }

    pub(super) fn lists(&self, key: PartitionKey) -> bool {
        self.urgent.contains(&key) || self.routine.contains(&key)
    }

    pub(super) fn lists_topic(&self, topic: TopicKey) -> bool {
        [&self.urgent, &self.routine]
            .iter()
            .any(|keys| keys.range(topic.all_partitions()).next().is_some())
    }
}
