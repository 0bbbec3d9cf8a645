use std::cmp::Ordering;
use std::fmt;

use controller_core::NodeInfo;
use replica_fsm::{FollowerToken, LeaderEpoch, TopicId, TopicPartition};

/// A node's copy of one partition. Keep data by this: a topic's name may be used again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReplicaId {
    /// The topic's id.
    pub topic_id: TopicId,
    /// The topic's name and the partition's number.
    pub partition: TopicPartition,
}

/// By id, number and then name, which is the slow part and nearly never decides.
impl Ord for ReplicaId {
    fn cmp(&self, other: &Self) -> Ordering {
        let numbers = |it: &Self| (u128::from_be_bytes(it.topic_id.0), it.partition.partition);
        numbers(self)
            .cmp(&numbers(other))
            .then_with(|| self.partition.topic.cmp(&other.partition.topic))
    }
}

impl PartialOrd for ReplicaId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.partition.fmt(f)
    }
}

/// One stretch of one duty of a replica. An answer from an earlier turn counts for nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Turn {
    pub(crate) replica: ReplicaId,
    pub(crate) serial: u64,
}

impl Turn {
    /// The replica.
    pub fn replica(&self) -> &ReplicaId {
        &self.replica
    }
}

/// What the data plane is to do next with one replica.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Names this change in the answer to it.
    pub turn: Turn,
    /// What to do.
    pub duty: Duty,
}

/// What a replica is to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Recover and call [`ready`](crate::Node::ready). Call [`let_go`](crate::Node::let_go) once
    /// nothing acts as this leader any more.
    Lead(LeaderEpoch),
    /// Truncate to where the log diverges from the leader's, and copy from there.
    Follow {
        /// The leader.
        leader: NodeInfo,
        /// What to show it.
        token: FollowerToken,
    },
    /// Stop leading or following, and keep the data.
    Pause,
    /// Call [`log_reported`](crate::Node::log_reported).
    ReportLog,
    /// Stop, delete the data, and call [`removal_ended`](crate::Node::removal_ended).
    Remove,
}
