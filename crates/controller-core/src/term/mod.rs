//! One node's time as controller. Resigning drops the [`Term`], and all that it knew with it.
//!
//! The term holds the owners of the state, and decides who goes when. It hands each input to the
//! owner that it concerns, and carries out the [`FollowUp`]s that they return.
//!
//! An input only leaves a note: a znode is stale, a partition is dirty, a request waits. Rounds then
//! work the notes off: **read** the stale znodes, **plan** a bounded slice of writes, persist them,
//! **apply** each to the context as it lands, and only then **send** brokers their orders.
//!
//! A standby is a term that has not been elected yet. It only reads.
//!
//! Requests are handled in [`jobs`].

mod forecast;
mod jobs;
pub(crate) mod what_if;

use std::collections::BTreeSet;
use std::ops::Range;

use controller_proto::{
    Answer, CallId, ClusterStats, Event, Output, Request, RequestError, Resignation, SessionInfo,
    StoreAnswer, Summary, Ticket, Trigger,
};
use coord_api::{ZPath, Znode};
use replica_fsm::{BrokerId, ControllerEpoch, Moment, TopicName};
use znodes::{ClusterId, Folder, Key};

use crate::brokers::BrokerChange;
use crate::brokers::holds::HoldCause;
use crate::catalog::counts::Counts;
use crate::catalog::keys::TopicKey;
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
use crate::requests::{Requests, Sender};
use crate::rounds::effect::Effect;
use crate::rounds::plan::RoundPlan;
use crate::rounds::stale::invalid_name;
use crate::rounds::watches::Watches;
use crate::rounds::{Read, Recovery, Rounds};
use crate::settings::Settings;
use crate::summary::Summarizer;

/// Wide enough that two terms hardly ever leap to the same epochs.
const LEAPS: Range<u32> = 100..100_000;
/// Few enough that a standby is never slow to hear of the controller's death.
const SORTED_PER_STEP: usize = 8192;

#[derive(Clone, Debug)]
pub(crate) struct Term {
    context: Context,
    duties: Duties,
    watches: Watches,
    rounds: Rounds,
    requests: Requests,
    channels: ChannelManager,
    summarizer: Summarizer,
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
        now: Moment,
        id: BrokerId,
        fence: Option<ControllerFence>,
        session: SessionInfo,
        settings: Settings,
        random: fastrand::Rng,
        mut outbox: Outbox,
    ) -> Self {
        let mut context = Context::new(Env {
            id,
            now,
            session,
            settings,
            epoch: fence.map(|fence| fence.epoch),
            is_loaded: false,
            leap: random.clone().u32(LEAPS),
            cluster_id: None,
            restored_at: None,
        });
        Self {
            watches: Watches::start(&context.env, &mut context.stale, &mut outbox),
            context,
            duties: Duties::default(),
            rounds: Rounds::new(fence),
            requests: Requests::default(),
            channels: ChannelManager::default(),
            summarizer: Summarizer::default(),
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

    pub(crate) fn allow_unclean(&mut self, allowed: bool) {
        if self.context.env.settings.unclean_election.replace(allowed) != Some(allowed) {
            self.retry_leaderless();
        }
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

    /// What there is to ask about, once the term is elected and loaded.
    pub(crate) fn inspect(&self) -> Result<(ControllerEpoch, &Context, &Duties), RequestError> {
        let epoch = self.epoch().ok_or(RequestError::NotController)?;
        if !self.context.env.is_loaded {
            return Err(RequestError::Loading);
        }
        Ok((epoch, &self.context, &self.duties))
    }

    pub(crate) fn stats(&self) -> ClusterStats {
        let Ok((_, cx, _)) = self.inspect() else {
            return ClusterStats {
                is_controller: self.epoch().is_some(),
                ..ClusterStats::default()
            };
        };
        let Counts { topics_to_delete, partitions, never_led, offline, not_preferred } =
            cx.catalog().counts();
        ClusterStats {
            is_controller: true,
            is_braked: cx.brokers.holds().has(HoldCause::Brake),
            brokers: cx.brokers.registered().len(),
            flapping_brokers: cx.brokers.holds().flapping_brokers(),
            hung_nodes: cx.brokers.hung().count(),
            demoted_brokers: cx.brokers.hung().filter(|(_, hang)| hang.demoted).count(),
            topics: cx.catalog().names().len(),
            topics_to_delete,
            partitions,
            never_led,
            offline,
            not_preferred,
        }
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

/// Read: bringing the context in line with the store.
impl Term {
    fn apply_read(&mut self, Read { asked, znodes, recovery }: Read) {
        if let Some(recovery) = recovery {
            self.recover(recovery);
        }
        let has_all_topics = asked.has_all_topics();
        // A known znode that the read has not found is handed on as `None`. That is how a death shows.
        let found = asked.match_up(znodes, |folder| self.known_in(folder));
        for path in &found.invalid {
            self.outbox.warn(invalid_name(path));
        }
        for (key, znode) in found.znodes {
            self.handle_znode(key, znode.as_ref(), has_all_topics);
        }
        self.handle_states(found.states, &found.absent_states);
        self.finish_broker_changes();
        if self.watches.finish_read(has_all_topics, &self.context.stale) {
            self.finish_loading();
        }
        // Planning at once keeps a stream of notices from starving the writes.
        if !self.rounds.is_paused(self.context.env.now) {
            self.plan_and_write();
        }
    }

    /// Hands a znode to its owner. There is no wildcard arm, so a new key does not compile until it
    /// has one.
    fn handle_znode(&mut self, key: Key, znode: Option<&Znode>, has_all_topics: bool) {
        let Self { context: cx, duties, follow_ups, .. } = self;
        match key {
            Key::Broker(id) => {
                let change = cx.brokers.handle_registration(
                    &cx.env,
                    cx.topics.catalog(),
                    id,
                    znode,
                    follow_ups,
                );
                self.spread_broker_change(change);
            }
            Key::Leaving(id) => {
                let change =
                    cx.brokers.handle_leaving_mark(&cx.env, cx.topics.catalog(), id, znode);
                self.spread_broker_change(change);
            }
            Key::Session(id, session) => cx.brokers.handle_session(id, session, znode),
            Key::Suspicion(..) => cx.brokers.handle_suspicion(key, znode),
            Key::Drained(id) => cx.brokers.handle_drain_mark(id, znode),

            Key::Topic(name) if cx.env.is_loaded => {
                cx.topics.handle_topic(&cx.env, &name, znode, follow_ups);
            }
            Key::Topic(name) => {
                let has_states = has_all_topics || self.watches.is_last_read();
                if let Some(dropped) =
                    cx.topics.load_topic(&cx.env, &name, znode, has_states, follow_ups)
                {
                    self.unsettled.remove_topic(dropped);
                }
            }
            Key::TopicConfig(name) => cx.topics.handle_config(&name, znode, follow_ups),
            Key::DeleteTopic(name) => cx.topics.handle_deletion_marker(name, znode, follow_ups),
            Key::Deleted(id) => cx.topics.handle_tombstone(id, znode),

            Key::Reassign => duties.reassignments.znode.handle_znode(cx, znode, follow_ups),
            Key::Plan => duties.reassignments.stored_plan.handle_head(cx, znode, follow_ups),
            Key::PlanPart(number) => {
                duties.reassignments.stored_plan.handle_part(cx, number, znode);
            }
            Key::PreferredElection(spelling) => {
                duties.election_znodes.handle_znode(spelling, znode, follow_ups);
            }
            Key::IsrChange(_) => duties.notices.handle_isr_change(key, znode, follow_ups),
            Key::DiskFailure(_) => duties.notices.handle_disk_failure(cx, key, znode, follow_ups),
            Key::ConfigChange(_) => duties.notices.handle_config_change(cx.env.now, key, znode),

            Key::ClusterId => {
                cx.env.cluster_id = znode.and_then(|it| ClusterId::parse(&it.data).ok());
            }
            Key::Restored => {
                let at =
                    znode.map(|it| it.stat.modified).filter(|_| cx.env.capabilities().reports_logs);
                // States are judged by that time, so any that were read before must be read again.
                if std::mem::replace(&mut cx.env.restored_at, at) != at && !has_all_topics {
                    cx.stale.add_folder(Folder::Topics);
                }
            }

            // States go through `handle_states`. The rest belong to the controller election, to the
            // nodes, or to takeover.
            Key::State(_)
            | Key::Controller
            | Key::ControllerEpoch
            | Key::Term(..)
            | Key::Standby(_)
            | Key::Barrier(..)
            | Key::Format
            | Key::Restoring
            | Key::Stamp(_)
            | Key::LostRecords(_)
            | Key::ProducerIds
            | Key::Migration
            | Key::BrokerDefaults
            | Key::Takeover(_) => {}
        }
        self.carry_out();
    }

    /// The znodes of a folder whose disappearance an owner must hear of.
    fn known_in(&self, folder: Folder) -> Vec<Key> {
        let Context { brokers, topics, .. } = &self.context;
        match folder {
            Folder::Brokers => brokers.nodes().keys().copied().map(Key::Broker).collect(),
            Folder::Sessions => brokers.session_keys().collect(),
            Folder::Suspicions => brokers.suspicion_keys().collect(),
            Folder::Leaving => brokers.leaving_marks().keys().copied().map(Key::Leaving).collect(),
            Folder::Drained => brokers.drained().iter().copied().map(Key::Drained).collect(),
            Folder::TopicConfigs => {
                topics.configs().names().cloned().map(Key::TopicConfig).collect()
            }
            Folder::Topics => topics
                .catalog()
                .names()
                .chain(topics.set_aside())
                .cloned()
                .map(Key::Topic)
                .collect(),
            Folder::DeleteTopics => {
                topics.deletions().markers().cloned().map(Key::DeleteTopic).collect()
            }
            Folder::Standbys
            | Folder::Barriers
            | Folder::Terms
            | Folder::Stamps
            | Folder::Deleted
            | Folder::LostRecords
            | Folder::Takeovers
            | Folder::PlanParts
            | Folder::IsrChanges(_)
            | Folder::DiskFailures
            | Folder::ConfigChanges => Vec::new(),
        }
    }

    /// They come by the million, a topic at a time, so no name is copied or looked up twice.
    fn handle_states(&mut self, found: Vec<Znode>, absent: &BTreeSet<ZPath>) {
        let mut last: Option<(TopicName, TopicKey)> = None;
        let mut handle = |path: &ZPath, znode: Option<&Znode>| {
            let Some((name, index)) = Key::state_at(path) else { return };
            if last.as_ref().is_none_or(|(known, _)| known.as_str() != name) {
                last = self.context.catalog().look_up(name);
            }
            match (&last, znode) {
                (Some((_, topic)), _) => {
                    self.partitions().handle_state(topic.partition(index), znode);
                }
                (None, Some(znode)) => self.context.topics.recover_topic_id(name, znode),
                (None, None) => {}
            }
            self.carry_out();
        };
        for znode in found {
            handle(&znode.path, Some(&znode));
        }
        for path in absent {
            handle(path, None);
        }
    }

    fn spread_broker_change(&mut self, change: Option<BrokerChange>) {
        self.carry_out();
        let Some(change) = change else { return };
        if self.context.env.is_loaded {
            if change.has_gone {
                self.channels.close(change.id, &mut self.outbox);
                self.outbox.event(Event::BrokerWent(change.id));
            }
            for &trigger in &change.triggers {
                self.handle_trigger(trigger);
            }
            if change.has_come {
                self.outbox.event(Event::BrokerCame(change.id));
                self.connect(change.id);
            }
        }
        self.channels.announce_node(&self.context, change.id);
        self.partitions().handle_broker_change(&change);
        self.notify(Change::Broker(&change));
    }

    /// What depends on all the brokers of one read together.
    fn finish_broker_changes(&mut self) {
        let Context { env, brokers, topics, .. } = &mut self.context;
        for change in brokers.update_hangs(env, topics.catalog(), &mut self.follow_ups) {
            self.spread_broker_change(Some(change));
        }
        if let Some(ended) = self.context.brokers.update_lingering(self.context.env.now) {
            self.partitions().handle_sessions(&ended);
        }
        self.context.brokers.check_brake(&self.context.env, &mut self.follow_ups);
        self.carry_out();
    }

    fn connect(&mut self, id: BrokerId) {
        self.channels.open(&self.context, id, &mut self.outbox);
        self.context.brokers.handle_arrival(&self.context.env, id, &mut self.follow_ups);
        self.carry_out();
    }

    fn finish_loading(&mut self) {
        self.sort_out(usize::MAX);
        self.context.env.is_loaded = true;
        self.handle_trigger(Trigger::TookOver);
        self.context.dirty = std::mem::take(&mut self.unsettled);
        let nodes: Vec<_> = self.context.brokers.nodes().keys().copied().collect();
        self.outbox.event(Event::Loaded {
            nodes: nodes.len(),
            partitions: self.context.catalog().partition_count(),
            warm: !self.watches.take_has_read_all(),
        });
        for (id, hang) in self.context.brokers.hung() {
            self.outbox.event(Event::Hung(id, hang.clone()));
        }
        let digest = self.context.catalog().digest();
        for id in nodes {
            self.connect(id);
            self.channels.greet(&self.context, id, digest);
        }
        self.hold_for_absent_brokers();
        self.notify(Change::Loaded);
    }

    fn hold_for_absent_brokers(&mut self) {
        let absent = self.context.absent_brokers();
        self.context.brokers.hold_for_absent(&self.context.env, &absent, &mut self.follow_ups);
        self.carry_out();
    }

    /// Instead of planning, a term that is not loaded sorts out which partitions will need work.
    fn prepare(&mut self) {
        self.sort_out(SORTED_PER_STEP);
        if self.epoch().is_none()
            && self.context.dirty.is_empty()
            && self.watches.take_has_read_all()
        {
            self.outbox
                .event(Event::StandingBy { partitions: self.context.catalog().partition_count() });
        }
    }

    fn sort_out(&mut self, most: usize) {
        let mut unsettled = std::mem::take(&mut self.unsettled);
        self.partitions().sort_out(most, &mut unsettled);
        self.unsettled = unsettled;
    }
}

/// Plan: who adds to a round, in which order.
impl Term {
    fn plan_and_write(&mut self) {
        let Some(mut plan) = self.rounds.new_plan(&self.context.env) else { return self.prepare() };
        self.plan(&mut plan);
        if self.rounds.begin_writes(plan) {
            self.keep_writing();
        } else {
            self.keep_promises();
        }
    }

    fn plan(&mut self, plan: &mut RoundPlan) {
        self.must_replan = false;
        // Evictions go alone, so that a node which has crashed is elected nowhere on its way out.
        let Context { env, brokers, .. } = &self.context;
        let evictions = self.channels.take_evictions(env.now);
        if brokers.plan_evictions(env, &evictions, plan, &mut self.follow_ups) {
            self.must_replan = true;
            return self.carry_out();
        }

        self.partitions().plan(Priority::Urgent, plan);
        self.carry_out();
        // Elections go alone too, so that they share no transaction with work that can wait. Not
        // while writes fail, or one that always does would starve all the rest.
        let is_for_elections = plan.has_claimed_any() && !self.rounds.is_failing();
        if !is_for_elections {
            self.plan_other_work(plan);
        }

        self.context.topics.plan_rewrites(&self.context.env, plan, &mut self.follow_ups);
        self.carry_out();
        self.must_replan |= is_for_elections || !plan.take_turn();
    }

    fn plan_other_work(&mut self, plan: &mut RoundPlan) {
        self.plan_requests(Sender::Broker, plan);
        self.context.topics.plan_ids(
            &self.context.env,
            &mut self.random,
            plan,
            &mut self.follow_ups,
        );
        self.partitions().plan(Priority::Routine, plan);
        self.carry_out();

        // A deletion overrules every request for its topic, and a znode yields to the API.
        let Context { env, topics, stale, .. } = &mut self.context;
        topics.plan_deletions(env, stale, plan, &mut self.follow_ups);
        self.carry_out();
        for duty in self.duties.iter_mut() {
            duty.plan_before_requests(&self.context, plan, &mut self.follow_ups);
        }
        self.carry_out();
        self.plan_requests(Sender::Admin, plan);
        self.duties.reassignments.plan_znode_requests(&self.context, plan, &mut self.follow_ups);

        plan.has_requests_waiting = self.has_jobs();
        for duty in self.duties.iter_mut() {
            duty.plan(&self.context, plan, &mut self.follow_ups);
        }
        self.carry_out();
    }
}

/// Apply: what follows from a write that has landed, or has not.
impl Term {
    fn keep_writing(&mut self) {
        let landed = self.rounds.send_writes(&mut self.outbox);
        self.apply(landed);
    }

    fn apply(&mut self, landed: impl IntoIterator<Item = Effect>) {
        for effect in landed {
            match effect {
                Effect::State(write) => self.partitions().apply(write),
                Effect::Topic(write) => {
                    self.context.topics.apply(&self.context.env, write, &mut self.follow_ups);
                }
                Effect::Reread(keys, promise) => {
                    for key in keys {
                        self.context.stale.add(key);
                    }
                    if let Some(promise) = promise {
                        self.handle_stored(promise);
                    }
                }
            }
            self.carry_out();
        }
    }

    /// Applies what has landed after all. The rest is planned afresh, against what the store now holds.
    fn recover(&mut self, Recovery { landed, lost, warning }: Recovery) {
        self.apply(landed);
        for (effect, rejection) in lost {
            let promises = match effect {
                Effect::State(write) => {
                    self.context.dirty.add(write.key, Priority::Urgent);
                    Vec::from_iter(write.promise)
                }
                Effect::Topic(write) => {
                    self.context.topics.rewrite(write.key);
                    self.context.dirty.extend(write.moved, Priority::Routine);
                    write.promises
                }
                Effect::Reread(_, promise) => Vec::from_iter(promise),
            };
            for promise in promises.into_iter().rev() {
                self.retry(promise.job, rejection.as_deref());
            }
        }
        if let Some(warning) = warning {
            self.outbox.warn(warning);
        }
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
                FollowUp::SendRole(broker, key) => channels.queue_role(broker, key),
                FollowUp::SendRoleFirst(broker, key) => channels.queue_role_first(broker, key),
                FollowUp::SendRoleLater(broker, key) => {
                    channels.queue_role_later(broker, key, cx.env.now);
                }

                FollowUp::RewriteTopic(key) => cx.topics.rewrite(key),
                FollowUp::CheckDeletion(key) => cx.topics.check_deletion(key),

                FollowUp::MoveBegan(key) => self.notify(Change::MoveBegan(key)),
                FollowUp::MoveEnded(partition) => self.notify(Change::MoveEnded(&partition)),
                FollowUp::TopicWithdrawn(key, topic) => {
                    self.partitions().forget_topic(key);
                    self.notify(Change::TopicWithdrawn(&topic.name));
                    self.channels.announce_deleted(*topic);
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
