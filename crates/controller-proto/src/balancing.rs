//! Plans of moves that the controller carries out, and drained brokers.

use std::fmt;
use std::num::{NonZeroU16, NonZeroU64};

use derive_more::Display;
use replica_fsm::{BrokerId, PlanId, PlanStage, PlannedMove};
use serde::{Deserialize, Serialize};

use crate::words::commas;

/// A request about plans or drained brokers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BalanceRequest {
    /// Answered with [`Response::Balancing`](crate::Response::Balancing).
    Describe,
    /// Done once the whole plan is stored, with its drain marks. Asking again is harmless.
    Start(NewPlan),
    /// Done once it is stored that no more moves are to start.
    Cancel(PlanId, UnderWay),
    /// Lets a drained broker be given replicas again.
    Undrain(BrokerId),
    /// As `Start`, with a throttle in bytes a second.
    StartThrottled(NewPlan, NonZeroU64),
}

/// A plan to be carried out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewPlan {
    /// Tells a retry from another plan.
    pub id: PlanId,
    /// How many moves may add or remove a replica on one broker at a time.
    pub max_moves_per_broker: NonZeroU16,
    /// The brokers to mark as drained. The moves must empty them.
    pub drains: Vec<BrokerId>,
    /// The moves, by topic and number.
    pub moves: Vec<PlannedMove>,
}

/// What becomes of a cancelled plan's moves that have started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnderWay {
    /// Each partition keeps the replicas that it had. If that is unsafe, the cancel is refused.
    TakeBack,
    /// They run to their end.
    LetFinish,
}

/// The drained brokers, and the latest plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Balancing {
    /// The brokers that are given no replica, by id.
    pub drained: Vec<BrokerId>,
    /// The plan that is being carried out, or else the last one.
    pub plan: Option<PlanProgress>,
}

/// How far a plan has come. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PlanProgress {
    /// Which plan it is.
    pub id: PlanId,
    /// Whether it goes on, or how it ended.
    pub stage: PlanStage,
    /// The brokers that it empties. A rebalance has none.
    pub drains: Vec<BrokerId>,
    /// How many moves may add or remove a replica on one broker at a time.
    pub max_moves_per_broker: u16,
    /// How many bytes a second each broker may send, and may fetch, for its moves.
    pub throttle: Option<NonZeroU64>,
    /// How many moves it has.
    pub total: usize,
    /// How many have been made.
    pub done: usize,
    /// How many were overtaken, as by a deletion or a reassignment by hand.
    pub skipped: usize,
    /// How many have started and not ended.
    pub in_flight: usize,
    /// The brokers that are down, and without which some of its moves cannot end.
    pub waits_for: Vec<BrokerId>,
    /// Whether the brake keeps it from starting moves.
    pub is_braked: bool,
    /// Whether it has moves that wait for the store to have room.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waits_for_space: bool,
}

/// Why a planned move has not started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[non_exhaustive]
pub enum MoveBlocker {
    /// A broker that is to have the partition is down, or its disk has failed.
    #[display("its replica on broker {_0} cannot get in sync")]
    BrokerDown(BrokerId),
    /// There is nobody to copy from.
    #[display("it has no leader to copy from")]
    NoLeader,
    /// The partition is still making an earlier move.
    #[display("it is still making an earlier move")]
    OtherMove,
    /// That earlier move waits for this broker, which is down.
    #[display(
        "its earlier move waits for broker {_0}, until that returns or the move is cancelled"
    )]
    OtherMoveStuck(BrokerId),
    /// A broker that the partition would come to rely on has permission to stop.
    #[display("broker {_0} is in maintenance")]
    Maintenance(BrokerId),
}

impl PlanProgress {
    /// A plan that has no moves.
    pub fn new(id: PlanId, stage: PlanStage) -> Self {
        Self {
            id,
            stage,
            drains: Vec::new(),
            max_moves_per_broker: 1,
            throttle: None,
            total: 0,
            done: 0,
            skipped: 0,
            in_flight: 0,
            waits_for: Vec::new(),
            is_braked: false,
            waits_for_space: false,
        }
    }
}

impl fmt::Display for PlanProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.drains.is_empty() {
            f.write_str("rebalance")?;
        } else {
            write!(f, "drain of {}", named(&self.drains))?;
        }
        let stage = match self.stage {
            PlanStage::Running => "running",
            PlanStage::Cancelling => "being cancelled",
            PlanStage::Finished => "finished",
            PlanStage::Cancelled => "cancelled",
            PlanStage::Damaged => "given up as damaged",
            _ => "not yet running",
        };
        write!(f, " {stage}: {} of {} moves done", self.done, self.total)?;
        for (count, state) in [(self.skipped, "skipped"), (self.in_flight, "in flight")] {
            if count > 0 {
                write!(f, ", {count} {state}")?;
            }
        }
        if let Some(rate) = self.throttle.filter(|_| self.stage.is_active()) {
            write!(f, "; throttled to {rate} bytes a second")?;
        }
        if !self.waits_for.is_empty() {
            write!(f, "; waits for {}", named(&self.waits_for))?;
        }
        if self.waits_for_space {
            f.write_str("; waits for room in the store (`regent status` says what to do)")?;
        }
        f.write_str(if self.is_braked { "; held back by the brake" } else { "" })
    }
}

/// `broker 1`, `brokers 1,2`
fn named(ids: &[BrokerId]) -> String {
    format!("broker{} {}", if ids.len() == 1 { "" } else { "s" }, commas(ids))
}
