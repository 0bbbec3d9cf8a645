//! What the planner, the store and the controller all say of a plan of moves.

use serde::{Deserialize, Serialize};

use crate::{Assignment, BrokerId, TopicId, TopicPartition};

/// One partition's part in a plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedMove {
    /// The partition.
    pub partition: TopicPartition,
    /// Its topic's id, so that a later topic of the same name is left alone.
    pub topic_id: TopicId,
    /// The replicas that the plan rests on. If the partition comes to have others, the move is void.
    pub from: Assignment,
    /// The replicas that it is to have. The first is to lead.
    pub to: Assignment,
}

/// How far a stored plan has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PlanStage {
    /// Only a part of it is stored, and none of it may run.
    Storing,
    /// Its moves are being made.
    Running,
    /// No more moves start, and those under way are being taken back.
    Cancelling,
    /// Each move was made or skipped.
    Finished,
    /// It was cancelled.
    Cancelled,
    /// It was given up, as someone has removed or spoilt a part of it in the store.
    Damaged,
}

impl PlannedMove {
    /// The brokers that gain a replica.
    pub fn adding(&self) -> impl Iterator<Item = BrokerId> {
        self.to.replicas().iter().copied().filter(|&id| !self.from.contains(id))
    }

    /// The brokers that lose one.
    pub fn removing(&self) -> impl Iterator<Item = BrokerId> {
        self.from.replicas().iter().copied().filter(|&id| !self.to.contains(id))
    }
}

impl PlanStage {
    /// Whether the controller is at work on the plan's moves.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Cancelling)
    }
}
