//! One read, by what each znode means.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Select, Znode};
use replica_fsm::{Assignment, BrokerId, TopicName, TopicPartition};
use znodes::{Folder, Key, Spelling, TopicZnode};

use crate::topics::Topics;

pub(super) const FOLDERS: [Folder; 9] = [
    Folder::Brokers,
    Folder::TopicConfigs,
    Folder::DeleteTopics,
    Folder::Takeovers,
    Folder::PlanParts,
    Folder::Drained,
    Folder::Suspicions,
    Folder::Strays,
    Folder::Throttles,
];

/// All that the checks look at.
pub(super) fn selects() -> Vec<Select> {
    let singles = [
        Key::Format,
        Key::Restoring,
        Key::ClusterId,
        Key::Controller,
        Key::ControllerEpoch,
        Key::ProducerIds,
        Key::BrokerDefaults,
        Key::Plan,
        Key::Reassign,
        Key::PreferredElection(Spelling::Kafka),
        Key::PreferredElection(Spelling::Described),
    ];
    let singles = singles.iter().map(Key::select);
    singles.chain(FOLDERS.map(Folder::children)).chain([Key::topics_and_states()]).collect()
}

pub(super) struct Tree<'a> {
    pub(super) by_key: BTreeMap<Key, &'a Znode>,
    pub(super) topics: Topics<'a>,
    pub(super) registered: BTreeSet<BrokerId>,
}

impl<'a> Tree<'a> {
    pub(super) fn of(znodes: &'a [Znode]) -> Self {
        let by_key: BTreeMap<_, _> =
            znodes.iter().filter_map(|znode| Some((Key::parse(&znode.path)?, znode))).collect();
        let registered = by_key.iter().filter_map(|(key, znode)| match key {
            Key::Broker(id) => znode.stat.owner.map(|_| *id),
            _ => None,
        });
        Self { registered: registered.collect(), by_key, topics: Topics::of(znodes) }
    }

    pub(super) fn get(&self, key: &Key) -> Option<&'a Znode> {
        self.by_key.get(key).copied()
    }

    pub(super) fn is_running(&self) -> bool {
        !self.registered.is_empty()
    }

    /// Whether its brokers are Kafka's, which create this znode when they start.
    pub(super) fn is_kafkas(&self) -> bool {
        self.get(&Key::ProducerIds).is_some()
    }

    /// Whether the id is that of a takeover, which Kafka's brokers may have taken for one of them.
    pub(super) fn is_takeover(&self, id: BrokerId) -> bool {
        self.get(&Key::Takeover(id)).is_some() && !self.registered.contains(&id)
    }

    pub(super) fn is_deleting(&self, name: &TopicName, topic: &TopicZnode) -> bool {
        topic.deleting || self.get(&Key::DeleteTopic(name.clone())).is_some()
    }

    /// `None` if the topic is faulty or being deleted, when nothing is promised of its partitions.
    pub(super) fn served_assignment(&self, partition: &TopicPartition) -> Option<&Assignment> {
        let topic = self.topics.0.get(&partition.topic)?.content.as_ref().ok()?;
        let assignment = topic.partitions.get(usize::try_from(partition.partition.0).ok()?);
        assignment.filter(|_| !self.is_deleting(&partition.topic, topic))
    }
}

pub(super) fn list(ids: impl IntoIterator<Item = BrokerId>) -> String {
    format!("[{}]", ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>().join(","))
}
