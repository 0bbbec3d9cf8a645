//! Which partitions each broker has a replica of. It makes a broker's death cost what that broker
//! holds, not what the cluster holds.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use replica_fsm::{BrokerId, PartitionIndex};
use smallvec::SmallVec;

use super::keys::{PartitionKey, TopicKey};

/// Sorted. This takes four bytes a replica, where a tree of keys takes about seventeen.
type Indexes = SmallVec<[PartitionIndex; 4]>;

#[derive(Clone, Debug, Default)]
pub(super) struct Hosted(BTreeMap<BrokerId, BTreeMap<TopicKey, Indexes>>);

impl Hosted {
    pub(super) fn brokers(&self) -> impl Iterator<Item = BrokerId> + '_ {
        self.0.keys().copied()
    }

    /// In rising order.
    pub(super) fn by(&self, broker: BrokerId) -> impl Iterator<Item = PartitionKey> + '_ {
        let topics = self.0.get(&broker).into_iter().flatten();
        topics.flat_map(|(topic, indexes)| indexes.iter().map(|&index| topic.partition(index)))
    }

    pub(super) fn add(&mut self, broker: BrokerId, key: PartitionKey) {
        let indexes = self.0.entry(broker).or_default().entry(key.topic).or_default();
        // Doubling would leave up to half of the index unused.
        if indexes.len() == indexes.capacity() {
            indexes.reserve_exact(4 + indexes.len() / 8);
        }
        if indexes.last() < Some(&key.index) {
            indexes.push(key.index);
        } else if let Err(position) = indexes.binary_search(&key.index) {
            indexes.insert(position, key.index);
        }
    }

    pub(super) fn remove(&mut self, broker: BrokerId, key: PartitionKey) {
        let topics = self.0.get_mut(&broker);
        let Some(indexes) = topics.and_then(|topics| topics.get_mut(&key.topic)) else { return };
        if let Ok(position) = indexes.binary_search(&key.index) {
            indexes.remove(position);
        }
        if indexes.is_empty() {
            self.remove_topic(broker, key.topic);
        }
    }

    pub(super) fn remove_topic(&mut self, broker: BrokerId, topic: TopicKey) {
        if let Entry::Occupied(mut topics) = self.0.entry(broker) {
            topics.get_mut().remove(&topic);
            if topics.get().is_empty() {
                topics.remove();
            }
        }
    }
}
