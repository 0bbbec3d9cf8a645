//! Starts clusters, edits and reads their stores, and talks to their nodes.
//!
//! The tests in `processes/` and `kafka/` and the campaign in `faults/` are built on this.
//!
//! **Invariant:** the store is read by means that owe nothing to Regent's own code.

#![expect(
    missing_docs,
    missing_debug_implementations,
    clippy::missing_panics_doc,
    reason = "it is public only to the tests"
)]

mod batches;
mod clients;
mod cluster;
mod disks;
mod etcd;
pub mod invariants;
mod losses;
mod metadata;
mod postgres;
mod preload;
mod program;
mod records;
mod rollback;
mod scrape;
mod server;
mod slow_link;
mod standbys;
mod store;
mod tree;
mod up;
mod waits;
mod zookeeper;

use std::fmt::Debug;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use test_servers::PATIENCE;
use tokio::runtime::{Builder, Runtime};
use wire::{Connection, Request};

pub use batches::Batch;
pub use clients::{Clients, Plan};
pub use cluster::Cluster;
pub use disks::{FillableNode, FolderCopy};
pub use etcd::{Prefix, Revision};
pub use losses::BYSTANDER;
pub use metadata::{Metadata, Roles};
pub use postgres::Rows;
pub use preload::{Firewall, SyncFailure, SyncStall, packet_loss};
pub use program::{build_library, regent, regent_up};
pub use records::{Producer, Record};
pub use rollback::{Snapshot, copy_folder};
pub use scrape::Scrape;
pub use server::Server;
pub use slow_link::SlowLink;
pub use store::{Kind, Store};
pub use tree::{Assignment, State, Tree, UncleanElection, Znode};
pub use up::Up;

/// A node's id, as the store and the protocol spell it.
pub type Id = i32;

/// A topic's name and a partition's number.
pub type Partition<'a> = (&'a str, usize);

/// The leader of a partition that has none.
pub const NOBODY: Id = -1;

/// The partition that most tests are about.
pub const JOBS: Partition = ("jobs", 0);

/// Long enough that a busy machine expires no healthy session, and each kill costs this much.
const SESSION_TIMEOUT_MS: &str = "4000";

/// For a test that is not about hangs, so that a busy machine demotes no node.
pub const SLOW_HANG_DETECTION: [(&str, &str); 2] =
    [("hang.detection.timeout.ms", "60000"), ("hang.detection.stall.timeout.ms", "60000")];

/// `assert_eq!` for a condition that is waited for.
pub fn same<A: PartialEq<B> + Debug, B: Debug>(found: &A, expected: &B) -> Result<()> {
    ensure!(found == expected, "found {found:?}, expected {expected:?}");
    Ok(())
}

pub fn sorted(ids: &[Id]) -> Vec<Id> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    ids
}

/// An election request or an ISR notice.
pub fn partition_list(partitions: &[Partition]) -> Value {
    let entry = |&(topic, partition): &Partition| json!({"topic": topic, "partition": partition});
    json!({"version": 1, "partitions": partitions.iter().map(entry).collect::<Value>()})
}

/// A reassignment request or a plan file.
pub fn move_list(moves: &[(Partition, &[Id])]) -> Value {
    let entries = moves.iter().map(|((topic, partition), replicas)| {
        json!({"topic": topic, "partition": partition, "replicas": replicas})
    });
    json!({"version": 1, "partitions": entries.collect::<Value>()})
}

/// Sends one request to the very node at `address`, in the best version that it offers.
pub fn call<R: Request>(address: &str, request: &R) -> Result<R::Response> {
    RUNTIME.block_on(async {
        let mut connection = Connection::open(address, "tests", PATIENCE).await?;
        let version = connection.best_version::<R>().await?;
        Ok(connection.call(request, version).await?)
    })
}

/// Drives the clients that are asynchronous.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime")
});
