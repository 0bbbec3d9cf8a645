//! Shares jobs among three nodes so that no job ever runs in two places, and then one node leaves.
//!
//! `cargo run -p cluster --example job_sharder [STORE_URL]`

use std::time::Duration;

use anyhow::{Result, ensure};
use cluster::{BrokerId, Cluster, Jobs, PartitionIndex};
use tokio::time::sleep;

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).unwrap_or_else(|| "memory://".to_owned());
    let (cluster, mut nodes) = (Cluster::connect(&url).await?, Vec::new());
    let topic = format!("jobs-{}", std::process::id());
    for _ in 0..3 {
        let jobs = Jobs::join(cluster.any_node().await?, &topic, 6).await?;
        nodes.push(jobs.handle().clone());
        tokio::spawn(take_jobs(jobs, |node, job| async move {
            loop {
                println!("job {job} runs on node {node}");
                sleep(Duration::from_secs(1)).await;
            }
        }));
    }

    sleep(Duration::from_secs(3)).await;
    ensure!(nodes[2].leave(Duration::from_mins(1)).await, "a job was not handed over");
    println!("node {} has left", nodes[2].id());
    sleep(Duration::from_secs(2)).await;
    Ok(cluster.admin().await?.delete_topic(&topic).await?)
}

/// Runs `work` for each job that the node is given, for as long as the job is surely its own.
pub(crate) async fn take_jobs<Work: Future<Output = ()> + Send + 'static>(
    mut jobs: Jobs,
    work: impl Fn(BrokerId, PartitionIndex) -> Work,
) {
    while let Some(lease) = jobs.next().await {
        let work = work(jobs.handle().id(), lease.shard());
        tokio::spawn(lease.run(work));
    }
}
