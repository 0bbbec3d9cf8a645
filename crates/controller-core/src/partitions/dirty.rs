//! A work list of partitions, in two priorities.

use crate::catalog::key_set::KeySet;
use crate::catalog::keys::{PartitionKey, TopicKey};

/// Partitions that must be reconciled, or that a broker must be told of. Listing one is always
/// harmless, and listing it twice is free.
#[derive(Clone, Debug, Default)]
pub(crate) struct DirtyPartitions {
    urgent: KeySet,
    routine: KeySet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    /// The partition may be without a leader. Nothing goes ahead of it.
    Urgent,
    Routine,
}

impl Priority {
    pub(crate) fn urgent_if(may_be_leaderless: bool) -> Self {
        if may_be_leaderless { Self::Urgent } else { Self::Routine }
    }
}

impl DirtyPartitions {
    pub(crate) fn add(&mut self, key: PartitionKey, priority: Priority) {
        self.list(priority).insert(key);
    }

    pub(crate) fn extend(
        &mut self,
        keys: impl IntoIterator<Item = PartitionKey>,
        priority: Priority,
    ) {
        let list = self.list(priority);
        for key in keys {
            list.insert(key);
        }
    }

    /// Makes it urgent, and no longer routine.
    pub(crate) fn promote(&mut self, key: PartitionKey) {
        self.routine.remove(key);
        self.urgent.insert(key);
    }

    pub(crate) fn pop(&mut self, priority: Priority) -> Option<PartitionKey> {
        self.list(priority).pop_first()
    }

    pub(crate) fn remove(&mut self, key: PartitionKey) {
        self.urgent.remove(key);
        self.routine.remove(key);
    }

    pub(crate) fn remove_topic(&mut self, topic: TopicKey) {
        self.urgent.remove_topic(topic);
        self.routine.remove_topic(topic);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.urgent.is_empty() && self.routine.is_empty()
    }

    pub(crate) fn has_urgent(&self) -> bool {
        !self.urgent.is_empty()
    }

    pub(crate) fn contains(&self, key: PartitionKey) -> bool {
        self.urgent.contains(key) || self.routine.contains(key)
    }

    pub(crate) fn contains_topic(&self, topic: TopicKey) -> bool {
        self.urgent.contains_topic(topic) || self.routine.contains_topic(topic)
    }

    fn list(&mut self, priority: Priority) -> &mut KeySet {
        match priority {
            Priority::Urgent => &mut self.urgent,
            Priority::Routine => &mut self.routine,
        }
    }
}
