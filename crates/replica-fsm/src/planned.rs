//! What the planner, the store and the controller all say of a plan of moves.

use std::fmt;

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

/// Why the controller moves a partition of its own accord, and why there. It prints as a clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Motive {
    /// What the move is for.
    pub aim: Aim,
    /// The broker that gives up a replica, or the leadership.
    pub from: BrokerId,
    /// The broker that takes it.
    pub to: BrokerId,
    /// How much `from` carried when the move was planned, in percent of its share.
    pub from_percent: u32,
    /// How much `to` did.
    pub to_percent: u32,
}

/// What an automatic move is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aim {
    /// To replace a replica whose broker is lost, or is going.
    Repair,
    /// To spread the partition over more racks.
    Racks,
    /// To even out the numbers of replicas.
    Replicas,
    /// To even out the bytes that replicas are reported to take.
    Bytes,
    /// To even out the numbers of leaderships.
    Leaders,
    /// To even out the load that leaders report.
    Load,
}

impl fmt::Display for Motive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { aim, from, to, from_percent, to_percent } = self;
        let measure = match aim {
            Aim::Repair => {
                return write!(
                    f,
                    "broker {from} is away, and broker {to} is the best by racks and room, at \
                     {to_percent}% of its share"
                );
            }
            Aim::Racks => {
                return write!(
                    f,
                    "broker {from} shares a rack with another replica, and broker {to} is in an \
                     emptier one"
                );
            }
            Aim::Replicas => "replicas",
            Aim::Bytes => "bytes",
            Aim::Leaders => "leaders",
            Aim::Load => "load",
        };
        write!(
            f,
            "broker {from} has {from_percent}% of its share of {measure}, and broker {to} has \
             {to_percent}%"
        )
    }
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
