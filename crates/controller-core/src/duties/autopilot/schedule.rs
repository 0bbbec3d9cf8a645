//! When to plan, and which planning is awaited. There is one at a time.

use std::time::Duration;

use controller_proto::Ticket;
use replica_fsm::Moment;

use super::planning::Scope;
use crate::context::Context;

/// Nodes that start together share out the partitions without records once, and not once for each.
const SETTLE: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_RECHECK: Duration = Duration::from_mins(1);
/// A planning that takes longer has most likely been lost.
const LONGEST_PLANNING: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Schedule {
    /// When to look for replicas to replace.
    pub(super) repair_at: Option<Moment>,
    pub(super) balance_at: Option<Moment>,
    asked: Option<Asked>,
    serial: u64,
    /// Doubles for as long as a look leaves work undone.
    recheck_after: Duration,
}

#[derive(Clone, Copy, Debug)]
struct Asked {
    ticket: Ticket,
    scope: Scope,
    at: Moment,
    /// Whether the brokers have changed since.
    is_outdated: bool,
}

impl Schedule {
    /// What was planned may no longer fit, and the set of brokers must stay as it is for a while.
    pub(super) fn start_over(&mut self, cx: &Context) {
        let delay = cx.env.settings.autopilot.balance_delay;
        let is_prompt = cx.brokers.hold_no_records(&cx.env);
        self.balance_at = Some(cx.env.now + if is_prompt { delay.min(SETTLE) } else { delay });
        self.repair_now(cx);
    }

    pub(super) fn repair_now(&mut self, cx: &Context) {
        (self.repair_at, self.recheck_after) = (Some(cx.env.now), Duration::ZERO);
        if let Some(asked) = &mut self.asked {
            asked.is_outdated = true;
        }
    }

    /// The next of the looks that are due while work is left undone.
    pub(super) fn recheck(&mut self, now: Moment) -> Moment {
        self.recheck_after = (self.recheck_after * 2).clamp(SHORTEST_INTERVAL, LONGEST_RECHECK);
        now + self.recheck_after
    }

    pub(super) fn next_check(cx: &Context) -> Moment {
        cx.env.now + cx.env.settings.autopilot.balance_delay.max(SHORTEST_INTERVAL)
    }

    pub(super) fn ask(&mut self, cx: &Context, scope: Scope) {
        self.serial += 1;
        let term = cx.env.epoch.map_or(0, |epoch| epoch.0.unsigned_abs().into());
        let ticket = Ticket { term, serial: self.serial };
        self.asked = Some(Asked { ticket, scope, at: cx.env.now, is_outdated: false });
    }

    pub(super) fn asked(&self) -> Option<(Ticket, Scope)> {
        self.asked.map(|asked| (asked.ticket, asked.scope))
    }

    /// Takes the answer to `ticket`. Gives its scope, if it is the one awaited and is still of use.
    pub(super) fn answer(&mut self, ticket: Ticket) -> Option<Scope> {
        let asked = self.asked.take_if(|asked| asked.ticket == ticket)?;
        (!asked.is_outdated).then_some(asked.scope)
    }

    pub(super) fn gives_up_at(&self) -> Option<Moment> {
        self.asked.map(|asked| asked.at + LONGEST_PLANNING)
    }

    pub(super) fn give_up_if_overdue(&mut self, cx: &Context) {
        if self.gives_up_at().is_some_and(|at| at <= cx.env.now) {
            self.asked = None;
            self.start_over(cx);
        }
    }
}
