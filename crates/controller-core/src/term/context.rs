//! The controller's copy of the store. It changes only after a read, or a write that has landed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::RangeInclusive;

use coord_api::{Revision, Stat, Version};
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, BrokerIds, Brokers, LeaderAndIsr, LeaderEpoch, Member,
    Moment, PartitionEpoch, PartitionIndex, PartitionState, ReplicaState, TopicId, TopicName,
    TopicPartition,
};
use smallvec::SmallVec;
use znodes::{ClusterId, Registration, StateZnode, TopicZnode, Unknown};

use super::census::Counts;
use super::hosted::Hosted;
use super::shared::Shared;
use crate::topic_config::Overrides;
use crate::{Digest, PartitionInfo, TopicRef};

/// Names a topic within a term. None is used twice, so a new topic inherits nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TopicKey(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartitionKey {
    pub(super) topic: TopicKey,
    pub(super) index: PartitionIndex,
}

impl TopicKey {
    pub(super) fn partition(self, index: impl Into<PartitionIndex>) -> PartitionKey {
        PartitionKey { topic: self, index: index.into() }
    }

    pub(super) fn all_partitions(self) -> RangeInclusive<PartitionKey> {
        self.partition(0)..=self.partition(i32::MAX)
    }
}

impl PartitionKey {
    /// Out of every list's range if the index is negative.
    pub(super) fn position(self) -> usize {
        usize::try_from(self.index.0).unwrap_or(usize::MAX)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Context {
    pub(super) cluster_id: Option<ClusterId>,
    /// When the tree was restored, or found to have gone back in time.
    pub(super) restored_at: Option<Revision>,
    pub(super) nodes: BTreeMap<BrokerId, Node>,
    /// The nodes that can hold replicas.
    pub(super) brokers: Brokers,
    pub(super) topics: Shared<BTreeMap<TopicKey, Topic>>,
    pub(super) by_name: Shared<BTreeMap<TopicName, TopicKey>>,
    pub(super) by_id: Shared<BTreeMap<TopicId, TopicKey>>,
    /// No request makes two of one spelling, but znodes can.
    by_metric_spelling: Shared<BTreeMap<String, SmallVec<[TopicName; 1]>>>,
    hosted: Shared<Hosted>,
    pub(super) partition_count: usize,
    pub(super) counts: Counts,
    last_key: TopicKey,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Node {
    pub(super) epoch: BrokerEpoch,
    pub(super) registration: Registration,
    pub(super) leaving: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Topic {
    pub(super) name: TopicName,
    pub(super) id: TopicId,
    pub(super) created: Revision,
    pub(super) version: Version,
    pub(super) unknown: Unknown,
    pub(super) overrides: Overrides,
    pub(super) partitions: Shared<Vec<Partition>>,
    /// Whether it may have more partitions than it was created with.
    pub(super) may_have_grown: bool,
    pub(super) deleting: bool,
    /// If that began in this term.
    pub(super) deleting_since: Option<Moment>,
    pub(super) restored_epoch: Option<LeaderEpoch>,
    /// Its znode is unreadable or too large, and is left as it is. Elections go on.
    pub(super) frozen: bool,
    /// Of its partitions, as they were when the term was loaded.
    pub(super) digest: Digest,
}

#[derive(Clone, Debug)]
pub(super) struct Partition {
    pub(super) assignment: Assignment,
    pub(super) status: PartitionState,
    /// The assigned replicas, and those moved away that have yet to be deleted.
    pub(super) replicas: SmallVec<[Replica; 3]>,
    /// Changes only within [`Context::restate`].
    pub(super) stored: Option<StateZnode>,
    /// Of the state znode, if there is one.
    pub(super) version: Option<Version>,
    pub(super) flaw: Option<Flaw>,
    /// Whether the term found it when it loaded, rather than saw it made.
    pub(super) was_loaded: bool,
    /// The leader epoch that its replicas have been, or are about to be, told.
    pub(super) told: Option<LeaderEpoch>,
    digest: Digest,
}

/// Why a state znode is not what [`Partition::stored`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// It was left by an earlier topic of the same name.
    Orphan,
    /// Someone has damaged it, deleted it or wound it back.
    Tampered,
    /// It was written before the store was found to have gone back in time.
    Outdated,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Replica {
    pub(super) id: BrokerId,
    pub(super) state: ReplicaState,
    pub(super) failed: bool,
    /// Its broker is leaving, and it is to follow its successor rather than be stopped.
    pub(super) steps_down: bool,
}

impl Context {
    pub(super) fn get(&self, key: PartitionKey) -> Option<(&Topic, &Partition)> {
        let topic = self.topics.get(&key.topic)?;
        Some((topic, topic.partitions.get(key.position())?))
    }

    pub(super) fn get_mut(&mut self, key: PartitionKey) -> Option<&mut Partition> {
        self.topics.get_mut(&key.topic)?.partitions.get_mut(key.position())
    }

    /// Changes a partition's stored state, and keeps the counts right.
    pub(super) fn restate(&mut self, key: PartitionKey, change: impl FnOnce(&mut Partition)) {
        let Some(topic) = self.topics.get_mut(&key.topic) else { return };
        let Some(partition) = topic.partitions.get_mut(key.position()) else { return };
        if topic.deleting {
            return change(partition);
        }
        self.counts.remove(partition);
        change(partition);
        self.counts.add(partition);
    }

    pub(super) fn named(&self, name: &TopicName) -> Option<(TopicKey, &Topic)> {
        let key = *self.by_name.get(name)?;
        Some((key, self.topics.get(&key)?))
    }

    pub(super) fn resolve(&self, topic: &TopicRef) -> Option<(TopicKey, &Topic)> {
        match topic {
            TopicRef::Name(name) => self.named(name),
            TopicRef::Id(id) => {
                self.by_id.get(id).and_then(|&key| Some((key, self.topics.get(&key)?)))
            }
        }
    }

    pub(super) fn find(&self, partition: &TopicPartition) -> Option<PartitionKey> {
        let key = self.by_name.get(&partition.topic)?.partition(partition.partition);
        self.get(key).map(|_| key)
    }

    /// A topic whose name Kafka's metrics would spell as they spell `name`.
    pub(super) fn namesake(&self, name: &TopicName) -> Option<&TopicName> {
        self.by_metric_spelling.get(&name.metric_spelling())?.last()
    }

    pub(super) fn hosted_by(&self, broker: BrokerId) -> impl Iterator<Item = PartitionKey> + '_ {
        self.hosted.by(broker)
    }

    pub(super) fn visit_hosted(
        &mut self,
        broker: BrokerId,
        mut visit: impl FnMut(PartitionKey, &mut Partition),
    ) {
        for key in self.hosted.by(broker) {
            let topic = self.topics.get_mut(&key.topic);
            if let Some(partition) =
                topic.and_then(|topic| topic.partitions.get_mut(key.position()))
            {
                visit(key, partition);
            }
        }
    }

    /// Brokers that hold records and brokers that hold none refuse to join each other.
    pub(super) fn holds_records(&self) -> bool {
        self.brokers.values().any(|broker| broker.reports_logs)
    }

    /// Whether a znode was last written before the tree was restored, or found to be behind.
    pub(super) fn predates_restore(&self, stat: Stat) -> bool {
        self.restored_at.is_some_and(|at| stat.modified < at)
    }

    pub(super) fn is_registered(&self, member: Member) -> bool {
        self.nodes.get(&member.id).is_some_and(|node| node.epoch == member.epoch)
    }

    /// Whether the process that was last elected is still registered.
    pub(super) fn is_led(&self, partition: &Partition) -> bool {
        let leader = partition.state().and_then(|state| state.member(state.leader?));
        leader.is_some_and(|leader| self.is_registered(leader))
    }

    /// The brokers that have been assigned a replica, and are not registered.
    pub(super) fn missed_brokers(&self) -> impl Iterator<Item = BrokerId> + '_ {
        let is_assigned = |id, key| {
            self.get(key).is_some_and(|(topic, it)| !topic.deleting && it.assignment.contains(id))
        };
        let absent = self.hosted.brokers().filter(|id| !self.nodes.contains_key(id));
        absent.filter(move |&id| self.hosted.by(id).any(|key| is_assigned(id, key)))
    }

    pub(super) fn update_digest(&mut self, key: PartitionKey) {
        let Some(topic) = self.topics.get_mut(&key.topic) else { return };
        let Some(partition) = topic.partitions.get(key.position()) else { return };
        let new = Digest::of(topic.info(key, partition));
        let old = std::mem::replace(&mut topic.partitions[key.position()].digest, new);
        topic.digest.replace(old, new);
    }

    pub(super) fn digest(&self) -> Digest {
        self.staying().map(|(_, topic)| topic.digest).sum()
    }

    /// The topics that are not being deleted.
    pub(super) fn staying(&self) -> impl Iterator<Item = (TopicKey, &Topic)> {
        self.topics.iter().filter(|(_, topic)| !topic.deleting).map(|(&key, topic)| (key, topic))
    }

    /// Every partition of every topic that is not being deleted.
    pub(super) fn all(&self) -> impl Iterator<Item = (PartitionKey, &Topic, &Partition)> {
        self.staying().flat_map(|(key, topic)| {
            (0..).zip(&topic.partitions).map(move |(index, it)| (key.partition(index), topic, it))
        })
    }

    /// Adds a topic that has no partitions yet.
    pub(super) fn add_topic(&mut self, name: &TopicName, id: TopicId, stat: Stat) -> TopicKey {
        self.last_key = TopicKey(self.last_key.0.wrapping_add(1));
        let topic = Topic {
            name: name.clone(),
            id,
            created: stat.created,
            version: stat.version,
            unknown: Unknown::default(),
            overrides: Overrides::default(),
            partitions: Shared::default(),
            may_have_grown: false,
            deleting: false,
            deleting_since: None,
            restored_epoch: None,
            frozen: false,
            digest: Digest::default(),
        };
        self.topics.insert(self.last_key, topic);
        self.by_name.insert(name.clone(), self.last_key);
        self.by_id.insert(id, self.last_key);
        self.by_metric_spelling.entry(name.metric_spelling()).or_default().push(name.clone());
        self.last_key
    }

    pub(super) fn remove_topic(&mut self, key: TopicKey) -> Option<Topic> {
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
    pub(super) fn assign(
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
            topic.partitions.push(partition);
            self.partition_count += 1;
        }
        let Some(partition) = topic.partitions.get_mut(key.position()) else { return false };
        let wanted = || assignment.replicas().iter().chain(retiring).copied();
        if partition.assignment == *assignment && partition.replicas.len() == wanted().count() {
            return false;
        }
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
        self.restate(key, |partition| partition.assignment = assignment.clone());
        true
    }
}

impl Topic {
    pub(super) fn name_of(&self, key: PartitionKey) -> TopicPartition {
        TopicPartition::new(self.name.clone(), key.index)
    }

    pub(super) fn keys(&self, key: TopicKey) -> impl Iterator<Item = PartitionKey> + use<> {
        (0..).take(self.partitions.len()).map(move |index| key.partition(index))
    }

    /// What its znode should hold.
    pub(super) fn znode(&self) -> TopicZnode {
        let assignments = self.partitions.iter().map(|partition| partition.assignment.clone());
        let mut znode = TopicZnode::new(self.id, assignments.collect());
        let retiring = (0..)
            .map(PartitionIndex)
            .zip(&self.partitions)
            .map(|(index, partition)| (index, partition.retiring_under(&partition.assignment)));
        znode.retiring = retiring.filter(|(_, ids)| !ids.is_empty()).collect();
        znode.deleting = self.deleting;
        znode.restored_epoch = self.restored_epoch;
        znode.unknown = self.unknown.clone();
        znode
    }

    pub(super) fn info(&self, key: PartitionKey, partition: &Partition) -> PartitionInfo {
        let mut info = PartitionInfo::new(self.name_of(key), self.id, partition.assignment.clone());
        info.failed = partition.failed();
        info.exclusive = self.overrides.exclusive;
        if let Some(StateZnode { state, controller_epoch, .. }) = &partition.stored {
            info.controller_epoch = *controller_epoch;
            info.leader = state.leader;
            info.leader_epoch = state.leader_epoch;
            info.partition_epoch = partition.epoch();
            info.isr = state.isr_ids();
            info.eligible = state.eligible.iter().map(|member| member.id).collect();
            info.min_isr = state.min_isr;
            info.recovering = state.recovering;
            info.last_unclean = state.last_unclean;
        }
        info
    }
}

impl Partition {
    fn new(assignment: Assignment, was_loaded: bool) -> Self {
        Self {
            assignment,
            status: PartitionState::New,
            replicas: SmallVec::new(),
            stored: None,
            version: None,
            flaw: None,
            was_loaded,
            told: None,
            digest: Digest::default(),
        }
    }

    /// Leaves it as if no state had been read yet.
    pub(super) fn forget_state(&mut self) {
        (self.stored, self.version, self.flaw, self.told) = (None, None, None, None);
        self.status = PartitionState::New;
        self.replicas.iter_mut().for_each(|replica| replica.state = ReplicaState::Offline);
    }

    pub(super) fn state(&self) -> Option<&LeaderAndIsr> {
        self.stored.as_ref().map(|stored| &stored.state)
    }

    pub(super) fn leader(&self) -> Option<BrokerId> {
        self.state()?.leader
    }

    /// Replicas that a move is still adding are not missed.
    pub(super) fn is_under_replicated(&self) -> bool {
        self.state().is_some_and(|state| state.isr.len() < self.assignment.replication_factor())
    }

    pub(super) fn epoch(&self) -> PartitionEpoch {
        PartitionEpoch(self.stored.as_ref().and(self.version).map_or(-1, |version| version.0))
    }

    pub(super) fn replica(&self, id: BrokerId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.id == id)
    }

    pub(super) fn replica_mut(&mut self, id: BrokerId) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.id == id)
    }

    pub(super) fn failed(&self) -> BrokerIds {
        let mut failed = BrokerIds::new();
        for replica in self.replicas.iter().filter(|replica| replica.failed) {
            failed.push(replica.id);
        }
        failed
    }

    /// The brokers that would still hold a copy to delete, were `assignment` in force.
    pub(super) fn retiring_under(&self, assignment: &Assignment) -> BrokerIds {
        let holds_copy =
            |it: &&Replica| self.stored.is_some() && it.state != ReplicaState::DeletionSuccessful;
        let holders = self.replicas.iter().filter(holds_copy).map(|replica| replica.id);
        holders.filter(|&id| !assignment.contains(id)).collect()
    }
}
