//! One node's time as controller. Resigning drops the [`Term`], and all that it knew with it.
//!
//! The term holds the owners of the state, and decides who goes when. It hands each input to the
//! owner that it concerns, and carries out the [`FollowUp`]s that they return.
//!
//! An input only leaves a note: a znode is stale, a partition is dirty, a request waits. Rounds then
//! work the notes off: [`read`] the stale znodes, [`plan`] a bounded slice of writes, persist them,
//! [`apply`] each to the context as it lands, and only then send brokers their orders.
//!
//! A standby is a term that has not been elected yet. It only reads.
//!
//! Requests are handled in [`jobs`], and questions in [`questions`].

mod apply;
mod forecast;
mod jobs;
mod plan;
mod questions;
mod read;
pub(crate) mod what_if;

use std::ops::Range;

use controller_proto::{
    Answer, AutoPlan, CallId, Event, Output, Request, Resignation, StoreAnswer, Summary, Ticket,
    Trigger,
};
use coord_api::Space;
use replica_fsm::{BrokerId, ControllerEpoch, Moment};

use crate::brokers::holds::HoldCause;
use crate::channels::ChannelManager;
use crate::context::Context;
use crate::duties::Duties;
use crate::duties::duty::{Change, Duty};
use crate::election::fence::ControllerFence;
use crate::env::Env;
use crate::follow_up::{FollowUp, FollowUps};
use crate::outbox::Outbox;
use crate::partitions::dirty::{DirtyPartitions, Priority};
use crate::partitions::machine::PartitionStateMachine;
use crate::requests::Requests;
use crate::rounds::Rounds;
use crate::rounds::watches::Watches;
use crate::summary::Summarizer;

/// Wide enough that two terms hardly ever leap to the same epochs.
const LEAPS: Range<u32> = 100..100_000;

#[derive(Clone, Debug)]
pub(crate) struct Term {
    context: Context,
    duties: Duties,
    watches: Watches,
    rounds: Rounds,
    requests: Requests,
    channels: ChannelManager,
    summarizer: Summarizer,
    /// The controller before this one, if this node saw it.
    predecessor: Option<BrokerId>,
    /// While loading, the partitions that will be dirty as soon as the term is loaded.
    unsettled: DirtyPartitions,
    /// Whether something has come up since the last plan that no list of work shows.
    must_replan: bool,
    random: fastrand::Rng,
    follow_ups: FollowUps,
    outbox: Outbox,
}

/// What the controller calls.
impl Term {
    /// With no `fence` it begins as a standby.
    pub(crate) fn begin(
        mut env: Env,
        fence: Option<ControllerFence>,
        random: fastrand::Rng,
        mut outbox: Outbox,
    ) -> Self {
        (env.epoch, env.leap) = (fence.map(|fence| fence.epoch), random.clone().u32(LEAPS));
        let mut context = Context::new(env);
        Self {
            watches: Watches::start(&context.env, &mut context.stale, &mut outbox),
            context,
            duties: Duties::default(),
            rounds: Rounds::new(fence),
            requests: Requests::default(),
            channels: ChannelManager::default(),
            summarizer: Summarizer::default(),
            predecessor: None,
            unsettled: DirtyPartitions::default(),
            must_replan: false,
            random,
            follow_ups: FollowUps::default(),
            outbox,
        }
    }

    /// The standby has been elected.
    pub(crate) fn take_over(&mut self, fence: ControllerFence) {
        self.context.env.epoch = Some(fence.epoch);
        self.rounds.set_fence(fence);
        let barrier = self.watches.catch_up(&self.context.env, fence, &mut self.outbox);
        self.duties.notices.delete(barrier);
    }

    pub(crate) fn set_predecessor(&mut self, predecessor: Option<BrokerId>) {
        self.predecessor = predecessor;
    }

    pub(crate) fn set_time(&mut self, now: Moment) {
        debug_assert!(now >= self.context.env.now, "time never runs backwards");
        self.context.env.now = now;
    }

    pub(crate) fn handle_store_answer(&mut self, ticket: Ticket, answer: StoreAnswer) {
        let Self { context: cx, watches, rounds, outbox, .. } = self;
        match answer {
            StoreAnswer::Notice(notice) => {
                watches.handle_notice(ticket, notice, &mut cx.stale, outbox);
            }
            StoreAnswer::Read(result) => {
                if let Some(read) = rounds.handle_read(&cx.env, ticket, result, outbox) {
                    self.apply_read(read);
                }
            }
            StoreAnswer::Commit(result) if cx.env.is_loaded => {
                let landed = rounds.handle_commit(cx.env.now, ticket, &result, outbox);
                self.apply(landed);
                self.keep_writing();
            }
            // The only write before that is an elected standby's barrier.
            StoreAnswer::Commit(Err(_)) => {
                watches.handle_failed_commit(ticket, &mut cx.stale, outbox);
            }
            StoreAnswer::Commit(Ok(_)) => {}
        }
    }

    pub(crate) fn handle_broker_answer(&mut self, ticket: Ticket, answer: Answer) {
        match self.channels.handle_answer(&self.context, ticket, answer, &mut self.outbox) {
            Some((broker, envelope, Answer::Done(statuses))) => {
                self.partitions().handle_answer(
                    broker,
                    &envelope.order,
                    &statuses.into_iter().collect(),
                );
            }
            Some((broker, _, Answer::Reclaims(replicas))) => {
                self.duties.reclaims.handle_report(broker, replicas, &mut self.follow_ups);
            }
            _ => {}
        }
        self.carry_out();
    }

    /// A broker refuses connections.
    pub(crate) fn handle_vanished(&mut self, ticket: Ticket) {
        self.channels.handle_vanished(ticket);
    }

    pub(crate) fn handle_call(&mut self, id: CallId, requests: Vec<Request>) {
        self.requests.handle_call(id, requests, &mut self.outbox);
    }

    pub(crate) fn handle_planned(&mut self, plan: AutoPlan) {
        self.duties.autopilot.handle_planned(&self.context, plan, &mut self.follow_ups);
        self.carry_out();
    }

    pub(crate) fn allow_unclean(&mut self, allowed: bool) {
        if self.context.env.settings.unclean_election.replace(allowed) != Some(allowed) {
            self.retry_leaderless();
        }
    }

    pub(crate) fn set_default_min_isr(&mut self, least: u16) {
        if self.context.env.settings.min_isr.replace(least) != Some(least) {
            self.channels.note_change();
        }
    }

    pub(crate) fn handle_space(&mut self, space: Option<Space>) {
        let cx = &mut self.context;
        if let Some(shortage) = cx.space.handle_reading(space, cx.env.settings.store_quota) {
            self.outbox.event(Event::Warning(shortage.warning()));
        }
        self.notify(Change::SpaceRead);
        self.carry_out();
    }

    /// Runs after every input. Does whatever has become possible, or says that the term must end.
    pub(crate) fn advance(&mut self, outputs: &mut Vec<Output>) -> Result<(), Resignation> {
        let result = if self.rounds.is_fenced() {
            Err(Resignation::Fenced)
        } else if self.channels.is_outranked() {
            Err(Resignation::Outranked)
        } else {
            self.handle_timeouts();
            self.advance_round();
            self.answer_reads_if_held_up();
            self.channels.send(&self.context, &mut self.outbox);
            let have_all_heard = |pass| self.channels.have_all_heard(pass);
            self.requests.release_replies(self.context.env.now, have_all_heard, &mut self.outbox);
            Ok(())
        };
        self.follow_ups.end_step();
        self.drain_into(outputs);
        result
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        let deadlines = [
            self.round_deadline(),
            self.watches.deadline(),
            self.context.elections.deadline(),
            self.context.brokers.holds().deadline(),
            self.duties.iter().filter_map(Duty::deadline).min(),
            self.channels.deadline(),
            self.requests.deadline(),
            self.summarizer.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub(crate) fn drain_into(&mut self, outputs: &mut Vec<Output>) {
        self.outbox.drain_into(outputs);
    }

    pub(crate) fn end(mut self, outputs: &mut Vec<Output>) {
        let summary = self.summarizer.take();
        self.report_summary(summary);
        let Self { watches, channels, requests, mut outbox, .. } = self;
        watches.end(&mut outbox);
        channels.end(&mut outbox);
        requests.end(&mut outbox);
        outbox.drain_into(outputs);
    }

    pub(crate) fn epoch(&self) -> Option<ControllerEpoch> {
        self.context.env.epoch
    }
}

/// Starting rounds, and timers.
impl Term {
    fn advance_round(&mut self) {
        if !self.watches.are_all_set() || self.rounds.is_paused(self.context.env.now) {
            return;
        }
        if self.rounds.is_idle() {
            self.keep_promises();
            if self.context.stale.is_empty() {
                self.plan_and_write();
            }
        }
        let Self { context: cx, watches, rounds, outbox, .. } = self;
        if rounds.is_idle() && !cx.stale.is_empty() {
            rounds.begin_read(watches.next_read(&mut cx.stale));
        }
        let is_new = |name: &_| watches.is_last_read() || cx.catalog().named(name).is_none();
        rounds.call_store(&cx.env, is_new, outbox);
    }

    fn round_deadline(&self) -> Option<Moment> {
        let Context { env, dirty, stale, .. } = &self.context;
        let has_work = (env.is_loaded && (self.must_replan || self.has_jobs()))
            || self.channels.has_evictions()
            || !dirty.is_empty()
            || !stale.is_empty()
            || self.rounds.is_paused(env.now);
        let promise = self.requests.oldest_promise_ends().filter(|_| self.rounds.is_idle());
        self.rounds.deadline(env.now, has_work && self.watches.are_all_set()).or(promise)
    }

    /// A timer only leaves a note for the next round, as any other input does.
    fn handle_timeouts(&mut self) {
        let now = self.context.env.now;
        self.watches.handle_timeout(now, &mut self.context.stale, &mut self.outbox);
        let is_returning = self.duties.leader_rebalance.is_returning();
        let summary = self.summarizer.handle_timeout(now, self.is_busy(), is_returning);
        self.report_summary(summary);
        self.partitions().handle_timeout();
        self.end_holds();
        for duty in self.duties.iter_mut() {
            duty.handle_timeout(&self.context, &mut self.follow_ups);
        }
        self.carry_out();
    }

    fn end_holds(&mut self) {
        let mut concerns_all = false;
        for cause in self.context.brokers.end_holds(self.context.env.now) {
            self.notify(Change::HoldEnded(cause));
            // It held back no election, only the return of leadership.
            if let HoldCause::Flapping(_) = cause {
                continue;
            }
            if self.context.catalog().counts().offline > 0 {
                self.handle_trigger(Trigger::HoldEnded);
            }
            if cause == HoldCause::Brake {
                self.outbox.event(Event::BrakeReleased);
                self.must_replan = true;
            }
            if let HoldCause::Emptied(id) = cause {
                let Context { topics, dirty, .. } = &mut self.context;
                dirty.extend(topics.catalog().hosted_by(id), Priority::Routine);
            } else {
                concerns_all = true;
            }
        }
        if concerns_all {
            self.retry_leaderless();
        }
    }

    fn retry_leaderless(&mut self) {
        self.partitions().retry_leaderless();
        self.notify(Change::LeaderlessRetried);
    }
}

/// Between the owners.
impl Term {
    /// Hands each follow-up to the owner that it concerns.
    fn carry_out(&mut self) {
        while let Some(follow_up) = self.follow_ups.pop() {
            let Self { context: cx, channels, .. } = self;
            match follow_up {
                FollowUp::Report(event) => {
                    if let Event::Decided(decided) = &*event {
                        self.summarizer.count(cx.env.now, decided);
                    }
                    self.outbox.event(*event);
                }

                FollowUp::Reread(key) => cx.stale.add(key),
                FollowUp::Replan => self.must_replan = true,

                FollowUp::Reconcile(key) => cx.dirty.add(key, Priority::Routine),
                FollowUp::ReconcileTopic(key) => {
                    if let Some(topic) = cx.topics.catalog().topic(key) {
                        cx.dirty.extend(topic.keys(key), Priority::Routine);
                    }
                }
                FollowUp::Elect(key, election_type, cause) => {
                    self.partitions().request_election(key, election_type, cause);
                }

                FollowUp::Announce(key) => channels.announce(key),
                FollowUp::AnnounceAll => channels.announce_all(cx.catalog()),
                FollowUp::Throttle(rate) => {
                    if cx.brokers.set_autopilot_throttle(rate) {
                        channels.announce_nodes();
                    }
                }
                FollowUp::SendRole(broker, key) => channels.queue_role(broker, key),
                FollowUp::SendRoleFirst(broker, key) => channels.queue_role_first(broker, key),
                FollowUp::SendRoleLater(broker, key) => {
                    channels.queue_role_later(broker, key, cx.env.now);
                }

                FollowUp::RewriteTopic(key) => cx.topics.rewrite(key),
                FollowUp::Retired(key) => cx.topics.note_retired(key),
                FollowUp::ForgetCopies(broker) => self.partitions().forget_copies_on(broker),
                FollowUp::CheckDeletion(key) => cx.topics.check_deletion(key),

                FollowUp::MoveBegan(key) => self.notify(Change::MoveBegan(key)),
                FollowUp::MoveEnded(partition) => self.notify(Change::MoveEnded(&partition)),
                FollowUp::DeltasChanged(key, kind) => self.notify(Change::Deltas(key, kind)),
                FollowUp::TopicWithdrawn(key, topic) => {
                    self.partitions().forget_topic(key);
                    self.notify(Change::TopicWithdrawn(&topic.name));
                    self.channels.announce_deleted(*topic);
                }
                FollowUp::BrokerLost(broker) => {
                    cx.topics.check_all_deletions();
                    self.notify(Change::BrokerLost(broker));
                }
                FollowUp::TopicRemoved => self.notify(Change::TopicRemoved),

                FollowUp::Submit(job) => self.requests.push_back(*job),
                FollowUp::Stored(promise) => self.handle_stored(*promise),
                FollowUp::Refuse(refusal) => self.finish(&refusal.0, Err(refusal.1)),
            }
        }
    }

    fn notify(&mut self, change: Change<'_>) {
        for duty in self.duties.iter_mut() {
            duty.handle_change(&self.context, change, &mut self.follow_ups);
        }
    }

    /// Lends the partition state machine what it owns.
    fn partitions(&mut self) -> PartitionStateMachine<'_> {
        let Context { env, brokers, topics, elections, dirty, .. } = &mut self.context;
        let (catalog, out) = (topics.partitions_mut(), &mut self.follow_ups);
        PartitionStateMachine { env, brokers, catalog, elections, dirty, out }
    }

    /// To be called before the partitions that it concerns are marked as dirty.
    fn handle_trigger(&mut self, trigger: Trigger) {
        let ended = self.summarizer.handle_trigger(self.context.env.now, trigger, self.is_busy());
        self.report_summary(ended);
    }

    fn report_summary(&mut self, summary: Option<Summary>) {
        if let Some(mut summary) = summary {
            summary.offline = self.context.catalog().counts().offline;
            self.outbox.event(Event::Summary(summary));
        }
    }

    fn is_busy(&self) -> bool {
        !self.context.dirty.is_empty() || self.rounds.is_writing()
    }
}
