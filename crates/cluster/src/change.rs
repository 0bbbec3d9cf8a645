use std::sync::Arc;

use node_core::{Moved, ReplicaAction, Turn};
use replica_fsm::{LogEnd, LogReport};

use crate::runtime::Shared;
use crate::{
    BrokerId, Cut, Endpoint, FollowerToken, LeaderEpoch, NodeInfo, Offer, Offset, ReplicaId,
    TopicId, TopicPartition,
};

/// What a service is to do with its replica of one partition. It replaces whatever the replica was
/// doing.
///
/// There is no catch-all, since a service that ignored a kind of change would not be safe.
#[derive(Debug)]
#[must_use = "a change that is dropped unanswered counts as a failure"]
pub enum Change {
    /// Stop following, recover, and say that you are [ready](Offer::ready).
    Lead(Offer),
    /// Truncate to where your log diverges from the leader's, and copy from there.
    Follow(Follow),
    /// Stop leading or following, and keep the data.
    Pause(ReplicaId),
    /// Say how far your log reaches. The replica is paused.
    ReportLog(LogQuestion),
    /// Stop, delete the data, and say that you are [done](Removal::done).
    Remove(Removal),
}

impl Change {
    /// The replica: its partition, and its topic's id.
    pub fn replica(&self) -> &ReplicaId {
        match self {
            Self::Lead(offer) => offer.replica(),
            Self::Pause(replica) => replica,
            Self::Follow(Follow { turn, .. })
            | Self::ReportLog(LogQuestion { turn, .. })
            | Self::Remove(Removal { turn, .. }) => turn.replica(),
        }
    }

    /// The partition, by name.
    pub fn partition(&self) -> &TopicPartition {
        &self.replica().partition
    }

    /// Tells the topic from an earlier one of the same name.
    pub fn topic_id(&self) -> TopicId {
        self.replica().topic_id
    }

    pub(crate) fn take(shared: &Arc<Shared>) -> Option<Self> {
        // Under the lock, so that an offer cannot be withdrawn before it is registered.
        shared.with_core(|core, _| {
            let node_core::Change { turn, action } = core.next_change()?;
            let shared = Arc::clone(shared);
            Some(match action {
                ReplicaAction::Lead(epoch) => Self::Lead(Offer::new(shared, turn, epoch)),
                ReplicaAction::Follow { leader, token } => {
                    Self::Follow(Follow { shared, turn, leader, token })
                }
                ReplicaAction::Pause => Self::Pause(turn.replica().clone()),
                ReplicaAction::ReportLog => {
                    Self::ReportLog(LogQuestion { shared, turn, report: None })
                }
                ReplicaAction::Remove { moved } => {
                    Self::Remove(Removal { deleted: shared.holds_no_records, shared, turn, moved })
                }
            })
        })
    }
}

/// Whom to follow.
#[derive(Clone, Debug)]
pub struct Follow {
    shared: Arc<Shared>,
    turn: Turn,
    /// The `Arc` keeps a [`Change`] small, as a service holds one for each of its replicas.
    leader: Arc<NodeInfo>,
    token: FollowerToken,
}

impl Follow {
    /// The replica.
    pub fn replica(&self) -> &ReplicaId {
        self.turn.replica()
    }

    /// The leader.
    pub fn leader(&self) -> BrokerId {
        self.leader.id
    }

    /// Where the leader speaks Kafka's protocol.
    pub fn endpoint(&self) -> &Endpoint {
        &self.leader.endpoint
    }

    /// The address that the leader [advertises](crate::NodeBuilder::advertise) under `name`.
    pub fn address(&self, name: &str) -> Option<&str> {
        self.leader.addresses.get(name).map(String::as_str)
    }

    /// What to send with each fetch, for the leader to pass to
    /// [`follower_at`](crate::Leadership::follower_at).
    pub fn token(&self) -> FollowerToken {
        self.token
    }

    /// Asks whether the log may be cut back to `cut_to`, where it diverges from the leader's. Its last
    /// record has `last_epoch`, and it is known to be `committed` up to that offset.
    ///
    /// A refusal tells the controller, which elects again or stops the partition.
    pub fn check_cut(
        &self,
        cut_to: impl Into<Offset>,
        last_epoch: Option<LeaderEpoch>,
        committed: impl Into<Offset>,
    ) -> Cut {
        let (cut_to, committed) = (cut_to.into(), committed.into());
        self.shared.with_core(|core, _| core.check_cut(&self.turn, cut_to, last_epoch, committed))
    }
}

/// The controller is looking for the longest log. If this is dropped, it asks again.
#[derive(Debug)]
pub struct LogQuestion {
    shared: Arc<Shared>,
    turn: Turn,
    report: Option<LogReport>,
}

impl LogQuestion {
    /// Gives the epoch of the last record, if there is one, and the offset after it.
    pub fn answer(self, last_epoch: Option<LeaderEpoch>, end: impl Into<Offset>) {
        self.answer_with_committed(last_epoch, end, 0);
    }

    /// As [`answer`](Self::answer), for a service that knows its log to be committed up to some
    /// offset. No log that falls short of that is then preferred to this one.
    pub fn answer_with_committed(
        mut self,
        last_epoch: Option<LeaderEpoch>,
        end: impl Into<Offset>,
        committed: impl Into<Offset>,
    ) {
        let end = LogEnd { last_epoch, offset: end.into() };
        self.report = Some(LogReport { end, committed: end.offset.min(committed.into()) });
    }
}

impl Drop for LogQuestion {
    fn drop(&mut self) {
        self.shared.with_core(|core, _| core.log_reported(&self.turn, self.report));
    }
}

/// A replica to delete. No other change for it comes while this is held.
///
/// If it is dropped before it is done, it comes again, unless the node holds no records.
#[derive(Debug)]
pub struct Removal {
    shared: Arc<Shared>,
    turn: Turn,
    deleted: bool,
    moved: Option<Moved>,
}

impl Removal {
    /// Whether the partition lives on elsewhere. Otherwise its topic is being deleted.
    pub fn is_move(&self) -> bool {
        self.moved.is_some()
    }

    /// Whether a log that ends so may be the last copy of some committed records, as an election went
    /// ahead without them or the store has forgotten them. Keep it aside then, and say where.
    pub fn may_be_last_copy(
        &self,
        last_epoch: Option<LeaderEpoch>,
        end: impl Into<Offset>,
    ) -> bool {
        self.moved.is_some_and(|it| it.may_be_last_copy(LogEnd { last_epoch, offset: end.into() }))
    }

    /// Says that the data is gone, or was never there.
    pub fn done(mut self) {
        self.deleted = true;
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        self.shared.with_core(|core, _| core.removal_ended(&self.turn, self.deleted));
    }
}
