use std::fmt;

use controller_proto::topic_config::KEYED;
use node_core::TopicMetadata;
use replica_fsm::{BrokerId, TopicId};
use wire::messages::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig};

use crate::convert::numbers;

/// A topic for [`Admin::create_topic`](crate::Admin::create_topic). The controller checks it.
///
/// ```
/// use kafka_api::NewTopic;
///
/// let by_defaults = NewTopic::new("audit");
/// let spread = NewTopic::spread("orders", 12, 3).config("min.insync.replicas", 2);
/// let placed = NewTopic::explicit("jobs", [[1, 2], [2, 3]]).validate_only(true);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct NewTopic {
    pub(super) name: String,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    lists: Vec<Vec<i32>>,
    config: Vec<(String, String)>,
    pub(super) validate_only: bool,
}

/// A topic that was created, or could be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CreatedTopic {
    /// Its id; `None` if the request was only validated.
    pub id: Option<TopicId>,
    /// How many partitions it has.
    pub partitions: usize,
    /// How many replicas each has.
    pub replication_factor: usize,
}

impl NewTopic {
    /// A topic with the cluster's default numbers of partitions and replicas.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            partitions: None,
            replication_factor: None,
            lists: Vec::new(),
            config: Vec::new(),
            validate_only: false,
        }
    }

    /// A topic that the controller spreads over the live brokers and their racks.
    pub fn spread(name: &str, partitions: i32, replication_factor: i16) -> Self {
        Self::new(name).partitions(partitions).replication_factor(replication_factor)
    }

    /// A topic with these replicas for each partition, from partition 0 on.
    pub fn explicit(
        name: &str,
        replicas: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<BrokerId>>>,
    ) -> Self {
        let lists = replica_lists(replicas);
        // On the wire, no lists at all would ask for the defaults.
        Self { partitions: lists.is_empty().then_some(0), lists, ..Self::new(name) }
    }

    /// Sets the number of partitions; -1 asks for the default. An explicit topic takes no other.
    pub fn partitions(self, count: i32) -> Self {
        Self { partitions: (count != -1).then_some(count), ..self }
    }

    /// Sets the replication factor; -1 asks for the default. An explicit topic takes no other.
    pub fn replication_factor(self, factor: i16) -> Self {
        Self { replication_factor: (factor != -1).then_some(factor), ..self }
    }

    /// Gives the topic a setting of its own.
    pub fn config(mut self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.config.push((name.into(), value.to_string()));
        self
    }

    /// Marks the topic as sharded by key. It then cannot grow, as that would send keys to partitions
    /// that lack their data. Kafka's brokers have no such setting.
    pub fn keyed(self) -> Self {
        self.config(KEYED, true)
    }

    /// Whether only to ask if the topic could be created.
    pub fn validate_only(self, validate_only: bool) -> Self {
        Self { validate_only, ..self }
    }

    pub(super) fn to_wire(&self) -> CreatableTopic {
        let list = |(ids, partition_index): (&Vec<i32>, i32)| CreatableReplicaAssignment {
            partition_index,
            broker_ids: ids.clone(),
            ..Default::default()
        };
        let setting = |(name, value): &(String, String)| CreatableTopicConfig {
            name: name.clone(),
            value: Some(value.clone()),
            ..Default::default()
        };
        CreatableTopic {
            name: self.name.clone(),
            num_partitions: self.partitions.unwrap_or(-1),
            replication_factor: self.replication_factor.unwrap_or(-1),
            assignments: self.lists.iter().zip(0..).map(list).collect(),
            configs: self.config.iter().map(setting).collect(),
            ..Default::default()
        }
    }

    /// Whether `topic` is laid out as this one asks.
    pub(super) fn describes(&self, topic: &TopicMetadata) -> bool {
        let assignments = || topic.partitions.iter().map(|info| &info.assignment);
        if !self.lists.is_empty() {
            return assignments().map(|it| numbers(it.replicas())).eq(self.lists.iter().cloned());
        }
        self.partitions.is_none_or(|count| count.try_into() == Ok(topic.partitions.len()))
            && self.replication_factor.is_none_or(|factor| {
                assignments().all(|it| factor.try_into() == Ok(it.replication_factor()))
            })
    }
}

impl CreatedTopic {
    pub(super) fn of(topic: &TopicMetadata) -> Self {
        let first = topic.partitions.first();
        Self {
            id: Some(topic.id),
            partitions: topic.partitions.len(),
            replication_factor: first.map_or(0, |info| info.assignment.replication_factor()),
        }
    }
}

pub(super) fn replica_lists(
    replicas: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<BrokerId>>>,
) -> Vec<Vec<i32>> {
    replicas.into_iter().map(|ids| ids.into_iter().map(|id| id.into().0).collect()).collect()
}
