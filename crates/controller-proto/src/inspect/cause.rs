use std::fmt;

use replica_fsm::BrokerId;
use serde::{Deserialize, Serialize};

/// The event that led to a decision. In JSON: `{"event": "broker_went", "broker": 1}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "event", content = "broker", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The partition is new.
    Created,
    /// A broker's registration has ended.
    BrokerWent(BrokerId),
    /// A broker that was absent has registered.
    BrokerCame(BrokerId),
    /// A broker has registered anew, without having been missed.
    BrokerRestarted(BrokerId),
    /// A broker has asked for a controlled shutdown.
    BrokerLeaving(BrokerId),
    /// A broker has come back without its records.
    RecordsLost(BrokerId),
    /// A broker has reported that its replica has failed.
    ReplicaFailed(BrokerId),
    /// The leader has asked for another ISR.
    LeaderAsked(BrokerId),
    /// The former leader of an exclusive partition has let go.
    Released(BrokerId),
    /// A client has asked for an election.
    ElectionRequest,
    /// A znode below `/admin` has asked for an election.
    ElectionZnode,
    /// The controller returns leadership to preferred replicas of its own accord.
    AutomaticRebalance,
    /// A move has begun, or has been given another target.
    MoveBegan,
    /// Every replica of a move's target is in sync.
    MoveEnded,
    /// A move has been cancelled.
    MoveCancelled,
    /// A rebalance or drain has given the partition another preferred replica.
    Plan,
    /// The live replicas have said how far their logs reach.
    LogsReported,
    /// The time for log reports has run out.
    LogReportsOverdue,
    /// A hold on unclean elections has ended.
    HoldEnded,
    /// A setting has changed.
    SettingsChanged,
    /// The store has been restored from a backup.
    Restore,
    /// Someone else has damaged the stored state.
    Tampering,
    /// The controller found the partition so when it took over.
    Takeover,
    /// A follower has refused to cut records that it knows to be committed.
    CutRefused(BrokerId),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Created => f.write_str("a topic was created or grew"),
            Self::BrokerWent(id) => write!(f, "broker {id} went"),
            Self::BrokerCame(id) => write!(f, "broker {id} came"),
            Self::BrokerRestarted(id) => write!(f, "broker {id} restarted"),
            Self::BrokerLeaving(id) => write!(f, "broker {id} began to shut down"),
            Self::RecordsLost(id) => write!(f, "broker {id} came back without its records"),
            Self::ReplicaFailed(id) => write!(f, "a replica failed on broker {id}"),
            Self::LeaderAsked(id) => write!(f, "the leader, broker {id}, asked for it"),
            Self::Released(id) => write!(f, "broker {id} let go"),
            Self::ElectionRequest => f.write_str("a client asked for an election"),
            Self::ElectionZnode => f.write_str("an admin znode asked for an election"),
            Self::AutomaticRebalance => f.write_str("the automatic leader rebalance ran"),
            Self::MoveBegan => f.write_str("a move began"),
            Self::MoveEnded => f.write_str("a move's target was in sync"),
            Self::MoveCancelled => f.write_str("a move was cancelled"),
            Self::Plan => f.write_str("a plan gave it another preferred replica"),
            Self::LogsReported => f.write_str("the live replicas reported their logs"),
            Self::LogReportsOverdue => f.write_str("the time for log reports ran out"),
            Self::HoldEnded => f.write_str("the hold on unclean elections ended"),
            Self::SettingsChanged => f.write_str("a setting changed"),
            Self::Restore => f.write_str("the store was restored"),
            Self::Tampering => f.write_str("someone else changed the stored state"),
            Self::CutRefused(id) => write!(f, "broker {id} refused to cut committed records"),
            Self::Takeover => f.write_str("this controller took over"),
        }
    }
}
