//! Read, plan, persist, apply; and finding out what happened when a write goes wrong.

use std::collections::{BTreeMap, VecDeque};

use coord_api::{CommitError, Committed, Op, StoreError, Znode};
use replica_fsm::Moment;
use znodes::{Key, encode_controller_epoch, parse_controller_epoch};

use super::Term;
use super::batch::{Batch, Effect, FENCE_OPS, Transaction};
use super::reads::Stale;
use crate::candidate::Mandate;
use crate::{Resignation, StoreCall, Ticket};
use replica_fsm::Backoff;

const TRANSACTIONS_IN_FLIGHT: usize = 8;

#[derive(Clone, Debug, Default)]
pub(super) struct Rounds {
    /// Whether something has come up since the last plan that no list of work shows.
    pub(super) plan_again: bool,
    phase: Phase,
    /// The read or new fence that is under way.
    awaited: Option<Ticket>,
    not_before: Moment,
    backoff: Backoff,
}

#[derive(Clone, Debug, Default)]
enum Phase {
    #[default]
    Idle,
    /// Also ends a round whose writes went wrong.
    Reading(Stale, Option<Writes>),
    /// A deposed controller may have read a part of its successor's work, such as a new state without
    /// the assignment that goes with it. So what was read counts only if the fence still holds after.
    Confirming(Stale, Option<Writes>, Vec<Znode>),
    Writing(Writes),
    /// A write's outcome is unknown. Reading the old value would settle nothing, as the write may
    /// still land. So the fence is moved first, by storing the same epoch again; from then on the
    /// write either shows in a read or never will.
    MovingFence(Writes),
}

#[derive(Clone, Debug, Default)]
struct Writes {
    queued: VecDeque<Transaction>,
    /// Sent only once all the others have ended, and the held ones among them have landed.
    last: Vec<Transaction>,
    in_flight: BTreeMap<Ticket, Transaction>,
    held: Vec<Effect>,
    /// What has landed, and reaches the context only through a read.
    unread: Vec<Key>,
    /// Each with the store's reason, if asking again is unlikely to help.
    failed: Vec<(Transaction, Option<String>)>,
    unknown: Vec<(Transaction, Option<String>)>,
    /// The store is out of reach, so nothing more is sent.
    is_halted: bool,
}

impl Rounds {
    /// Whether the last round's writes went wrong.
    pub(super) fn is_failing(&self) -> bool {
        self.backoff.is_failing()
    }

    /// Whether writes are under way, or being looked into.
    pub(super) fn is_writing(&self) -> bool {
        match &self.phase {
            Phase::Idle => false,
            Phase::Reading(_, writes) | Phase::Confirming(_, writes, _) => writes.is_some(),
            Phase::Writing(_) | Phase::MovingFence(_) => true,
        }
    }
}

impl Term {
    pub(super) fn round_deadline(&self) -> Option<Moment> {
        let has_work = match self.rounds.phase {
            Phase::Idle => {
                let has_plans = self.is_loaded() && (self.rounds.plan_again || self.has_jobs());
                let planned_in_part = has_plans || !self.agenda.is_empty();
                self.watches.all_stand()
                    && (planned_in_part
                        || !self.stale.is_empty()
                        || self.rounds.not_before > self.now)
            }
            Phase::Reading(..) | Phase::Confirming(..) | Phase::MovingFence(_) => {
                self.rounds.awaited.is_none()
            }
            Phase::Writing(_) => false,
        };
        let promise =
            self.calls.oldest_promise_ends().filter(|_| matches!(self.rounds.phase, Phase::Idle));
        has_work.then_some(self.rounds.not_before.max(self.now)).or(promise)
    }

    pub(super) fn advance_round(&mut self) {
        if !self.watches.all_stand() || self.now < self.rounds.not_before {
            return;
        }
        if matches!(self.rounds.phase, Phase::Idle) {
            self.check_promises();
            if self.stale.is_empty() {
                self.plan_and_write();
            }
        }
        if matches!(self.rounds.phase, Phase::Idle) && !self.stale.is_empty() {
            self.rounds.phase = Phase::Reading(self.next_read(), None);
        }
        let is_new = |name: &_| self.rereads_states() || !self.context.by_name.contains_key(name);
        let call = match (&self.rounds.phase, self.mandate) {
            _ if self.rounds.awaited.is_some() => return,
            (Phase::Reading(asked, _), _) => StoreCall::Read(asked.selects(is_new)),
            (Phase::Confirming(..), _) => StoreCall::Read(vec![Key::ControllerEpoch.select()]),
            (Phase::MovingFence(_), Some(mandate @ Mandate { epoch, fence })) => {
                let [_, in_term] = mandate.checks(self.session.id);
                let same_epoch = encode_controller_epoch(epoch);
                let moved = Op::put(Key::ControllerEpoch.path(), same_epoch, Some(fence));
                StoreCall::Commit(vec![moved, in_term])
            }
            _ => return,
        };
        self.rounds.awaited = Some(self.out.store(call));
    }

    fn plan_and_write(&mut self) {
        let Some(mandate) = self.mandate.filter(|_| self.is_loaded()) else {
            return self.review_some();
        };
        let plan = self.plan(mandate);
        let first = [plan.states, plan.chores, plan.moved_states];
        let queued: VecDeque<_> = first.into_iter().flat_map(|batch| batch.transactions).collect();
        if queued.is_empty() && plan.topics.transactions.is_empty() {
            self.check_promises();
        } else {
            self.write(Writes { queued, last: plan.topics.transactions, ..Writes::default() });
        }
    }

    /// For a copy of the term: plans a round, and applies it as if it had landed. What only a read
    /// would show is left out.
    pub(super) fn pretend_round(&mut self) {
        let Some(plan) = self.mandate.map(|mandate| self.plan(mandate)) else { return };
        let effects = |batch: Batch| batch.transactions.into_iter().flat_map(|it| it.effects);
        effects(plan.states).for_each(|effect| self.apply(effect));
        self.apply_held(effects(plan.moved_states).chain(effects(plan.topics)).collect());
        self.out.drain_into(&mut Vec::new());
    }

    /// Sends what may be sent, and ends the writing once nothing is in flight.
    fn write(&mut self, mut writes: Writes) {
        if !writes.is_halted && self.over.is_none() {
            let held_have_landed = writes.failed.iter().all(|(transaction, _)| !transaction.held);
            if writes.queued.is_empty() && writes.in_flight.is_empty() && held_have_landed {
                writes.queued = std::mem::take(&mut writes.last).into();
            }
            while writes.in_flight.len() < TRANSACTIONS_IN_FLIGHT
                && let Some(transaction) = writes.queued.pop_front()
            {
                let ticket = self.out.store(StoreCall::Commit(transaction.ops.clone()));
                writes.in_flight.insert(ticket, transaction);
            }
        }
        self.rounds.phase = if !writes.in_flight.is_empty() {
            Phase::Writing(writes)
        } else if !writes.unknown.is_empty() {
            Phase::MovingFence(writes)
        } else if !writes.failed.is_empty() {
            reread(writes)
        } else {
            self.rounds.backoff.reset();
            self.apply_held(writes.held);
            Phase::Idle
        };
    }

    pub(super) fn commit_ended(&mut self, ticket: Ticket, result: Result<Committed, CommitError>) {
        match std::mem::take(&mut self.rounds.phase) {
            Phase::Writing(mut writes) => {
                if let Some(transaction) = writes.in_flight.remove(&ticket) {
                    self.transaction_ended(&mut writes, transaction, &result);
                }
                self.write(writes);
            }
            Phase::MovingFence(writes) if self.rounds.awaited == Some(ticket) => {
                self.rounds.awaited = None;
                self.rounds.phase = match result {
                    // A refusal may come from an earlier try of ours. The read will tell.
                    Ok(_) | Err(CommitError::Refused { .. }) => reread(writes),
                    Err(error) => {
                        self.pause(&error);
                        Phase::MovingFence(writes)
                    }
                };
            }
            other => self.rounds.phase = other,
        }
    }

    fn transaction_ended(
        &mut self,
        writes: &mut Writes,
        transaction: Transaction,
        result: &Result<Committed, CommitError>,
    ) {
        let rejection = match result {
            Err(CommitError::NotApplied(error) | CommitError::Unknown(error)) => match error {
                StoreError::Rejected(why) | StoreError::Denied(why) => Some(why.clone()),
                _ => None,
            },
            Ok(_) | Err(CommitError::Refused { .. }) => None,
        };
        match result {
            Ok(_) if transaction.held => writes.held.extend(transaction.effects),
            Ok(_) => {
                for effect in transaction.effects {
                    if let Effect::Reread(keys, _) = &effect {
                        writes.unread.extend(keys.iter().cloned());
                    }
                    self.apply(effect);
                }
            }
            Err(CommitError::Refused { index: 0..FENCE_OPS, .. }) => {
                self.over = Some(Resignation::Fenced);
            }
            Err(CommitError::Refused { .. }) => writes.failed.push((transaction, None)),
            Err(CommitError::NotApplied(_)) => {
                writes.is_halted |= rejection.is_none();
                writes.failed.push((transaction, rejection));
            }
            Err(CommitError::Unknown(_)) => {
                writes.is_halted = true;
                writes.unknown.push((transaction, rejection));
            }
        }
    }

    pub(super) fn read_ended(&mut self, ticket: Ticket, result: Result<Vec<Znode>, StoreError>) {
        if self.rounds.awaited.take_if(|awaited| *awaited == ticket).is_none() {
            return;
        }
        let znodes = match result {
            Ok(znodes) => znodes,
            Err(error) => return self.pause(&error),
        };
        match std::mem::take(&mut self.rounds.phase) {
            Phase::Reading(asked, writes)
                if self.mandate.is_some()
                    && (writes.is_some() || asked.has_partitions() || !self.is_loaded()) =>
            {
                self.rounds.phase = Phase::Confirming(asked, writes, znodes);
            }
            Phase::Reading(asked, writes) => self.take_in(asked, writes, znodes),
            Phase::Confirming(asked, writes, found) => {
                let has_moved = writes.as_ref().is_some_and(|writes| !writes.unknown.is_empty());
                if self.still_holds_fence(&znodes, has_moved) {
                    self.take_in(asked, writes, found);
                } else {
                    self.over = Some(Resignation::Fenced);
                }
            }
            other => self.rounds.phase = other,
        }
    }

    fn take_in(&mut self, asked: Stale, writes: Option<Writes>, mut znodes: Vec<Znode>) {
        if let Some(writes) = writes {
            znodes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
            self.recover(writes, &znodes);
        }
        self.absorb(asked, znodes);
        // Planning at once keeps a stream of notices from starving the writes.
        if self.rounds.not_before <= self.now {
            self.plan_and_write();
        }
    }

    /// Applies what turns out to have landed, and hands the rest back to the duties.
    fn recover(&mut self, mut writes: Writes, znodes: &[Znode]) {
        for (transaction, rejection) in writes.unknown {
            if transaction.shows_in(znodes) {
                writes.held.extend(transaction.effects);
            } else {
                writes.failed.push((transaction, rejection));
            }
        }
        self.apply_held(writes.held);
        let first_rejection = writes.failed.iter().find_map(|(_, rejection)| rejection.clone());
        let unsent =
            writes.queued.into_iter().chain(writes.last).map(|transaction| (transaction, None));
        for (transaction, rejection) in writes.failed.into_iter().chain(unsent).rev() {
            for effect in transaction.effects.into_iter().rev() {
                self.abandon(effect, rejection.as_deref());
            }
        }
        // One conflict is routine, and the next round begins at once.
        let again = self.rounds.backoff.is_failing();
        let retry_at = self.rounds.backoff.retry_at(self.now);
        if again {
            self.rounds.not_before = retry_at;
        } else if let Some(why) = first_rejection {
            self.out.warn(format!("the store rejects the controller's writes: {why}"));
        }
    }

    /// Only this term stores this epoch, so finding it one version on proves that a move was ours.
    fn still_holds_fence(&mut self, counter: &[Znode], has_moved: bool) -> bool {
        let (Some(mandate), [counter]) = (&mut self.mandate, counter) else { return false };
        if has_moved {
            mandate.fence = mandate.fence.next();
        }
        counter.stat.version == mandate.fence
            && parse_controller_epoch(&counter.data) == Ok(mandate.epoch)
    }

    fn pause(&mut self, error: &dyn std::error::Error) {
        if !self.rounds.backoff.is_failing() {
            self.out.warn(format!("the controller is held up, and keeps trying: {error}"));
        }
        self.rounds.not_before = self.rounds.backoff.retry_at(self.now);
    }

    fn apply_held(&mut self, mut effects: Vec<Effect>) {
        // A state is told to the replicas that its topic now has.
        effects.sort_by_key(|effect| !matches!(effect, Effect::Topic(_)));
        for effect in effects {
            self.apply(effect);
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::State(write) => self.apply_state(write),
            Effect::Topic(write) => self.apply_topic(write),
            Effect::Reread(keys, promise) => {
                for key in keys {
                    self.stale.add(key);
                }
                if let Some(promise) = promise {
                    self.stored(promise);
                }
            }
        }
    }

    fn abandon(&mut self, effect: Effect, rejection: Option<&str>) {
        let promises = match effect {
            Effect::State(write) => {
                self.agenda.add(write.key, true);
                write.promise.into_iter().collect()
            }
            Effect::Topic(write) => {
                self.duties.topics.rewrite(write.key);
                self.agenda.routine.extend(write.moved);
                write.promises
            }
            Effect::Reread(_, promise) => promise.into_iter().collect::<Vec<_>>(),
        };
        promises.into_iter().rev().for_each(|promise| self.try_again(promise.job, rejection));
    }
}

/// The read that shows what became of a round that went wrong. The next is planned straight from it.
fn reread(mut writes: Writes) -> Phase {
    let mut asked = Stale::default();
    writes.unread.drain(..).for_each(|key| asked.add(key));
    let sent = writes.failed.iter().chain(&writes.unknown).map(|(transaction, _)| transaction);
    let unsure = sent.chain(&writes.queued).chain(&writes.last);
    unsure.flat_map(Transaction::keys).for_each(|key| asked.add(key));
    Phase::Reading(asked, Some(writes))
}
