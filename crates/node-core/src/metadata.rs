use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use controller_core::{MetadataChange, NodeInfo, PartitionInfo};
use replica_fsm::{BrokerId, ControllerEpoch, PartitionIndex, TopicId, TopicName, TopicPartition};
use znodes::ClusterId;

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
    pub nodes: Arc<[NodeInfo]>,
    /// The topics, except those being deleted.
    pub topics: BTreeMap<TopicName, Arc<TopicMetadata>>,
    /// Whether a controller has told the node everything since it last registered. Until then a
    /// missing topic may well exist.
    pub is_complete: bool,
    /// Rises with every change. It means nothing to another node.
    pub version: u64,
}

/// One topic's part of the [`Metadata`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicMetadata {
    /// Its id.
    pub id: TopicId,
    /// Its partitions.
    pub partitions: BTreeMap<PartitionIndex, PartitionInfo>,
}

impl Metadata {
    /// The registered node with this id.
    pub fn node(&self, id: BrokerId) -> Option<&NodeInfo> {
        let position = self.nodes.binary_search_by_key(&id, |node| node.id).ok()?;
        self.nodes.get(position)
    }

    /// One partition.
    pub fn partition(&self, partition: &TopicPartition) -> Option<&PartitionInfo> {
        self.topics.get(&partition.topic)?.partitions.get(&partition.partition)
    }

    /// Every partition, by topic and number.
    pub fn partitions(&self) -> impl Iterator<Item = &PartitionInfo> {
        self.topics.values().flat_map(|topic| topic.partitions.values())
    }

    /// Takes in an UpdateMetadata.
    pub fn update(&mut self, nodes: &Arc<[NodeInfo]>, change: &MetadataChange) {
        self.version += 1;
        self.nodes = Arc::clone(nodes);
        if !nodes.is_sorted_by_key(|node| node.id) {
            Arc::make_mut(&mut self.nodes).sort_by_key(|node| node.id);
        }
        match change {
            MetadataChange::Partitions(slices) => {
                slices.iter().flat_map(|slice| slice.iter()).for_each(|info| self.put(info));
            }
            MetadataChange::Deleted(topics) => {
                for gone in topics.iter() {
                    if self.topics.get(&gone.name).is_some_and(|topic| topic.id == gone.id) {
                        self.topics.remove(&gone.name);
                    }
                }
            }
            MetadataChange::Complete(names) => {
                let names: BTreeSet<_> = names.iter().collect();
                self.topics.retain(|name, _| names.contains(name));
                self.is_complete = true;
            }
        }
    }

    fn put(&mut self, info: &PartitionInfo) {
        let empty = || Arc::new(TopicMetadata { id: info.topic_id, partitions: BTreeMap::new() });
        let topic = self.topics.entry(info.partition.topic.clone()).or_insert_with(empty);
        if topic.id != info.topic_id {
            *topic = empty();
        }
        Arc::make_mut(topic).partitions.insert(info.partition.partition, info.clone());
    }
}
