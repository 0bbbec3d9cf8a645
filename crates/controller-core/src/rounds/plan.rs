//! One round's writes, while the owners and duties add to them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use controller_proto::inspect::Cause;
use coord_api::{Limits, Op};
use replica_fsm::{Assignment, BrokerId, TopicName};
use znodes::{Key, TopicZnode};

use super::batch::{Batch, FENCE_OPS, Transaction};
use super::effect::{Effect, StateWrite, TopicWrite};
use super::packing::{self, Packer};
use crate::catalog::Catalog;
use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::catalog::topic::{Partition, Topic};
use crate::job::Promise;
use crate::settings::DeltaThresholds;
use crate::space::ITEM_BYTES;

/// A failure waits behind one round at most, so this bounds its delay.
const WRITES_PER_ROUND: usize = 2048;
/// Most partitions need no write when they are reconciled, and that costs far less than one.
const TURNS_PER_ROUND: usize = 8 * WRITES_PER_ROUND;

#[derive(Debug)]
pub(crate) struct RoundPlan {
    /// States that brokers hear of as soon as each transaction lands.
    states: Batch,
    /// Everything that is neither a state nor the rewrite of a known topic.
    others: Batch,
    /// The states that go with new assignments. They land before `topics`, so that every prefix
    /// keeps the ISR within the replicas. They are sent to brokers after, so that the new leader
    /// epoch never goes out with the old replicas.
    moved_states: Batch,
    topics: Batch,
    /// These wait for the plan's end, when it is known how many there are.
    state_writes: Vec<StateWrite>,
    drafts: BTreeMap<TopicKey, TopicDraft>,
    packer: Packer,
    /// What this round writes already. A second write would rest on a version that is gone.
    partitions: BTreeSet<PartitionKey>,
    keys: BTreeSet<Key>,
    reserved_names: BTreeSet<String>,
    /// The partitions that this round adds, which the catalog does not count yet.
    pub(crate) new_partitions: usize,
    /// What the bulk work that this round begins is taken to write, now and later.
    pub(crate) bulk_bytes: u64,
    /// Whether any request has been left for a later round. It is known once the duties plan.
    pub(crate) has_requests_waiting: bool,
    turns: usize,
}

/// A topic's znode as this round will leave it. However much changes, it is written once.
#[derive(Debug)]
pub(crate) struct TopicDraft {
    pub(crate) write: TopicWrite,
    pub(crate) states: Vec<StateWrite>,
}

/// A draft that its round does not write as it was.
#[derive(Debug)]
pub(crate) enum Unwritten {
    /// The znode would be too large for the store.
    Oversized(Box<TopicWrite>),
    /// The moves are written, and the znode is left for a later round.
    Postponed(TopicKey),
}

impl RoundPlan {
    pub(super) fn new(
        fence: &[Op; FENCE_OPS],
        limits: Limits,
        thresholds: Option<DeltaThresholds>,
    ) -> Self {
        let batch = |is_deferred| Batch::new(fence.clone(), limits, is_deferred);
        Self {
            states: batch(false),
            others: batch(false),
            moved_states: batch(true),
            topics: batch(true),
            state_writes: Vec::new(),
            drafts: BTreeMap::new(),
            packer: Packer::new(thresholds),
            partitions: BTreeSet::new(),
            keys: BTreeSet::new(),
            reserved_names: BTreeSet::new(),
            new_partitions: 0,
            bulk_bytes: 0,
            has_requests_waiting: false,
            turns: 0,
        }
    }

    /// Counts one more item of work. Says whether the round still has room for it.
    pub(crate) fn take_turn(&mut self) -> bool {
        self.turns += 1;
        self.turns <= TURNS_PER_ROUND && self.partitions.len() + self.keys.len() < WRITES_PER_ROUND
    }

    /// Counts work on many partitions that a few bytes have asked for, so that it too ends a round.
    pub(crate) fn count_turns(&mut self, partitions: usize) {
        self.turns += partitions;
    }

    /// Counts moves or new partitions against the store's quota.
    pub(crate) fn charge(&mut self, items: usize) {
        self.bulk_bytes += items as u64 * ITEM_BYTES;
    }

    /// Whether `ops` fit into one transaction, with `spare` bytes left over.
    pub(crate) fn fits(&self, ops: &[Op], spare: usize) -> bool {
        self.others.admits(ops, spare)
    }

    /// Adds `ops`, which land together. Their znodes are then read back, like anyone else's write.
    pub(crate) fn write(&mut self, ops: Vec<Op>, promise: Option<Promise>) {
        let keys: Vec<Key> = ops.iter().filter_map(|op| Key::parse(op.path())).collect();
        self.keys.extend(keys.iter().cloned());
        self.others.push(None, ops, Effect::Reread(keys, promise));
    }

    pub(crate) fn write_state(&mut self, write: StateWrite) {
        self.claim(write.key);
        self.state_writes.push(write);
    }

    /// Brings the partition's state znode up to date with its delta.
    pub(crate) fn checkpoint(&mut self, key: PartitionKey, topic: &Topic, partition: &Partition) {
        self.claim(key);
        packing::push_checkpoint(&mut self.others, key, topic, partition);
    }

    /// Keeps everything else in this round away from the partition.
    pub(crate) fn claim(&mut self, key: PartitionKey) {
        let is_first = self.partitions.insert(key);
        debug_assert!(is_first, "a round writes a partition once");
    }

    pub(crate) fn has_claimed(&self, key: PartitionKey) -> bool {
        self.partitions.contains(&key)
    }

    pub(crate) fn has_claimed_any(&self) -> bool {
        !self.partitions.is_empty()
    }

    pub(crate) fn writes(&self, key: &Key) -> bool {
        self.keys.contains(key)
    }

    /// Whether this round writes or removes a drain mark, which the context does not show yet.
    pub(crate) fn changes_drains(&self) -> bool {
        let all = Key::Drained(BrokerId(0))..=Key::Drained(BrokerId(i32::MAX));
        self.keys.range(all).next().is_some()
    }

    /// Makes later requests about this topic, or one whose name collides, wait for the next round.
    pub(crate) fn reserve(&mut self, topic: &TopicName) {
        self.reserved_names.insert(topic.metric_spelling());
    }

    pub(crate) fn is_reserved(&self, topic: &TopicName) -> bool {
        !self.reserved_names.is_empty() && self.reserved_names.contains(&topic.metric_spelling())
    }

    /// Whether a request of this round may give a broker a replica.
    pub(crate) fn may_assign(&self) -> bool {
        !self.reserved_names.is_empty()
            || self.drafts.values().any(|draft| !draft.write.promises.is_empty())
    }

    pub(crate) fn draft(&mut self, key: TopicKey, topic: &Topic) -> &mut TopicDraft {
        match self.drafts.entry(key) {
            Entry::Occupied(draft) => draft.into_mut(),
            Entry::Vacant(place) => {
                self.keys.insert(Key::Topic(topic.name.clone()));
                let (moved, promises, states) = Default::default();
                let write = TopicWrite {
                    key,
                    moves: BTreeMap::new(),
                    znode: None,
                    delta: None,
                    moved,
                    promises,
                };
                place.insert(TopicDraft { write, states })
            }
        }
    }

    /// The topic's next znode, for a change that no delta can hold.
    pub(crate) fn rewrite(&mut self, key: TopicKey, topic: &Topic) -> &mut TopicZnode {
        self.draft(key, topic).write.znode.get_or_insert_with(|| topic.znode())
    }

    /// Notes that a person has chosen the replicas which the partition has after this round.
    pub(crate) fn place_by_hand(&mut self, key: PartitionKey, topic: &Topic) -> &mut TopicWrite {
        let (write, partition) =
            (&mut self.draft(key.topic, topic).write, &topic.partitions[key.position()]);
        let unchanged = || partition.move_to(partition.assignment.clone());
        write.moves.entry(key.index).or_insert_with(unchanged).is_by_hand = true;
        write
    }

    /// Gives the change that goes with the partition's new assignment another cause.
    pub(crate) fn attribute(&mut self, key: PartitionKey, cause: Cause) {
        let last = self.drafts.get_mut(&key.topic).and_then(|draft| draft.states.last_mut());
        if let Some(write) = last.filter(|write| write.key == key) {
            write.cause = cause;
        }
    }

    pub(crate) fn has_drafts(&self) -> bool {
        !self.drafts.is_empty()
    }

    /// The assignments that the drafts change, as they will be.
    pub(crate) fn drafted_assignments(&self) -> impl Iterator<Item = &Assignment> {
        self.drafts.values().flat_map(|TopicDraft { write, .. }| {
            write.moved.iter().map(|key| &write.moves[&key.index].assignment)
        })
    }

    /// Turns the states and drafts into writes. Nothing may be added after that.
    pub(crate) fn finish(&mut self, catalog: &Catalog) -> Vec<Unwritten> {
        let (mut moved_states, mut unwritten) = (Vec::new(), Vec::new());
        for (key, TopicDraft { mut write, states }) in std::mem::take(&mut self.drafts) {
            let Some(topic) = catalog.topic(key) else { continue };
            // A znode must not get ahead of a delta of moves, which would override it.
            if topic.deltas.has_moves() && !write.moves.is_empty() && write.znode.take().is_some() {
                unwritten.push(Unwritten::Postponed(key));
            }
            match self.packer.push_topic(&mut self.topics, write, topic) {
                Ok(()) => moved_states.extend(states),
                Err(write) => unwritten.push(Unwritten::Oversized(write)),
            }
        }
        let states = std::mem::take(&mut self.state_writes);
        let count = states.len() + moved_states.len();
        self.packer.push_states(&mut self.states, states, count, catalog);
        self.packer.push_states(&mut self.moved_states, moved_states, count, catalog);
        unwritten
    }

    /// The transactions to send first, and those to send once all of them have ended.
    pub(super) fn into_transactions(self) -> (Vec<Transaction>, Vec<Transaction>) {
        debug_assert!(self.drafts.is_empty() && self.state_writes.is_empty(), "it is finished");
        let first = [self.states, self.others, self.moved_states];
        (
            first.into_iter().flat_map(Batch::into_transactions).collect(),
            self.topics.into_transactions(),
        )
    }

    /// What applying the round would do, had it landed. What only a read would show is left out.
    pub(crate) fn into_effects(self) -> impl Iterator<Item = Effect> {
        let batches = [self.states, self.topics, self.moved_states];
        batches.into_iter().flat_map(Batch::into_transactions).flat_map(|it| it.effects)
    }
}
