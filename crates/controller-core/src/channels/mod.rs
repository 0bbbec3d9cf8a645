//! The owner of the channels to brokers: one ordered sender for each, and a monitor of its port.
//!
//! A channel remembers which replicas have changed rather than how, and builds each order from the
//! context when its turn comes. So a stuck broker costs bounded memory and delays no other, and
//! what is sent is always what the store holds.

mod channel;
mod live_brokers;
mod metadata_queue;
mod orders;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use controller_proto::inspect::Unreachable;
use controller_proto::{
    Answer, Digest, Envelope, MetadataChange, OrderRefusal, Output, Symptom, Ticket, TopicInfo,
};
use replica_fsm::{BrokerId, Moment};

use self::channel::Channel;
use self::live_brokers::LiveBrokers;
use crate::brokers::Eviction;
use crate::catalog::Catalog;
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::outbox::Outbox;
use crate::partitions::dirty::Priority;
use crate::timers::Timers;

/// A deposed controller learns of it sooner in other ways. This is for an epoch that was wound
/// back by hand, where only more elections help, and it keeps those slow.
const OUTRANKED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(crate) struct ChannelManager {
    /// One for each registered node, once the term is loaded.
    open: BTreeMap<BrokerId, Channel>,
    /// The channels that something has happened to. A step costs these, and not all.
    touched: BTreeSet<BrokerId>,
    timers: Timers<BrokerId>,
    in_flight: BTreeMap<Ticket, BrokerId>,
    live_brokers: LiveBrokers,
    /// What every broker is to hear of, from the end of this step on.
    changed: Vec<PartitionKey>,
    deleted: Vec<TopicInfo>,
    /// Rises with all that brokers are to hear of.
    version: u64,
    /// Counts the calls of [`Self::send`].
    passes: u64,
    /// Those that have become due since the last plan.
    evictions: BTreeMap<BrokerId, Eviction>,
    is_outranked: bool,
}

/// Opening and closing.
impl ChannelManager {
    pub(crate) fn open(&mut self, cx: &Context, id: BrokerId, out: &mut Outbox) {
        let Some(node) = cx.brokers.node(id) else { return };
        let endpoint = node.registration.endpoint.clone();
        let is_monitored = cx.env.settings.detect_crashes && id != cx.env.id;
        let mut channel = Channel::new(node.epoch, endpoint.clone(), cx.env.now);
        channel.monitor = is_monitored.then(|| out.monitor(endpoint));
        channel.is_silent = is_silent(cx, id);
        self.touched.insert(id);
        let earlier = self.open.insert(id, channel);
        debug_assert!(earlier.is_none(), "a channel is closed before the next is opened");
    }

    /// A new controller sends each broker only what it lacks, if the broker can say what that is.
    /// `digest` is that of the catalog, which has just been loaded. The last controller may not have said
    /// that the `absent` nodes are gone.
    pub(crate) fn greet(
        &mut self,
        cx: &Context,
        id: BrokerId,
        digest: Digest,
        absent: &[BrokerId],
    ) {
        let Some(channel) = self.open.get_mut(&id) else { return };
        if cx.env.capabilities().takes_partial_metadata {
            (channel.is_new, channel.digest) = (false, Some(digest));
            // Release 0.1.0 compares no nodes.
            let compares_nodes = cx.brokers.node(id).is_some_and(|it| it.registration.reads_deltas);
            channel.likely_gone = compares_nodes.then(|| absent.to_vec());
        } else {
            channel.resend_roles(cx.catalog(), id, cx.catalog().hosted_by(id));
        }
    }

    pub(crate) fn close(&mut self, id: BrokerId, out: &mut Outbox) {
        self.in_flight.retain(|_, broker| *broker != id);
        self.evictions.remove(&id);
        self.timers.cancel(id);
        if let Some(ticket) = self.open.remove(&id).and_then(|channel| channel.monitor) {
            out.push(Output::Unwatch(ticket));
        }
        out.push(Output::Disconnect(id));
    }

    pub(crate) fn end(self, out: &mut Outbox) {
        for ticket in self.open.values().filter_map(|channel| channel.monitor) {
            out.push(Output::Unwatch(ticket));
        }
        for id in self.open.into_keys() {
            out.push(Output::Disconnect(id));
        }
    }

    pub(crate) fn handle_vanished(&mut self, ticket: Ticket) {
        if let Some((&id, _)) = self.open.iter().find(|(_, it)| it.monitor == Some(ticket)) {
            self.evictions.insert(id, Eviction::Vanished);
        }
    }

    pub(crate) fn has_evictions(&self) -> bool {
        !self.evictions.is_empty()
    }

    /// The brokers to evict, each with how long its channel has been open.
    pub(crate) fn take_evictions(&mut self, now: Moment) -> Vec<(BrokerId, Eviction, Duration)> {
        let due = std::mem::take(&mut self.evictions).into_iter();
        due.filter_map(|(id, why)| Some((id, why, now.since(self.open.get(&id)?.opened)))).collect()
    }
}

/// Noting what is to be sent.
impl ChannelManager {
    /// Something has changed that a [`Snapshot`](crate::Snapshot) shows.
    pub(crate) fn note_change(&mut self) {
        self.version += 1;
    }

    /// Brokers are to hear of whatever now differs in the list of nodes.
    pub(crate) fn announce_nodes(&mut self) {
        self.note_change();
        self.live_brokers.invalidate();
    }

    pub(crate) fn announce_node(&mut self, cx: &Context, id: BrokerId) {
        self.announce_nodes();
        if let (Some(channel), Some(node)) = (self.open.get_mut(&id), cx.brokers.node(id)) {
            channel.endpoint.clone_from(&node.registration.endpoint);
            channel.is_silent = is_silent(cx, id);
            channel.evict_at.take_if(|_| !channel.is_silent);
        }
    }

    pub(crate) fn announce(&mut self, key: PartitionKey) {
        self.note_change();
        if !self.open.is_empty() {
            self.changed.push(key);
        }
    }

    pub(crate) fn announce_deleted(&mut self, topic: TopicInfo) {
        self.note_change();
        if !self.open.is_empty() {
            self.deleted.push(topic);
        }
    }

    pub(crate) fn announce_all(&mut self, catalog: &Catalog) {
        self.note_change();
        for channel in self.open.values_mut() {
            channel.metadata.resend_all(catalog);
        }
        self.touch_all();
    }

    pub(crate) fn queue_role(&mut self, broker: BrokerId, key: PartitionKey) {
        if let Some(channel) = self.touch(broker) {
            channel.unsent.add(key, Priority::Routine);
        }
    }

    pub(crate) fn queue_role_first(&mut self, broker: BrokerId, key: PartitionKey) {
        if let Some(channel) = self.touch(broker) {
            channel.unsent.promote(key);
        }
    }

    pub(crate) fn queue_role_later(&mut self, broker: BrokerId, key: PartitionKey, now: Moment) {
        if let Some(channel) = self.touch(broker) {
            channel.busy.insert(key);
            channel.ask_again_at.get_or_insert_with(|| channel.busy_backoff.retry_at(now));
        }
    }

    fn touch(&mut self, id: BrokerId) -> Option<&mut Channel> {
        let channel = self.open.get_mut(&id)?;
        self.touched.insert(id);
        Some(channel)
    }

    fn touch_all(&mut self) {
        self.touched = self.open.keys().copied().collect();
    }
}

/// Sending.
impl ChannelManager {
    /// Gives each free channel its next order, and sends again those whose pause is over.
    pub(crate) fn send(&mut self, cx: &Context, out: &mut Outbox) {
        if !cx.env.is_loaded {
            return;
        }
        debug_assert!(self.open.keys().eq(cx.brokers.nodes().keys()), "each node has a channel");
        self.queue_metadata(cx);
        self.passes += 1;
        while let Some(id) = self.timers.pop_due(cx.env.now) {
            self.touched.insert(id);
        }
        for id in std::mem::take(&mut self.touched) {
            self.send_to(cx, id, out);
            match self.open.get(&id).and_then(Channel::deadline) {
                Some(at) => self.timers.set(id, at),
                None => self.timers.cancel(id),
            }
        }
    }

    fn send_to(&mut self, cx: &Context, id: BrokerId, out: &mut Outbox) {
        let (Some(channel), Some(controller_epoch)) = (self.open.get_mut(&id), cx.env.epoch) else {
            return;
        };
        let now = cx.env.now;
        if channel.ask_again_at.take_if(|at| *at <= now).is_some() {
            channel.unsent.extend(std::mem::take(&mut channel.busy), Priority::Routine);
        }
        if channel.current.is_none() {
            let order = channel.next_order(cx, id, &mut self.live_brokers);
            let Some(order) = order.or_else(|| channel.due_check(now)) else {
                // Where the nodes do not probe each other, only an order shows that one is out of reach.
                if cx.env.capabilities().takes_partial_metadata && self.live_brokers.lacks_probes()
                {
                    channel.check_at.get_or_insert(now + cx.env.session.timeout);
                }
                channel.busy_after = None;
                if channel.busy.is_empty() {
                    channel.busy_backoff.reset();
                }
                return;
            };
            (channel.retry_at, channel.check_at) = (Some(now), None);
            channel.busy_after.get_or_insert(self.passes - 1);
            channel.current = Some(Arc::new(Envelope {
                controller: cx.env.id,
                controller_epoch,
                cluster: cx.env.cluster_id.clone(),
                addressee: Some(id),
                broker_epoch: channel.epoch,
                sequence: self.passes,
                order,
            }));
        }
        if channel.evict_at.take_if(|at| *at <= now).is_some() {
            self.evictions.insert(id, Eviction::OutOfReach);
        }
        if channel.is_silent {
            channel.evict_at.get_or_insert(now + cx.env.session.timeout);
        }
        if channel.retry_at.take_if(|at| *at <= now).is_some()
            && let Some(envelope) = channel.current.clone()
        {
            debug_assert!(
                self.in_flight.values().all(|&it| it != id),
                "a broker has one order at a time"
            );
            let ticket = out.ticket();
            self.in_flight.insert(ticket, id);
            out.push(Output::Send { ticket, to: id, endpoint: channel.endpoint.clone(), envelope });
        }
    }

    /// Gives the broker, the order and the answer, if the order was taken and concerns others.
    pub(crate) fn handle_answer(
        &mut self,
        cx: &Context,
        ticket: Ticket,
        answer: Answer,
        out: &mut Outbox,
    ) -> Option<(BrokerId, Arc<Envelope>, Answer)> {
        let (id, now) = (self.in_flight.remove(&ticket)?, cx.env.now);
        self.touched.insert(id);
        let channel = self.open.get_mut(&id)?;
        if answer == Answer::Refused(OrderRefusal::StaleControllerEpoch) {
            self.is_outranked |=
                now.since(*channel.outranked_since.get_or_insert(now)) >= OUTRANKED_FOR;
        } else {
            channel.outranked_since = None;
        }
        channel.obstacle = match &answer {
            Answer::Unreachable(why) => Some(why.clone()),
            Answer::Refused(why @ OrderRefusal::WrongNode) => Some(why.to_string()),
            _ => None,
        };
        if let Some(why) = channel.obstacle.as_ref().filter(|_| !channel.backoff.is_failing()) {
            out.warn(format!("cannot reach broker {id}, and keep trying: {why}"));
        }
        if matches!(answer, Answer::Unreachable(_) | Answer::Refused(_)) {
            channel.retry_at = Some(channel.backoff.retry_at(now));
            return None;
        }
        channel.backoff.reset();
        channel.evict_at = None;
        let envelope = channel.current.take()?;
        let compared = envelope.order.compared();
        let was_comparison = compared.is_some();
        match answer {
            Answer::LacksNodes => (channel.nodes, channel.digest) = (None, compared),
            Answer::Holds { topics, is_consistent } if was_comparison => {
                channel.resend_difference(cx.catalog(), id, topics, is_consistent);
            }
            Answer::Done(_) if was_comparison => {
                channel.resend_difference(cx.catalog(), id, Vec::new(), false);
            }
            other => return Some((id, envelope, other)),
        }
        None
    }

    /// Whether a broker keeps saying that it has heard from a later controller.
    pub(crate) fn is_outranked(&self) -> bool {
        self.is_outranked
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn unreachable(&self) -> impl Iterator<Item = Unreachable> + '_ {
        let failing = |(&node, channel): (_, &Channel)| {
            Some(Unreachable { node, cause: channel.obstacle.clone()? })
        };
        self.open.iter().filter_map(failing)
    }

    pub(crate) fn next_pass(&self) -> u64 {
        self.passes + 1
    }

    /// Whether every broker that can be reached has heard all that was known at `pass`.
    pub(crate) fn have_all_heard(&self, pass: u64) -> bool {
        let has_heard = |it: &Channel| it.busy_after.is_none_or(|idle_at| idle_at >= pass);
        pass <= self.passes
            && self.open.values().all(|it| has_heard(it) || it.backoff.is_failing() || it.is_silent)
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.timers.deadline()
    }

    /// Builds this step's metadata once, and queues it for every broker.
    fn queue_metadata(&mut self, cx: &Context) {
        // A deleted topic's name may be in use again, so the deletions go first.
        let mut changes = Vec::new();
        if !self.deleted.is_empty() {
            changes.push(MetadataChange::Deleted(std::mem::take(&mut self.deleted).into()));
        }
        self.changed.sort_unstable();
        self.changed.dedup();
        changes.extend(orders::metadata(cx.catalog(), self.changed.drain(..)));
        if self.live_brokers.refresh(&cx.brokers) || !changes.is_empty() {
            self.touch_all();
        }
        for id in &self.touched {
            let Some(channel) = self.open.get_mut(id) else { continue };
            if std::mem::take(&mut channel.is_new) {
                channel.metadata.resend_all(cx.catalog());
            } else {
                channel.metadata.add(&changes, cx.catalog());
            }
        }
    }
}

fn is_silent(cx: &Context, id: BrokerId) -> bool {
    cx.brokers.hang(id).is_some_and(|hang| hang.demoted && hang.symptom == Symptom::Silent)
}
