//! What keeps repair or balancing from starting any move.

use std::fmt;

use controller_proto::Chore;
use replica_fsm::BrokerId;

use crate::brokers::holds::{Hold, HoldCause};
use crate::context::Context;
use crate::duties::reassignments::stored_plan::StoredPlan;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Obstacle {
    Takeover,
    Off,
    Brake(Hold),
    Plan,
    Maintenance(BrokerId),
    /// This broker may yet come back.
    Absent(BrokerId),
    /// This broker may be given no leadership yet.
    Flapping(BrokerId),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Takeover => f.write_str("nothing is moved automatically under takeover"),
            Self::Off => f.write_str("it is switched off"),
            Self::Brake(_) => f.write_str("the brake is on"),
            Self::Plan => f.write_str("a person's plan is under way"),
            Self::Maintenance(id) => write!(f, "node {id} is in maintenance"),
            Self::Absent(id) => write!(f, "broker {id} is absent, and may come back"),
            Self::Flapping(id) => HoldCause::Flapping(*id).fmt(f),
        }
    }
}

pub(crate) fn obstacle_to_repair(cx: &Context) -> Option<Obstacle> {
    obstacle(cx, Chore::Repair)
}

fn obstacle(cx: &Context, chore: Chore) -> Option<Obstacle> {
    if !cx.env.capabilities().allows_autopilot {
        Some(Obstacle::Takeover)
    } else if !cx.brokers.is_on(&cx.env, chore) {
        Some(Obstacle::Off)
    } else {
        cx.brokers.move_hold().map(Obstacle::Brake)
    }
}

/// Copies made around a broker that is about to come back would have to be made again.
pub(super) fn obstacle_to_balance(cx: &Context, stored_plan: &StoredPlan) -> Option<Obstacle> {
    let brokers = &cx.brokers;
    if let Some(obstacle) = obstacle(cx, Chore::Balance) {
        return Some(obstacle);
    }
    if stored_plan.is_under_way() {
        return Some(Obstacle::Plan);
    }
    if brokers.hold_no_records(&cx.env) {
        return None;
    }
    let granted =
        brokers.ledger().maintenance.keys().copied().find(|&id| brokers.is_in_maintenance(id));
    let awaited = || cx.absent_brokers().into_iter().find(|&id| !brokers.is_lost(&cx.env, id));
    granted.map(Obstacle::Maintenance).or_else(|| awaited().map(Obstacle::Absent)).or_else(|| {
        brokers.nodes().keys().copied().find(|&id| brokers.is_flapping(id)).map(Obstacle::Flapping)
    })
}
