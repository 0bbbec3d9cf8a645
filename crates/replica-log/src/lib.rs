//! A replicated log that Kafka's clients can use: Produce and Fetch, on [`replication`]'s logs.
//!
//! **Invariant:** nothing is acknowledged before it is synced, and no consumer is shown a record
//! before it is committed.
//!
//! Consumer groups, transactions and compaction are left out.
//!
//! ```
//! use cluster::{Cluster, NewTopic, Offset};
//! use replica_log::{Client, ReplicaLog};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let cluster = Cluster::connect("memory://").await?;
//! let running = ReplicaLog::open(folder.path())?.start(cluster.node(1))?;
//! let node = running.handle().clone();
//! let serving = tokio::spawn(running.serve());
//! node.ready().await?;
//!
//! cluster.admin().await?.create_topic(NewTopic::new("orders")).await?;
//! let mut client = Client::new(cluster.router().await?.topic("orders").await?);
//! assert_eq!(client.produce(0, &["tea", "milk"]).await?, Offset(0));
//! assert_eq!(client.read(0, 1).await?[0].value.as_deref(), Some(&b"milk"[..]));
//!
//! node.leave(std::time::Duration::from_secs(30)).await;
//! serving.await??;
//! # Ok(()) }
//! ```

mod client;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod leaders;
mod node;
mod produced;
mod retention;
mod service;

pub use replication::Error;

pub use crate::client::{Client, ProduceError, ReadError, Record};
pub use crate::node::{ReplicaLog, Running};
