//! What can be wrong with a partition, as Kafka's tools define it.

use cluster::PartitionInfo;

pub(crate) fn is_offline(partition: &PartitionInfo) -> bool {
    partition.leader.is_none()
}

/// Replicas that a move is still adding are not missed.
pub(crate) fn is_under_replicated(partition: &PartitionInfo) -> bool {
    partition.isr.len() < partition.assignment.replication_factor()
}

/// Without a leader the ISR only remembers who holds the records, and commits nothing.
pub(crate) fn is_under_min_isr(partition: &PartitionInfo) -> bool {
    is_offline(partition) || partition.isr.len() < partition.min_isr.into()
}
