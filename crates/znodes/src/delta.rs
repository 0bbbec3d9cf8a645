//! Deltas: many changes to one topic in one znode, which stand ahead of the znodes that they change.
//!
//! Of a partition's states the one with the highest leader epoch counts, and then the highest partition
//! epoch; a delta's wins a tie. Of its assignments the one in the delta with the highest number counts.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use coord_api::{Stat, Version, ZPath, Znode};
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, BrokerIds, ControllerEpoch, LeaderAndIsr, LeaderEpoch,
    MAX_REPLICAS, Member, PartitionEpoch, PartitionIndex, TopicId, TopicName, TopicPartition,
};
use serde::Deserialize;
use serde_json::Value;
use smallvec::SmallVec;

use crate::json::{bytes, object, put_all, put_number};
use crate::state::put_member;
use crate::topic::tidy_retiring;
use crate::{Key, StateZnode, TopicZnode, Unknown, Unreadable};

/// Orders the deltas of one topic. Once they are all gone, it starts again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeltaNumber(pub NonZeroU32);

/// What a [`Key::Delta`] holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delta {
    /// The topic that it belongs to.
    pub topic_id: TopicId,
    /// Each as it would be in a state znode whose version was its partition epoch.
    pub states: Vec<(PartitionIndex, PartitionEpoch, StateZnode)>,
    /// The partitions whose replicas have changed.
    pub moves: BTreeMap<PartitionIndex, Move>,
}

/// One partition's part of its topic's znode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// Its replicas.
    pub assignment: Assignment,
    /// See [`TopicZnode::retiring`].
    pub retiring: BrokerIds,
    /// Whether this adds it to [`TopicZnode::placed_by_hand`]. Nothing takes a partition out of that.
    pub is_by_hand: bool,
}

/// Partition, partition epoch, leader, leader epoch, minimum ISR, and the ISR with its registrations.
type PlainState =
    (PartitionIndex, PartitionEpoch, i32, LeaderEpoch, u16, SmallVec<[(BrokerId, BrokerEpoch); 3]>);

#[derive(Deserialize)]
struct Json {
    topic_id: TopicId,
    #[serde(default)]
    controller_epoch: ControllerEpoch,
    #[serde(default)]
    states: Vec<PlainState>,
    #[serde(default)]
    whole_states: Vec<(PartitionIndex, PartitionEpoch, Value)>,
    #[serde(default)]
    moves: Vec<(PartitionIndex, Assignment, Vec<BrokerId>)>,
    #[serde(default)]
    by_hand: BTreeSet<PartitionIndex>,
}

impl DeltaNumber {
    /// The one that follows `last`. `None` on overflow.
    pub fn after(last: Option<Self>) -> Option<Self> {
        last.map_or(Some(NonZeroU32::MIN), |last| last.0.checked_add(1)).map(Self)
    }
}

impl Delta {
    /// Reads the znode.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        let Json { topic_id, controller_epoch, states, whole_states, moves, by_hand } =
            object(data)?;
        let plain = states.into_iter().map(|state| parse_plain(state, controller_epoch));
        let whole = whole_states.into_iter().map(|(index, epoch, state)| {
            Ok((index, epoch, StateZnode::parse(&bytes(&state), |_| BrokerEpoch(0))?))
        });
        let mut states = plain.chain(whole).collect::<Result<Vec<_>, _>>()?;
        for (_, _, znode) in &mut states {
            (znode.topic_id, znode.epoch_offset) = (Some(topic_id), 0);
        }
        let moves = moves.into_iter().map(|(index, assignment, retiring)| {
            let retiring = tidy_retiring(retiring.into(), &assignment);
            (index, Move { assignment, retiring, is_by_hand: by_hand.contains(&index) })
        });
        Ok(Self { topic_id, states, moves: moves.collect() })
    }

    /// Writes a delta of states, which the controller of `epoch` has decided on.
    pub fn encode_states<'a>(
        topic: TopicId,
        epoch: ControllerEpoch,
        states: impl Iterator<Item = (PartitionIndex, PartitionEpoch, &'a StateZnode)> + Clone,
    ) -> Vec<u8> {
        let mut json = opening(topic, states.size_hint().0);
        put_number(&mut json, r#","controller_epoch":"#, epoch.0);
        let plain = states.clone().filter(|(.., znode)| is_plain(znode, epoch));
        put_all(&mut json, [r#","states":["#, "]"], plain, |json, (index, epoch, znode)| {
            put_number(json, "[", index.0);
            put_number(json, ",", epoch.0);
            put_number(json, ",", BrokerId::to_kafka(znode.state.leader));
            put_number(json, ",", znode.state.leader_epoch.0);
            put_number(json, ",", znode.state.min_isr);
            put_all(json, [",[", "]]"], &znode.state.isr, put_member);
        });
        let whole = states.filter(|(.., znode)| !is_plain(znode, epoch));
        put_all(&mut json, [r#","whole_states":["#, "]}"], whole, |json, (index, epoch, znode)| {
            put_number(json, "[", index.0);
            put_number(json, ",", epoch.0);
            json.push(b',');
            json.extend(znode.encode());
            json.push(b']');
        });
        json
    }

    /// Writes a delta of moves.
    pub fn encode_moves(topic: TopicId, moves: &BTreeMap<PartitionIndex, Move>) -> Vec<u8> {
        let mut json = opening(topic, moves.len());
        let by_hand = moves.iter().filter(|(_, moved)| moved.is_by_hand);
        put_all(&mut json, [r#","by_hand":["#, "]"], by_hand, |json, (index, _)| {
            put_number(json, "", index.0);
        });
        put_all(&mut json, [r#","moves":["#, "]}"], moves, |json, (index, moved)| {
            json.extend(bytes(&(index, &moved.assignment, &moved.retiring)));
        });
        json
    }

    /// Whether the moves of a delta count for a topic whose znode was `created` so. One that has
    /// been removed and made again says for itself where its partitions lie.
    pub fn moves_count(delta: Stat, created: coord_api::Revision) -> bool {
        delta.created > created
    }
}

fn opening(topic: TopicId, entries: usize) -> Vec<u8> {
    let mut json = Vec::with_capacity(128 + 48 * entries);
    json.extend_from_slice(br#"{"version":1,"topic_id":""#);
    json.extend(topic.to_ascii());
    json.push(b'"');
    json
}

fn is_plain(znode: &StateZnode, epoch: ControllerEpoch) -> bool {
    znode.state.is_plain() && znode.controller_epoch == epoch && znode.unknown == Unknown::default()
}

fn parse_plain(
    (index, epoch, leader, leader_epoch, min_isr, isr): PlainState,
    controller_epoch: ControllerEpoch,
) -> Result<(PartitionIndex, PartitionEpoch, StateZnode), Unreadable> {
    if leader_epoch.0 < 0 || isr.len() > 2 * MAX_REPLICAS {
        let cause = "its leader epoch is negative, or its ISR is far too long";
        return Err(Unreadable::new(format!("partition {index}: {cause}")));
    }
    let mut state = LeaderAndIsr::new(BrokerId::from_kafka(leader), leader_epoch, SmallVec::new());
    for (id, epoch) in isr {
        if state.member(id).is_none() {
            state.isr.push(Member { id, epoch });
        }
    }
    state.min_isr = min_isr.max(1);
    Ok((index, epoch, StateZnode::new(state, controller_epoch)))
}

/// Turns what a read has found into what it would have found, had every change gone straight to its own
/// znode. Only the deltas that are unreadable stay.
pub fn merge_deltas(znodes: &mut Vec<Znode>) {
    let mut deltas = BTreeMap::new();
    znodes.retain(|znode| {
        let Some(key) = Key::delta_at(&znode.path) else { return true };
        Delta::parse(&znode.data).map(|delta| deltas.insert(key, (delta, znode.stat))).is_err()
    });
    if deltas.is_empty() {
        return;
    }
    let mut tree: BTreeMap<_, _> = znodes.drain(..).map(|it| (it.path.clone(), it)).collect();
    let deltas = Vec::from_iter(deltas);
    for of_one_topic in deltas.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
        let ((name, _), _) = &of_one_topic[0];
        merge_topic(&mut tree, name, of_one_topic.iter().map(|(_, delta)| delta));
    }
    znodes.extend(tree.into_values());
}

fn merge_topic<'a>(
    tree: &mut BTreeMap<ZPath, Znode>,
    name: &TopicName,
    deltas: impl Iterator<Item = &'a (Delta, Stat)>,
) {
    let path = Key::Topic(name.clone()).path();
    let Some(Znode { data, stat: own, .. }) = tree.get(&path) else { return };
    let (mut topic, mut own) = (TopicZnode::parse(data).ok(), *own);
    let (id, mut has_moved) = (topic.as_ref().and_then(|topic| topic.id), false);
    for (delta, stat) in deltas {
        if !id.map_or(TopicZnode::may_own(own, *stat), |id| id == delta.topic_id) {
            continue;
        }
        for (index, epoch, state) in delta.states.iter().filter(|(index, ..)| index.0 >= 0) {
            let path = Key::State(TopicPartition::new(name.clone(), *index)).path();
            let known = tree.get(&path);
            if known.is_none_or(|known| replaces(state, *epoch, known)) {
                let created = known.map_or(stat.created, |known| known.stat.created);
                let stat = Stat { created, version: Version(epoch.0), ..*stat };
                tree.insert(path.clone(), Znode { path, data: state.encode().into(), stat });
            }
        }
        if let Some(topic) = &mut topic
            && Delta::moves_count(*stat, own.created)
            && !delta.moves.is_empty()
        {
            topic.apply(&delta.moves);
            (own.modified, has_moved) = (own.modified.max(stat.modified), true);
        }
    }
    if let Some(topic) = topic.filter(|_| has_moved) {
        tree.insert(path.clone(), Znode { path, data: topic.encode().into(), stat: own });
    }
}

/// An unreadable znode stays, as it may have held a later state.
fn replaces(state: &StateZnode, epoch: PartitionEpoch, known: &Znode) -> bool {
    StateZnode::parse(&known.data, |_| BrokerEpoch(0)).is_ok_and(|read| {
        let is_orphan = read.topic_id.is_some() && read.topic_id != state.topic_id;
        let epochs = (read.state.leader_epoch, read.partition_epoch(Some(known.stat.version)));
        is_orphan || (state.state.leader_epoch, epoch) >= epochs
    })
}
