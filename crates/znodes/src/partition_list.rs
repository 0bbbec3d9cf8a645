use replica_fsm::{Assignment, BrokerId, TopicPartition};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::json::{object, put_all};
use crate::{Unknown, Unreadable};

/// A list of partitions: a reassignment or election request, an ISR notice, or a plan file.
///
/// Each entry is read on its own, so that a bad one does not take the good ones with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionList {
    /// The entries, in order.
    pub entries: Vec<ListEntry>,
    unknown: Unknown,
}

/// One entry of a [`PartitionList`], kept whole for a rewrite.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListEntry(Value);

impl PartitionList {
    /// Reads `{"partitions":[…]}`.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Json {
            partitions: Vec<Value>,
            #[serde(flatten)]
            rest: Map<String, Value>,
        }
        let json: Json = object(data)?;
        let entries = json.partitions.into_iter().map(ListEntry).collect();
        Ok(Self { entries, unknown: Unknown::besides(json.rest, &["version"]) })
    }

    /// Writes the list.
    pub fn encode(&self) -> Vec<u8> {
        self.encode_only(|_| true)
    }

    /// Writes the list with only the entries at the positions that `keep` accepts.
    pub fn encode_only(&self, keep: impl Fn(usize) -> bool) -> Vec<u8> {
        let mut json = Vec::new();
        let kept = self.entries.iter().enumerate().filter(|&(position, _)| keep(position));
        put_all(&mut json, [r#"{"version":1,"partitions":["#, "]"], kept, |json, (_, entry)| {
            json.extend(entry.0.to_string().bytes());
        });
        self.unknown.close(&mut json, false);
        json
    }
}

impl FromIterator<ListEntry> for PartitionList {
    fn from_iter<I: IntoIterator<Item = ListEntry>>(entries: I) -> Self {
        Self { entries: entries.into_iter().collect(), unknown: Unknown::default() }
    }
}

impl ListEntry {
    /// An entry that asks to move `partition` to `replicas`.
    pub fn moving(partition: &TopicPartition, replicas: &[BrokerId]) -> Self {
        let TopicPartition { topic, partition } = partition;
        Self(json!({"topic": topic, "partition": partition, "replicas": replicas}))
    }

    /// The partition that it names.
    pub fn partition(&self) -> Result<TopicPartition, Unreadable> {
        if !self.0.is_object() {
            return Err(Unreadable::new("an entry is no JSON object"));
        }
        TopicPartition::deserialize(&self.0).map_err(Unreadable::new)
    }

    /// The replicas that it asks for.
    pub fn replicas(&self) -> Result<Assignment, Unreadable> {
        let list =
            self.0.get("replicas").ok_or_else(|| Unreadable::new("missing field `replicas`"))?;
        let replicas = Vec::<BrokerId>::deserialize(list).map_err(Unreadable::new)?;
        Assignment::new(replicas).map_err(Unreadable::new)
    }
}
