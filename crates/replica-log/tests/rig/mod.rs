//! Nodes in one process, over a memory store, with real sockets and files.
#![allow(dead_code, reason = "each test program uses a part")]
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use cluster::wire::{Connection, Request};
use cluster::{
    Admin, Cluster, NewTopic, Node, NodeHandle, PartitionInfo, Records, Roles, Router, Settings,
};
use replica_log::{Client, ReplicaLog};
use tempfile::TempDir;
use test_servers::PATIENCE;
use tokio::task::JoinHandle;

pub(crate) const TOPIC: &str = "orders";

/// A controller that holds nothing, and brokers that come and go.
pub(crate) struct Rig {
    pub(crate) cluster: Cluster,
    pub(crate) segment_bytes: u64,
    settings: Settings,
    controller: Node,
    brokers: BTreeMap<i32, (NodeHandle, JoinHandle<Result<(), replica_log::Error>>)>,
    dir: TempDir,
}

pub(crate) async fn patiently<T>(what: &str, step: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, step).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

impl Rig {
    /// With unclean election off, unless `overrides` say otherwise.
    pub(crate) async fn new(overrides: &[(&str, &str)]) -> Self {
        let mut settings = Settings::default();
        let base = [("session.timeout.ms", "3000"), ("unclean.leader.election.enable", "false")];
        for (name, value) in base.iter().chain(overrides) {
            settings.set(name, value).unwrap();
        }
        let cluster = Cluster::connect("memory://").await.unwrap();
        let builder = cluster.node(0).roles(Roles::Controller).settings(settings.clone());
        let controller = builder.start().unwrap();
        patiently("the controller", controller.handle().ready()).await.unwrap();
        let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Self { cluster, segment_bytes: 4096, settings, controller, brokers: BTreeMap::new(), dir }
    }

    /// With brokers 1 to `count`, and one partition on all of them that broker 1 leads.
    pub(crate) async fn with_topic(count: i32, overrides: &[(&str, &str)]) -> Self {
        Self::new(overrides).await.add_topic(count).await
    }

    pub(crate) async fn add_topic(mut self, count: i32) -> Self {
        for id in 1..=count {
            self.start(id).await;
        }
        self.admin().create_topic(NewTopic::explicit(TOPIC, [1..=count])).await.unwrap();
        self
    }

    /// Starts a broker, and returns what it said of its records.
    pub(crate) async fn start(&mut self, id: i32) -> Records {
        let log = ReplicaLog::open(self.folder(id)).unwrap().with_segment_bytes(self.segment_bytes);
        let records = log.records();
        let builder = self.cluster.node(id).roles(Roles::Broker).settings(self.settings.clone());
        let running = log.start(builder).unwrap();
        self.brokers.insert(id, (running.handle().clone(), tokio::spawn(running.serve())));
        patiently("a broker", self.broker(id).ready()).await.unwrap();
        records
    }

    /// Drops a broker, whose session is left to run out.
    pub(crate) async fn kill(&mut self, id: i32) {
        let (_, serving) = self.brokers.remove(&id).unwrap();
        serving.abort();
        assert!(serving.await.unwrap_err().is_cancelled());
    }

    /// Kills a broker, and waits until the controller has noticed.
    pub(crate) async fn crash(&mut self, id: i32) {
        self.kill(id).await;
        let gone = self.controller().metadata_where(|it| it.node(id.into()).is_none());
        patiently("a session to end", gone).await.unwrap();
    }

    pub(crate) fn controller(&self) -> &NodeHandle {
        self.controller.handle()
    }

    pub(crate) fn broker(&self, id: i32) -> &NodeHandle {
        &self.brokers[&id].0
    }

    pub(crate) fn folder(&self, id: i32) -> PathBuf {
        self.dir.path().join(id.to_string())
    }

    pub(crate) fn replica_folders(&self, id: i32) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder(id)).unwrap().map(|entry| entry.unwrap().path());
        entries.filter(|path| path.is_dir()).collect()
    }

    pub(crate) fn admin(&self) -> Admin {
        Admin::new([self.controller().endpoint().clone()])
    }

    pub(crate) async fn client(&self) -> Client {
        let router = Router::new([self.controller().endpoint().clone()]);
        Client::new(router.topic(TOPIC).await.unwrap()).with_timeout(PATIENCE)
    }

    pub(crate) async fn produce(&self, values: &[&str]) -> i64 {
        self.client().await.produce(0, values).await.unwrap().0
    }

    /// The committed values of partition 0, each at the index of its offset.
    pub(crate) async fn values(&self) -> Vec<String> {
        let records = self.client().await.read(0, 0).await.unwrap();
        assert!(records.iter().zip(0..).all(|(record, nth)| record.offset.0 == nth));
        records.into_iter().map(|it| String::from_utf8(it.value.unwrap().into()).unwrap()).collect()
    }

    /// Waits until the controller and every broker see partition 0 pass `test`.
    pub(crate) async fn until(&self, test: impl Fn(&PartitionInfo) -> bool) -> PartitionInfo {
        let mut seen = None;
        for node in self.brokers.values().map(|(node, _)| node).chain([self.controller()]) {
            let passed = node.metadata_where(|metadata| {
                seen = metadata.partitions().next().cloned();
                seen.as_ref().is_some_and(&test)
            });
            let outcome = tokio::time::timeout(PATIENCE, passed).await;
            assert!(matches!(outcome, Ok(Ok(_))), "node {} is stuck at {seen:?}", node.id());
        }
        seen.unwrap()
    }

    pub(crate) async fn until_isr(&self, size: usize) -> PartitionInfo {
        self.until(|it| it.leader.is_some() && it.isr.len() == size).await
    }

    pub(crate) async fn connect(&self, id: i32) -> Connection {
        Connection::open(&self.broker(id).endpoint().to_string(), "test", PATIENCE).await.unwrap()
    }

    pub(crate) async fn call<R: Request>(&self, id: i32, request: &R) -> R::Response {
        let mut connection = self.connect(id).await;
        let version = connection.best_version::<R>().await.unwrap();
        connection.call(request, version).await.unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.brokers.values().for_each(|(_, serving)| serving.abort());
    }
}
