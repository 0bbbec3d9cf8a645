//! A durable, sharded, replicated service from a state machine.
//!
//! **Invariant:** nothing is acknowledged before every in-sync replica has synced it, and a node
//! that finds any damage to its files says so when it joins. Each command is applied once, in the
//! same order on every replica. This crate does the I/O; `replication-core` decides what is copied.
//!
//! ```
//! use std::collections::BTreeMap;
//!
//! use cluster::{Cluster, NewTopic};
//! use replication::{Client, Failure, Offset, Replicated, Snapshot, Source, StateMachine};
//!
//! struct Counters(BTreeMap<String, u64>);
//!
//! impl StateMachine for Counters {
//!     type Command = (String, u64);
//!     type Reply = u64;
//!     type Query = String;
//!     type Answer = u64;
//!
//!     fn apply(&mut self, (name, amount): (String, u64), _: Offset) -> Result<u64, Failure> {
//!         let count = self.0.entry(name).or_default();
//!         *count = count.saturating_add(amount);
//!         Ok(*count)
//!     }
//!
//!     fn query(&self, name: String) -> Result<u64, Failure> {
//!         Ok(self.0.get(&name).copied().unwrap_or(0))
//!     }
//!
//!     fn snapshot(&self) -> Result<Snapshot, Failure> {
//!         Ok(Snapshot::of(self.0.clone()))
//!     }
//!
//!     fn restore(from: Source<'_>) -> Result<Self, Failure> {
//!         from.value().map(Self)
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Failure> {
//! # let folder = tempfile::tempdir()?;
//! let cluster = Cluster::connect("memory://").await?;
//! let _node = Replicated::<Counters>::open(&folder, cluster.node(1), "counters").await?;
//! cluster.admin().await?.create_topic(NewTopic::spread("counters", 4, 1).keyed()).await?;
//!
//! let client = Client::<Counters>::connect(&cluster, "counters").await?;
//! assert_eq!(client.propose("visits", &("visits".into(), 2)).await?, 2);
//! assert_eq!(client.read("visits", &"visits".into()).await?, 2);
//! # Ok(()) }
//! ```
//!
//! The module [`log`] has the replicated logs underneath. The feature `testing` brings a whole
//! cluster in one process.

mod batch;
mod calls;
mod client;
mod driver;
mod encoding;
mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
pub mod log;
mod machine;
mod record;
mod storage;
#[cfg(feature = "testing")]
pub mod testing;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cluster::Offset;
use cluster::{PartitionIndex, ReplicaId, TopicId};

pub use crate::client::{CallError, Client};
pub use crate::error::Error;
pub use crate::machine::{Failure, Options, Replicated, Snapshot, Source, StateMachine};

/// A replica's id, less its topic's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ShardId {
    pub(crate) topic_id: TopicId,
    pub(crate) partition: PartitionIndex,
}

impl From<&ReplicaId> for ShardId {
    fn from(id: &ReplicaId) -> Self {
        Self { topic_id: id.topic_id, partition: id.partition.partition }
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
