use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use controller_proto::health::{Conditions, Liveness};
use controller_proto::inspect::Suspect;
use controller_proto::{CopyRates, Digest, MetadataChange, NodeInfo, PartitionInfo};
use replica_fsm::{
    BrokerId, ControllerEpoch, Member, PartitionIndex, TopicId, TopicName, TopicPartition,
};
use znodes::ClusterId;

use crate::ReplicaId;
use crate::Share;
use crate::replica::digest_of_role;

/// What one node has been told about the cluster. A clone shares the topics that stay the same.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The cluster, once the node has registered.
    pub cluster_id: Option<ClusterId>,
    /// The controller that last spoke to the node. It may have died since.
    pub controller: Option<BrokerId>,
    /// That controller's epoch.
    pub controller_epoch: ControllerEpoch,
    /// The registered nodes, by rising id.
    pub nodes: Arc<Vec<NodeInfo>>,
    /// The topics, except those being deleted.
    pub topics: BTreeMap<TopicName, Arc<TopicMetadata>>,
    /// Whether a controller has told the node everything since it last registered. Until then a
    /// missing topic may well exist.
    pub is_complete: bool,
    /// Whether the node's session has run out, and it has not registered since. It then hears no news.
    pub is_store_away: bool,
    /// Rises with every change. It means nothing to another node.
    pub version: u64,
    /// A client has none.
    pub(crate) share: Share,
}

/// One topic's part of the [`Metadata`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicMetadata {
    /// Its id.
    pub id: TopicId,
    /// Its partitions, by rising number. Some may be missing while the node is being told of them.
    pub partitions: Vec<PartitionInfo>,
    /// A digest of its partitions.
    pub(crate) digest: Digest,
    /// A digest of the roles that they give this node. A client keeps none.
    pub(crate) roles_digest: Digest,
}

impl Metadata {
    /// The registered node with this id.
    pub fn node(&self, id: BrokerId) -> Option<&NodeInfo> {
        let position = self.nodes.binary_search_by_key(&id, |node| node.id).ok()?;
        self.nodes.get(position)
    }

    /// Whether the node with this id is registered, and seems to hang.
    pub fn hangs(&self, id: BrokerId) -> bool {
        self.node(id).is_some_and(|node| node.hang.is_some())
    }

    /// The replication throttle of the node with this id. One that is not registered has none.
    pub fn copy_rates(&self, node: BrokerId) -> CopyRates {
        self.node(node).map(|node| node.copy_rates).unwrap_or_default()
    }

    /// What is wrong with a partition, as far as the metadata shows. `suspects` are the controller's
    /// [`Concerns::suspects`](controller_proto::inspect::Concerns::suspects), if it was asked.
    pub fn conditions(&self, info: &PartitionInfo, suspects: &[Suspect]) -> Conditions {
        let is_suspected = |id| suspects.iter().any(|it| it.node == id);
        Conditions::of(info, |id| Liveness::of(self.node(id), is_suspected(id)))
    }

    /// The node, if it is still under that very registration.
    pub(crate) fn member(&self, member: Member) -> Option<&NodeInfo> {
        self.node(member.id).filter(|node| node.epoch == member.epoch)
    }

    pub(crate) fn assigns(&self, replica: &ReplicaId, to: BrokerId) -> bool {
        let info = self.partition(&replica.partition);
        info.is_some_and(|it| it.topic_id == replica.topic_id && it.assignment.contains(to))
    }

    /// A node of release 0.1.0, or with hang detection off. While there is one, nobody is suspected or
    /// goes on without a session, as it might neither heed a demotion nor learn that it is left behind.
    pub(crate) fn node_without_probes(&self) -> Option<BrokerId> {
        self.nodes.iter().find(|node| !node.probes).map(|node| node.id)
    }

    /// One partition.
    pub fn partition(&self, partition: &TopicPartition) -> Option<&PartitionInfo> {
        self.topics.get(&partition.topic)?.partition(partition.partition)
    }

    /// Every partition, by topic and number.
    pub fn partitions(&self) -> impl Iterator<Item = &PartitionInfo> {
        self.topics.values().flat_map(|topic| &topic.partitions)
    }

    /// A fingerprint of these topics, and of where the nodes are. It is the same on every node that
    /// has been told the same, and its cost does not depend on the number of partitions.
    pub fn digest_of<'a>(&self, topics: impl Iterator<Item = &'a str>) -> Digest {
        let topics =
            topics.map(|name| Digest::of(self.topics.get(name).map(|it| (it.id, it.digest.0))));
        let nodes = self.nodes.iter().map(|it| Digest::of((it.id, &it.endpoint, &it.addresses)));
        topics.chain(nodes).sum()
    }

    /// Whether its nodes, but for those that are `gone`, have this digest.
    pub(crate) fn has_nodes(&self, gone: &[BrokerId], digest: Digest) -> bool {
        let gone: BTreeSet<_> = gone.iter().collect();
        self.nodes.iter().filter(|it| !gone.contains(&it.id)).map(Digest::of).sum::<Digest>()
            == digest
    }

    /// Applies an UpdateMetadata.
    pub fn update(&mut self, nodes: &[NodeInfo], change: &MetadataChange) {
        self.update_as(None, nodes, change);
    }

    pub(crate) fn update_as(
        &mut self,
        me: Option<BrokerId>,
        nodes: &[NodeInfo],
        change: &MetadataChange,
    ) {
        self.version += 1;
        if let MetadataChange::NodesGone(gone) | MetadataChange::CompareAll { gone, .. } = change {
            let outdated: BTreeSet<_> = nodes.iter().map(|node| &node.id).chain(gone).collect();
            let known = Arc::make_mut(&mut self.nodes);
            known.retain(|node| !outdated.contains(&node.id));
            known.extend_from_slice(nodes);
        } else if !nodes.is_empty() {
            self.nodes = Arc::new(nodes.to_vec());
        }
        if !nodes.is_empty() {
            Arc::make_mut(&mut self.nodes).sort_by_key(|node| node.id);
        }
        match change {
            MetadataChange::Partitions(slices) => {
                let runs =
                    slices.iter().flat_map(|slice| slice.chunk_by(PartitionInfo::shares_topic));
                for run in runs {
                    self.put(me, run);
                }
            }
            MetadataChange::Deleted(topics) => {
                for gone in topics.iter() {
                    if self.topics.get(&gone.name).is_some_and(|topic| topic.id == gone.id) {
                        self.remove(me, &gone.name);
                    }
                }
            }
            MetadataChange::Complete(topics) => {
                let names: BTreeSet<_> = topics.iter().map(|(name, _)| name).collect();
                let gone = self.topics.keys().filter(|name| !names.contains(name));
                for name in gone.cloned().collect::<Vec<_>>() {
                    self.remove(me, &name);
                }
                for (name, count) in topics.iter().filter_map(|(name, it)| Some((name, (*it)?))) {
                    self.truncate(me, name, count);
                }
                self.is_complete = true;
            }
            MetadataChange::Compare(_)
            | MetadataChange::CompareAll { .. }
            | MetadataChange::NodesGone(_) => {}
        }
    }

    pub(crate) fn forget_topics(&mut self) {
        self.topics.clear();
        self.share = Share::default();
        self.version += 1;
    }

    /// Adds or replaces partitions of one topic.
    fn put(&mut self, me: Option<BrokerId>, run: &[PartitionInfo]) {
        let [PartitionInfo { partition, topic_id: id, .. }, ..] = run else { return };
        let empty = || {
            let (digest, roles_digest) = Default::default();
            Arc::new(TopicMetadata { id: *id, partitions: Vec::new(), digest, roles_digest })
        };
        let topic = self.topics.entry(partition.topic.clone()).or_insert_with(empty);
        if topic.id != *id {
            std::mem::replace(topic, empty()).subtract_from(&mut self.share, me);
        }
        Arc::make_mut(topic).put(me, &mut self.share, run);
    }

    /// After the store has gone back, a topic may have fewer partitions than the node remembers.
    fn truncate(&mut self, me: Option<BrokerId>, name: &TopicName, count: usize) {
        let exists = |info: &PartitionInfo| {
            usize::try_from(info.partition.partition.0).is_ok_and(|index| index < count)
        };
        let Some(topic) = self.topics.get(name) else { return };
        if topic.partitions.last().is_none_or(exists) {
            return;
        }
        let kept: Vec<_> = topic.partitions.iter().filter(|it| exists(it)).cloned().collect();
        self.remove(me, name);
        self.put(me, &kept);
    }

    fn remove(&mut self, me: Option<BrokerId>, name: &TopicName) {
        if let Some(topic) = self.topics.remove(name) {
            topic.subtract_from(&mut self.share, me);
        }
    }
}

impl TopicMetadata {
    /// One partition.
    pub fn partition(&self, index: PartitionIndex) -> Option<&PartitionInfo> {
        self.partitions.get(self.position(index)?)
    }

    fn position(&self, index: PartitionIndex) -> Option<usize> {
        let number = |info: &PartitionInfo| info.partition.partition;
        let without_gaps = usize::try_from(index.0).ok();
        without_gaps
            .filter(|&position| self.partitions.get(position).map(number) == Some(index))
            .or_else(|| self.partitions.binary_search_by_key(&index, number).ok())
    }

    fn subtract_from(&self, share: &mut Share, me: Option<BrokerId>) {
        if let Some(me) = me {
            for info in &self.partitions {
                share.remove(me, info);
            }
        }
    }

    fn put(&mut self, me: Option<BrokerId>, share: &mut Share, run: &[PartitionInfo]) {
        // Off the wire each partition has its own copy of the topic's settings. One is kept for all.
        let mut log = self.partitions.first().map(|it| it.log.clone()).unwrap_or_default();
        let mut keep = |info: &PartitionInfo| {
            if info.log != log {
                log = info.log.clone();
            }
            let mut kept = info.clone();
            kept.log = log.clone();
            kept
        };
        let mut new = BTreeMap::new();
        for info in run {
            if let Some(position) = self.position(info.partition.partition) {
                let old = std::mem::replace(&mut self.partitions[position], keep(info));
                self.update_digests(me, share, Some(&old), info);
            } else {
                let old = new.insert(info.partition.partition, info);
                self.update_digests(me, share, old, info);
            }
        }
        let last = self.partitions.last().map(|info| info.partition.partition);
        let fills_gaps = new.first_key_value().is_some_and(|(&first, _)| Some(first) < last);
        // Doubling would waste up to half of a node's largest table.
        if self.partitions.spare_capacity_mut().len() < new.len() {
            self.partitions.reserve_exact(new.len().max(self.partitions.len() / 8));
        }
        self.partitions.extend(new.into_values().map(keep));
        if fills_gaps {
            self.partitions.sort_by_key(|info| info.partition.partition);
        }
    }

    fn update_digests(
        &mut self,
        me: Option<BrokerId>,
        share: &mut Share,
        old: Option<&PartitionInfo>,
        new: &PartitionInfo,
    ) {
        self.digest.replace(old.map(Digest::of).unwrap_or_default(), Digest::of(new));
        if let Some(me) = me {
            if let Some(old) = old {
                share.remove(me, old);
            }
            share.add(me, new);
            let old = old.map(|old| role_digest(me, old)).unwrap_or_default();
            self.roles_digest.replace(old, role_digest(me, new));
        }
    }
}

fn role_digest(me: BrokerId, info: &PartitionInfo) -> Digest {
    if info.leader.is_some() && info.assignment.contains(me) {
        digest_of_role(info.topic_id, info.partition.partition, info.leader_epoch)
    } else {
        Digest::default()
    }
}
