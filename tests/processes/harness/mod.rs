//! Starts clusters, edits and reads their stores, and talks to their nodes.

mod clients;
mod cluster;
mod etcd;
mod invariants;
mod metadata;
mod program;
mod records;
mod store;
mod tree;
mod up;
mod waits;
mod zookeeper;

use std::fmt::Debug;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

pub(crate) use self::clients::{Clients, Plan};
pub(crate) use self::cluster::Cluster;
pub(crate) use self::records::{Producer, Record};
pub(crate) use self::store::Kind;
pub(crate) use self::tree::{Assignment, Tree};
pub(crate) use self::up::Up;

/// A node's id, as the store and the protocol spell it.
pub(crate) type Id = i32;

/// A topic's name and a partition's number.
pub(crate) type Partition<'a> = (&'a str, usize);

/// The leader of a partition that has none.
pub(crate) const NOBODY: Id = -1;

/// The partition that most tests are about.
pub(crate) const JOBS: Partition = ("jobs", 0);

/// Long enough that a busy machine expires no healthy session, and each kill costs this much.
const SESSION_TIMEOUT_MS: &str = "4000";

/// Runs each `fn(&mut Cluster) -> Result<()>` on etcd and on ZooKeeper.
macro_rules! on_real_stores {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::harness::{Cluster, Kind};

            #[test]
            fn etcd() {
                Cluster::run(Kind::Etcd, super::$test);
            }

            #[test]
            fn zookeeper() {
                Cluster::run(Kind::ZooKeeper, super::$test);
            }
        }
    )+};
}

/// Runs each `fn(&Up) -> Result<()>` on the memory store, on etcd and on ZooKeeper.
macro_rules! on_every_store {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::harness::{Kind, Up};

            #[test]
            fn memory() {
                Up::run(None, super::$test);
            }

            #[test]
            fn etcd() {
                Up::run(Some(Kind::Etcd), super::$test);
            }

            #[test]
            fn zookeeper() {
                Up::run(Some(Kind::ZooKeeper), super::$test);
            }
        }
    )+};
}

/// `assert_eq!` for a condition that is waited for.
pub(crate) fn same<A: PartialEq<B> + Debug, B: Debug>(found: &A, expected: &B) -> Result<()> {
    ensure!(found == expected, "found {found:?}, expected {expected:?}");
    Ok(())
}

pub(crate) fn sorted(ids: &[Id]) -> Vec<Id> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    ids
}

/// An election request or an ISR notice.
pub(crate) fn partition_list(partitions: &[Partition]) -> Value {
    let entry = |&(topic, partition): &Partition| json!({"topic": topic, "partition": partition});
    json!({"version": 1, "partitions": partitions.iter().map(entry).collect::<Value>()})
}

/// A reassignment request or a plan file.
pub(crate) fn move_list(moves: &[(Partition, &[Id])]) -> Value {
    let entries = moves.iter().map(|((topic, partition), replicas)| {
        json!({"topic": topic, "partition": partition, "replicas": replicas})
    });
    json!({"version": 1, "partitions": entries.collect::<Value>()})
}

/// Drives the two clients that are asynchronous.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime")
});
