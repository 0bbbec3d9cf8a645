//! One topic's routes, and which updates may replace them. There is no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use controller_proto::NodeInfo;
use node_core::{Metadata, TopicMetadata};
use replica_fsm::{BrokerId, LeaderEpoch, PartitionIndex, TopicId};
use znodes::Endpoint;

/// Far more than a topic's znode can hold. A partition's number must not size an allocation freely.
const MAX_PARTITIONS: usize = 1 << 20;

/// Where a partition is led. It is cheap to clone, and does not change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    leader: Arc<Leader>,
    leader_epoch: LeaderEpoch,
    followers: Arc<[Endpoint]>,
}

#[derive(Debug, PartialEq, Eq)]
struct Leader {
    id: BrokerId,
    endpoint: Endpoint,
    addresses: BTreeMap<String, String>,
}

impl Route {
    /// The node that leads.
    pub fn leader(&self) -> BrokerId {
        self.leader.id
    }

    /// Its leader epoch. Send it along, so that a deposed leader can be told from the present one.
    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.leader_epoch
    }

    /// Where the leader speaks Kafka's protocol.
    pub fn endpoint(&self) -> &Endpoint {
        &self.leader.endpoint
    }

    /// Where the other in-sync replicas speak it.
    pub fn followers(&self) -> &[Endpoint] {
        &self.followers
    }

    /// The address that the leader's embedding service advertises under `name`.
    pub fn address(&self, name: &str) -> Option<&str> {
        self.leader.addresses.get(name).map(String::as_str)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Table {
    /// It outlasts a deletion, so that the epochs still hold if that news was wrong.
    last_id: Option<TopicId>,
    is_deleted: bool,
    slots: Vec<Slot>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Slot {
    epoch: Option<LeaderEpoch>,
    leader: Option<Arc<Leader>>,
    /// Shared by the partitions that have the same.
    followers: Arc<[Endpoint]>,
}

impl Table {
    /// `None` while the topic does not exist.
    pub(super) fn topic_id(&self) -> Option<TopicId> {
        self.last_id.filter(|_| !self.is_deleted)
    }

    pub(super) fn is_blank(&self) -> bool {
        self.last_id.is_none()
    }

    pub(super) fn partitions(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn route(&self, partition: PartitionIndex) -> Option<Route> {
        let slot = self.slots.get(usize::try_from(partition.0).ok()?)?;
        let leader = slot.leader.as_ref().filter(|_| !self.is_deleted)?;
        let (leader, followers) = (Arc::clone(leader), Arc::clone(&slot.followers));
        Some(Route { leader, leader_epoch: slot.epoch?, followers })
    }

    pub(super) fn delete(&mut self) {
        self.is_deleted = true;
    }

    /// Applies each partition whose leader epoch is not older. Returns whether none was older.
    pub(super) fn merge(&mut self, topic: &TopicMetadata, cluster: &Metadata) -> bool {
        if self.last_id.replace(topic.id) != Some(topic.id) {
            self.slots.clear();
        }
        self.is_deleted = false;
        let leader = |NodeInfo { id, endpoint, addresses, .. }| {
            (id, Arc::new(Leader { id, endpoint, addresses }))
        };
        let leaders: BTreeMap<_, _> = cluster.nodes.iter().cloned().map(leader).collect();
        let endpoint = |id| leaders.get(id).map(|node| node.endpoint.clone());
        let mut endpoints_by_isr = BTreeMap::<_, Arc<[Endpoint]>>::new();
        let mut is_current = topic.partitions.len() >= self.slots.len();
        for info in &topic.partitions {
            let index = info.partition.partition;
            let Ok(index @ ..MAX_PARTITIONS) = usize::try_from(index.0) else { continue };
            self.slots.resize(self.slots.len().max(index + 1), Slot::default());
            let epoch = Some(info.leader_epoch);
            if epoch < self.slots[index].epoch {
                is_current = false;
                continue;
            }
            let leader = info.leader.and_then(|id| leaders.get(&id)).cloned();
            let followers = endpoints_by_isr.entry((info.leader, &info.isr)).or_insert_with(|| {
                info.isr
                    .iter()
                    .filter(|&&id| Some(id) != info.leader)
                    .filter_map(endpoint)
                    .collect()
            });
            self.slots[index] = Slot { epoch, leader, followers: Arc::clone(followers) };
        }
        is_current
    }
}
