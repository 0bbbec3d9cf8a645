//! The `meta` file: whose folder this is, and what it must hold.
//!
//! A first line of `replica-log <format> <CRC-32C of the rest>`, then JSON.

use std::collections::{BTreeMap, BTreeSet};

use cluster::{BrokerId, Offset, ReplicaId, TopicId, TopicPartition};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(super) const FORMAT: u32 = 2;
const MAGIC: &str = "replica-log";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Meta {
    /// Both are set by the first join.
    pub(crate) node: Option<BrokerId>,
    pub(crate) cluster: Option<String>,
    /// False from when the folder is new until the cluster has been told.
    pub(crate) intact: bool,
    /// Each replica's newest segment, without which a missing one would look like a shorter log.
    #[serde(serialize_with = "write_replicas", deserialize_with = "read_replicas")]
    pub(crate) replicas: BTreeMap<ReplicaId, Offset>,
    /// Those that may have lost records, until the cluster has been told.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) damaged: BTreeSet<ReplicaId>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Newer(u32),
    Damaged,
}

impl Meta {
    /// Replaces what `output` holds.
    pub(super) fn encode_into(&self, output: &mut Vec<u8>) -> serde_json::Result<()> {
        output.clear();
        serde_json::to_writer(&mut *output, self)?;
        output.push(b'\n');
        output.splice(..0, first_line(output).into_bytes());
        Ok(())
    }

    /// Also gives the format that it was in.
    pub(super) fn decode(bytes: &[u8]) -> Result<(Self, u32), Unreadable> {
        let text = String::from_utf8_lossy(bytes);
        let (first_line, body) = text.split_once('\n').ok_or(Unreadable::Damaged)?;
        let mut words = first_line.split(' ');
        match (words.next(), words.next().and_then(|format| format.parse().ok()), words.next()) {
            (Some(MAGIC), Some(format), _) if format > FORMAT => Err(Unreadable::Newer(format)),
            (Some(MAGIC), Some(format @ 1..), Some(sum)) if sum == checksum(body.as_bytes()) => {
                Ok((serde_json::from_str(body).or(Err(Unreadable::Damaged))?, format))
            }
            _ => Err(Unreadable::Damaged),
        }
    }
}

pub(super) fn first_line(body: &[u8]) -> String {
    format!("{MAGIC} {FORMAT} {}\n", checksum(body))
}

fn checksum(body: &[u8]) -> String {
    format!("{:08x}", crc32c::crc32c(body))
}

#[derive(Serialize, Deserialize)]
struct Listed {
    topic_id: TopicId,
    #[serde(flatten)]
    partition: TopicPartition,
    newest_segment: Offset,
}

fn write_replicas<S: Serializer>(
    replicas: &BTreeMap<ReplicaId, Offset>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(replicas.iter().map(|(id, &newest_segment)| Listed {
        topic_id: id.topic_id,
        partition: id.partition.clone(),
        newest_segment,
    }))
}

fn read_replicas<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<ReplicaId, Offset>, D::Error> {
    let entry = |Listed { topic_id, partition, newest_segment }| {
        (ReplicaId { topic_id, partition }, newest_segment)
    };
    Ok(Vec::deserialize(deserializer)?.into_iter().map(entry).collect())
}
