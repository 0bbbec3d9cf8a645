//! Brings Kafka's znodes up to date with the deltas, and then removes those.
//!
//! It waits for a lull, so that it takes nothing from the event that caused the deltas, and writes a
//! znode once however often that has changed meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use coord_api::Op;
use replica_fsm::Moment;
use znodes::{DeltaNumber, Key};

use super::duty::{Change, Duty};
use crate::catalog::deltas::DeltaKind;
use crate::catalog::keys::TopicKey;
use crate::catalog::topic::Topic;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::rounds::plan::RoundPlan;
use crate::timers::Timers;

const LULL: Duration = Duration::from_secs(5);
/// States wait no longer for a lull, which bounds what a successor has to read.
const LONGEST_WAIT: Duration = Duration::from_mins(1);
/// A failure waits behind this many writes at most.
const WRITES_PER_ROUND: usize = 512;
/// A larger topic waits for a longer lull, which bounds the bytes that its rewrites take in a second.
const LULL_PER_PARTITION: Duration = Duration::from_millis(1);
/// Without a lull a topic is rewritten once it has this many deltas of moves, and one for every four
/// partitions. So its rewrites take fewer bytes than its deltas do.
const LEAST_DELTAS_PER_REWRITE: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Checkpoints {
    with_states: BTreeSet<TopicKey>,
    /// When those topics' states are written, and by when they are even without a lull.
    states_due: Option<(Moment, Moment)>,
    is_writing_states: bool,
    /// When each topic with deltas of moves is rewritten.
    moves_due: Timers<TopicKey>,
    with_spent: BTreeSet<TopicKey>,
}

impl Duty for Checkpoints {
    fn handle_change(&mut self, cx: &Context, change: Change<'_>, out: &mut FollowUps) {
        let now = cx.env.now;
        match change {
            Change::Deltas(key, DeltaKind::States) => {
                self.with_states.insert(key);
                let latest = self.states_due.map_or(now + LONGEST_WAIT, |(_, latest)| latest);
                self.states_due = Some((latest.min(now + LULL), latest));
                self.is_writing_states = latest <= now;
            }
            Change::Deltas(key, DeltaKind::Moves) if let Some(topic) = cx.catalog().topic(key) => {
                self.await_lull(key, topic, now);
                let most = LEAST_DELTAS_PER_REWRITE.max(topic.partitions.len() / 4);
                if topic.deltas.of(DeltaKind::Moves).len() >= most {
                    out.push(FollowUp::RewriteTopic(key));
                }
            }
            Change::Deltas(key, DeltaKind::Spent) => _ = self.with_spent.insert(key),
            _ => {}
        }
    }

    fn deadline(&self) -> Option<Moment> {
        let states = self.states_due.filter(|_| !self.is_writing_states).map(|(due, _)| due);
        states.into_iter().chain(self.moves_due.deadline()).min()
    }

    fn handle_timeout(&mut self, cx: &Context, out: &mut FollowUps) {
        let now = cx.env.now;
        self.is_writing_states |= self.states_due.is_some_and(|(due, _)| due <= now);
        while let Some(key) = self.moves_due.pop_due(now) {
            let lacks_moves = |it: &&Topic| !it.deltas.of(DeltaKind::Moves).is_empty();
            if let Some(topic) = staying(cx, key).filter(lacks_moves) {
                // The end of a move would outdate the znode at once.
                if !topic.partitions.iter().any(|it| it.assignment.is_moving()) {
                    out.push(FollowUp::RewriteTopic(key));
                }
                self.await_lull(key, topic, now);
            }
        }
    }

    fn plan(&mut self, cx: &Context, plan: &mut RoundPlan, _out: &mut FollowUps) {
        let mut room = WRITES_PER_ROUND;
        self.with_spent.retain(|&key| {
            let Some(topic) = staying(cx, key) else { return false };
            let spent = topic.deltas.of(DeltaKind::Spent);
            remove(topic, spent.iter().copied(), &mut room, plan);
            !spent.is_empty()
        });
        if self.is_writing_states && room > 0 && plan.take_turn() {
            self.write_states(cx, room, plan);
        }
    }
}

impl Checkpoints {
    fn await_lull(&mut self, key: TopicKey, topic: &Topic, now: Moment) {
        let partitions = topic.partitions.len().try_into().unwrap_or(u32::MAX);
        self.moves_due.set(key, now + LULL + LULL_PER_PARTITION * partitions);
    }

    fn write_states(&mut self, cx: &Context, mut room: usize, plan: &mut RoundPlan) {
        let (room_before, mut done) = (room, Vec::new());
        for &key in &self.with_states {
            if room == 0 {
                break;
            }
            if staying(cx, key).is_none_or(|topic| catch_up(cx, key, topic, &mut room, plan)) {
                done.push(key);
            }
        }
        for key in done {
            self.with_states.remove(&key);
        }
        if room == room_before {
            // Whatever is left has to be repaired first.
            let later = (cx.env.now + LULL, cx.env.now + LONGEST_WAIT);
            self.states_due = (!self.with_states.is_empty()).then_some(later);
            self.is_writing_states = false;
        }
    }
}

/// A topic that is being deleted takes its deltas with it.
fn staying(cx: &Context, key: TopicKey) -> Option<&Topic> {
    cx.catalog().topic(key).filter(|topic| !topic.deleting)
}

/// Writes the states that rely on the topic's oldest deltas, and removes the deltas that none relies on.
/// Says whether nothing is left.
fn catch_up(
    cx: &Context,
    topic_key: TopicKey,
    topic: &Topic,
    room: &mut usize,
    plan: &mut RoundPlan,
) -> bool {
    let mut behind = BTreeMap::<_, Vec<_>>::new();
    for (key, partition) in topic.keys(topic_key).zip(&topic.partitions) {
        if let Some(delta) = partition.delta {
            behind.entry(delta).or_default().push((key, partition));
        }
    }
    let deltas = topic.deltas.of(DeltaKind::States);
    remove(topic, deltas.iter().copied().filter(|it| !behind.contains_key(it)), room, plan);
    for &(key, partition) in behind.values().flatten() {
        // Writing a state that is in doubt would make it look current.
        let is_in_doubt = || partition.needs_repair() || cx.dirty.contains(key);
        if *room > 0 && !is_in_doubt() && !plan.has_claimed(key) {
            plan.checkpoint(key, topic, partition);
            *room -= 1;
        }
    }
    behind.is_empty() && deltas.is_empty()
}

/// Removes as many of the first `deltas` as fit into one transaction, so that they go in order.
fn remove(
    topic: &Topic,
    deltas: impl Iterator<Item = DeltaNumber>,
    room: &mut usize,
    plan: &mut RoundPlan,
) {
    let mut ops = Vec::new();
    for number in deltas.take(*room) {
        ops.push(Op::DeleteTree { path: Key::Delta(topic.name.clone(), number).path() });
        if !plan.fits(&ops, 0) {
            ops.pop();
            break;
        }
    }
    if !ops.is_empty() {
        *room -= ops.len();
        plan.write(ops, None);
    }
}
