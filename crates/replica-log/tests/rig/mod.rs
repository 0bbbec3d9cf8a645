//! Nodes in one process, over a memory store, with real sockets and files.
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

use std::collections::BTreeMap;
use std::path::PathBuf;

use cluster::{Admin, Cluster, NewTopic, Node, NodeHandle, Records, Roles, Router, Settings};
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
    pub(crate) brokers: BTreeMap<i32, (NodeHandle, JoinHandle<Result<(), replica_log::Error>>)>,
    dir: TempDir,
}

pub(crate) async fn patiently<T>(what: &str, step: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, step).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

impl Rig {
    /// With hang detection and unclean election off, unless `overrides` say otherwise.
    pub(crate) async fn new(overrides: &[(&str, &str)]) -> Self {
        let mut settings = Settings::default();
        let base = [
            ("session.timeout.ms", "3000"),
            ("hang.detection.enable", "false"),
            ("unclean.leader.election.enable", "false"),
        ];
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

    pub(crate) fn controller(&self) -> &NodeHandle {
        self.controller.handle()
    }

    pub(crate) fn broker(&self, id: i32) -> &NodeHandle {
        &self.brokers[&id].0
    }

    pub(crate) fn folder(&self, id: i32) -> PathBuf {
        self.dir.path().join(id.to_string())
    }

    pub(crate) fn admin(&self) -> Admin {
        Admin::new([self.controller().endpoint().clone()])
    }

    pub(crate) async fn client(&self) -> Client {
        let router = Router::new([self.controller().endpoint().clone()]);
        Client::new(router.topic(TOPIC).await.unwrap()).with_timeout(PATIENCE)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.brokers.values().for_each(|(_, serving)| serving.abort());
    }
}
