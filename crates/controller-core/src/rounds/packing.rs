//! Decides whether each of a round's changes goes to Kafka's znode for it, or into a delta.
//!
//! A state znode costs the store about as much as a delta of hundreds of states. A topic's znode costs
//! all its bytes, however few of its partitions move.

use std::collections::BTreeMap;

use coord_api::Op;
use replica_fsm::PartitionEpoch;
use znodes::{Delta, DeltaNumber, Key, StateZnode, TopicZnode, Unknown};

use super::batch::Batch;
use super::effect::{Effect, StateWrite, TopicWrite};
use crate::catalog::Catalog;
use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::catalog::topic::{Partition, Topic};
use crate::settings::DeltaThresholds;

/// What a request must leave free in a topic's znode, for the controller's own notes.
pub(crate) const SPARE_BYTES: usize = 256;
/// What a topic's znode gains with its first retiring replica.
const ADDITIONS_BYTES: usize = 40;
/// The most that a partition's number takes in a list.
const NUMBER_BYTES: usize = 8;

#[derive(Debug)]
pub(super) struct Packer {
    /// `None` while no topic is to begin with deltas.
    thresholds: Option<DeltaThresholds>,
    /// The last delta that this round gives each topic.
    last: BTreeMap<TopicKey, DeltaNumber>,
}

impl Packer {
    pub(super) fn new(thresholds: Option<DeltaThresholds>) -> Self {
        Self { thresholds, last: BTreeMap::new() }
    }

    /// Adds `writes`, which are some of a round's `count` states.
    pub(super) fn push_states(
        &mut self,
        batch: &mut Batch,
        mut writes: Vec<StateWrite>,
        count: usize,
        catalog: &Catalog,
    ) {
        let Some(thresholds) = self.thresholds.filter(|it| count >= it.round) else {
            return writes.into_iter().for_each(|write| push_state(batch, write, catalog));
        };
        // A successor that found the znode still damaged would not trust the delta.
        let is_repair = |write: &mut StateWrite| {
            catalog.partition(write.key).is_some_and(Partition::needs_repair)
        };
        for write in writes.extract_if(.., is_repair) {
            push_state(batch, write, catalog);
        }
        writes.sort_by_cached_key(|write| write.key.topic);
        let runs = writes.chunk_by(|a, b| a.key.topic == b.key.topic);
        let lengths: Vec<_> = runs.map(<[_]>::len).collect();
        let mut writes = writes.into_iter();
        for length in lengths {
            let of_one_topic = writes.by_ref().take(length);
            if length >= thresholds.states {
                self.push_delta_of_states(batch, of_one_topic.collect(), catalog);
            } else {
                of_one_topic.for_each(|write| push_state(batch, write, catalog));
            }
        }
    }

    /// Adds a draft, unless the topic's znode would be too large for the store.
    pub(super) fn push_topic(
        &mut self,
        batch: &mut Batch,
        mut write: TopicWrite,
        topic: &Topic,
    ) -> Result<(), Box<TopicWrite>> {
        let spare = if write.promises.is_empty() { 0 } else { SPARE_BYTES };
        let is_large = self.thresholds.is_some_and(|it| topic.partitions.len() >= it.topic);
        let is_cheaper = is_large && 2 * write.moves.len() <= topic.partitions.len();
        if write.znode.is_none() && (topic.deltas.has_moves() || is_cheaper) {
            let data = Delta::encode_moves(topic.id, &write.moves);
            // The delta can go only once the znode has taken its moves.
            if has_room(batch, &write, topic, spare)
                && let Some((number, create)) = self.delta(batch, write.key, topic, data)
            {
                write.delta = Some(number);
                batch.push(Some(topic_exists(topic)), [create], Effect::Topic(write));
                return Ok(());
            } else if topic.deltas.has_moves() {
                return Err(Box::new(write));
            }
        }
        let znode = write.znode.get_or_insert_with(|| topic.znode());
        znode.apply(&write.moves);
        let put = [put_topic(topic, znode)];
        if !batch.admits(&put, spare) {
            return Err(Box::new(write));
        }
        batch.push(None, put, Effect::Topic(write));
        Ok(())
    }

    /// In several deltas, if one would be too large.
    fn push_delta_of_states(
        &mut self,
        batch: &mut Batch,
        mut writes: Vec<StateWrite>,
        catalog: &Catalog,
    ) {
        let Some(first) = writes.first() else { return };
        let (key, controller_epoch) = (first.key.topic, first.znode.controller_epoch);
        let Some(topic) = catalog.topic(key) else { return };
        let partition = |write: &StateWrite| &topic.partitions[write.key.position()];
        let next_epoch = |write: &StateWrite| {
            PartitionEpoch(write.znode.partition_epoch(partition(write).version).0.wrapping_add(1))
        };
        let states = writes.iter().map(|write| (write.key.index, next_epoch(write), &write.znode));
        let data = Delta::encode_states(topic.id, controller_epoch, states);
        if let Some((number, create)) = self.delta(batch, key, topic, data) {
            for write in &mut writes {
                write.znode.set_partition_epoch(next_epoch(write), partition(write).version);
                write.znode.topic_id = Some(topic.id);
            }
            batch.push(Some(topic_exists(topic)), [create], Effect::States(key, number, writes));
        } else if writes.len() > 1 {
            let rest = writes.split_off(writes.len() / 2);
            self.push_delta_of_states(batch, writes, catalog);
            self.push_delta_of_states(batch, rest, catalog);
        } else if let Some(write) = writes.pop() {
            push_state(batch, write, catalog);
        }
    }

    /// The creation of the topic's next delta, if the store would take it.
    fn delta(
        &mut self,
        batch: &Batch,
        key: TopicKey,
        topic: &Topic,
        data: Vec<u8>,
    ) -> Option<(DeltaNumber, Op)> {
        let number = DeltaNumber::after(self.last.get(&key).copied().or(topic.deltas.last()))?;
        let create = Op::create(Key::Delta(topic.name.clone(), number).path(), data);
        let ops = [topic_exists(topic), create];
        if !batch.admits(&ops, 0) {
            return None;
        }
        self.last.insert(key, number);
        let [_, create] = ops;
        Some((number, create))
    }
}

pub(super) fn push_checkpoint(
    batch: &mut Batch,
    key: PartitionKey,
    topic: &Topic,
    partition: &Partition,
) {
    let Some(mut znode) = partition.stored.clone() else { return };
    znode.set_partition_epoch(partition.epoch(), Some(partition.next_version()));
    let (guard, put) = put_state(batch, &mut znode, key, topic, partition);
    batch.push(guard, put, Effect::Checkpoint(key));
}

fn push_state(batch: &mut Batch, mut write: StateWrite, catalog: &Catalog) {
    let Some((topic, partition)) = catalog.get(write.key) else { return };
    let (guard, put) = put_state(batch, &mut write.znode, write.key, topic, partition);
    batch.push(guard, put, Effect::State(write));
}

/// The write of a state znode, and the guard that it needs.
fn put_state(
    batch: &Batch,
    znode: &mut StateZnode,
    key: PartitionKey,
    topic: &Topic,
    partition: &Partition,
) -> (Option<Op>, [Op; 1]) {
    znode.topic_id = Some(topic.id);
    let put = |znode: &StateZnode| {
        [Op::put(Key::State(topic.name_of(key)).path(), znode.encode(), partition.version)]
    };
    let mut ops = put(znode);
    // Someone else's fields must not keep a partition from being led.
    if !batch.admits(&ops, SPARE_BYTES) {
        znode.unknown = Unknown::default();
        ops = put(znode);
    }
    (partition.version.is_none().then(|| topic_exists(topic)), ops)
}

fn put_topic(topic: &Topic, znode: &TopicZnode) -> Op {
    Op::put(Key::Topic(topic.name.clone()).path(), znode.encode(), Some(topic.version))
}

/// Parents are implied, so an unguarded create would bring a deleted topic's znode back.
fn topic_exists(topic: &Topic) -> Op {
    Op::check(Key::Topic(topic.name.clone()).path(), topic.version)
}

/// Whether the topic's znode could be written with these moves, or at least gets no larger by them.
fn has_room(batch: &Batch, write: &TopicWrite, topic: &Topic, spare: usize) -> bool {
    let mut bytes = topic.list_bytes;
    for (&index, moved) in &write.moves {
        bytes += TopicZnode::bytes_for(index, &moved.assignment, &moved.retiring);
        bytes += usize::from(moved.is_by_hand) * NUMBER_BYTES;
        bytes -= topic.partitions[write.key.partition(index).position()].list_bytes(index);
    }
    let frame = || [put_topic(topic, &topic.znode_without_partitions())];
    bytes <= topic.list_bytes || batch.admits(&frame(), bytes + ADDITIONS_BYTES + spare)
}
