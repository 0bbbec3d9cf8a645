use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use coord_api::{Stat, Version};
use replica_fsm::{Assignment, BrokerId, BrokerIds, LeaderEpoch, PartitionIndex, TopicId};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::json::{object, put_all, put_number};
use crate::key::plain_number;
use crate::{Move, Unknown, Unreadable};

/// A topic's znode: its id, and where its partitions lie.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicZnode {
    /// The id, which a hand-made znode lacks until the controller adds one.
    pub id: Option<TopicId>,
    /// The partitions, from 0 on.
    pub partitions: Vec<Assignment>,
    /// Brokers that were moved out of a partition and have yet to delete their copy.
    pub retiring: BTreeMap<PartitionIndex, BrokerIds>,
    /// In a topic that Regent has laid out, the partitions that a person has placed since. `None` for
    /// any other topic, all of which counts as placed by a person.
    pub placed_by_hand: Option<BTreeSet<PartitionIndex>>,
    /// Its deletion has begun, and can no longer be called off.
    pub deleting: bool,
    /// It was restored from a backup, so brokers may hold records of a partition that has no state.
    /// Such a partition begins at this leader epoch.
    pub restored_epoch: Option<LeaderEpoch>,
    /// Whatever else it holds.
    pub unknown: Unknown,
}

type Lists = BTreeMap<Number, BrokerIds>;

/// A partition's number as an object's key; `None` if it is spelt otherwise than Kafka would.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Number(Option<i32>);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
        Text::deserialize(deserializer).map(|Text(text)| Self(plain_number(&text)))
    }
}

#[derive(Deserialize)]
struct Json {
    topic_id: Option<TopicId>,
    partitions: Lists,
    #[serde(default)]
    adding_replicas: Lists,
    #[serde(default)]
    removing_replicas: Lists,
    #[serde(default)]
    regent: Additions,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Additions {
    retiring_replicas: Lists,
    placed_by_hand: Option<BTreeSet<PartitionIndex>>,
    deleting: bool,
    restored_epoch: Option<LeaderEpoch>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl TopicZnode {
    /// A topic with these partitions.
    pub fn new(id: TopicId, partitions: Vec<Assignment>) -> Self {
        Self { id: Some(id), partitions, ..Self::default() }
    }

    /// Reads versions 1 to 3.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        let mut json: Json = object(data)?;
        let count = json.partitions.len();
        if count == 0 {
            return Err(Unreadable::new("it has no partitions"));
        }
        let mut partition = |number: i32| {
            let name = Number(Some(number));
            let replicas = json.partitions.remove(&name).ok_or_else(|| {
                Unreadable::new(format!(
                    "it lacks partition {number}; number them from 0 without gaps"
                ))
            })?;
            let adding = json.adding_replicas.remove(&name).unwrap_or_default();
            let removing = json.removing_replicas.remove(&name).unwrap_or_default();
            Assignment::from_parts(replicas, adding, removing)
                .map_err(|cause| Unreadable::new(format!("partition {number}: {cause}")))
        };
        let partitions = (0..).take(count).map(&mut partition).collect::<Result<Vec<_>, _>>()?;

        let retiring = json.regent.retiring_replicas.into_iter().filter_map(|(name, ids)| {
            let number = name.0?;
            let ids = tidy_retiring(ids, partitions.get(usize::try_from(number).ok()?)?);
            (!ids.is_empty()).then_some((PartitionIndex(number), ids))
        });
        let retiring = retiring.collect();
        // Kafka writes all zeroes for "none".
        let id = json.topic_id.filter(|id| id.0 != [0; 16]);
        let unknown = Unknown::besides(json.rest, &["version"]).and_additions(json.regent.rest);
        let Additions { placed_by_hand, deleting, restored_epoch, .. } = json.regent;
        if restored_epoch.is_some_and(|epoch| epoch.0 < 0) {
            return Err(Unreadable::new("its restored_epoch is negative"));
        }
        Ok(Self { id, partitions, retiring, placed_by_hand, deleting, restored_epoch, unknown })
    }

    /// Whether a state or a delta `below` a `topic` znode without an id may be that topic's. Only an
    /// edit can have dropped an id. Below any other such znode, it is an earlier namesake's.
    pub fn may_own(topic: Stat, below: Stat) -> bool {
        topic.version != Version::CREATED && below.created >= topic.created
    }

    /// Gives those of these partitions that it has their new replicas.
    pub fn apply(&mut self, moves: &BTreeMap<PartitionIndex, Move>) {
        for (&index, Move { assignment, retiring, is_by_hand }) in moves {
            let position = usize::try_from(index.0).ok();
            let Some(known) = position.and_then(|it| self.partitions.get_mut(it)) else { continue };
            known.clone_from(assignment);
            if *is_by_hand && let Some(placed) = &mut self.placed_by_hand {
                placed.insert(index);
            }
            if retiring.is_empty() {
                self.retiring.remove(&index);
            } else {
                self.retiring.insert(index, retiring.clone());
            }
        }
    }

    /// Adds partitions that a person has placed.
    pub fn add_by_hand(&mut self, partitions: &[Assignment]) {
        if let Some(placed) = &mut self.placed_by_hand {
            let indexes = (0..).map(PartitionIndex).skip(self.partitions.len());
            placed.extend(indexes.take(partitions.len()));
        }
        self.partitions.extend_from_slice(partitions);
    }

    /// The most bytes that one partition adds to the znode.
    pub fn bytes_for(
        index: PartitionIndex,
        assignment: &Assignment,
        retiring: &[BrokerId],
    ) -> usize {
        let digits = |number: i32| 1 + number.checked_ilog10().unwrap_or(0) as usize;
        let lists = [assignment.replicas(), assignment.adding(), assignment.removing(), retiring];
        let entry = |ids: &[BrokerId]| {
            r#""":[]"#.len()
                + digits(index.0)
                + ids.iter().map(|id| digits(id.0) + 1).sum::<usize>()
        };
        lists.into_iter().filter(|ids| !ids.is_empty()).map(entry).sum()
    }

    /// Writes version 3.
    pub fn encode(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(128 + 16 * self.partitions.len());
        json.extend_from_slice(br#"{"version":3"#);
        if let Some(id) = self.id {
            json.extend(format!(r#","topic_id":"{id}""#).bytes());
        }
        let column =
            |pick: fn(&Assignment) -> &[BrokerId]| (0..).zip(self.partitions.iter().map(pick));
        put_lists(&mut json, r#","partitions":{"#, column(Assignment::replicas));
        put_lists(&mut json, r#","adding_replicas":{"#, column(Assignment::adding));
        put_lists(&mut json, r#","removing_replicas":{"#, column(Assignment::removing));
        let has_additions = self.deleting
            || !self.retiring.is_empty()
            || self.placed_by_hand.is_some()
            || self.restored_epoch.is_some();
        if has_additions {
            let lists = self.retiring.iter().map(|(partition, ids)| (partition.0, &ids[..]));
            put_lists(&mut json, r#","regent":{"retiring_replicas":{"#, lists);
            if let Some(placed) = &self.placed_by_hand {
                put_all(&mut json, [r#","placed_by_hand":["#, "]"], placed, |json, index| {
                    put_number(json, "", index.0);
                });
            }
            if self.deleting {
                json.extend_from_slice(br#","deleting":true"#);
            }
            if let Some(epoch) = self.restored_epoch {
                put_number(&mut json, r#","restored_epoch":"#, epoch.0);
            }
            self.unknown.close_additions(&mut json);
        }
        self.unknown.close(&mut json, has_additions);
        json
    }
}

/// A broker that is a replica again must never be told to delete its copy.
pub(crate) fn tidy_retiring(mut ids: BrokerIds, assignment: &Assignment) -> BrokerIds {
    ids.truncate(replica_fsm::MAX_REPLICAS);
    ids.retain(|id| !assignment.contains(*id));
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn put_lists<'a>(
    json: &mut Vec<u8>,
    before: &str,
    lists: impl Iterator<Item = (i32, &'a [BrokerId])>,
) {
    let filled = lists.filter(|(_, ids)| !ids.is_empty());
    put_all(json, [before, "}"], filled, |json, (partition, ids)| {
        put_number(json, "\"", partition);
        put_all(json, ["\":[", "]"], ids, |json, id| put_number(json, "", id.0));
    });
}
