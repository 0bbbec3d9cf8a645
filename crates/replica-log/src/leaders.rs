//! Finding the leader that a request means.

use std::sync::{Arc, OnceLock};

use cluster::{ErrorCode, NodeHandle, ReplicaId};
use dashmap::DashMap;

use crate::leader::Leader;

/// The partitions that a node leads.
#[derive(Debug, Default)]
pub(crate) struct Leaders {
    /// Empty only while the node starts, as its port opens before there is a handle.
    node: OnceLock<NodeHandle>,
    by_replica: DashMap<ReplicaId, Arc<Leader>>,
}

impl Leaders {
    pub(crate) fn belong_to(&self, node: NodeHandle) {
        self.node.get_or_init(|| node);
    }

    /// Has requests reach `leader`, until the result is dropped.
    pub(crate) fn list<'a>(&'a self, leader: &'a Arc<Leader>) -> Listing<'a> {
        let id = leader.leadership().replica();
        self.by_replica.insert(id.clone(), Arc::clone(leader));
        Listing { leaders: self, id }
    }

    pub(crate) fn get(&self, id: &ReplicaId) -> Result<Arc<Leader>, ErrorCode> {
        let leader = self.by_replica.get(id).map(|leader| Arc::clone(&leader));
        leader.filter(|it| it.leadership().is_current()).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }

    /// The leader that a client means. A negative `epoch` says that it knows none.
    pub(crate) fn find(
        &self,
        topic: &str,
        partition: i32,
        epoch: i32,
    ) -> Result<Arc<Leader>, ErrorCode> {
        let metadata = self.node.get().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?.metadata();
        let info = metadata.topics.get(topic).and_then(|it| it.partition(partition.into()));
        let info = info.ok_or(if metadata.is_complete {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        } else {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        })?;
        let id = ReplicaId { topic_id: info.topic_id, partition: info.partition.clone() };
        let leader = self.get(&id)?;
        match leader.leadership().current_epoch().0 {
            current if epoch > current => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            current if (0..current).contains(&epoch) => Err(ErrorCode::FENCED_LEADER_EPOCH),
            _ => Ok(leader),
        }
    }
}

pub(crate) struct Listing<'a> {
    leaders: &'a Leaders,
    id: &'a ReplicaId,
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.leaders.by_replica.remove(self.id);
    }
}
