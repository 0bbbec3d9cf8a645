//! Storing what has changed about known topics.

use super::TopicManager;
use crate::catalog::deltas::DeltaKind;
use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::catalog::topic::Topic;
use crate::env::Env;
use crate::follow_up::{FollowUp, FollowUps};
use crate::rounds::effect::TopicWrite;
use crate::rounds::plan::{RoundPlan, Unwritten};

/// A failure waits behind the rewrites of about this many partitions at most.
const REWRITTEN_PER_ROUND: usize = 32_768;
/// So that they fit into one delta.
const RETIRED_PER_ROUND: usize = 2048;

impl TopicManager {
    pub(crate) fn rewrite(&mut self, key: TopicKey) {
        self.rewrites.insert(key);
    }

    pub(crate) fn note_retired(&mut self, key: PartitionKey) {
        self.retired.insert(key);
    }

    /// Whether a rewrite has yielded to moves since the last call.
    pub(crate) fn take_postponed(&mut self) -> bool {
        std::mem::take(&mut self.has_postponed)
    }

    /// Runs last in a round, as the others add to the drafts.
    pub(crate) fn plan_rewrites(&mut self, env: &Env, plan: &mut RoundPlan, out: &mut FollowUps) {
        let may_write = |topic: &Topic, plan: &RoundPlan| {
            !(topic.frozen || topic.deleting && plan.is_reserved(&topic.name))
        };
        let (mut rewritten, mut retired) = (0, 0);
        while rewritten < REWRITTEN_PER_ROUND
            && plan.take_turn()
            && let Some(key) = self.rewrites.pop_first()
        {
            if let Some(topic) = self.catalog.topic(key).filter(|it| may_write(it, plan)) {
                plan.rewrite(key, topic);
                rewritten += topic.partitions.len();
            }
        }
        while retired < RETIRED_PER_ROUND
            && plan.take_turn()
            && let Some(key) = self.retired.pop_first()
        {
            if let Some((topic, partition)) = self.catalog.get(key)
                && may_write(topic, plan)
            {
                let write = &mut plan.draft(key.topic, topic).write;
                // A znode that is written from the catalog says so already.
                if write.znode.is_none() || !write.moves.is_empty() {
                    let unchanged = || partition.move_to(partition.assignment.clone());
                    write.moves.entry(key.index).or_insert_with(unchanged);
                    retired += 1;
                }
            }
        }
        for unwritten in plan.finish(&self.catalog) {
            match unwritten {
                Unwritten::Oversized(write) => self.drop_oversized(env, *write, out),
                Unwritten::Postponed(key) => {
                    self.rewrite(key);
                    self.has_postponed = true;
                }
            }
        }
    }

    /// A topic's new znode, or its delta of moves, has landed.
    pub(crate) fn apply(&mut self, env: &Env, write: TopicWrite, out: &mut FollowUps) {
        let TopicWrite { key, moves, znode, delta, moved, promises } = write;
        if let Some(znode) = &znode {
            self.adopt(env, key, znode, out);
            self.handle_rewrite(key, out);
        } else if let Some(delta) = delta {
            self.add_delta(key, delta, DeltaKind::Moves, out);
            for (&index, moved) in &moves {
                self.assign(env, key.partition(index), &moved.assignment, &moved.retiring, out);
            }
            self.note_placed_by_hand(key, &moves);
        }
        if let Some(topic) = self.catalog.topic(key) {
            for key in moved.into_iter().filter(|key| !moves[&key.index].assignment.is_moving()) {
                out.push(FollowUp::MoveEnded(topic.name_of(key)));
            }
        }
        for promise in promises {
            out.push(FollowUp::Stored(Box::new(promise)));
        }
    }

    fn handle_rewrite(&mut self, key: TopicKey, out: &mut FollowUps) {
        let Some(topic) = self.catalog.topic_mut(key) else { return };
        (topic.version, topic.frozen) = (topic.version.next(), false);
        if topic.deltas.has_moves() {
            topic.deltas.spend_moves();
            out.push(FollowUp::DeltasChanged(key, DeltaKind::Spent));
        }
    }

    fn drop_oversized(&mut self, env: &Env, write: TopicWrite, out: &mut FollowUps) {
        let Some(topic) = self.catalog.topic_mut(write.key) else { return };
        let error = env.too_large(&topic.name);
        topic.frozen = write.promises.is_empty();
        if topic.frozen {
            out.warn(error.to_string());
        }
        self.rewrite(write.key);
        for key in write.moved {
            out.push(FollowUp::Reconcile(key));
        }
        for promise in write.promises {
            out.push(FollowUp::Refuse(Box::new((promise.job, error.clone()))));
        }
    }
}
