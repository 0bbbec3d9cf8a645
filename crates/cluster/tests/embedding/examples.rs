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

use cluster::{BrokerId, NewTopic, NodeHandle, PartitionIndex, Records};
use dashmap::DashSet;
use tokio::sync::mpsc;

use crate::support::{Lab, PATIENCE, TOPIC, join, soon};

/// Nodes that run the job sharder, with a step that notices if its job is running elsewhere.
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
        tokio::spawn(job_sharder::take_jobs(node, move |node, job| {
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
async fn the_job_sharder_never_runs_a_job_twice() {
    let mut sharders = Sharders::new().await;
    let (_, _, leaver) = tokio::join!(sharders.start(1), sharders.start(2), sharders.start(3));
    let jobs = NewTopic::spread(TOPIC, 6, 3).config("exclusive.leadership.enable", true);
    sharders.lab.admin.create_topic(jobs).await.unwrap();
    sharders.until_running(6, &[1, 2, 3]).await;

    assert!(leaver.leave(PATIENCE).await);
    sharders.until_running(6, &[1, 2]).await;
}

#[tokio::test]
async fn the_job_sharder_keeps_a_job_while_its_isr_is_under_the_minimum() {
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
