use std::fmt;

use derive_more::Display;

use crate::{Assignment, BrokerId, TopicPartition};

/// Chooses a leader among the replicas that the rules allow.
///
/// It cannot make an election unsafe: an answer that is no candidate is overruled, and the first
/// candidate leads. It runs on the controller's thread, so it should be quick, and it should
/// depend on the ballot alone if runs are to be replayed.
pub trait Selection: fmt::Debug + Send + Sync {
    /// Returns one of `ballot.candidates`.
    fn select(&self, ballot: &Ballot<'_>) -> BrokerId;
}

/// One election, as a [`Selection`] sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Ballot<'a> {
    /// The partition to be led.
    pub partition: &'a TopicPartition,
    /// Its replicas.
    pub assignment: &'a Assignment,
    /// Why there is an election.
    pub rule: Rule,
    /// The equally safe choices, in assignment order. Never empty.
    pub candidates: &'a [BrokerId],
}

/// Why there is an election, which settles who the candidates are.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// The partition has never been led. Every live replica is a candidate.
    #[display("the partition is new")]
    NewPartition,
    /// The leader is gone, or has restarted.
    #[display("the leader is offline")]
    Offline,
    /// The first replica is in sync and is asked to lead. It is the only candidate.
    #[display("the preferred replica is in sync")]
    Preferred,
    /// A move takes the leader's replica away.
    #[display("the leader is moved away")]
    Reassignment,
    /// The leader is shutting down.
    #[display("the leader is shutting down")]
    ControlledShutdown,
    /// The leader seems to hang, or has resigned.
    #[display("the leader is demoted or has resigned")]
    Demotion,
    /// The leader has permission to stop.
    #[display("the leader is in maintenance")]
    Maintenance,
}

/// Kafka's choice: the first candidate, so that every controller picks the same broker.
#[derive(Clone, Copy, Debug, Default)]
pub struct AssignmentOrder;

impl Selection for AssignmentOrder {
    fn select(&self, ballot: &Ballot<'_>) -> BrokerId {
        ballot.candidates[0]
    }
}
