use std::fmt;

use derive_more::Display;

use crate::{BrokerId, LeaderAndIsr, Offset, Rule};

/// What should happen to a partition now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// The state to store, unless the stored one is right.
    pub change: Option<StateChange>,
    /// Why the partition has no leader, once any change is made.
    pub wait: Option<Wait>,
}

/// A new state for a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateChange {
    /// The state.
    pub state: LeaderAndIsr,
    /// Why.
    pub reason: Reason,
    /// The [`Selection`](crate::Selection)'s answer, if that was no candidate.
    pub overruled: Option<BrokerId>,
}

/// Why a partition's state changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// A replica that holds every committed record was elected.
    Clean(Rule),
    /// No in-sync replica is alive, and an eligible one was elected. Nothing is lost.
    Eligible,
    /// A replica that may lack committed records was elected.
    Unclean {
        /// Where its log ended, if the candidates were asked.
        log_end: Option<Offset>,
    },
    /// After a restore every replica has reported, and the longest log was elected.
    Restored {
        /// Where that log ended.
        log_end: Offset,
    },
    /// The partition has no leader.
    Leaderless(Wait),
    /// Followers that are dead, restarted, leaving or demoted were taken out of the ISR.
    FollowersLeft,
    /// The assignment changes.
    ReplicasChanged,
    /// The minimum ISR changes, or who is eligible.
    GuaranteesChanged,
    /// A replica that an election went ahead without has shown its log, and may follow.
    LogShown,
    /// A follower refuses to cut committed records, and is to show its log.
    CutRefused,
    /// After a restore, brokers that hold the partition become its replicas again.
    Reclaimed,
    /// The stored state was damaged, deleted or wound back by someone else.
    Repaired,
    /// The leader asked for another ISR.
    LeaderAsked,
    /// The leader's request was refused, and the write keeps any copy of it from landing later.
    ProposalVoided,
    /// The leader has stepped down, and is to lead again in a new epoch.
    SteppedDown,
}

/// What a partition without a leader waits for.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wait {
    /// Any of its replicas.
    #[display("no replica is alive")]
    NoLiveReplica,
    /// An in-sync or eligible replica, as unclean election is off.
    #[display("no in-sync replica is alive and unclean election is off")]
    NoLiveReplicaInSync,
    /// An in-sync or eligible replica, or the end of the hold on unclean elections.
    #[display("no in-sync replica is alive and unclean election is held back")]
    UncleanHeldBack,
    /// The live replicas' reports of how far their logs reach.
    #[display("the replicas are asked for their longest log")]
    LogReports,
    /// Every replica's report of its log, as the store was restored. This one has yet to give it.
    #[display("the store was restored, and broker {_0} has yet to report its log")]
    Restored(BrokerId),
    /// After a restore, a broker that holds the partition, as those of the backup no longer do.
    #[display("the store was restored, and the replicas that it names are gone")]
    NoHolder,
    /// After a restore, the end of the time in which brokers may turn up that hold a later copy.
    #[display("the store was restored, and brokers that it does not name may hold it")]
    LaterHolders,
    /// An operator: this replica holds committed records that the others lack, and they have taken
    /// other records in their place.
    #[display(
        "the logs have diverged, and broker {_0} holds committed records that the \
         others lack"
    )]
    Diverged(BrokerId),
    /// The former leader of an exclusive topic.
    #[display("broker {_0} has yet to let go")]
    Release(BrokerId),
    /// An operator: the leader epoch cannot rise any further.
    #[display("the leader epoch cannot rise any further")]
    EpochsExhausted,
}

impl Wait {
    /// Whether the replicas are asked for their logs meanwhile.
    pub fn needs_logs(self) -> bool {
        matches!(
            self,
            Self::LogReports
                | Self::Restored(_)
                | Self::NoHolder
                | Self::LaterHolders
                | Self::Diverged(_)
        )
    }
}

impl StateChange {
    pub(crate) fn new(state: LeaderAndIsr, reason: Reason) -> Self {
        Self { state, reason, overruled: None }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clean(rule) => write!(f, "clean election, as {rule}"),
            Self::Eligible => f.write_str("clean election of an eligible replica"),
            Self::Unclean { log_end: None } => {
                f.write_str("unclean election: committed records may be lost")
            }
            Self::Unclean { log_end: Some(end) } => write!(
                f,
                "unclean election of the longest log: committed records from offset {end} on may \
                 be lost"
            ),
            Self::Restored { log_end } => {
                write!(f, "election of the longest log after a restore, at offset {log_end}")
            }
            Self::Leaderless(wait) => write!(f, "no leader: {wait}"),
            Self::FollowersLeft => f.write_str("followers left"),
            Self::ReplicasChanged => f.write_str("the replicas changed"),
            Self::GuaranteesChanged => f.write_str("the minimum ISR or who is eligible changed"),
            Self::LogShown => f.write_str("a replica that was absent has shown its log"),
            Self::CutRefused => f.write_str("a follower refuses to cut committed records"),
            Self::Reclaimed => f.write_str("brokers that hold it have turned up after a restore"),
            Self::Repaired => f.write_str("the stored state had been tampered with"),
            Self::LeaderAsked => f.write_str("the leader asked"),
            Self::ProposalVoided => f.write_str("a refused ISR proposal is voided"),
            Self::SteppedDown => f.write_str("the leader stepped down, and is elected again"),
        }
    }
}
