//! A replicated log that Kafka's clients can use: the reference data plane for [`cluster`].
//!
//! **Invariant:** nothing is acknowledged, served or reported before it is synced. So a crash loses
//! nothing that anyone was told of, and a node that finds any other damage says so when it joins.
//!
//! It uses `cluster`'s public API alone. Consumer groups, transactions, idempotent producers,
//! retention and compaction are left out.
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

mod batch;
mod client;
mod error;
mod fetcher;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod leader;
mod leaders;
mod node;
mod record;
mod replica;
mod service;
mod storage;
mod tags;

pub use crate::client::{Client, ProduceError, ReadError};
pub use crate::error::Error;
pub use crate::node::{ReplicaLog, Running};
pub use crate::record::Record;
