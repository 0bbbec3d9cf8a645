//! The `meta` file: whose folder this is, and what it must hold.
//!
//! A first line that is its [`Head`], a line of JSON with a snapshot, and one for each later [`Edit`].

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

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Edit {
    /// The node has joined, so the cluster knows of any loss.
    Join {
        node: BrokerId,
        cluster: Option<String>,
    },
    /// Any replica may have lost records.
    ClearIntact,
    /// With its newest segment.
    List(ReplicaId, Offset),
    Unlist(ReplicaId),
    MarkDamaged(ReplicaId),
    ClearDamaged(ReplicaId),
}

/// The checksum and length of what counts after the first line. Any more is an unfinished write.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Head {
    crc: u32,
    bytes: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Newer(u32),
    Damaged,
}

impl Meta {
    pub(super) fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::Join { node, cluster } => {
                (self.node, self.cluster, self.intact) = (Some(node), cluster, true);
            }
            Edit::ClearIntact => self.intact = false,
            Edit::List(id, newest_segment) => _ = self.replicas.insert(id, newest_segment),
            Edit::Unlist(id) => {
                self.replicas.remove(&id);
                self.damaged.remove(&id);
            }
            Edit::MarkDamaged(id) => _ = self.damaged.insert(id),
            Edit::ClearDamaged(id) => _ = self.damaged.remove(&id),
        }
    }

    /// The snapshot's line.
    pub(super) fn encode(&self) -> serde_json::Result<Vec<u8>> {
        json_line(self)
    }

    /// Reads a whole file. Also gives the format that it was in.
    pub(super) fn decode(file: &[u8]) -> Result<(Self, u32), Unreadable> {
        let (first_line, rest) = split_line(file).ok_or(Unreadable::Damaged)?;
        let first_line = String::from_utf8_lossy(first_line);
        let mut words = first_line.split(' ');
        let format = match (words.next(), words.next().and_then(|format| format.parse().ok())) {
            (Some(MAGIC), Some(format)) if format > FORMAT => {
                return Err(Unreadable::Newer(format));
            }
            (Some(MAGIC), Some(format @ 1..)) => format,
            _ => return Err(Unreadable::Damaged),
        };
        let crc = words.next();
        let body = match words.next() {
            Some(length) => length.parse().ok().and_then(|length: usize| rest.get(..length)),
            // Format 1 has no length, as it is always written whole.
            None => Some(rest),
        };
        let body = body.filter(|body| crc == Some(&format!("{:08x}", crc32c::crc32c(body))));
        Ok((body.and_then(Self::replay).ok_or(Unreadable::Damaged)?, format))
    }

    fn replay(body: &[u8]) -> Option<Self> {
        let mut lines = body.split_inclusive(|&byte| byte == b'\n');
        let mut meta: Self = serde_json::from_slice(lines.next()?).ok()?;
        for line in lines {
            meta.apply(serde_json::from_slice(line).ok()?);
        }
        Some(meta)
    }
}

impl Edit {
    pub(super) fn encode(&self) -> serde_json::Result<Vec<u8>> {
        json_line(self)
    }
}

impl Head {
    pub(super) fn of(body: &[u8]) -> Self {
        Self::default().after(body)
    }

    pub(super) fn after(self, more: &[u8]) -> Self {
        Self { crc: crc32c::crc32c_append(self.crc, more), bytes: self.bytes + more.len() as u64 }
    }

    /// Its width is fixed, so that it can be replaced in place.
    pub(super) fn line(self) -> String {
        format!("{MAGIC} {FORMAT} {:08x} {:020}\n", self.crc, self.bytes)
    }

    pub(super) fn file_bytes(self) -> u64 {
        self.line().len() as u64 + self.bytes
    }
}

/// The first line, and what follows it.
pub(super) fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    parts.next().zip(parts.next())
}

fn json_line(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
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
