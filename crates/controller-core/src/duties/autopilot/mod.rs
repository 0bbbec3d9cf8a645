//! Repair and balancing: the moves that the controller makes of its own accord.
//!
//! The [`schedule`] says when to compare the placement with what the live brokers call for. That
//! [`planning`] runs on a copy, off the event thread. Its [`moves`] start a few at a time, by the procedure
//! that a person's do, which adds a replica before it takes one away. A successor plans afresh.

mod loads;
mod moves;
pub(crate) mod obstacle;
pub(crate) mod planning;
mod schedule;
mod started;
mod words;

use std::collections::BTreeSet;
use std::time::Duration;

use balancer::auto::Host;
use controller_proto::{AutoPlan, AutopilotEvent, Chore, Load, RequestError, Ticket, Trigger};
use replica_fsm::{BrokerId, Moment};
use znodes::Key;

use self::loads::Loads;
use self::moves::{Moves, chore_of};
use self::obstacle::{obstacle_to_balance, obstacle_to_repair};
use self::planning::{Planning, Scope};
use self::schedule::Schedule;
use super::duty::{Change, Duty};
use super::reassignments::stored_plan::StoredPlan;
use crate::brokers::holds::HoldCause;
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::rounds::plan::RoundPlan;

/// How often moves are looked at that no event has ended, such as those which wait for room in the store.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How long a node that is shutting down waits for a plan, which a driver need not ever bring.
const LONGEST_WAIT_FOR_PLAN: Duration = Duration::from_secs(2);
/// How long after a move has ended the controller's own shutdown waits for the next to.
const LONGEST_WAIT_FOR_MOVE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default)]
pub(crate) struct Autopilot {
    schedule: Schedule,
    moves: Moves,
    loads: Loads,
    /// The partitions that were moving when the term was loaded, until the first round.
    inherited: BTreeSet<PartitionKey>,
    /// Whether the moves are to be looked at in the next round.
    is_stirred: bool,
    wake_at: Option<Moment>,
    /// Set from a change of the brokers until it has been planned for.
    expects_plan_until: Option<Moment>,
    /// Set for as long as moves without records keep ending.
    expects_move_until: Option<Moment>,
    /// What the last plan could not repair: see [`AutoPlan`].
    stranded: usize,
    leaderless: usize,
}

impl Duty for Autopilot {
    fn handle_change(&mut self, cx: &Context, change: Change<'_>, out: &mut FollowUps) {
        if !cx.env.is_loaded {
            if let Change::MoveBegan(key) = change {
                self.inherited.insert(key);
            }
            return;
        }
        match change {
            Change::Broker(change) if change.triggers.iter().copied().any(changes_brokers) => {
                if change.has_come {
                    self.moves.shunned.remove(&change.id);
                }
                self.start_over(cx, out);
            }
            Change::Loaded | Change::Permissions => self.start_over(cx, out),
            Change::BrokerLost(_) | Change::HoldEnded(HoldCause::Brake) => {
                self.moves.drop_queue();
                self.schedule.repair_now(cx);
                self.stir(out);
                // A repair that another absent replica has kept from ending may end now.
                if let Change::BrokerLost(id) = change {
                    reconcile_moving(cx, id, out);
                } else {
                    cx.absent_brokers().into_iter().for_each(|id| reconcile_moving(cx, id, out));
                }
            }
            // It may have begun or ceased to hang, and so be fit for a replica or not.
            Change::Broker(change)
                if cx.brokers.hold_no_records(&cx.env) && cx.brokers.get(change.id).is_some() =>
            {
                self.start_over(cx, out);
            }
            Change::Broker(_) if self.stranded > 0 => self.schedule.repair_now(cx),
            Change::MoveEnded(_) if !self.moves.is_empty() => {
                if cx.brokers.hold_no_records(&cx.env) {
                    self.expects_move_until = Some(cx.env.now + LONGEST_WAIT_FOR_MOVE);
                }
                self.stir(out);
            }
            _ => {}
        }
    }

    fn deadline(&self) -> Option<Moment> {
        [
            self.wake_at,
            self.expects_plan_until,
            self.expects_move_until,
            self.schedule.gives_up_at(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn handle_timeout(&mut self, cx: &Context, out: &mut FollowUps) {
        self.expects_plan_until.take_if(|until| *until <= cx.env.now);
        self.expects_move_until.take_if(|until| *until <= cx.env.now);
        self.schedule.give_up_if_overdue(cx);
        if self.wake_at.take_if(|at| *at <= cx.env.now).is_some() {
            self.stir(out);
        }
    }
}

/// What the term calls.
impl Autopilot {
    /// As [`Duty::plan`], but with a person's plan to give way to.
    pub(crate) fn advance(
        &mut self,
        cx: &Context,
        stored_plan: &StoredPlan,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) {
        self.adopt_inherited(cx, stored_plan);
        if cx.brokers.move_hold().is_some() {
            self.expects_plan_until = None;
            return;
        }
        // A request of this round may be switching it off, or granting a stop.
        if plan.writes(&Key::Autopilot) || plan.changes_drains() {
            return;
        }
        if std::mem::take(&mut self.is_stirred) {
            let before = self.moves.len();
            self.moves.advance(cx, stored_plan, plan, out);
            // Moves that copy nothing end with the round that starts them.
            self.is_stirred = plan.has_drafts() && before > 0;
            let is_copying = !self.moves.is_empty() && cx.brokers.hold_records();
            out.push(FollowUp::Throttle(cx.env.settings.autopilot.throttle.filter(|_| is_copying)));
        }
        let next_look = self.look(cx, stored_plan);
        let is_busy = !self.moves.is_empty() || self.moves.has_news();
        let next_stir = is_busy.then(|| cx.env.now + LOOK_EVERY);
        self.wake_at = [self.wake_at, next_look, next_stir].into_iter().flatten().min();
    }

    pub(crate) fn handle_planned(&mut self, cx: &Context, plan: AutoPlan, out: &mut FollowUps) {
        let AutoPlan { ticket, moves, stranded, leaderless, left_alone } = plan;
        let answered = self.schedule.answer(ticket);
        self.stir(out);
        let Some(scope) = answered else { return };
        self.expects_plan_until = None;
        self.set_stuck(stranded, leaderless, out);
        let mut has_repairs = false;
        for chore in [Chore::Repair, Chore::Balance] {
            let own = || moves.iter().filter(|it| chore_of(it.motive) == chore);
            let Some(first) = own().next().cloned() else { continue };
            let copies = own().map(|it| it.planned.adding().count()).sum();
            out.note(AutopilotEvent::Planned { chore, moves: own().count(), copies, first });
            has_repairs |= chore == Chore::Repair;
        }
        if has_repairs || is_anyone_missed(cx) {
            self.schedule.repair_at = Some(self.schedule.recheck(cx.env.now));
        }
        if scope == Scope::RepairAndBalance {
            let is_prompt =
                cx.brokers.hold_no_records(&cx.env) && (left_alone > 0 || !moves.is_empty());
            let next = Schedule::next_check(cx);
            let at = if is_prompt { next.min(self.schedule.recheck(cx.env.now)) } else { next };
            self.schedule.balance_at = Some(at);
        }
        self.moves.drop_queue();
        self.moves.enqueue(cx, moves);
    }

    pub(crate) fn handle_loads(&mut self, cx: &Context, loads: &[Load]) {
        for load in loads {
            self.loads.handle_report(cx, load);
        }
    }

    /// The planning that it waits for, unless that has been `taken`.
    pub(crate) fn planning(&self, cx: &Context, taken: Option<Ticket>) -> Option<Planning> {
        let (ticket, scope) = self.schedule.asked().filter(|&(ticket, _)| Some(ticket) != taken)?;
        Some(self.copy(cx, ticket, scope))
    }

    pub(crate) fn preview(&self, cx: &Context) -> Result<Planning, RequestError> {
        if !cx.env.capabilities().allows_autopilot {
            return Err(RequestError::NoAutopilot);
        }
        Ok(self.copy(cx, Ticket { term: 0, serial: 0 }, Scope::Preview))
    }

    /// Whether `broker`'s shutdown is to wait, as partitions without records are about to leave it or are
    /// on their way.
    pub(crate) fn is_relieving(&self, cx: &Context, broker: BrokerId) -> bool {
        if !cx.brokers.hold_no_records(&cx.env) || obstacle_to_repair(cx).is_some() {
            return false;
        }
        // What other nodes have let go of would have no owner until the next controller has loaded.
        if broker == cx.env.id && self.expects_move_until.is_some() && !self.moves.is_empty() {
            return true;
        }
        cx.catalog().hosted_by(broker).any(|key| {
            let Some((topic, partition)) = cx.catalog().get(key) else { return false };
            let assignment = &partition.assignment;
            let is_at_work = partition.state().is_some_and(|state| {
                state.leader == Some(broker) || state.releasing().is_some_and(|it| it.id == broker)
            });
            let is_on_its_way = assignment.removing().contains(&broker)
                && assignment.adding().iter().all(|&id| cx.brokers.is_open(id));
            let is_due = self.expects_plan_until.is_some() || self.moves.queued(key).is_some();
            is_at_work
                && !topic.deleting
                && cx.decider().follows_nodes(key, topic)
                && (is_on_its_way || is_due)
        })
    }

    pub(crate) fn move_count(&self) -> usize {
        self.moves.len()
    }

    pub(crate) fn unrepairable(&self) -> usize {
        self.stranded + self.leaderless
    }
}

impl Autopilot {
    fn start_over(&mut self, cx: &Context, out: &mut FollowUps) {
        self.moves.drop_queue();
        self.schedule.start_over(cx);
        self.expects_plan_until = Some(cx.env.now + LONGEST_WAIT_FOR_PLAN);
        self.stir(out);
    }

    fn stir(&mut self, out: &mut FollowUps) {
        self.is_stirred = true;
        out.push(FollowUp::Replan);
    }

    /// Asks for a planning if one is due. Says when to look again.
    fn look(&mut self, cx: &Context, stored_plan: &StoredPlan) -> Option<Moment> {
        let (now, Schedule { repair_at, balance_at, .. }) = (cx.env.now, self.schedule);
        if self.schedule.asked().is_some() || self.moves.has_queued(Chore::Repair) {
            return None;
        }
        let is_due = |at: Option<Moment>| at.is_some_and(|at| at <= now);
        let mut scope = None;
        if is_due(repair_at) {
            self.schedule.repair_at = None;
            if needs_repair(cx) {
                scope = Some(Scope::Repair);
            } else {
                (self.stranded, self.leaderless, self.expects_plan_until) = (0, 0, None);
                self.schedule.repair_at = is_anyone_missed(cx).then(|| self.schedule.recheck(now));
            }
        }
        // Whatever is in the way ends with an event, or with a round, and either leads here again.
        if is_due(balance_at) && self.moves.is_idle() {
            let is_any_balanced = cx.catalog().staying().any(|(_, topic)| topic.may_be_balanced());
            if is_any_balanced && obstacle_to_balance(cx, stored_plan).is_none() {
                scope = Some(Scope::RepairAndBalance);
            } else if !stored_plan.is_under_way() {
                self.schedule.balance_at = Some(Schedule::next_check(cx));
            }
        }
        if let Some(scope) = scope {
            self.loads.forget_removed(cx.catalog());
            self.schedule.ask(cx, scope);
        }
        [self.schedule.repair_at, self.schedule.balance_at]
            .into_iter()
            .flatten()
            .filter(|&at| at > now)
            .min()
    }

    /// Nothing in the store says that a move is automatic. But a person's has made its partition one that
    /// is placed by hand, or is part of a plan.
    fn adopt_inherited(&mut self, cx: &Context, stored_plan: &StoredPlan) {
        for key in std::mem::take(&mut self.inherited) {
            let Some((topic, partition)) = cx.catalog().get(key) else { continue };
            let assignment = &partition.assignment;
            let is_replaced = |&id: &BrokerId| cx.decider().is_to_be_replaced(key, topic, id);
            let removing = assignment.removing();
            let is_automatic = assignment.adding().len() == removing.len()
                && assignment.is_moving()
                && !stored_plan.is_under_way()
                && (topic.is_placed_by_regent(key.index) || removing.iter().all(is_replaced));
            let is_repair =
                removing.iter().all(|id| is_replaced(id) || cx.brokers.node(*id).is_none());
            let chore = if is_repair { Chore::Repair } else { Chore::Balance };
            if is_automatic && cx.brokers.is_on(&cx.env, chore) {
                self.moves.adopt(cx, key, chore, assignment);
            }
        }
    }

    fn set_stuck(&mut self, stranded: usize, leaderless: usize, out: &mut FollowUps) {
        let is_news =
            (stranded > 0 && self.stranded == 0) || (leaderless > 0 && self.leaderless == 0);
        (self.stranded, self.leaderless) = (stranded, leaderless);
        if is_news {
            out.note(AutopilotEvent::Stuck { stranded, leaderless });
        }
    }

    fn copy(&self, cx: &Context, ticket: Ticket, scope: Scope) -> Planning {
        let usable = cx.brokers.nodes().iter().filter(|&(&id, _)| self.would_use(cx, id));
        let hosts = usable
            .map(|(&id, node)| Host {
                id,
                rack: node.registration.rack.clone(),
                capacity: node.registration.capacity,
            })
            .collect();
        Planning { ticket, context: cx.snapshot(), loads: self.loads.clone(), hosts, scope }
    }
}

fn changes_brokers(trigger: Trigger) -> bool {
    matches!(trigger, Trigger::Came(_) | Trigger::Went(_) | Trigger::Leaving(_))
}

fn reconcile_moving(cx: &Context, broker: BrokerId, out: &mut FollowUps) {
    let is_moving =
        |&key: &_| cx.catalog().partition(key).is_some_and(|it| it.assignment.is_moving());
    for key in cx.catalog().hosted_by(broker).filter(is_moving) {
        out.push(FollowUp::Reconcile(key));
    }
}

/// For as long, repair keeps looking: a move may be dropped or cancelled, or a partition find a leader.
fn is_anyone_missed(cx: &Context) -> bool {
    cx.brokers.is_on(&cx.env, Chore::Repair) && !cx.absent_brokers().is_empty()
}

/// Whether any partition is to keep a replica that is to be replaced.
fn needs_repair(cx: &Context) -> bool {
    let has_no_records = cx.brokers.hold_no_records(&cx.env);
    let may_be_replaced = |&id: &BrokerId| {
        cx.brokers.is_lost(&cx.env, id) || (has_no_records && !cx.brokers.is_open(id))
    };
    obstacle_to_repair(cx).is_none()
        && cx.catalog().hosts().filter(may_be_replaced).any(|id| {
            cx.catalog().hosted_by(id).any(|key| {
                cx.catalog().get(key).is_some_and(|(topic, partition)| {
                    !topic.deleting
                        && partition.assignment.target().contains(id)
                        && cx.decider().is_to_be_replaced(key, topic, id)
                })
            })
        })
}
