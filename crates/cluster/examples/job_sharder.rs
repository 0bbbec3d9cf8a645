//! Shares jobs among three nodes so that no job ever runs in two places, and then one node leaves.
//!
//! `cargo run -p cluster --example job_sharder [STORE_URL]`

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cluster::{BrokerId, Change, Cluster, Leadership, NewTopic, Node, PartitionIndex};
use dashmap::DashMap;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{sleep, timeout};

/// Stands in for what epochs cannot fence: one machine for each job, with room for one user.
type Machines = Arc<DashMap<PartitionIndex, Arc<Mutex<()>>>>;
type Reports = mpsc::UnboundedSender<Result<(PartitionIndex, BrokerId)>>;

const JOBS: u8 = 6;

#[tokio::main]
async fn main() -> Result<()> {
    run(std::env::args().nth(1).as_deref().unwrap_or("memory://")).await
}

pub(crate) async fn run(url: &str) -> Result<()> {
    let (cluster, machines) = (Cluster::connect(url).await?, Machines::default());
    let (reports, mut steps) = mpsc::unbounded_channel();
    let mut nodes = Vec::new();
    for id in 1..=3 {
        let node = cluster.node(id).join().await?;
        node.handle().ready().await?;
        nodes.push(node.handle().clone());
        tokio::spawn(take_jobs(node, Arc::clone(&machines), reports.clone()));
    }
    let (admin, topic) = (cluster.admin().await?, format!("jobs-{}", std::process::id()));
    let jobs = NewTopic::spread(&topic, JOBS.into(), 3).config("exclusive.leadership.enable", true);
    admin.create_topic(jobs).await?;

    // Each round waits for a step of every job on a node that is still there.
    for leaver in [None, nodes.pop()] {
        if let Some(node) = &leaver {
            ensure!(node.leave(Duration::from_mins(1)).await, "a job was not handed over");
        }
        let mut running = BTreeSet::new();
        while running.len() < JOBS.into() {
            let (job, node) = steps.recv().await.context("every node has stopped")??;
            if leaver.as_ref().is_none_or(|left| left.id() != node) && running.insert(job) {
                println!("job {job} runs on node {node}");
            }
        }
    }
    Ok(admin.delete_topic(&topic).await?)
}

/// A job holds no records, so there is nothing to follow, report or delete.
async fn take_jobs(mut node: Node, machines: Machines, reports: Reports) {
    while let Some(change) = node.next().await {
        if let Change::Lead(offer) = change {
            let machine =
                Arc::clone(&machines.entry(offer.replica().partition.partition).or_default());
            tokio::spawn(work(node.handle().id(), offer.ready(0), machine, reports.clone()));
        }
    }
}

/// Returning drops the leadership, which is what lets the next node start.
async fn work(node: BrokerId, leadership: Leadership, machine: Arc<Mutex<()>>, reports: Reports) {
    let job = leadership.replica().partition.partition;
    while let Ok(permit) = leadership.permit() {
        let step = async {
            let _in_use = machine.try_lock().with_context(|| format!("job {job} ran twice"))?;
            sleep(Duration::from_millis(20)).await;
            Ok((job, node))
        };
        if let Ok(outcome) = timeout(permit.valid_for(), step).await {
            let _ = reports.send(outcome);
        }
    }
}
