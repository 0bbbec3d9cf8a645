//! Brings the context in line with what a round has read from the store.

use std::collections::BTreeSet;

use controller_proto::{Event, Trigger};
use coord_api::{ZPath, Znode};
use replica_fsm::{BrokerId, TopicName};
use znodes::{ClusterId, Folder, Key, check_format_mark};

use super::Term;
use crate::brokers::BrokerChange;
use crate::catalog::keys::TopicKey;
use crate::context::Context;
use crate::duties::duty::Change;
use crate::partitions::dirty::Priority;
use crate::rounds::Read;
use crate::rounds::stale::invalid_name;

/// Few enough that a standby is never slow to hear of the controller's death.
const SORTED_PER_STEP: usize = 8192;

impl Term {
    pub(super) fn apply_read(&mut self, Read { asked, znodes, recovery }: Read) {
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
        let completes_loading = self.watches.finish_read(has_all_topics, &self.context.stale);
        if completes_loading || self.context.env.is_loaded {
            self.take_in_deltas();
        }
        self.finish_broker_changes();
        if completes_loading {
            self.finish_loading();
        }
        // Planning at once keeps a stream of notices from starving the writes.
        if !self.rounds.is_paused(self.context.env.now) {
            self.plan_and_write();
        }
    }

    /// Hands a znode to its owner. There is no wildcard arm, so a new key does not compile until it
    /// has one.
    pub(super) fn handle_znode(&mut self, key: Key, znode: Option<&Znode>, has_all_topics: bool) {
        let Self { context: cx, duties, channels, follow_ups, .. } = self;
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
            Key::Drained(id) => self.handle_drain_mark(id, znode),
            Key::Autopilot => {
                if cx.brokers.handle_ledger(&cx.env, znode, follow_ups) {
                    self.notify(Change::Permissions);
                }
            }
            Key::CopyRates => {
                if cx.brokers.handle_copy_rates(znode, follow_ups) {
                    channels.announce_nodes();
                }
            }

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
            Key::Delta(name, number) => cx.topics.handle_delta(name, number, znode),
            Key::TopicConfig(name) => cx.topics.handle_config(&cx.env, &name, znode, follow_ups),
            Key::DeleteTopic(name) => cx.topics.handle_deletion_marker(name, znode, follow_ups),
            Key::Deleted(id) => cx.topics.handle_tombstone(id, znode),

            Key::Reassign => duties.reassignments.znode.handle_znode(cx, znode, follow_ups),
            Key::Plan => {
                let plan = &mut duties.reassignments.stored_plan;
                plan.handle_head(cx, znode, follow_ups);
                if cx.brokers.set_plan_throttle(&cx.env, plan.throttle()) {
                    channels.announce_nodes();
                }
            }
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
            Key::Format => {
                let format =
                    |it: &Znode| (check_format_mark(&it.data).unwrap_or(0), it.stat.version);
                cx.env.format = znode.map(format);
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
            | Key::Restoring
            | Key::Stamp(_)
            | Key::LostRecords(_)
            | Key::ProducerIds
            | Key::LastNodeId
            | Key::Migration
            | Key::WriteTrial
            | Key::BrokerDefaults
            | Key::Strays(_)
            | Key::Throttle(_)
            | Key::Takeover(_) => {}
        }
        self.carry_out();
    }

    fn handle_drain_mark(&mut self, id: BrokerId, znode: Option<&Znode>) {
        let cx = &mut self.context;
        cx.brokers.handle_drain_mark(id, znode);
        cx.topics.check_all_deletions();
        // A move that waits for it may end now.
        if cx.brokers.node(id).is_none() {
            cx.dirty.extend(cx.topics.catalog().hosted_by(id), Priority::Routine);
        }
        self.notify(Change::Permissions);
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
                .chain(topics.unapplied_deltas())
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
            | Folder::Strays
            | Folder::Throttles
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

    /// Puts the deltas that have been read on top of the znodes that have been.
    fn take_in_deltas(&mut self) {
        let Self { context: cx, follow_ups, .. } = self;
        for delta in cx.topics.take_in_deltas(&cx.env, follow_ups) {
            for (index, epoch, state) in delta.states {
                let key = delta.topic.partition(index);
                self.partitions().handle_delta_state(key, (delta.number, delta.stat), epoch, state);
            }
            self.carry_out();
        }
        self.carry_out();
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
                self.warn_if_emptied(change.id);
                self.connect(change.id);
            }
        }
        self.channels.announce_node(&self.context, change.id);
        self.partitions().handle_broker_change(&change);
        self.notify(Change::Broker(&change));
    }

    /// What depends on all the brokers of one read together.
    pub(super) fn finish_broker_changes(&mut self) {
        let Context { env, brokers, topics, .. } = &mut self.context;
        for change in brokers.update_hangs(env, topics.catalog(), &mut self.follow_ups) {
            self.spread_broker_change(Some(change));
        }
        let Context { env, brokers, topics, .. } = &mut self.context;
        for change in brokers.update_maintenance(env, topics.catalog()) {
            self.spread_broker_change(Some(change));
        }
        if let Some(ended) = self.context.brokers.update_lingering(self.context.env.now) {
            self.partitions().handle_sessions(&ended);
        }
        self.context.brokers.check_brake(&self.context.env, &mut self.follow_ups);
        self.carry_out();
    }

    fn warn_if_emptied(&mut self, id: BrokerId) {
        let cx = &self.context;
        if cx.brokers.node(id).is_some_and(|node| node.registration.intact_since.is_none())
            && cx.catalog().is_assigned(id)
        {
            self.outbox.warn(format!(
                "broker {id} has lost records, as with a new or wiped disk; its replicas count for \
                 nothing until they have been copied from their leaders"
            ));
        }
    }

    fn connect(&mut self, id: BrokerId) {
        self.channels.open(&self.context, id, &mut self.outbox);
        self.context.brokers.handle_arrival(&self.context.env, id, &mut self.follow_ups);
        self.carry_out();
    }

    fn finish_loading(&mut self) {
        self.context.brokers.handle_loaded();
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
        let predecessor = self.predecessor.filter(|id| !nodes.contains(id));
        let absent = self.context.absent_brokers().into_iter().chain(predecessor);
        let absent = Vec::from_iter(absent.collect::<BTreeSet<_>>());
        for &id in &absent {
            self.outbox.event(Event::Absent(id));
        }
        let digest = self.context.catalog().digest();
        for id in nodes {
            self.connect(id);
            self.channels.greet(&self.context, id, digest, &absent);
        }
        self.hold_for_absent_brokers();
        self.notify(Change::Loaded);
    }

    pub(super) fn hold_for_absent_brokers(&mut self) {
        let absent = self.context.absent_brokers();
        self.context.brokers.hold_for_absent(&self.context.env, &absent, &mut self.follow_ups);
        self.carry_out();
    }

    /// Instead of planning, a term that is not loaded sorts out which partitions will need work.
    pub(super) fn prepare(&mut self) {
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
