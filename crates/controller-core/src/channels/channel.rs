//! What one broker has yet to be sent, and how its current order fares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use controller_proto::{Digest, Envelope, MetadataChange, NodeInfo, Order, Ticket};
use replica_fsm::{Backoff, BrokerEpoch, BrokerId, Moment, ReplicaState, TopicId};
use znodes::Endpoint;

use super::live_brokers::LiveBrokers;
use super::metadata_queue::MetadataQueue;
use super::orders::{self, PARTITIONS_PER_ORDER};
use crate::catalog::Catalog;
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::partitions::dirty::{DirtyPartitions, Priority};

/// Roles go first, as commits wait for them. Metadata gets a turn after this many orders, as clients
/// wait for that.
const ROLE_ORDERS_IN_A_ROW: u8 = 4;

#[derive(Clone, Debug)]
pub(super) struct Channel {
    pub(super) epoch: BrokerEpoch,
    pub(super) endpoint: Endpoint,
    pub(super) opened: Moment,
    pub(super) monitor: Option<Ticket>,
    /// Whether the broker is demoted, and answers no probes.
    pub(super) is_silent: bool,
    /// When it is evicted, unless it has taken the current order by then.
    pub(super) evict_at: Option<Moment>,
    /// When it is sent an empty order, unless there is another by then.
    pub(super) check_at: Option<Moment>,

    /// The list of nodes that it was last sent.
    pub(super) nodes: Option<Arc<[NodeInfo]>>,
    /// Whether it is to be sent all metadata, from the end of this step on.
    pub(super) is_new: bool,
    /// Instead of that, what it is to compare its metadata with first.
    pub(super) digest: Option<Digest>,
    /// If it may compare its list of nodes too, those that it is likely to list though they are gone.
    pub(super) likely_gone: Option<Vec<BrokerId>>,
    pub(super) metadata: MetadataQueue,

    /// The replicas whose roles it has yet to be sent.
    pub(super) unsent: DirtyPartitions,
    /// How many orders about replicas it has had since metadata last had a turn.
    role_orders: u8,
    /// The replicas that were not ready, and are asked again at `ask_again_at`.
    pub(super) busy: BTreeSet<PartitionKey>,
    pub(super) ask_again_at: Option<Moment>,
    pub(super) busy_backoff: Backoff,

    /// Sent again, unchanged, until it is taken.
    pub(super) current: Option<Arc<Envelope>>,
    pub(super) retry_at: Option<Moment>,
    pub(super) backoff: Backoff,
    /// Why the current order does not get through.
    pub(super) obstacle: Option<String>,
    pub(super) outranked_since: Option<Moment>,
    /// The last pass at which it had nothing left to hear. `None` while that lasts.
    pub(super) busy_after: Option<u64>,
}

impl Channel {
    pub(super) fn new(epoch: BrokerEpoch, endpoint: Endpoint, now: Moment) -> Self {
        Self {
            epoch,
            endpoint,
            opened: now,
            monitor: None,
            is_silent: false,
            evict_at: None,
            check_at: None,
            nodes: None,
            is_new: true,
            digest: None,
            likely_gone: None,
            metadata: MetadataQueue::default(),
            unsent: DirtyPartitions::default(),
            role_orders: 0,
            busy: BTreeSet::new(),
            ask_again_at: None,
            busy_backoff: Backoff::default(),
            current: None,
            retry_at: None,
            backoff: Backoff::default(),
            obstacle: None,
            outranked_since: None,
            busy_after: Some(0),
        }
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        [self.retry_at, self.ask_again_at, self.evict_at, self.check_at].into_iter().flatten().min()
    }

    pub(super) fn due_check(&self, now: Moment) -> Option<Order> {
        self.check_at.is_some_and(|at| at <= now).then(|| Order::LeaderAndIsr(Vec::new()))
    }

    pub(super) fn next_order(
        &mut self,
        cx: &Context,
        id: BrokerId,
        live: &mut LiveBrokers,
    ) -> Option<Order> {
        // Brokers that take no slices would show clients a part of a topic as all of it. Kafka's
        // transaction coordinators also skip the markers of partitions that they have not heard of.
        let is_whole = !cx.env.capabilities().takes_partial_metadata;
        let most = if is_whole { usize::MAX } else { PARTITIONS_PER_ORDER };
        let mut next_change = || self.metadata.next(most, &cx.topics);
        // A follower must know its leader's address before it is told to follow.
        if !self.nodes.as_ref().is_some_and(|sent| live.is(sent)) {
            self.role_orders = 0;
            if let Some(sent) = self.nodes.replace(live.nodes()).filter(|_| !is_whole) {
                return Some(live.amendment(sent));
            }
            let change = match (self.digest.take(), self.likely_gone.take()) {
                (Some(partitions), Some(gone)) => {
                    let change =
                        MetadataChange::CompareAll { gone, nodes: live.digest(), partitions };
                    return Some(Order::UpdateMetadata { nodes: Arc::default(), change });
                }
                (Some(digest), None) => Some(MetadataChange::Compare(digest)),
                (None, _) if is_whole => next_change(),
                (None, _) => None,
            };
            let change = change.unwrap_or(MetadataChange::Partitions(Vec::new()));
            return Some(Order::UpdateMetadata { nodes: live.nodes(), change });
        }
        let nodes = if is_whole { live.nodes() } else { Arc::default() };
        let metadata = || next_change().map(|change| Order::UpdateMetadata { nodes, change });
        let replicas_first = self.role_orders == 0
            || (!is_whole && (self.role_orders < ROLE_ORDERS_IN_A_ROW || self.unsent.has_urgent()));
        let mut replicas = || {
            let mut of = |priority| orders::for_replicas(cx, id, &mut self.unsent, priority);
            of(Priority::Urgent).or_else(|| of(Priority::Routine))
        };
        let order = if replicas_first {
            replicas().or_else(metadata)
        } else {
            metadata().or_else(replicas)
        };
        self.role_orders = match order {
            None | Some(Order::UpdateMetadata { .. }) => 0,
            Some(_) => self.role_orders.saturating_add(1),
        };
        order
    }

    /// The topics' digests are still those of the load. Every change since is in the metadata queue.
    pub(super) fn resend_difference(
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
    pub(super) fn resend_roles(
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
