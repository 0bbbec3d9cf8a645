//! Taking in the deltas that an earlier controller has left.

use std::collections::BTreeMap;

use coord_api::{Stat, Znode};
use replica_fsm::{PartitionEpoch, PartitionIndex, TopicName};
use znodes::{Delta, DeltaNumber, Key, Move, StateZnode};

use super::TopicManager;
use crate::catalog::deltas::DeltaKind;
use crate::catalog::keys::TopicKey;
use crate::env::Env;
use crate::follow_up::{FollowUp, FollowUps};

/// The states in one delta, for the partition state machine.
#[derive(Debug)]
pub(crate) struct DeltaStates {
    pub(crate) topic: TopicKey,
    pub(crate) number: DeltaNumber,
    pub(crate) stat: Stat,
    pub(crate) states: Vec<(PartitionIndex, PartitionEpoch, StateZnode)>,
}

impl TopicManager {
    /// Takes in `/brokers/topics/<name>/deltas/<number>`.
    pub(crate) fn handle_delta(
        &mut self,
        name: TopicName,
        number: DeltaNumber,
        znode: Option<&Znode>,
    ) {
        let known = self.catalog.named(&name).filter(|(_, topic)| topic.deltas.contains(number));
        match (known.map(|(key, _)| key), znode) {
            (Some(key), None) => {
                if self.catalog.topic_mut(key).is_some_and(|topic| topic.deltas.remove(number)) {
                    self.rewrite(key);
                }
            }
            (Some(_), Some(_)) => {}
            (None, None) => drop(self.unapplied.remove(&(name, number))),
            // A copy, as the znode may share the buffer of a far larger read.
            (None, Some(znode)) => {
                self.unapplied.insert((name, number), (znode.data.to_vec(), znode.stat));
            }
        }
    }

    pub(crate) fn unapplied_deltas(&self) -> impl Iterator<Item = Key> {
        self.unapplied.keys().map(|(name, number)| Key::Delta(name.clone(), *number))
    }

    pub(crate) fn add_delta(
        &mut self,
        key: TopicKey,
        number: DeltaNumber,
        kind: DeltaKind,
        out: &mut FollowUps,
    ) {
        if let Some(topic) = self.catalog.topic_mut(key) {
            topic.deltas.add(number, kind);
            out.push(FollowUp::DeltasChanged(key, kind));
        }
    }

    /// Applies the moves of the deltas that have been read, and gives their states. Those of a topic
    /// that is not in the catalog are read again when it enters.
    pub(crate) fn take_in_deltas(&mut self, env: &Env, out: &mut FollowUps) -> Vec<DeltaStates> {
        let mut all_states = Vec::new();
        for ((name, number), (data, stat)) in std::mem::take(&mut self.unapplied) {
            let read = Delta::parse(&data);
            let Some((key, topic)) = self.catalog.named(&name) else {
                self.recover_id(name.as_str(), stat, || Some(read.ok()?.topic_id));
                continue;
            };
            let counts = Delta::moves_count(stat, topic.created);
            match read {
                Ok(Delta { topic_id, states, moves, .. }) if topic_id == topic.id => {
                    let kind = if moves.is_empty() { DeltaKind::States } else { DeltaKind::Moves };
                    self.add_delta(key, number, kind, out);
                    if counts {
                        self.take_in_moves(env, key, &moves, stat, out);
                    }
                    all_states.push(DeltaStates { topic: key, number, stat, states });
                }
                // Without it the topic's states may name leaders that lack committed records.
                Err(cause) if counts && key > self.last_served && !topic.deleting => {
                    let path = Key::Delta(name.clone(), number).path();
                    out.warn(format!(
                        "not serving topic `{name}`, as {path} is unreadable: {cause}; put back what \
                         it held and start an election, or back the store up and restore it"
                    ));
                    self.unreadable.insert(name, topic.version);
                    self.catalog.remove_topic(key);
                }
                // No partition relies on it, so it is removed.
                Ok(_) | Err(_) => self.add_delta(key, number, DeltaKind::States, out),
            }
        }
        self.last_served = self.catalog.last_key();
        all_states
    }

    fn take_in_moves(
        &mut self,
        env: &Env,
        topic: TopicKey,
        moves: &BTreeMap<PartitionIndex, Move>,
        written: Stat,
        out: &mut FollowUps,
    ) {
        for (&index, Move { assignment, retiring, .. }) in moves {
            let key = topic.partition(index);
            // Such a broker may have been given the partition again, and hold the only copy.
            let retiring = if env.predates_restore(written) { &[][..] } else { retiring };
            if self.catalog.partition(key).is_some() {
                self.assign(env, key, assignment, retiring, out);
            }
        }
        self.note_placed_by_hand(topic, moves);
    }

    pub(super) fn note_placed_by_hand(
        &mut self,
        key: TopicKey,
        moves: &BTreeMap<PartitionIndex, Move>,
    ) {
        if let Some(placed) = self.catalog.topic_mut(key).and_then(|it| it.placed_by_hand.as_mut())
        {
            placed
                .extend(moves.iter().filter(|(_, moved)| moved.is_by_hand).map(|(index, _)| index));
        }
    }
}
