use derive_more::Display;
use replica_fsm::BrokerId;
use serde::{Deserialize, Serialize};

/// The event that led to a decision. In JSON: `{"event": "broker_went", "broker": 1}`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[serde(tag = "event", content = "broker", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The partition is new.
    #[display("a topic was created or grew")]
    Created,
    /// A broker's registration has ended.
    #[display("broker {_0} went")]
    BrokerWent(BrokerId),
    /// A broker that was absent has registered.
    #[display("broker {_0} came")]
    BrokerCame(BrokerId),
    /// A broker has registered anew, without having been missed.
    #[display("broker {_0} restarted")]
    BrokerRestarted(BrokerId),
    /// A broker has asked for a controlled shutdown.
    #[display("broker {_0} began to shut down")]
    BrokerLeaving(BrokerId),
    /// A broker has come back without its records.
    #[display("broker {_0} came back without its records")]
    RecordsLost(BrokerId),
    /// A broker has reported that its replica has failed.
    #[display("a replica failed on broker {_0}")]
    ReplicaFailed(BrokerId),
    /// The leader has asked for another ISR.
    #[display("the leader, broker {_0}, asked for it")]
    LeaderAsked(BrokerId),
    /// The former leader of an exclusive partition has let go.
    #[display("broker {_0} let go")]
    Released(BrokerId),
    /// A client has asked for an election.
    #[display("a client asked for an election")]
    ElectionRequest,
    /// A znode below `/admin` has asked for an election.
    #[display("an admin znode asked for an election")]
    ElectionZnode,
    /// The controller returns leadership to preferred replicas of its own accord.
    #[display("the automatic leader rebalance ran")]
    AutomaticRebalance,
    /// A move has begun, or has been given another target.
    #[display("a move began")]
    MoveBegan,
    /// Every replica of a move's target is in sync.
    #[display("a move's target was in sync")]
    MoveEnded,
    /// A move has been cancelled.
    #[display("a move was cancelled")]
    MoveCancelled,
    /// A rebalance or drain has given the partition another preferred replica.
    #[display("a plan gave it another preferred replica")]
    Plan,
    /// The live replicas have said how far their logs reach.
    #[display("the live replicas reported their logs")]
    LogsReported,
    /// The time for log reports has run out.
    #[display("the time for log reports ran out")]
    LogReportsOverdue,
    /// A hold on unclean elections has ended.
    #[display("the hold on unclean elections ended")]
    HoldEnded,
    /// A setting has changed.
    #[display("a setting changed")]
    SettingsChanged,
    /// The store has been restored from a backup.
    #[display("the store was restored")]
    Restore,
    /// Someone else has damaged the stored state.
    #[display("someone else changed the stored state")]
    Tampering,
    /// The controller found the partition so when it took over.
    #[display("this controller took over")]
    Takeover,
    /// A follower has refused to cut records that it knows to be committed.
    #[display("broker {_0} refused to cut committed records")]
    CutRefused(BrokerId),
    /// A broker seems to hang.
    #[display("broker {_0} was demoted")]
    BrokerDemoted(BrokerId),
    /// The leader has resigned, or could not go on while the store was away.
    #[display("the leader, broker {_0}, stepped down")]
    SteppedDown(BrokerId),
    /// The controller replaces the replica on this broker, which is lost or going.
    #[display("the replica on broker {_0} is being replaced")]
    Repair(BrokerId),
    /// The controller evens out the brokers.
    #[display("automatic balancing moved it")]
    Balancing,
    /// The leader has permission to stop.
    #[display("broker {_0} went into maintenance")]
    Maintenance(BrokerId),
}
