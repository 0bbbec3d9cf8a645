use std::cmp::Ordering;
use std::str::FromStr;

use derive_more::Display;
use replica_fsm::{TopicId, TopicPartition};
use serde::{Deserialize, Serialize, Serializer};

/// A node's copy of one partition. Keep data by this: a topic's name may be used again.
///
/// It prints, parses and serialises as `orders-0@HEuhJk1IkjK8jWq7hz0a2g`, which is fit to be a
/// folder's name. A file system allows 255 bytes, so that takes a topic's name of at most 220.
///
/// ```
/// let id: node_core::ReplicaId = "my-orders-0@HEuhJk1IkjK8jWq7hz0a2g".parse()?;
/// assert_eq!(id.partition.topic.as_str(), "my-orders");
/// assert_eq!(id.to_string(), "my-orders-0@HEuhJk1IkjK8jWq7hz0a2g");
/// # Ok::<(), node_core::ReplicaIdError>(())
/// ```
#[derive(Clone, Debug, Display, PartialEq, Eq, Hash, Deserialize)]
#[display("{partition}@{topic_id}")]
#[serde(try_from = "String")]
pub struct ReplicaId {
    /// The topic's id.
    pub topic_id: TopicId,
    /// The topic's name and the partition's number.
    pub partition: TopicPartition,
}

/// A text that no [`ReplicaId`] prints as.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} names no replica; write TOPIC-PARTITION@TOPIC_ID, as a replica's id prints")]
pub struct ReplicaIdError(String);

/// By id, number and then name, which is the slow part and nearly never decides.
impl Ord for ReplicaId {
    fn cmp(&self, other: &Self) -> Ordering {
        let numbers = |it: &Self| (u128::from_be_bytes(it.topic_id.0), it.partition.partition);
        numbers(self)
            .cmp(&numbers(other))
            .then_with(|| self.partition.topic.cmp(&other.partition.topic))
    }
}

impl PartialOrd for ReplicaId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for ReplicaId {
    type Err = ReplicaIdError;

    fn from_str(text: &str) -> Result<Self, ReplicaIdError> {
        let read = || {
            let (partition, topic_id) = text.split_once('@')?;
            let (topic, index) = partition.rsplit_once('-')?;
            let partition = TopicPartition::new(topic.parse().ok()?, index.parse::<i32>().ok()?);
            Some(Self { topic_id: topic_id.parse().ok()?, partition })
        };
        // Two spellings of one id would be two folders.
        let id = read().filter(|id| id.to_string() == text);
        id.ok_or_else(|| ReplicaIdError(text.chars().take(300).collect()))
    }
}

impl TryFrom<String> for ReplicaId {
    type Error = ReplicaIdError;

    fn try_from(text: String) -> Result<Self, ReplicaIdError> {
        text.parse()
    }
}

impl Serialize for ReplicaId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
