//! What can be wrong with a partition, as Kafka's tools define it.

mod report;

use cluster::{BrokerId, Metadata, PartitionInfo};

pub(crate) use self::report::{Node, Report};

/// A node may hear that a leader is gone before it hears who follows it.
pub(crate) fn live_leader(partition: &PartitionInfo, metadata: &Metadata) -> Option<BrokerId> {
    partition.leader.filter(|&leader| metadata.node(leader).is_some())
}

pub(crate) fn is_offline(partition: &PartitionInfo, metadata: &Metadata) -> bool {
    live_leader(partition, metadata).is_none()
}

/// Replicas that a move is still adding do not count as missing.
pub(crate) fn is_under_replicated(partition: &PartitionInfo) -> bool {
    partition.isr.len() < partition.assignment.replication_factor()
}

/// Without a leader the ISR only remembers who holds the records, and commits nothing.
pub(crate) fn is_under_min_isr(partition: &PartitionInfo, metadata: &Metadata) -> bool {
    is_offline(partition, metadata) || partition.isr.len() < partition.min_isr.into()
}

/// It has a leader, but a replica that every commit waits for seems to hang.
pub(crate) fn is_stalled(partition: &PartitionInfo, metadata: &Metadata) -> bool {
    partition.isr.iter().any(|&id| metadata.hangs(id)) && !is_offline(partition, metadata)
}

/// It goes through the partitions only while a node hangs.
pub(crate) fn count_stalled(metadata: &Metadata) -> usize {
    if metadata.nodes.iter().all(|node| node.hang.is_none()) {
        return 0;
    }
    metadata.partitions().filter(|partition| is_stalled(partition, metadata)).count()
}
