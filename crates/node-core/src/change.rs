use std::sync::Arc;

use controller_proto::NodeInfo;
use replica_fsm::{FollowerToken, LeaderEpoch, LogEnd, Offset, UncleanElection};

use crate::ReplicaId;

/// Names the time that a replica spends in one role. An answer for an earlier turn is ignored.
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
    pub action: ReplicaAction,
}

/// What a replica is to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicaAction {
    /// Recover and call [`ready`](crate::Node::ready). Call [`let_go`](crate::Node::let_go) once
    /// nothing acts as this leader any more.
    Lead(LeaderEpoch),
    /// Truncate to where the log diverges from the leader's, and copy from there. Ask
    /// [`check_cut`](crate::Node::check_cut) first.
    Follow {
        /// The leader.
        leader: Arc<NodeInfo>,
        /// What to show it.
        token: FollowerToken,
    },
    /// Stop leading or following, and keep the data.
    Pause,
    /// Call [`log_reported`](crate::Node::log_reported).
    ReportLog,
    /// Stop, delete the data, and call [`removal_ended`](crate::Node::removal_ended).
    Remove {
        /// `None` if the topic is being deleted.
        moved: Option<Moved>,
    },
}

/// What tells whether a replica, now moved away, may have records that no other has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moved {
    /// The store's. A record of a later one shows that the store has gone back.
    pub(crate) leader_epoch: LeaderEpoch,
    pub(crate) last_unclean: Option<UncleanElection>,
    /// The end of a log that was elected without this one.
    pub(crate) elected_log: Option<LogEnd>,
    /// The epoch in which its log was asked for, if it has not been in sync since.
    pub(crate) compared_in: Option<LeaderEpoch>,
}

impl Moved {
    /// Whether a log that ends so may be the last copy of some committed records.
    pub fn may_be_last_copy(self, log: LogEnd) -> bool {
        let was_given_up = self.last_unclean.is_some_and(|it| it.came_after(log.last_epoch));
        let was_missed = self.elected_log.is_some_and(|it| log > it || log.offset > it.offset);
        let was_forgotten = log.last_epoch > Some(self.leader_epoch);
        let was_passed_over = self.compared_in.is_some_and(|it| log.last_epoch <= Some(it));
        log.offset > Offset(0) && (was_given_up || was_missed || was_forgotten || was_passed_over)
    }
}

/// Whether a follower may cut its log back as its leader asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a cut that is refused must not be made"]
pub enum Cut {
    /// Yes. Nothing says that the records were committed.
    Allowed,
    /// Yes, as an election has gone ahead without the records. They may have been committed, so keep
    /// them aside, and say where.
    KeepAside,
    /// No. Leave the log as it is, and wait for the replica's next change.
    Refused,
}
