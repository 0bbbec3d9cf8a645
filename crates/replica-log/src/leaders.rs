//! Finding the leader that a request means.

use cluster::{ErrorCode, LogSettings, ReplicaId};
use replication::log::{Leader, ReadError, Replicas};

#[derive(Debug)]
pub(crate) struct Leaders(pub(crate) Replicas);

impl Leaders {
    /// The leader that a client means, and its topic's settings. A negative `epoch` says that the
    /// client knows none.
    pub(crate) fn find(
        &self,
        topic: &str,
        partition: i32,
        epoch: i32,
    ) -> Result<(Leader, LogSettings), ErrorCode> {
        let metadata = self.0.node().metadata();
        let info = metadata.topics.get(topic).and_then(|it| it.partition(partition.into()));
        let info = info.ok_or(if metadata.is_complete {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        } else {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        })?;
        let id = ReplicaId { topic_id: info.topic_id, partition: info.partition.clone() };
        let leader = self.0.leader(&id).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        match leader.leadership().current_epoch().0 {
            current if epoch > current => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            current if (0..current).contains(&epoch) => Err(ErrorCode::FENCED_LEADER_EPOCH),
            _ => Ok((leader, info.log_settings())),
        }
    }
}

pub(crate) fn read_error(error: ReadError) -> ErrorCode {
    match error {
        ReadError::NotLeader => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ReadError::Disk => ErrorCode::KAFKA_STORAGE_ERROR,
    }
}
