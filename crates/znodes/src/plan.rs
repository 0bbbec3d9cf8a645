//! A plan of moves that the controller carries out: a head, and the moves in parts of bounded size.

use std::num::{NonZeroU16, NonZeroU64};

use replica_fsm::{
    Assignment, BrokerId, BrokerIds, PartitionIndex, PlanId, PlanStage, PlannedMove, TopicId,
    TopicName, TopicPartition,
};
use serde::{Deserialize, Serialize};

use crate::Unreadable;
use crate::json::{bytes, object};

const VERSION: u32 = 1;

/// `/regent/plan`. It stays after the plan's end, to say how that went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanZnode {
    /// Which plan it is.
    pub id: PlanId,
    /// How far it has come.
    pub stage: PlanStage,
    /// How many moves may add or remove a replica on one broker at a time.
    pub max_moves_per_broker: NonZeroU16,
    /// The brokers that it empties.
    pub drains: Vec<BrokerId>,
    /// How many bytes a second Kafka's brokers may each send, and each fetch, for its moves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttle: Option<NonZeroU64>,
    /// How many parts are stored.
    pub parts: u32,
    /// How many moves have been stored.
    pub moves: usize,
    /// How many were made. It is written when the plan ends.
    pub done: usize,
    /// How many were skipped. It is written when the plan ends.
    pub skipped: usize,
}

/// `/regent/plan_parts/<n>`
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanPart {
    /// The plan that it belongs to.
    pub plan: PlanId,
    /// Its moves. One with an ending is never looked at again.
    pub moves: Vec<(PlannedMove, Option<Ending>)>,
}

/// What became of a planned move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It was made.
    Done,
    /// Something else overtook it.
    Skipped,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Serialize, Deserialize)]
struct PartJson {
    version: u32,
    plan: PlanId,
    topics: Vec<TopicJson>,
}

#[derive(Serialize, Deserialize)]
struct TopicJson {
    topic: TopicName,
    topic_id: TopicId,
    moves: Vec<MoveJson>,
}

#[derive(Serialize, Deserialize)]
struct MoveJson {
    partition: PartitionIndex,
    from: BrokerIds,
    to: BrokerIds,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ending: Option<Ending>,
}

impl PlanZnode {
    /// The head of a plan that has no part stored yet.
    pub fn new(id: PlanId, max_moves_per_broker: NonZeroU16, drains: Vec<BrokerId>) -> Self {
        let (stage, throttle) = (PlanStage::Storing, None);
        let (parts, moves, done, skipped) = Default::default();
        Self { id, stage, max_moves_per_broker, drains, throttle, parts, moves, done, skipped }
    }

    /// Reads the head.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        let Versioned { version, content } = object(data)?;
        check_version(version).map(|()| content)
    }

    /// Writes the head.
    pub fn encode(&self) -> Vec<u8> {
        bytes(&Versioned { version: VERSION, content: self })
    }
}

impl PlanPart {
    /// The most bytes that a part takes besides its moves.
    pub const FRAME_BYTES: usize = 64;

    /// A part of `plan`.
    pub fn new(plan: PlanId, moves: Vec<(PlannedMove, Option<Ending>)>) -> Self {
        Self { plan, moves }
    }

    /// The most bytes that `planned` adds to a part, whatever its ending.
    pub fn room_for(planned: &PlannedMove) -> usize {
        const FIELDS: usize = 136;
        const EACH_REPLICA: usize = 11;
        let replicas = planned.from.replicas().len() + planned.to.replicas().len();
        FIELDS + planned.partition.topic.as_str().len() + EACH_REPLICA * replicas
    }

    /// Reads a part.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        let PartJson { version, plan, topics } = object(data)?;
        check_version(version)?;
        let mut moves = Vec::new();
        for TopicJson { topic, topic_id, moves: entries } in topics {
            for MoveJson { partition, from, to, ending } in entries {
                let [from, to] =
                    [from, to].map(|ids| Assignment::new(ids).map_err(Unreadable::new));
                let partition = TopicPartition::new(topic.clone(), partition);
                moves.push((PlannedMove { partition, topic_id, from: from?, to: to? }, ending));
            }
        }
        Ok(Self { plan, moves })
    }

    /// Writes a part.
    pub fn encode(&self) -> Vec<u8> {
        let entry = |(planned, ending): &(PlannedMove, _)| MoveJson {
            partition: planned.partition.partition,
            from: planned.from.replicas().into(),
            to: planned.to.replicas().into(),
            ending: *ending,
        };
        let runs = self.moves.chunk_by(|(a, _), (b, _)| {
            a.topic_id == b.topic_id && a.partition.topic == b.partition.topic
        });
        let topics = runs.map(|run| TopicJson {
            topic: run[0].0.partition.topic.clone(),
            topic_id: run[0].0.topic_id,
            moves: run.iter().map(entry).collect(),
        });
        bytes(&PartJson { version: VERSION, plan: self.plan, topics: topics.collect() })
    }
}

fn check_version(version: u32) -> Result<(), Unreadable> {
    let unknown = || Unreadable::new(format_args!("its version is {version}, and not {VERSION}"));
    (version == VERSION).then_some(()).ok_or_else(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_part_reads_back_and_keeps_to_its_room() {
        let list = |first| Assignment::new((first..first + 3).map(BrokerId)).unwrap();
        let planned = |name: &str| PlannedMove {
            partition: TopicPartition::new(name.parse().unwrap(), i32::MIN),
            topic_id: TopicId([7; 16]),
            from: list(i32::MAX - 3),
            to: list(i32::MAX - 4),
        };
        let moves = ["a", "orders"].map(|name| (planned(name), Some(Ending::Skipped))).to_vec();
        let room: usize = moves.iter().map(|(it, _)| PlanPart::room_for(it)).sum();
        let part = PlanPart { plan: PlanId(i64::MIN), moves };
        assert!(part.encode().len() <= PlanPart::FRAME_BYTES + room);
        assert_eq!(PlanPart::parse(&part.encode()), Ok(part));
    }

    #[test]
    fn a_head_of_a_later_version_is_not_guessed_at() {
        let head = PlanZnode::new(PlanId(7), NonZeroU16::MIN, vec![BrokerId(3)]);
        assert_eq!(PlanZnode::parse(&head.encode()).as_ref(), Ok(&head));
        let later = String::from_utf8(head.encode()).unwrap().replacen(":1,", ":2,", 1);
        assert!(PlanZnode::parse(later.as_bytes()).is_err());
    }
}
