//! Keeps `/regent/autopilot` true: notes since when each broker is missed, says when one counts as
//! lost, ends the grants that have lapsed, and forgets the brokers that are not to come back.

use std::collections::BTreeSet;
use std::time::Duration;

use controller_proto::{AutopilotEvent, Chore};
use coord_api::Op;
use replica_fsm::{BrokerId, Moment};
use znodes::{AutopilotZnode, Key};

use super::duty::{Change, Duty};
use crate::brokers::ledger::after;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::rounds::plan::RoundPlan;

/// A review goes through what absent brokers hold, so it does not follow each of many moves. Nor does
/// it repeat a write at once that the store may be rejecting.
const REVIEW_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(crate) struct Absences {
    review_at: Option<Moment>,
    is_due: bool,
    /// The brokers that have been reported as lost.
    lost: BTreeSet<BrokerId>,
    /// How many partitions there were at the last look. A new one may name a broker that never came.
    partitions: usize,
}

impl Duty for Absences {
    fn handle_change(&mut self, cx: &Context, change: Change<'_>, _out: &mut FollowUps) {
        match change {
            Change::Loaded | Change::Permissions => self.is_due = true,
            Change::Broker(change) => self.is_due |= change.has_come || change.has_gone,
            Change::MoveEnded(_) | Change::TopicRemoved => self.review_soon(cx),
            _ => {}
        }
    }

    fn deadline(&self) -> Option<Moment> {
        self.review_at
    }

    fn handle_timeout(&mut self, cx: &Context, out: &mut FollowUps) {
        if self.review_at.take_if(|at| *at <= cx.env.now).is_some() {
            self.is_due = true;
            out.push(FollowUp::Replan);
        }
    }

    fn plan(&mut self, cx: &Context, plan: &mut RoundPlan, out: &mut FollowUps) {
        let partitions = cx.catalog().partition_count();
        if std::mem::replace(&mut self.partitions, partitions) != partitions {
            self.review_soon(cx);
        }
        if !self.is_due || plan.writes(&Key::Autopilot) || cx.stale.contains(&Key::Autopilot) {
            return;
        }
        self.is_due = false;
        let (wanted, mut ops) = (wanted_ledger(cx), Vec::new());
        if !cx.brokers.is_ledger_stored(&wanted) {
            ops.push(cx.brokers.put_ledger(&wanted));
        }
        let is_forgetting = !plan.changes_drains() && forget(cx, &mut ops, out);
        self.report_losses(cx, &wanted, out);
        self.review_at = next_lapse(cx, &wanted).map(|at| cx.env.moment_of(at));
        if is_forgetting || !ops.is_empty() {
            self.review_soon(cx);
        }
        if !ops.is_empty() {
            plan.write(ops, None);
        }
    }
}

impl Absences {
    fn review_soon(&mut self, cx: &Context) {
        let soon = cx.env.now + REVIEW_AFTER;
        if cx.env.is_loaded {
            self.review_at = Some(self.review_at.map_or(soon, |at| at.min(soon)));
        }
    }

    fn report_losses(&mut self, cx: &Context, ledger: &AutopilotZnode, out: &mut FollowUps) {
        self.lost.retain(|&id| cx.brokers.is_lost(&cx.env, id));
        for (&broker, &since) in &ledger.absent {
            if cx.brokers.is_lost(&cx.env, broker)
                && !ledger.decommissioned.contains(&broker)
                && self.lost.insert(broker)
            {
                let absent = Duration::from_millis(cx.env.unix_millis().saturating_sub(since));
                out.note(AutopilotEvent::Lost { broker, absent });
                out.push(FollowUp::BrokerLost(broker));
            }
        }
    }
}

fn wanted_ledger(cx: &Context) -> AutopilotZnode {
    let (brokers, now) = (&cx.brokers, cx.env.unix_millis());
    let mut wanted = brokers.ledger().clone();
    // A node without records that has left nothing behind may never start under that id again.
    let is_done = |id| {
        brokers.node(id).is_none()
            && brokers.hold_no_records(&cx.env)
            && cx.catalog().hosted_by(id).next().is_none()
    };
    wanted.maintenance.retain(|&id, grant| {
        brokers.is_in_maintenance(id)
            && grant.until_ms > now
            && !(grant.only_for.is_some() && is_done(id))
    });
    wanted.decommissioned.retain(|id| brokers.drained().contains(id));
    let mut missed: BTreeSet<_> =
        wanted.decommissioned.iter().copied().filter(|&id| brokers.node(id).is_none()).collect();
    if brokers.is_on(&cx.env, Chore::Repair) {
        missed.extend(cx.absent_brokers());
        // A deletion waits for these until they are lost.
        let deleting = cx.catalog().deleting().flat_map(|(_, topic)| &topic.partitions);
        let replicas = deleting.flat_map(|partition| partition.assignment.replicas());
        missed.extend(replicas.filter(|&&id| brokers.node(id).is_none()));
    }
    // A time in the future is of a clock that was ahead.
    let since = |id| wanted.absent.get(&id).map_or(now, |&since| since.min(now));
    wanted.absent = missed.into_iter().map(|id| (id, since(id))).collect();
    wanted
}

/// The next time, by the wall clock, at which a grant lapses or a broker is given up.
fn next_lapse(cx: &Context, ledger: &AutopilotZnode) -> Option<u64> {
    let delay = cx.env.settings.autopilot.repair_delay;
    let losses = ledger.absent.values().map(|&since| after(since, delay));
    let lapses = ledger.maintenance.values().map(|grant| grant.until_ms);
    losses.chain(lapses).filter(|&at| at > cx.env.unix_millis()).min()
}

/// Lets go of the absent brokers that are not waited for. Says whether there is more to do.
fn forget(cx: &Context, ops: &mut Vec<Op>, out: &mut FollowUps) -> bool {
    let brokers = &cx.brokers;
    // Without records a broker leaves nothing to delete, and its id may never be used again.
    let mut has_more = false;
    if brokers.hold_no_records(&cx.env) && brokers.is_on(&cx.env, Chore::Repair) {
        for id in cx.catalog().hosts().filter(|&id| brokers.node(id).is_none()) {
            out.push(FollowUp::ForgetCopies(id));
            has_more |= brokers.is_in_maintenance(id) && !cx.catalog().is_assigned(id);
        }
    }
    for &id in brokers.ledger().decommissioned.intersection(brokers.drained()) {
        // One that is only restarting must find its drain mark, or it would be filled again.
        if brokers.given_up_at(&cx.env, id).is_none_or(|at| at > cx.env.unix_millis()) {
            continue;
        }
        if cx.catalog().hosted_by(id).next().is_some() {
            out.push(FollowUp::ForgetCopies(id));
            has_more |= !cx.catalog().is_assigned(id);
        } else {
            out.note(AutopilotEvent::Forgotten(id));
            ops.push(Op::DeleteTree { path: Key::Drained(id).path() });
            // The rest follow one by one, so that a transaction has a bound.
            return true;
        }
    }
    has_more
}
