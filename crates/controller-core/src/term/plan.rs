//! One round's writes, and the order in which the duties add to them.

use std::collections::{BTreeMap, BTreeSet};

use coord_api::Op;
use replica_fsm::TopicName;
use znodes::Key;

use super::Term;
use super::batch::{Batch, Effect};
use super::calls::Promise;
use super::context::{PartitionKey, TopicKey};
use super::duties::TopicDraft;
use crate::candidate::Mandate;

/// A failure waits behind one round at most, so this bounds its delay.
const WRITES_PER_ROUND: usize = 2048;
/// Most looks at a partition end in no write, and cost far less than one.
const LOOKS_PER_ROUND: usize = 8 * WRITES_PER_ROUND;

#[derive(Debug)]
pub(super) struct Plan {
    /// States that brokers hear of as soon as each transaction lands.
    pub(super) states: Batch,
    /// Everything that is neither a state nor the rewrite of a known topic.
    pub(super) chores: Batch,
    /// The states that go with new assignments. They land before `topics`, so that every prefix
    /// keeps the ISR within the replicas, and are told after, so that the new leader epoch never
    /// goes out with the old replicas.
    pub(super) moved_states: Batch,
    pub(super) topics: Batch,
    pub(super) drafts: BTreeMap<TopicKey, TopicDraft>,
    /// What this round writes already. A second write would rest on a version that is gone.
    pub(super) partitions: BTreeSet<PartitionKey>,
    pub(super) keys: BTreeSet<Key>,
    /// The partitions that this round adds, which the context has yet to count.
    pub(super) new_partitions: usize,
    names: BTreeSet<String>,
    looks: usize,
}

impl Plan {
    /// Counts one more look, unless the round is full.
    pub(super) fn take_turn(&mut self) -> bool {
        self.looks += 1;
        self.looks <= LOOKS_PER_ROUND && self.partitions.len() + self.keys.len() < WRITES_PER_ROUND
    }

    /// Counts work on many partitions that a few bytes have asked for, so that it too ends a round.
    pub(super) fn count_looks(&mut self, partitions: usize) {
        self.looks += partitions;
    }

    pub(super) fn add_chore(&mut self, ops: Vec<Op>, promise: Option<Promise>) {
        let keys: Vec<Key> = ops.iter().filter_map(|op| Key::parse(op.path())).collect();
        self.keys.extend(keys.iter().cloned());
        self.chores.push(None, ops, Effect::Reread(keys, promise));
    }

    /// Makes later requests about this topic, or a namesake, wait for the next round.
    pub(super) fn reserve(&mut self, topic: &TopicName) {
        self.names.insert(topic.metric_spelling());
    }

    /// Whether a request of this round may give a broker a replica.
    pub(super) fn may_assign(&self) -> bool {
        !self.names.is_empty() || self.drafts.values().any(TopicDraft::is_asked_for)
    }

    pub(super) fn is_reserved(&self, topic: &TopicName) -> bool {
        !self.names.is_empty() && self.names.contains(&topic.metric_spelling())
    }
}

impl Term {
    pub(super) fn plan(&mut self, mandate: Mandate) -> Plan {
        self.rounds.plan_again = false;
        let batch = |held| Batch::new(mandate.checks(self.session.id), self.session.limits, held);
        let mut plan = Plan {
            states: batch(false),
            chores: batch(false),
            moved_states: batch(true),
            topics: batch(true),
            drafts: BTreeMap::new(),
            partitions: BTreeSet::new(),
            keys: BTreeSet::new(),
            new_partitions: 0,
            names: BTreeSet::new(),
            looks: 0,
        };
        // Alone, so that a node which has crashed is elected nowhere on its way out.
        if self.plan_evictions(&mut plan) {
            self.rounds.plan_again = true;
            return plan;
        }
        self.plan_partitions(&mut plan, |agenda| agenda.urgent.pop_first());
        // Alone too, so that no election shares a transaction, or the store's time, with work that
        // can wait. Not while writes fail, or one that always does would starve all the rest.
        if !plan.partitions.is_empty() && !self.rounds.is_failing() {
            self.plan_topics(&mut plan);
            self.rounds.plan_again = true;
            return plan;
        }
        self.plan_broker_requests(&mut plan);
        self.plan_topic_ids(&mut plan);
        self.plan_partitions(&mut plan, |agenda| agenda.routine.pop_first());
        // A deletion overrules every other wish for its topic, and a znode yields to the API.
        self.plan_deletions(&mut plan);
        self.plan_reclaims(&mut plan);
        self.plan_admin_requests(&mut plan);
        self.plan_move_requests(&mut plan);
        self.plan_election_requests(&mut plan);
        self.plan_balancing(&mut plan);
        self.plan_leaving_marks(&mut plan);
        self.plan_notices(&mut plan);
        self.plan_topics(&mut plan);
        self.rounds.plan_again |= !plan.take_turn();
        plan
    }
}
