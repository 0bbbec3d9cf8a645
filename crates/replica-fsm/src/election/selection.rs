use std::fmt;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// The partition has never been led. Every live replica is a candidate.
    NewPartition,
    /// The leader is gone, or has restarted.
    Offline,
    /// The first replica is in sync and is asked to lead. It is the only candidate.
    Preferred,
    /// A move takes the leader's replica away.
    Reassignment,
    /// The leader is shutting down.
    ControlledShutdown,
}

/// Kafka's choice: the first candidate, so that every controller picks the same broker.
#[derive(Clone, Copy, Debug, Default)]
pub struct AssignmentOrder;

impl Selection for AssignmentOrder {
    fn select(&self, ballot: &Ballot<'_>) -> BrokerId {
        ballot.candidates[0]
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NewPartition => "the partition is new",
            Self::Offline => "the leader is offline",
            Self::Preferred => "the preferred replica is in sync",
            Self::Reassignment => "the leader is moved away",
            Self::ControlledShutdown => "the leader is shutting down",
        })
    }
}
