use std::sync::Arc;

use arc_swap::ArcSwap;
use replica_fsm::{PartitionIndex, TopicId, TopicName};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::debug;
use wire::Transport;

use super::board::PollError;
use super::murmur2;
use super::table::{Route, Table};
use super::tracker::Tracker;

/// One topic's leaders, in a local cache that a background task keeps fresh.
///
/// Look-ups take no lock, and allocate nothing after a thread's first. While no node can be reached
/// the last known routes stay. For one topic id, a partition's leader epoch never falls.
///
/// Clones share the cache and the task, which ends when the last is dropped.
#[derive(Clone, Debug)]
pub struct Routes {
    topic: TopicName,
    table: Arc<ArcSwap<Table>>,
    changes: watch::Receiver<()>,
    transport: Transport,
    /// Dropping the set aborts its one task.
    _task: Arc<JoinSet<()>>,
}

impl Routes {
    pub(super) fn spawn(topic: TopicName, mut tracker: Tracker, transport: Transport) -> Self {
        let table = Arc::new(ArcSwap::from_pointee(tracker.table()));
        let (announce, changes) = watch::channel(());
        let (shared, mut task) = (Arc::clone(&table), JoinSet::new());
        task.spawn(async move {
            loop {
                match tracker.refresh().await {
                    Ok(()) | Err(PollError::AllTaken) => {}
                    Err(cause) => debug!(%cause, "asking another node for routes"),
                }
                if let Some(changed) = tracker.table_unless(&shared.load()) {
                    shared.store(Arc::new(changed));
                    announce.send_replace(());
                }
            }
        });
        Self { topic, table, changes, transport, _task: Arc::new(task) }
    }

    /// Where `partition` is led; `None` if it has no live leader, or does not exist.
    pub fn route(&self, partition: impl Into<PartitionIndex>) -> Option<Route> {
        self.table.load().route(partition.into())
    }

    /// The partition for `key`, as Kafka's Java producer picks it. It changes as the topic grows.
    pub fn partition_for(&self, key: &[u8]) -> PartitionIndex {
        let count = i32::try_from(self.partitions()).unwrap_or(i32::MAX).max(1);
        PartitionIndex((murmur2::hash(key).cast_signed() & i32::MAX) % count)
    }

    /// How many partitions the topic has, or had last.
    pub fn partitions(&self) -> usize {
        self.table.load().partitions()
    }

    /// How its router connects, which is how to reach a leader in Kafka's protocol.
    pub fn transport(&self) -> &Transport {
        &self.transport
    }

    /// The topic's name.
    pub fn topic(&self) -> &TopicName {
        &self.topic
    }

    /// The topic's id; `None` while it is deleted. A new topic of the same name is followed too.
    pub fn topic_id(&self) -> Option<TopicId> {
        self.table.load().topic_id()
    }

    /// Waits until the routes have changed since this handle last waited, so no change is missed.
    ///
    /// Cancelling this is harmless.
    pub async fn changed(&mut self) {
        if self.changes.changed().await.is_err() {
            // The task's runtime has shut down, so nothing will change again.
            std::future::pending::<()>().await;
        }
    }
}
