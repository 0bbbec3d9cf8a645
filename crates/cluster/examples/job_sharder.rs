//! Shares jobs among three nodes so that no job ever runs in two places, and then one node leaves.
//!
//! `cargo run -p cluster --example job_sharder [STORE_URL]`

use std::time::Duration;

use anyhow::{Result, ensure};
use cluster::{BrokerId, Change, Cluster, NewTopic, Node, PartitionIndex};
use tokio::time::{sleep, timeout};

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or_else(|| "memory://".to_owned());
    let (cluster, mut nodes) = (Cluster::connect(&url).await?, Vec::new());
    for id in 1..=3 {
        let node = cluster.node(id).join().await?;
        node.handle().ready().await?;
        nodes.push(node.handle().clone());
        tokio::spawn(take_jobs(node, |node, job| {
            println!("job {job} runs on node {node}");
            sleep(Duration::from_secs(1))
        }));
    }
    let (admin, topic) = (cluster.admin().await?, format!("jobs-{}", std::process::id()));
    let jobs = NewTopic::spread(&topic, 6, 3).config("exclusive.leadership.enable", true);
    admin.create_topic(jobs).await?;

    sleep(Duration::from_secs(2)).await;
    ensure!(nodes[2].leave(Duration::from_mins(1)).await, "a job was not handed over");
    println!("node 3 has left");
    sleep(Duration::from_secs(2)).await;
    Ok(admin.delete_topic(&topic).await?)
}

/// Repeats `step`, which is work that epochs cannot fence, for each job that the node is given.
pub(crate) async fn take_jobs<Work: Future<Output = ()> + Send>(
    mut node: Node,
    step: impl Fn(BrokerId, PartitionIndex) -> Work + Clone + Send + 'static,
) {
    while let Some(change) = node.next().await {
        // A job holds no records, so there is nothing to follow, report or delete.
        let Change::Lead(offer) = change else { continue };
        let (id, job) = (node.handle().id(), offer.replica().partition.partition);
        let (leadership, step) = (offer.ready(0), step.clone());
        // The task's end drops the leadership, which is what lets the next node start.
        tokio::spawn(async move {
            while let Ok(permit) = leadership.wait_for_permit().await {
                let _ = timeout(permit.valid_for(), step(id, job)).await;
            }
        });
    }
}
