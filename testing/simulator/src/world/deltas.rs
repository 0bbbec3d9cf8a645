//! What must hold whenever a delta is written or removed.

use coord_api::{Op, ZPath};
use replica_fsm::{TopicName, TopicPartition};
use znodes::{Delta, Key};

use super::World;
use super::view::StoredPartition;
use crate::coverage::Path;

pub(super) fn is_delta(path: &ZPath) -> bool {
    matches!(Key::parse(path), Some(Key::Delta(..)))
}

impl World {
    pub(super) fn check_delta(&mut self, topic: &TopicName, path: &ZPath) {
        let Some(znode) = self.store.tree.get(path) else { return };
        let Ok(delta) = Delta::parse(&znode.data) else {
            return self.violated(format!("{path} was written unreadable"));
        };
        if self.store.tree.get(&Key::Format.path()).is_none() {
            self.violated(format!("{path} was written where an earlier release may be elected"));
        }
        self.coverage.reach(if delta.moves.is_empty() {
            Path::StatesDelta
        } else {
            Path::MovesDelta
        });
        // A version cannot tell a topic from a namesake that has just been put in its place.
        let is_orphan = self.stored_topic(topic).is_none_or(|it| it.id != Some(delta.topic_id));
        for (index, epoch, znode) in delta.states {
            let partition = TopicPartition::new(topic.clone(), index);
            if is_orphan {
                self.history.note_stored(&partition, &znode.state, epoch);
            }
            self.check_state(&partition);
        }
        for index in delta.moves.into_keys() {
            self.forget_destroyed_records();
            self.check_within_replicas(&TopicPartition::new(topic.clone(), index));
        }
    }

    /// What is stored of all partitions, if `ops` must leave that as it is.
    pub(super) fn before_removal_of_deltas(&self, ops: &[Op]) -> Option<Vec<StoredPartition>> {
        let mut writes = ops.iter().filter(|op| !matches!(op, Op::Check { .. })).peekable();
        let is_removal = writes.peek().is_some()
            && writes.all(|op| matches!(op, Op::DeleteTree { path } if is_delta(path)));
        is_removal.then(|| self.stored_partitions())
    }

    pub(super) fn check_removal_of_deltas(&mut self, before: &[StoredPartition]) {
        self.coverage.reach(Path::DeltaRemoved);
        let after = self.stored_partitions();
        let is_excused = |partition: &TopicPartition| {
            self.history.is_tampered(partition)
                || self.history.written_across_rollback.contains(&partition.topic)
        };
        let mut pairs = before.iter().zip(&after);
        if let Some((was, is)) =
            pairs.find(|(was, is)| was != is && !is_excused(&is.replica.partition))
        {
            self.violated(format!("the removal of a delta has turned {was:?} into {is:?}"));
        }
    }
}
