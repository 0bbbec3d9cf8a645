//! The owner of a term's store calls: it runs each round's read and writes, and finds out what
//! happened when a write goes wrong.
//!
//! A round reads the stale znodes, plans a bounded slice of work, and writes the plan. Rounds never
//! overlap, so no plan rests on a write that may yet fail.

mod batch;
pub(crate) mod effect;
pub(crate) mod packing;
pub(crate) mod plan;
mod splits;
pub(crate) mod stale;
pub(crate) mod watches;

use std::collections::{BTreeMap, VecDeque};

use controller_proto::{StoreCall, Ticket};
use coord_api::{CommitError, Committed, Op, StoreError, Znode};
use replica_fsm::{Backoff, Moment, TopicName};
use znodes::{Key, encode_controller_epoch, parse_controller_epoch};

use self::batch::{FENCE_OPS, Transaction};
use self::effect::Effect;
use self::plan::RoundPlan;
use self::splits::SplitBudget;
use self::stale::StaleZnodes;
use crate::election::fence::ControllerFence;
use crate::env::Env;
use crate::outbox::Outbox;

const TRANSACTIONS_IN_FLIGHT: usize = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct Rounds {
    /// `None` in a standby, which only reads.
    fence: Option<ControllerFence>,
    /// Whether the store has shown that there is a later controller.
    is_fenced: bool,
    phase: Phase,
    /// The read or new fence that is under way.
    awaited: Option<Ticket>,
    not_before: Moment,
    backoff: Backoff,
    /// Why the store last rejected a write, if none has landed since.
    rejection: Option<String>,
    splits: SplitBudget,
}

#[derive(Clone, Debug, Default)]
enum Phase {
    #[default]
    Idle,
    /// Also ends a round whose writes went wrong.
    Reading(StaleZnodes, Option<Writes>),
    /// A deposed controller may have read a part of its successor's work, such as a new state without
    /// the assignment that goes with it. So what was read counts only if the fence still holds after.
    Confirming(StaleZnodes, Option<Writes>, Vec<Znode>),
    Writing(Writes),
    /// A write's outcome is unknown. Reading the old value would settle nothing, as the write may
    /// still land. So the fence is moved first, by storing the same epoch again; from then on the
    /// write either shows in a read or never will.
    MovingFence(Writes),
}

#[derive(Clone, Debug, Default)]
struct Writes {
    queued: VecDeque<Transaction>,
    /// Sent only once all the others have ended, and the deferred ones among them have landed.
    last: Vec<Transaction>,
    in_flight: BTreeMap<Ticket, Transaction>,
    /// What has landed, and is applied at the end of the round.
    deferred: Vec<Effect>,
    /// What has landed, and reaches the context only through a read.
    unread: Vec<Key>,
    /// Each with the store's reason, if asking again is unlikely to help.
    failed: Vec<(Transaction, Option<String>)>,
    unknown: Vec<(Transaction, Option<String>)>,
    /// The store is out of reach, so nothing more is sent.
    is_halted: bool,
}

/// A read that may be believed.
#[derive(Debug)]
pub(crate) struct Read {
    pub(crate) asked: StaleZnodes,
    pub(crate) znodes: Vec<Znode>,
    /// If it ends a round whose writes went wrong, what has become of those.
    pub(crate) recovery: Option<Recovery>,
}

#[derive(Debug)]
pub(crate) struct Recovery {
    pub(crate) landed: Vec<Effect>,
    /// The latest first, each with the store's reason if asking again is unlikely to help.
    pub(crate) lost: Vec<(Effect, Option<String>)>,
    pub(crate) warning: Option<String>,
}

impl Rounds {
    pub(crate) fn new(fence: Option<ControllerFence>) -> Self {
        Self { fence, ..Self::default() }
    }

    pub(crate) fn set_fence(&mut self, fence: ControllerFence) {
        self.fence = Some(fence);
    }

    pub(crate) fn fence(&self) -> Option<ControllerFence> {
        self.fence
    }

    pub(crate) fn is_fenced(&self) -> bool {
        self.is_fenced
    }

    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Idle)
    }

    /// Whether the store's last answer was a failure.
    pub(crate) fn is_failing(&self) -> bool {
        self.backoff.is_failing()
    }

    /// Whether the pause after such a failure still lasts.
    pub(crate) fn is_paused(&self, now: Moment) -> bool {
        now < self.not_before
    }

    /// Whether the store keeps failing the work in hand.
    pub(crate) fn is_held_up(&self, now: Moment) -> bool {
        self.is_paused(now) || (self.is_failing() && matches!(self.phase, Phase::MovingFence(_)))
    }

    /// The store's reason, while it rejects the same work again and again.
    pub(crate) fn lasting_rejection(&self, now: Moment) -> Option<&str> {
        self.rejection.as_deref().filter(|_| self.is_paused(now) || self.is_writing())
    }

    /// Whether writes are under way, or being looked into.
    pub(crate) fn is_writing(&self) -> bool {
        match &self.phase {
            Phase::Idle => false,
            Phase::Reading(_, writes) | Phase::Confirming(_, writes, _) => writes.is_some(),
            Phase::Writing(_) | Phase::MovingFence(_) => true,
        }
    }

    /// When the next store call is due. `has_work` says whether a new round would have any.
    pub(crate) fn deadline(&self, now: Moment, has_work: bool) -> Option<Moment> {
        let is_due = match self.phase {
            Phase::Idle => has_work,
            Phase::Reading(..) | Phase::Confirming(..) | Phase::MovingFence(_) => {
                self.awaited.is_none()
            }
            Phase::Writing(_) => false,
        };
        is_due.then_some(self.not_before.max(now))
    }

    pub(crate) fn begin_read(&mut self, asked: StaleZnodes) {
        debug_assert!(self.is_idle(), "rounds never overlap");
        self.phase = Phase::Reading(asked, None);
    }

    /// Makes the read, or the write of a new fence, that the round needs next. A topic that `is_new`
    /// is read with its states.
    pub(crate) fn call_store(
        &mut self,
        env: &Env,
        is_new: impl Fn(&TopicName) -> bool,
        out: &mut Outbox,
    ) {
        if self.awaited.is_some() {
            return;
        }
        let call = match (&self.phase, self.fence) {
            (Phase::Reading(asked, _), _) => StoreCall::Read(asked.selects(is_new)),
            (Phase::Confirming(..), _) => StoreCall::Read(vec![Key::ControllerEpoch.select()]),
            (Phase::MovingFence(_), Some(fence)) => {
                let [_, term_exists] = fence.checks(env.session.id);
                let same_epoch = encode_controller_epoch(fence.epoch);
                let moved = Op::put(Key::ControllerEpoch.path(), same_epoch, Some(fence.version));
                StoreCall::Commit(vec![moved, term_exists])
            }
            _ => return,
        };
        self.awaited = Some(out.store(call));
    }

    /// Gives the read once it is confirmed, if it needs that.
    pub(crate) fn handle_read(
        &mut self,
        env: &Env,
        ticket: Ticket,
        result: Result<Vec<Znode>, StoreError>,
        out: &mut Outbox,
    ) -> Option<Read> {
        self.awaited.take_if(|awaited| *awaited == ticket)?;
        let znodes = result.inspect_err(|error| self.pause(env.now, error, out)).ok()?;
        match std::mem::take(&mut self.phase) {
            Phase::Reading(asked, writes) => {
                let needs_fence = writes.is_some() || asked.has_partitions() || !env.is_loaded;
                if self.fence.is_none() || !needs_fence {
                    return Some(self.end_read(env.now, asked, writes, znodes));
                }
                self.phase = Phase::Confirming(asked, writes, znodes);
            }
            Phase::Confirming(asked, writes, found) => {
                let has_moved = writes.as_ref().is_some_and(|writes| !writes.unknown.is_empty());
                if self.still_holds_fence(&znodes, has_moved) {
                    return Some(self.end_read(env.now, asked, writes, found));
                }
                self.is_fenced = true;
            }
            other => self.phase = other,
        }
        None
    }

    /// An empty plan whose every transaction will be fenced. `None` until the term may write.
    pub(crate) fn new_plan(&self, env: &Env) -> Option<RoundPlan> {
        let fence = self.fence.filter(|_| env.is_loaded)?;
        // A store that rejects deltas may still take the znodes themselves.
        let thresholds =
            env.delta_thresholds().filter(|_| env.may_have_deltas() && !self.is_failing());
        Some(RoundPlan::new(&fence.checks(env.session.id), env.session.limits, thresholds))
    }

    /// Queues the plan for [`Self::send_writes`]. Says whether it has any.
    pub(crate) fn begin_writes(&mut self, plan: RoundPlan) -> bool {
        debug_assert!(self.is_idle(), "rounds never overlap");
        let (first, last) = plan.into_transactions();
        if first.is_empty() && last.is_empty() {
            return false;
        }
        self.splits.begin_round();
        self.phase = Phase::Writing(Writes { queued: first.into(), last, ..Writes::default() });
        true
    }

    /// Sends what may be sent, and ends the writing once nothing is in flight. If all has landed,
    /// gives the effects that were deferred until then.
    pub(crate) fn send_writes(&mut self, out: &mut Outbox) -> Vec<Effect> {
        let mut landed = Vec::new();
        let Phase::Writing(writes) = &mut self.phase else { return landed };
        if !writes.is_halted && !self.is_fenced {
            let deferred_have_landed = writes.failed.iter().all(|(it, _)| !it.is_deferred);
            if writes.queued.is_empty() && writes.in_flight.is_empty() && deferred_have_landed {
                writes.queued = std::mem::take(&mut writes.last).into();
            }
            while writes.in_flight.len() < TRANSACTIONS_IN_FLIGHT
                && let Some(transaction) = writes.queued.pop_front()
            {
                let ticket = out.store(StoreCall::Commit(transaction.ops.clone()));
                writes.in_flight.insert(ticket, transaction);
            }
        }
        if writes.in_flight.is_empty() {
            let writes = std::mem::take(writes);
            self.phase = if !writes.unknown.is_empty() {
                Phase::MovingFence(writes)
            } else if !writes.failed.is_empty() {
                writes.reread()
            } else {
                self.backoff.reset();
                self.rejection = None;
                landed = topics_first(writes.deferred);
                Phase::Idle
            };
        }
        landed
    }

    /// Gives the effects that are to be applied now.
    pub(crate) fn handle_commit(
        &mut self,
        now: Moment,
        ticket: Ticket,
        result: &Result<Committed, CommitError>,
        out: &mut Outbox,
    ) -> Vec<Effect> {
        match &mut self.phase {
            Phase::Writing(writes) => {
                let Some(transaction) = writes.in_flight.remove(&ticket) else { return Vec::new() };
                match result {
                    Err(CommitError::Refused { index: 0..FENCE_OPS, .. }) => self.is_fenced = true,
                    // The store does not say which write it objects to, and the rest must not wait.
                    Err(CommitError::NotApplied(error))
                        if rejection(error).is_some()
                            && transaction.is_divisible()
                            && self.splits.take(now) =>
                    {
                        writes.queued.extend(transaction.into_halves());
                    }
                    _ => return writes.handle_result(transaction, result),
                }
            }
            Phase::MovingFence(writes) if self.awaited == Some(ticket) => {
                self.awaited = None;
                match result {
                    // A refusal may come from an earlier try of ours. The read will tell.
                    Ok(_) | Err(CommitError::Refused { .. }) => {
                        self.phase = std::mem::take(writes).reread();
                    }
                    Err(error) => self.pause(now, error, out),
                }
            }
            _ => {}
        }
        Vec::new()
    }

    fn end_read(
        &mut self,
        now: Moment,
        asked: StaleZnodes,
        writes: Option<Writes>,
        mut znodes: Vec<Znode>,
    ) -> Read {
        let recovery = writes.map(|writes| {
            znodes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
            self.recover(now, writes, &znodes)
        });
        Read { asked, znodes, recovery }
    }

    /// Sorts a round's writes into those that have landed, and those that never will.
    fn recover(&mut self, now: Moment, mut writes: Writes, znodes: &[Znode]) -> Recovery {
        for (transaction, rejection) in writes.unknown {
            if transaction.shows_in(znodes) {
                writes.deferred.extend(transaction.effects);
            } else {
                writes.failed.push((transaction, rejection));
            }
        }
        // One conflict is routine, and the next round begins at once.
        let has_failed_before = self.backoff.is_failing();
        let retry_at = self.backoff.retry_at(now);
        let rejection = writes.failed.iter().find_map(|(_, why)| why.clone());
        let mut warning = None;
        if has_failed_before {
            (self.not_before, self.rejection) = (retry_at, rejection);
        } else if let Some(why) = rejection {
            warning = Some(format!("the store rejects the controller's writes: {why}"));
        }
        let unsent = writes.queued.into_iter().chain(writes.last).map(|it| (it, None));
        let mut lost = Vec::new();
        for (transaction, rejection) in writes.failed.into_iter().chain(unsent).rev() {
            lost.extend(transaction.effects.into_iter().rev().map(|it| (it, rejection.clone())));
        }
        Recovery { landed: topics_first(writes.deferred), lost, warning }
    }

    /// Only this term stores this epoch, so finding it one version on proves that a move was ours.
    fn still_holds_fence(&mut self, epoch_znode: &[Znode], has_moved: bool) -> bool {
        let (Some(fence), [epoch_znode]) = (&mut self.fence, epoch_znode) else { return false };
        if has_moved {
            fence.version = fence.version.next();
        }
        epoch_znode.stat.version == fence.version
            && parse_controller_epoch(&epoch_znode.data) == Ok(fence.epoch)
    }

    fn pause(&mut self, now: Moment, error: &dyn std::error::Error, out: &mut Outbox) {
        if !self.backoff.is_failing() {
            out.warn(format!("the controller is held up, and keeps trying: {error}"));
        }
        self.not_before = self.backoff.retry_at(now);
    }
}

impl Writes {
    /// Gives the effects that are to be applied now.
    fn handle_result(
        &mut self,
        transaction: Transaction,
        result: &Result<Committed, CommitError>,
    ) -> Vec<Effect> {
        match result {
            Ok(_) if transaction.is_deferred => self.deferred.extend(transaction.effects),
            Ok(_) => {
                for effect in &transaction.effects {
                    if let Effect::Reread(keys, _) = effect {
                        self.unread.extend(keys.iter().cloned());
                    }
                }
                return transaction.effects;
            }
            Err(CommitError::Refused { .. }) => self.failed.push((transaction, None)),
            Err(CommitError::NotApplied(error)) => {
                self.is_halted |= rejection(error).is_none();
                self.failed.push((transaction, rejection(error)));
            }
            Err(CommitError::Unknown(error)) => {
                self.is_halted = true;
                self.unknown.push((transaction, rejection(error)));
            }
        }
        Vec::new()
    }

    /// The read that shows what became of a round that went wrong. The next is planned straight from it.
    fn reread(mut self) -> Phase {
        let mut asked = StaleZnodes::default();
        let sent = self.failed.iter().chain(&self.unknown).map(|(transaction, _)| transaction);
        let unsure = sent.chain(&self.queued).chain(&self.last).flat_map(Transaction::keys);
        for key in self.unread.drain(..).chain(unsure) {
            asked.add(key);
        }
        Phase::Reading(asked, Some(self))
    }
}

/// The store's reason, if asking again is unlikely to help.
fn rejection(error: &StoreError) -> Option<String> {
    match error {
        StoreError::Rejected(why) | StoreError::Denied(why) => Some(why.clone()),
        _ => None,
    }
}

/// A state is sent to the replicas that its topic now has.
fn topics_first(mut effects: Vec<Effect>) -> Vec<Effect> {
    effects.sort_by_key(|effect| !matches!(effect, Effect::Topic(_)));
    effects
}
