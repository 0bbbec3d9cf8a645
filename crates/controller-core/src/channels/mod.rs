//! The owner of the channels to brokers: one ordered sender for each, and a monitor of its port.
//!
//! A channel remembers which replicas have changed rather than how, and builds each order from the
//! context when its turn comes. So a stuck broker costs bounded memory and delays no other, and
//! what is sent is always what the store holds.

mod live_brokers;
mod metadata_queue;
mod orders;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use controller_proto::inspect::Unreachable;
use controller_proto::{
    Answer, Digest, Envelope, MetadataChange, NodeInfo, Order, OrderRefusal, Output, Symptom,
    Ticket, TopicInfo,
};
use replica_fsm::{Backoff, BrokerEpoch, BrokerId, Moment, ReplicaState, TopicId};
use znodes::Endpoint;

use self::live_brokers::LiveBrokers;
use self::metadata_queue::MetadataQueue;
use self::orders::PARTITIONS_PER_ORDER;
use crate::brokers::Eviction;
use crate::catalog::Catalog;
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::outbox::Outbox;
use crate::partitions::dirty::{DirtyPartitions, Priority};

/// A deposed controller learns of it sooner in other ways. This is for an epoch that was wound
/// back by hand, where only more elections help, and it keeps those slow.
const OUTRANKED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(crate) struct ChannelManager {
    /// One for each registered node, once the term is loaded.
    open: BTreeMap<BrokerId, Channel>,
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

#[derive(Clone, Debug)]
struct Channel {
    epoch: BrokerEpoch,
    endpoint: Endpoint,
    opened: Moment,
    monitor: Option<Ticket>,
    /// Whether the broker is demoted, and answers no probes.
    is_silent: bool,
    /// When it is evicted, unless it has taken the current order by then.
    evict_at: Option<Moment>,
    /// When it is sent an empty order, unless there is another by then.
    check_at: Option<Moment>,

    /// The list of nodes that it was last sent.
    nodes: Option<Arc<[NodeInfo]>>,
    /// Whether it is to be sent all metadata, from the end of this step on.
    is_new: bool,
    /// Instead of that, what it is to compare its metadata with first.
    digest: Option<Digest>,
    metadata: MetadataQueue,

    /// The replicas whose roles it has yet to be sent.
    unsent: DirtyPartitions,
    /// Replicas and metadata take turns, so that neither starves the other. A new leader cannot wait.
    replicas_next: bool,
    /// The replicas that were not ready, and are asked again at `ask_again_at`.
    busy: BTreeSet<PartitionKey>,
    ask_again_at: Option<Moment>,
    busy_backoff: Backoff,

    /// Sent again, unchanged, until it is taken.
    current: Option<Arc<Envelope>>,
    retry_at: Option<Moment>,
    backoff: Backoff,
    /// Why the current order does not get through.
    obstacle: Option<String>,
    outranked_since: Option<Moment>,
    /// The last pass at which it had nothing left to hear.
    idle_at: u64,
}

/// Opening and closing.
impl ChannelManager {
    pub(crate) fn open(&mut self, cx: &Context, id: BrokerId, out: &mut Outbox) {
        let Some(node) = cx.brokers.node(id) else { return };
        let endpoint = node.registration.endpoint.clone();
        let is_monitored = cx.env.settings.detect_crashes && id != cx.env.id;
        let channel = Channel {
            epoch: node.epoch,
            opened: cx.env.now,
            monitor: is_monitored.then(|| out.monitor(endpoint.clone())),
            is_silent: is_silent(cx, id),
            evict_at: None,
            check_at: None,
            endpoint,
            nodes: None,
            is_new: true,
            digest: None,
            metadata: MetadataQueue::default(),
            unsent: DirtyPartitions::default(),
            replicas_next: true,
            busy: BTreeSet::new(),
            ask_again_at: None,
            busy_backoff: Backoff::default(),
            current: None,
            retry_at: None,
            backoff: Backoff::default(),
            obstacle: None,
            outranked_since: None,
            idle_at: 0,
        };
        let earlier = self.open.insert(id, channel);
        debug_assert!(earlier.is_none(), "a channel is closed before the next is opened");
    }

    /// A new controller sends each broker only what it lacks, if the broker can say what that is.
    /// `digest` is that of the catalog, which has just been loaded.
    pub(crate) fn greet(&mut self, cx: &Context, id: BrokerId, digest: Digest) {
        let Some(channel) = self.open.get_mut(&id) else { return };
        if cx.env.capabilities().takes_partial_metadata {
            (channel.is_new, channel.digest) = (false, Some(digest));
        } else {
            channel.resend_roles(cx.catalog(), id, cx.catalog().hosted_by(id));
        }
    }

    pub(crate) fn close(&mut self, id: BrokerId, out: &mut Outbox) {
        self.in_flight.retain(|_, broker| *broker != id);
        self.evictions.remove(&id);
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
    }

    pub(crate) fn queue_role(&mut self, broker: BrokerId, key: PartitionKey) {
        if let Some(channel) = self.open.get_mut(&broker) {
            channel.unsent.add(key, Priority::Routine);
        }
    }

    pub(crate) fn queue_role_first(&mut self, broker: BrokerId, key: PartitionKey) {
        if let Some(channel) = self.open.get_mut(&broker) {
            channel.unsent.promote(key);
        }
    }

    pub(crate) fn queue_role_later(&mut self, broker: BrokerId, key: PartitionKey, now: Moment) {
        if let Some(channel) = self.open.get_mut(&broker) {
            channel.busy.insert(key);
            channel.ask_again_at.get_or_insert_with(|| channel.busy_backoff.retry_at(now));
        }
    }
}

/// Sending.
impl ChannelManager {
    /// Gives each free channel its next order, and sends again those whose pause is over.
    pub(crate) fn send(&mut self, cx: &Context, out: &mut Outbox) {
        let Some(controller_epoch) = cx.env.epoch.filter(|_| cx.env.is_loaded) else { return };
        debug_assert!(self.open.keys().eq(cx.brokers.nodes().keys()), "each node has a channel");
        let now = cx.env.now;
        self.queue_metadata(cx);
        self.passes += 1;
        let check_at = needs_checks(cx).then(|| now + cx.env.session.timeout);
        for (&id, channel) in &mut self.open {
            if channel.ask_again_at.take_if(|at| *at <= now).is_some() {
                channel.unsent.extend(std::mem::take(&mut channel.busy), Priority::Routine);
            }
            if channel.current.is_none() {
                let order = channel.next_order(cx, id, &mut self.live_brokers);
                let Some(order) = order.or_else(|| channel.due_check(now)) else {
                    channel.check_at = channel.check_at.or(check_at);
                    channel.idle_at = self.passes;
                    if channel.busy.is_empty() {
                        channel.busy_backoff.reset();
                    }
                    continue;
                };
                (channel.retry_at, channel.check_at) = (Some(now), None);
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
                out.push(Output::Send {
                    ticket,
                    to: id,
                    endpoint: channel.endpoint.clone(),
                    envelope,
                });
            }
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
        let was_comparison = matches!(
            envelope.order,
            Order::UpdateMetadata { change: MetadataChange::Compare(_), .. }
        );
        match answer {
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
        self.open.values().all(|it| it.idle_at >= pass || it.backoff.is_failing() || it.is_silent)
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.open
            .values()
            .flat_map(|it| [it.retry_at, it.ask_again_at, it.evict_at, it.check_at])
            .flatten()
            .min()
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
        for channel in self.open.values_mut() {
            if std::mem::take(&mut channel.is_new) {
                channel.metadata.resend_all(cx.catalog());
            } else {
                channel.metadata.add(&changes, cx.catalog());
            }
        }
        self.live_brokers.refresh(&cx.brokers);
    }
}

fn is_silent(cx: &Context, id: BrokerId) -> bool {
    cx.brokers.hang(id).is_some_and(|hang| hang.demoted && hang.symptom == Symptom::Silent)
}

/// Where the nodes do not probe each other, only an order shows that one is out of reach.
fn needs_checks(cx: &Context) -> bool {
    cx.env.capabilities().takes_partial_metadata
        && cx.brokers.nodes().values().any(|node| !node.registration.probes)
}

impl Channel {
    fn due_check(&self, now: Moment) -> Option<Order> {
        self.check_at.is_some_and(|at| at <= now).then(|| Order::LeaderAndIsr(Vec::new()))
    }

    fn next_order(&mut self, cx: &Context, id: BrokerId, live: &mut LiveBrokers) -> Option<Order> {
        // Brokers that take no slices would show clients a part of a topic as all of it. Kafka's
        // transaction coordinators also skip the markers of partitions that they have not heard of.
        let is_whole = !cx.env.capabilities().takes_partial_metadata;
        let most = if is_whole { usize::MAX } else { PARTITIONS_PER_ORDER };
        let mut next_change = || self.metadata.next(most, &cx.topics);
        // A follower must know its leader's address before it is told to follow.
        if !self.nodes.as_ref().is_some_and(|sent| live.is(sent)) {
            self.replicas_next = true;
            if let Some(sent) = self.nodes.replace(live.nodes()).filter(|_| !is_whole) {
                return Some(live.amendment(sent));
            }
            let change = match self.digest.take() {
                Some(digest) => Some(MetadataChange::Compare(digest)),
                None if is_whole => next_change(),
                None => None,
            };
            let change = change.unwrap_or(MetadataChange::Partitions(Vec::new()));
            return Some(Order::UpdateMetadata { nodes: live.nodes(), change });
        }
        let nodes = if is_whole { live.nodes() } else { Arc::default() };
        let metadata = || next_change().map(|change| Order::UpdateMetadata { nodes, change });
        let replicas_first = self.replicas_next || (!is_whole && self.unsent.has_urgent());
        let mut replicas = || {
            let mut of = |priority| orders::for_replicas(cx, id, &mut self.unsent, priority);
            of(Priority::Urgent).or_else(|| of(Priority::Routine))
        };
        let order = if replicas_first {
            replicas().or_else(metadata)
        } else {
            metadata().or_else(replicas)
        };
        self.replicas_next = matches!(order, None | Some(Order::UpdateMetadata { .. }));
        order
    }

    /// The topics' digests are still those of the load. Every change since is in the metadata queue.
    fn resend_difference(
        &mut self,
        catalog: &Catalog,
        id: BrokerId,
        held: Vec<(TopicId, Digest)>,
        is_consistent: bool,
    ) {
        let mut held: BTreeMap<_, _> = held.into_iter().collect();
        let differing: Vec<_> =
            catalog.staying().filter(|(_, it)| held.remove(&it.id) != Some(it.digest)).collect();
        self.metadata
            .resend(differing.iter().map(|&(key, _)| key), !(is_consistent && held.is_empty()));
        if is_consistent {
            self.resend_roles(
                catalog,
                id,
                differing.iter().flat_map(|&(key, topic)| topic.keys(key)),
            );
        } else {
            self.resend_roles(catalog, id, catalog.hosted_by(id));
        }
    }

    /// Of the partitions that loading settled silently. The others are sent as they are reconciled.
    fn resend_roles(
        &mut self,
        catalog: &Catalog,
        id: BrokerId,
        keys: impl Iterator<Item = PartitionKey>,
    ) {
        let replica = |key| catalog.partition(key)?.replica(id);
        let online =
            keys.filter(|&key| replica(key).is_some_and(|it| it.state == ReplicaState::Online));
        self.unsent.extend(online, Priority::Routine);
    }
}
