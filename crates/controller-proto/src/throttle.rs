//! The replication throttle of Regent's own nodes.

/// How fast a node may copy to the replicas that moves are adding, in bytes a second. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CopyRates {
    /// What it may send, for all the partitions that it leads together.
    pub leader: Option<u64>,
    /// What it may fetch, for all its new replicas together.
    pub follower: Option<u64>,
}
