//! The two state machines, as tables. Neither has a wildcard arm, so a new state does not compile
//! until it has a row.

use std::fmt::Debug;

/// A set of states and the moves allowed between them.
pub trait StateMachine: Copy + Debug + Eq + 'static {
    /// The states that may directly follow this one.
    fn successors(self) -> &'static [Self];

    /// Moves to `next` if the table allows that, and otherwise stays.
    fn move_to(&mut self, next: Self) -> Result<(), IllegalMove<Self>> {
        if !self.successors().contains(&next) {
            return Err(IllegalMove { from: *self, to: next });
        }
        *self = next;
        Ok(())
    }
}

/// A move that a [`StateMachine`]'s table lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{to:?} may not follow {from:?}")]
pub struct IllegalMove<S: Debug> {
    /// The state that was kept.
    pub from: S,
    /// The state that was refused.
    pub to: S,
}

/// Where a partition stands, in the controller's eyes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum PartitionState {
    /// Not yet created, or being deleted.
    #[default]
    NonExistent,
    /// Assigned to brokers, but never led.
    New,
    /// It has a leader.
    Online,
    /// It has lost its leader.
    Offline,
}

impl StateMachine for PartitionState {
    fn successors(self) -> &'static [Self] {
        use PartitionState::{New, NonExistent, Offline, Online};
        match self {
            NonExistent => &[New],
            New | Online => &[Online, Offline],
            Offline => &[Online, Offline, NonExistent],
        }
    }
}

/// Where one broker's copy of a partition stands, in the controller's eyes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ReplicaState {
    /// Not assigned.
    #[default]
    NonExistent,
    /// Assigned, and its broker has yet to create it.
    New,
    /// It leads or follows.
    Online,
    /// It is stopped or out of reach, and keeps its data.
    Offline,
    /// Its broker is being told to delete it.
    DeletionStarted,
    /// Its broker has deleted it.
    DeletionSuccessful,
    /// It is to be deleted, but its broker cannot do that now.
    DeletionIneligible,
}

impl StateMachine for ReplicaState {
    fn successors(self) -> &'static [Self] {
        use ReplicaState::{
            DeletionIneligible, DeletionStarted, DeletionSuccessful, New, NonExistent, Offline,
            Online,
        };
        match self {
            NonExistent => &[New],
            New | Online | DeletionIneligible => &[Online, Offline],
            Offline => &[Online, Offline, DeletionStarted, DeletionIneligible],
            DeletionStarted => &[DeletionSuccessful, DeletionIneligible],
            DeletionSuccessful => &[NonExistent],
        }
    }
}
