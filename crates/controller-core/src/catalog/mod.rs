//! The topics that are served, with their partitions, and the indexes over them.
//!
//! The topic manager adds, assigns and removes. The partition state machine keeps each partition's
//! state here. Everyone else only reads.

pub(crate) mod counts;
pub(crate) mod deltas;
mod hosted;
pub(crate) mod key_set;
pub(crate) mod keys;
pub(crate) mod topic;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use controller_proto::{Digest, RequestError, TopicRef};
use derive_more::Deref;
use replica_fsm::{Assignment, BrokerId, Moment, ReplicaState, TopicId, TopicName, TopicPartition};
use smallvec::SmallVec;
use znodes::TopicZnode;

use self::counts::Counts;
use self::hosted::Hosted;
use self::keys::{PartitionKey, TopicKey};
use self::topic::{Partition, Replica, Topic};
use crate::env::Env;
use crate::shared::Shared;

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    topics: Shared<BTreeMap<TopicKey, Topic>>,
    by_name: Shared<BTreeMap<TopicName, TopicKey>>,
    by_id: Shared<BTreeMap<TopicId, TopicKey>>,
    /// No request makes two of one spelling, but znodes can.
    by_metric_spelling: Shared<BTreeMap<String, SmallVec<[TopicName; 1]>>>,
    hosted: Shared<Hosted>,
    partition_count: usize,
    counts: Counts,
    last_key: TopicKey,
}

/// For everyone.
impl Catalog {
    pub(crate) fn get(&self, key: PartitionKey) -> Option<(&Topic, &Partition)> {
        let topic = self.topic(key.topic)?;
        Some((topic, topic.partitions.get(key.position())?))
    }

    pub(crate) fn partition(&self, key: PartitionKey) -> Option<&Partition> {
        self.get(key).map(|(_, partition)| partition)
    }

    pub(crate) fn topic(&self, key: TopicKey) -> Option<&Topic> {
        self.topics.get(&key)
    }

    /// By a name that has not been checked, with the catalog's own copy of it.
    pub(crate) fn look_up(&self, name: &str) -> Option<(TopicName, TopicKey)> {
        self.by_name.get_key_value(name).map(|(name, &key)| (name.clone(), key))
    }

    pub(crate) fn named(&self, name: &TopicName) -> Option<(TopicKey, &Topic)> {
        let key = *self.by_name.get(name)?;
        Some((key, self.topic(key)?))
    }

    pub(crate) fn with_id(&self, id: TopicId) -> Option<(TopicKey, &Topic)> {
        let key = *self.by_id.get(&id)?;
        Some((key, self.topic(key)?))
    }

    pub(crate) fn resolve(&self, topic: &TopicRef) -> Option<(TopicKey, &Topic)> {
        match topic {
            TopicRef::Name(name) => self.named(name),
            TopicRef::Id(id) => self.with_id(*id),
        }
    }

    pub(crate) fn find(&self, name: &TopicPartition) -> Option<(PartitionKey, &Topic, &Partition)> {
        let key = self.by_name.get(&name.topic)?.partition(name.partition);
        self.get(key).map(|(topic, partition)| (key, topic, partition))
    }

    /// A topic whose name Kafka's metrics would spell as they spell `name`.
    pub(crate) fn colliding_with(&self, name: &TopicName) -> Option<&TopicName> {
        self.by_metric_spelling.get(&name.metric_spelling())?.last()
    }

    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = &TopicName> {
        self.by_name.keys()
    }

    /// The topics that are not being deleted.
    pub(crate) fn staying(&self) -> impl Iterator<Item = (TopicKey, &Topic)> {
        self.topics.iter().filter(|(_, topic)| !topic.deleting).map(|(&key, topic)| (key, topic))
    }

    pub(crate) fn deleting(&self) -> impl Iterator<Item = (TopicKey, &Topic)> {
        let deleting = self.topics.iter().filter(|(_, topic)| topic.deleting);
        deleting.take(self.counts.topics_to_delete).map(|(&key, topic)| (key, topic))
    }

    /// Every partition of every topic that is not being deleted.
    pub(crate) fn all(&self) -> impl Iterator<Item = (PartitionKey, &Topic, &Partition)> {
        self.staying().flat_map(|(key, topic)| {
            (0..).zip(&topic.partitions).map(move |(index, it)| (key.partition(index), topic, it))
        })
    }

    /// The brokers that have a replica, be it one that is to be deleted.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = BrokerId> + '_ {
        self.hosted.brokers()
    }

    pub(crate) fn hosted_by(&self, broker: BrokerId) -> impl Iterator<Item = PartitionKey> + '_ {
        self.hosted.by(broker)
    }

    /// Whether the broker has a replica that it is to keep.
    pub(crate) fn is_assigned(&self, broker: BrokerId) -> bool {
        let mut hosted = self.hosted_by(broker).filter_map(|key| self.get(key));
        hosted.any(|(topic, partition)| !topic.deleting && partition.assignment.contains(broker))
    }

    /// Of all topics, also those that are being deleted.
    pub(crate) fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// Whether the cluster may have `more` partitions, the last of them for topic `name`.
    pub(crate) fn check_room(
        &self,
        env: &Env,
        name: &TopicName,
        more: usize,
    ) -> Result<(), RequestError> {
        let limit = env.settings.max_partitions;
        if self.partition_count + more > limit {
            return Err(RequestError::TooManyPartitions { topic: name.clone(), limit });
        }
        Ok(())
    }

    /// That of the topic which was added last.
    pub(crate) fn last_key(&self) -> TopicKey {
        self.last_key
    }

    pub(crate) fn counts(&self) -> Counts {
        self.counts
    }

    pub(crate) fn digest(&self) -> Digest {
        self.staying().map(|(_, topic)| topic.digest).sum()
    }
}

/// For the topic manager, which alone holds the catalog mutably.
impl Catalog {
    pub(crate) fn topic_mut(&mut self, key: TopicKey) -> Option<&mut Topic> {
        self.topics.get_mut(&key)
    }

    pub(crate) fn add_topic(&mut self, topic: Topic) -> TopicKey {
        debug_assert!(topic.partitions.is_empty(), "partitions come through `assign`");
        debug_assert!(self.named(&topic.name).is_none(), "a name belongs to one topic");
        debug_assert!(self.with_id(topic.id).is_none(), "an id belongs to one topic");
        self.last_key = self.last_key.next();
        self.by_name.insert(topic.name.clone(), self.last_key);
        self.by_id.insert(topic.id, self.last_key);
        let spelling = topic.name.metric_spelling();
        self.by_metric_spelling.entry(spelling).or_default().push(topic.name.clone());
        self.topics.insert(self.last_key, topic);
        self.last_key
    }

    /// Gives the topic, unless its deletion had begun already.
    pub(crate) fn begin_deletion(
        &mut self,
        key: TopicKey,
        since: Option<Moment>,
    ) -> Option<&Topic> {
        let topic = self.topics.get_mut(&key).filter(|topic| !topic.deleting)?;
        (topic.deleting, topic.deleting_since) = (true, since);
        self.counts.deletion_began(topic);
        Some(topic)
    }

    pub(crate) fn remove_topic(&mut self, key: TopicKey) -> Option<Topic> {
        let topic = self.topics.remove(&key)?;
        self.by_name.remove(&topic.name);
        self.by_id.remove(&topic.id);
        if let Entry::Occupied(mut names) =
            self.by_metric_spelling.entry(topic.name.metric_spelling())
        {
            names.get_mut().retain(|name| *name != topic.name);
            if names.get().is_empty() {
                names.remove();
            }
        }
        self.partition_count -= topic.partitions.len();
        self.counts.remove_topic(&topic);
        for replica in topic.partitions.iter().flat_map(|partition| &partition.replicas) {
            self.hosted.remove_topic(replica.id, key);
        }
        Some(topic)
    }

    /// Gives a partition, which may be the topic's next new one, these replicas. Any that it did
    /// not have start out as `first`. Says whether anything changed.
    pub(crate) fn assign(
        &mut self,
        key: PartitionKey,
        assignment: &Assignment,
        retiring: &[BrokerId],
        first: ReplicaState,
    ) -> bool {
        let Some(topic) = self.topics.get_mut(&key.topic) else { return false };
        if key.position() == topic.partitions.len() {
            let partition = Partition::new(assignment.clone(), first != ReplicaState::New);
            if !topic.deleting {
                self.counts.add(&partition);
            }
            topic.list_bytes += partition.list_bytes(key.index);
            topic.partitions.push(partition);
            self.partition_count += 1;
        }
        let Some(partition) = topic.partitions.get_mut(key.position()) else { return false };
        let wanted = || assignment.replicas().iter().chain(retiring).copied();
        if partition.assignment == *assignment && partition.replicas.len() == wanted().count() {
            return false;
        }
        topic.list_bytes -= partition.list_bytes(key.index);
        topic.list_bytes += TopicZnode::bytes_for(key.index, assignment, retiring);
        partition.replicas.retain(|&mut Replica { id, .. }| {
            // One that was retiring and is assigned again starts afresh.
            let stays = retiring.contains(&id)
                || (assignment.contains(id) && partition.assignment.contains(id));
            if !stays {
                self.hosted.remove(id, key);
            }
            stays
        });
        for id in wanted() {
            if partition.replica(id).is_none() {
                partition.replicas.push(Replica {
                    id,
                    state: first,
                    failed: false,
                    steps_down: false,
                });
                self.hosted.add(id, key);
            }
        }
        PartitionsMut(self)
            .change_state(key, |partition| partition.assignment = assignment.clone());
        true
    }
}

/// Lets the partition state machine change partitions, and only read the rest of the catalog.
#[derive(Debug, Deref)]
#[deref(forward)]
pub(crate) struct PartitionsMut<'a>(pub(crate) &'a mut Catalog);

impl PartitionsMut<'_> {
    pub(crate) fn partition_mut(&mut self, key: PartitionKey) -> Option<&mut Partition> {
        self.0.topic_mut(key.topic)?.partitions.get_mut(key.position())
    }

    /// Changes a partition's stored state, and keeps the counts right.
    pub(crate) fn change_state(&mut self, key: PartitionKey, change: impl FnOnce(&mut Partition)) {
        let Some(topic) = self.0.topics.get_mut(&key.topic) else { return };
        let Some(partition) = topic.partitions.get_mut(key.position()) else { return };
        if topic.deleting {
            return change(partition);
        }
        self.0.counts.remove(partition);
        change(partition);
        self.0.counts.add(partition);
    }

    pub(crate) fn visit_hosted(
        &mut self,
        broker: BrokerId,
        mut visit: impl FnMut(PartitionKey, &mut Partition),
    ) {
        for key in self.0.hosted.by(broker) {
            let topic = self.0.topics.get_mut(&key.topic);
            let partition = topic.and_then(|topic| topic.partitions.get_mut(key.position()));
            debug_assert!(partition.is_some(), "the index lists only partitions that exist");
            if let Some(partition) = partition {
                visit(key, partition);
            }
        }
    }

    pub(crate) fn update_digest(&mut self, key: PartitionKey) {
        let Some(topic) = self.0.topic_mut(key.topic) else { return };
        let Some(partition) = topic.partitions.get(key.position()) else { return };
        let new = Digest::of(topic.info(key, partition));
        let old = std::mem::replace(&mut topic.partitions[key.position()].digest, new);
        topic.digest.replace(old, new);
    }
}
