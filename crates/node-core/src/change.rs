use controller_core::NodeInfo;
use replica_fsm::{FollowerToken, LeaderEpoch, UncleanElection};

use crate::ReplicaId;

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
    /// Truncate to where the log diverges from the leader's, and copy from there. Ask
    /// [`check_cut`](crate::Node::check_cut) first.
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
    Remove {
        /// If this [came after](UncleanElection::came_after) the last record, keep the data aside.
        last_unclean: Option<UncleanElection>,
    },
}

/// Whether a follower may cut its log back as its leader asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a cut that is refused must not be made"]
pub enum Cut {
    /// Yes. Nothing says that the records were committed.
    Allowed,
    /// Yes, as an unclean election has given the records up. They may have been committed, so keep
    /// them aside, and say where.
    KeepAside,
    /// No. Leave the log as it is, and wait for the replica's next change.
    Refused,
}
