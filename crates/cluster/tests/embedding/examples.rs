//! Each example checks its own outcome.

#![expect(dead_code, reason = "an example's `main` only sets the scene")]

#[path = "../../examples/custom_selection.rs"]
mod custom_selection;
#[path = "../../examples/job_sharder.rs"]
mod job_sharder;
#[path = "../../examples/key_value/main.rs"]
mod key_value;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use cluster::{
    BrokerId, Change, Cluster, Jobs, NewTopic, Node, NodeHandle, PartitionIndex, Records,
};
use dashmap::DashSet;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::support::{Lab, PATIENCE, TOPIC, join, soon};

/// Repeats `step` for each job that the node is given, with changes and permits in place of leases.
async fn take_leaderships<Work: Future<Output = ()> + Send>(
    mut node: Node,
    step: impl Fn(BrokerId, PartitionIndex) -> Work + Clone + Send + 'static,
) {
    while let Some(change) = node.next().await {
        let Change::Lead(offer) = change else { continue };
        let (id, job) = (node.handle().id(), offer.replica().partition.partition);
        let (leadership, step) = (offer.ready(0), step.clone());
        tokio::spawn(async move {
            while let Ok(permit) = leadership.wait_for_permit().await {
                let _ = timeout(permit.valid_for(), step(id, job)).await;
            }
        });
    }
}

/// Nodes that share jobs by their changes, with a step that notices if its job is running elsewhere.
struct Sharders {
    lab: Lab,
    in_use: Arc<DashSet<PartitionIndex>>,
    reports: mpsc::UnboundedSender<(BrokerId, PartitionIndex, bool)>,
    steps: mpsc::UnboundedReceiver<(BrokerId, PartitionIndex, bool)>,
}

impl Sharders {
    async fn new() -> Self {
        let (reports, steps) = mpsc::unbounded_channel();
        Self { lab: Lab::new().await, in_use: Arc::default(), reports, steps }
    }

    async fn start(&self, id: i32) -> NodeHandle {
        let node = join(self.lab.broker(id).records(Records::None)).await;
        let (handle, in_use, reports) =
            (node.handle().clone(), Arc::clone(&self.in_use), self.reports.clone());
        tokio::spawn(take_leaderships(node, move |node, job| {
            let (in_use, reports) = (Arc::clone(&in_use), reports.clone());
            async move {
                let _ = reports.send((node, job, in_use.insert(job)));
                tokio::time::sleep(Duration::from_millis(20)).await;
                in_use.remove(&job);
            }
        }));
        handle
    }

    /// Waits for a step of each of `jobs` jobs on the given nodes.
    async fn until_running(&mut self, jobs: usize, on: &[i32]) {
        let mut running = BTreeSet::new();
        while running.len() < jobs {
            let (node, job, was_alone) = soon(self.steps.recv()).await.unwrap();
            assert!(was_alone, "job {job} ran twice");
            running.extend(on.contains(&node.0).then_some(job));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_key_value_store_survives_its_leader() {
    soon(key_value::run("memory://")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_job_sharder_runs_each_job_on_the_node_that_stays() {
    let cluster = Cluster::connect("memory://").await.unwrap();
    let (starts, mut started) = mpsc::unbounded_channel();
    let mut nodes = Vec::new();
    for _ in 0..2 {
        let jobs = soon(Jobs::join(cluster.any_node().await.unwrap(), TOPIC, 6)).await.unwrap();
        nodes.push(jobs.handle().clone());
        let starts = starts.clone();
        tokio::spawn(job_sharder::take_jobs(jobs, move |node, job| {
            let _ = starts.send((node, job));
            std::future::pending()
        }));
    }

    assert!(nodes[0].leave(PATIENCE).await);
    let mut running = BTreeSet::new();
    while running.len() < 6 {
        let (node, job) = soon(started.recv()).await.unwrap();
        running.extend((node == nodes[1].id()).then_some(job));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_that_takes_changes_never_runs_a_job_twice() {
    let mut sharders = Sharders::new().await;
    let (_, _, leaver) = tokio::join!(sharders.start(1), sharders.start(2), sharders.start(3));
    let jobs = NewTopic::spread(TOPIC, 6, 3).config("exclusive.leadership.enable", true);
    sharders.lab.admin.create_topic(jobs).await.unwrap();
    sharders.until_running(6, &[1, 2, 3]).await;

    assert!(leaver.leave(PATIENCE).await);
    sharders.until_running(6, &[1, 2]).await;
}

#[tokio::test]
async fn a_service_that_takes_changes_keeps_a_job_while_its_isr_is_under_the_minimum() {
    let mut sharders = Sharders::new().await;
    let leader = sharders.start(1).await;
    let config = [("exclusive.leadership.enable", "true"), ("min.insync.replicas", "2")];
    sharders.lab.create([1, 2], &config).await;
    soon(leader.metadata_where(|it| it.partitions().any(|it| it.leader.is_some()))).await.unwrap();

    sharders.start(2).await;
    sharders.until_running(1, &[1]).await;
}

#[tokio::test]
async fn the_custom_selection_picks_the_leaders() {
    soon(custom_selection::run("memory://")).await.unwrap();
}
