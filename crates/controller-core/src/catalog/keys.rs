//! Small names for topics and partitions, which are quick to compare and to list by the million.

use std::ops::RangeInclusive;

use replica_fsm::PartitionIndex;

/// Names a topic within a term. None is used twice, so a new topic inherits nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TopicKey(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PartitionKey {
    pub(crate) topic: TopicKey,
    pub(crate) index: PartitionIndex,
}

impl TopicKey {
    pub(super) fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    pub(crate) fn partition(self, index: impl Into<PartitionIndex>) -> PartitionKey {
        PartitionKey { topic: self, index: index.into() }
    }

    pub(crate) fn all_partitions(self) -> RangeInclusive<PartitionKey> {
        self.partition(0)..=self.partition(i32::MAX)
    }
}

impl PartitionKey {
    /// Out of every list's range if the index is negative.
    pub(crate) fn position(self) -> usize {
        usize::try_from(self.index.0).unwrap_or(usize::MAX)
    }
}
