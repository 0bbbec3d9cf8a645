//! One ordered sender for each broker.
//!
//! A link remembers which replicas have news rather than the news itself, and builds each order
//! from the context when its turn comes. So a stuck broker costs bounded memory and delays no
//! other, and what is sent is always what the store holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use replica_fsm::{BrokerEpoch, BrokerId, Moment};
use znodes::Endpoint;

use super::Term;
use super::agenda::Agenda;
use super::context::{Context, PartitionKey, TopicKey};
use super::news::News;
use super::orders::{self, PARTITIONS_PER_ORDER};
use super::roll::Roll;
use crate::{
    Answer, BrokerKind, Digest, Envelope, MetadataChange, NodeInfo, Order, OrderRefusal, Output,
    Resignation, Ticket, TopicInfo,
};
use replica_fsm::Backoff;

/// A deposed controller learns of it sooner in other ways. This is for an epoch that was wound
/// back by hand, where only more elections help, and it keeps those slow.
const OUTRANKED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(super) struct Links {
    open: BTreeMap<BrokerId, Link>,
    in_flight: BTreeMap<Ticket, BrokerId>,
    roll: Roll,
    changed: Vec<PartitionKey>,
    deleted: Vec<TopicInfo>,
    passes: u64,
}

#[derive(Clone, Debug)]
struct Link {
    epoch: BrokerEpoch,
    endpoint: Endpoint,
    /// The list that it was last sent.
    nodes: Option<Arc<[NodeInfo]>>,
    /// Whether it is to be told everything, from the end of this step on.
    is_new: bool,
    /// What to compare with first.
    greeting: Option<Digest>,
    news: News,

    untold: Agenda,
    /// Replicas and metadata take turns, so that neither starves the other. A new leader cannot wait.
    replicas_next: bool,
    busy: BTreeSet<PartitionKey>,
    ask_again_at: Option<Moment>,
    busy_backoff: Backoff,
    /// Sent again, unchanged, until it is taken.
    current: Option<Arc<Envelope>>,
    retry_at: Option<Moment>,
    backoff: Backoff,
    outranked_since: Option<Moment>,
    /// The last pass at which it had nothing left to hear.
    idle_at: u64,
}

impl Links {
    pub(super) fn brokers(&self) -> impl Iterator<Item = BrokerId> + '_ {
        self.open.keys().copied()
    }

    pub(super) fn open(&mut self, id: BrokerId, epoch: BrokerEpoch, endpoint: Endpoint) {
        let link = Link {
            epoch,
            endpoint,
            nodes: None,
            is_new: true,
            greeting: None,
            news: News::default(),
            untold: Agenda::default(),
            replicas_next: true,
            busy: BTreeSet::new(),
            ask_again_at: None,
            busy_backoff: Backoff::default(),
            current: None,
            retry_at: None,
            backoff: Backoff::default(),
            outranked_since: None,
            idle_at: 0,
        };
        self.open.insert(id, link);
    }

    pub(super) fn close(&mut self, id: BrokerId) {
        self.open.remove(&id);
        self.in_flight.retain(|_, broker| *broker != id);
    }

    pub(super) fn redirect(&mut self, id: BrokerId, endpoint: &Endpoint) {
        if let Some(link) = self.open.get_mut(&id) {
            link.endpoint.clone_from(endpoint);
        }
    }

    pub(super) fn announce_nodes(&mut self) {
        self.roll.is_current = false;
    }

    pub(super) fn announce(&mut self, key: PartitionKey) {
        self.changed.extend((!self.open.is_empty()).then_some(key));
    }

    pub(super) fn announce_deleted(&mut self, topic: TopicInfo) {
        self.deleted.extend((!self.open.is_empty()).then_some(topic));
    }

    pub(super) fn announce_everything(&mut self, context: &Context) {
        self.open.values_mut().for_each(|link| link.news.retell_all(context));
    }

    /// Has a new link open with a comparison, instead of telling everything.
    pub(super) fn compare_first(&mut self, broker: BrokerId, digest: Digest) {
        if let Some(link) = self.open.get_mut(&broker) {
            (link.is_new, link.greeting) = (false, Some(digest));
        }
    }

    pub(super) fn retell(&mut self, broker: BrokerId, topics: &[TopicKey], then_list_all: bool) {
        if let Some(link) = self.open.get_mut(&broker) {
            link.news.retell(topics.iter().copied(), then_list_all);
        }
    }

    /// Has `broker` told, ahead of its other replicas, that this one is to take over as leader.
    pub(super) fn tell_first(&mut self, broker: BrokerId, key: PartitionKey) {
        if let Some(link) = self.open.get_mut(&broker) {
            link.untold.routine.remove(&key);
            link.untold.urgent.insert(key);
        }
    }

    /// Has `broker` told where its replica of the partition stands.
    pub(super) fn tell(&mut self, broker: BrokerId, key: PartitionKey) {
        if let Some(link) = self.open.get_mut(&broker) {
            link.untold.routine.insert(key);
        }
    }

    pub(super) fn tell_again_later(&mut self, broker: BrokerId, key: PartitionKey, now: Moment) {
        if let Some(link) = self.open.get_mut(&broker) {
            link.busy.insert(key);
            link.ask_again_at.get_or_insert_with(|| link.busy_backoff.retry_at(now));
        }
    }

    pub(super) fn next_pass(&self) -> u64 {
        self.passes + 1
    }

    /// Whether every broker that can be reached has heard all that was known at `pass`.
    pub(super) fn all_heard(&self, pass: u64) -> bool {
        self.open.values().all(|link| link.idle_at >= pass || link.backoff.is_failing())
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.open.values().flat_map(|link| [link.retry_at, link.ask_again_at]).flatten().min()
    }

    /// Queues this step's news for every broker.
    fn publish(&mut self, context: &Context) {
        // A deleted topic's name may be in use again, so the deletions go first.
        let deleted = std::mem::take(&mut self.deleted);
        let deleted = (!deleted.is_empty()).then(|| MetadataChange::Deleted(deleted.into()));
        self.changed.sort_unstable();
        self.changed.dedup();
        let slices = orders::metadata(context, self.changed.drain(..));
        let changes: Vec<_> = deleted.into_iter().chain(slices).collect();
        for link in self.open.values_mut() {
            if std::mem::take(&mut link.is_new) {
                link.news.retell_all(context);
            } else {
                link.news.add(&changes, context);
            }
        }
        self.roll.refresh(context);
    }
}

impl Link {
    fn next_order(
        &mut self,
        roll: &mut Roll,
        kind: BrokerKind,
        mut for_replicas: impl FnMut(&mut BTreeSet<PartitionKey>) -> Option<Order>,
        for_topics: impl Fn(&mut News, usize) -> Option<MetadataChange>,
    ) -> Option<Order> {
        // Kafka's brokers would show clients a part of a topic as all of it, and their transaction
        // coordinators skip the markers of partitions that they have not heard of.
        let whole = kind == BrokerKind::Kafka;
        let most = if whole { usize::MAX } else { PARTITIONS_PER_ORDER };
        let mut metadata = || for_topics(&mut self.news, most);
        // A follower must know its leader's address before it is told to follow.
        if !self.nodes.as_ref().is_some_and(|told| roll.is(told)) {
            self.replicas_next = true;
            if let Some(told) = self.nodes.replace(roll.nodes()).filter(|_| !whole) {
                return Some(roll.amendment(told));
            }
            let change = self.greeting.take().map(MetadataChange::Compare);
            let change = change.or_else(|| whole.then(metadata).flatten());
            let change = change.unwrap_or(MetadataChange::Partitions(Vec::new()));
            return Some(Order::UpdateMetadata { nodes: roll.nodes(), change });
        }
        let nodes = if whole { roll.nodes() } else { Arc::default() };
        let update = |change| Order::UpdateMetadata { nodes: Arc::clone(&nodes), change };
        let Agenda { urgent, routine } = &mut self.untold;
        let replicas_first = self.replicas_next || !(whole || urgent.is_empty());
        let mut replicas = || for_replicas(urgent).or_else(|| for_replicas(routine));
        let order = if replicas_first {
            replicas().or_else(|| metadata().map(update))
        } else {
            metadata().map(update).or_else(replicas)
        };
        self.replicas_next = matches!(order, None | Some(Order::UpdateMetadata { .. }));
        order
    }
}

impl Term {
    /// Gives each free link its next order, and sends again those whose pause is over.
    pub(super) fn send_orders(&mut self) {
        let Some(controller_epoch) = self.epoch().filter(|_| self.is_loaded()) else { return };
        self.links.publish(&self.context);
        self.links.passes += 1;
        for (&id, link) in &mut self.links.open {
            if link.ask_again_at.take_if(|at| *at <= self.now).is_some() {
                link.untold.routine.append(&mut link.busy);
            }
            if link.current.is_none() {
                let inquiries = &self.duties.elections;
                let for_replicas =
                    |untold: &mut _| orders::replicas(&self.context, inquiries, id, untold);
                let for_topics = |news: &mut News, most| {
                    news.next(most, &self.context, self.duties.topics.set_aside())
                };
                let Some(order) = link.next_order(
                    &mut self.links.roll,
                    self.settings.brokers,
                    for_replicas,
                    for_topics,
                ) else {
                    link.idle_at = self.links.passes;
                    if link.busy.is_empty() {
                        link.busy_backoff.reset();
                    }
                    continue;
                };
                link.retry_at = Some(self.now);
                link.current = Some(Arc::new(Envelope {
                    controller: self.id,
                    controller_epoch,
                    cluster: self.context.cluster_id.clone(),
                    addressee: Some(id),
                    broker_epoch: link.epoch,
                    sequence: self.links.passes,
                    order,
                }));
            }
            if link.retry_at.take_if(|at| *at <= self.now).is_some()
                && let Some(envelope) = link.current.clone()
            {
                let ticket = self.out.ticket();
                self.links.in_flight.insert(ticket, id);
                self.out.push(Output::Send {
                    ticket,
                    to: id,
                    endpoint: link.endpoint.clone(),
                    envelope,
                });
            }
        }
    }

    pub(crate) fn broker_answered(&mut self, ticket: Ticket, answer: Answer) {
        let Some(id) = self.links.in_flight.remove(&ticket) else { return };
        let Some(link) = self.links.open.get_mut(&id) else { return };
        let outranked = answer == Answer::Refused(OrderRefusal::StaleControllerEpoch);
        link.outranked_since = outranked.then(|| link.outranked_since.unwrap_or(self.now));
        if link.outranked_since.is_some_and(|since| self.now.since(since) >= OUTRANKED_FOR) {
            self.over = Some(Resignation::Outranked);
        }
        let obstacle = match &answer {
            Answer::Unreachable(why) => Some(why.clone()),
            Answer::Refused(why @ OrderRefusal::WrongNode) => Some(why.to_string()),
            _ => None,
        };
        if let Some(why) = obstacle.filter(|_| !link.backoff.is_failing()) {
            self.out.warn(format!("cannot reach broker {id}, and keep trying: {why}"));
        }
        if matches!(answer, Answer::Unreachable(_) | Answer::Refused(_)) {
            link.retry_at = Some(link.backoff.retry_at(self.now));
            return;
        }
        link.backoff.reset();
        let Some(envelope) = link.current.take() else { return };
        let compared = matches!(
            envelope.order,
            Order::UpdateMetadata { change: MetadataChange::Compare(_), .. }
        );
        match answer {
            Answer::Holds { topics, is_consistent } if compared => {
                self.tell_difference(id, topics, is_consistent);
            }
            Answer::Done(_) if compared => self.tell_difference(id, Vec::new(), false),
            Answer::Done(notes) => {
                self.order_taken(id, &envelope.order, &notes.into_iter().collect());
            }
            Answer::Reclaims(replicas) => self.note_reclaims(id, replicas),
            _ => {}
        }
    }
}
