//! Ids for nodes that bring none.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cluster::testing::TestCluster;
use cluster::{BrokerId, Cluster, Error, Jobs, JoinRefusal, Store, StoreError};
use coord_api::{Op, Session};
use coord_memory::MemoryStore;
use futures_util::future::join_all;
use tokio::time::Instant;
use znodes::Key;

use crate::fleet::{PATIENCE, soon};

async fn commit(net: &TestCluster, op: Op) {
    net.client().store().connect(PATIENCE).await.unwrap().commit(&[op]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_that_start_at_once_get_an_id_each() {
    let net = TestCluster::new();
    let claim = |_| {
        let cluster = net.client();
        tokio::spawn(async move { cluster.any_node().await.unwrap().id().0 })
    };
    let ids = soon(join_all((0..200).map(claim))).await;
    assert_eq!(ids.into_iter().flatten().collect::<BTreeSet<_>>(), (1001..=1200).collect());
}

#[tokio::test(start_paused = true)]
async fn ids_in_use_are_passed_over_though_the_counter_is_lost() {
    let net = TestCluster::new();
    let _given = soon(net.client().any_node().await.unwrap().join()).await.unwrap();
    let _chosen = soon(net.node(1002).join()).await.unwrap();
    commit(&net, Op::create(Key::Session(BrokerId(1003), coord_api::SessionId(7)).path(), ""))
        .await;
    commit(&net, Op::DeleteTree { path: Key::LastNodeId.path() }).await;
    assert_eq!(net.client().any_node().await.unwrap().id(), BrokerId(1004));
}

#[tokio::test(start_paused = true)]
async fn a_counter_that_cannot_go_on_is_named() {
    for content in ["", "many", "2147483647"] {
        let net = TestCluster::new();
        commit(&net, Op::create(Key::LastNodeId.path(), content)).await;
        let error = net.client().any_node().await.unwrap_err();
        assert!(matches!(error, Error::Refused(JoinRefusal::NoFreeId(_))), "{error}");
        assert!(error.to_string().contains("/regent/last_node_id"), "{error}");
    }
}

/// Cannot be reached at first, and then ends its sessions at once for a while.
#[derive(Debug)]
struct LateStore(MemoryStore, Instant);

#[async_trait::async_trait]
impl Store for LateStore {
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        let age = self.1.elapsed().as_secs();
        if age < 30 {
            return Err(StoreError::Unavailable("it has yet to start".to_owned()));
        }
        let session = self.0.connect(timeout).await?;
        if age < 60 {
            self.0.expire(session.id());
        }
        Ok(session)
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_comes_once_the_store_does() {
    let cluster = Cluster::over(Arc::new(LateStore(MemoryStore::new(), Instant::now())));
    assert_eq!(soon(cluster.any_node()).await.unwrap().id(), BrokerId(1001));
}

/// Turns the first two read-only sessions away.
#[derive(Debug, Default)]
struct BusyStore(MemoryStore, AtomicUsize);

#[async_trait::async_trait]
impl Store for BusyStore {
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        self.0.connect(timeout).await
    }

    async fn connect_read_only(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        if self.1.fetch_add(1, Ordering::Relaxed) < 2 {
            return Err(StoreError::Unavailable("it has too many connections".to_owned()));
        }
        self.0.connect(timeout).await
    }
}

#[tokio::test]
async fn joining_outlasts_a_store_that_fails_while_the_topic_is_checked() {
    let node = Cluster::over(Arc::new(BusyStore::default())).any_node().await.unwrap();
    let mut jobs = soon(Jobs::join(node, "jobs", 1)).await.unwrap();
    assert_eq!(soon(jobs.next()).await.unwrap().shard().0, 0);
}
