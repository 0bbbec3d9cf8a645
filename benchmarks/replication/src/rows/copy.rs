//! What it costs to copy a large shard to a new node.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cluster::{Assignment, BrokerId, NewTopic, PartitionInfo};
use replication::Client;

use crate::load::{Call, Figures, Load, Service};
use crate::regent::{Cluster, Command, Heavy, RESTORED, Role, STEP_MIB, TOPIC, key_of_each, until};
use crate::report::Report;
use crate::table::Put;
use crate::{Plan, usage};

/// The first is the large shard. Both ends of its copy lead some of the others, and follow some.
const SHARDS: [[i32; 3]; 5] = [[1, 2, 3], [1, 2, 3], [2, 3, 4], [3, 4, 1], [4, 1, 2]];
const MOVED_TO: [i32; 3] = [1, 2, 4];
const WRITERS: usize = 4;
const MIB: f64 = 1024.0 * 1024.0;

/// Memory counts as independent of the size if it grows by less than this share of it.
const TOLERATED_SHARE: f64 = 1.0 / 32.0;

/// In steps that stay under any limit on a command, until the log is longer than the 16 MiB after
/// which a snapshot is due.
const PADDING_BYTES: usize = 128 << 10;
const PADDING_STEPS: usize = 136;

struct Outcome {
    /// The peak resident bytes of the sender and of the receiver.
    peaks: [f64; 2],
    before: Figures,
    during: Figures,
}

pub(super) async fn measure(plan: Plan, report: &mut Report) -> Result<()> {
    let sizes = [plan.copy_mib / 8, plan.copy_mib].map(|size| size.next_multiple_of(STEP_MIB));
    let (small, large) = (copy(sizes[0], plan).await?, copy(sizes[1], plan).await?);

    let tolerated = f64::from(sizes[1] - sizes[0]) * TOLERATED_SHARE;
    for (end, name) in ["sender", "receiver"].into_iter().enumerate() {
        let (less, more) = (small.peaks[end] / MIB, large.peaks[end] / MIB);
        let figures = format!(
            "{less:.1} MiB at {} MiB, {more:.1} MiB at {} MiB (target: under {tolerated:.0} MiB more)",
            sizes[0], sizes[1]
        );
        report.judge(format!("copy, {name}'s peak memory"), more - less < tolerated, figures);
    }
    let (before, during) = (large.before.p99, large.during.p99);
    let ratio = during.div_duration_f64(before);
    let figures = format!("{before:.2?}, then {during:.2?}: {ratio:.2} times (target: at most 2)");
    report.judge("copy, other shards' p99", ratio <= 2.0, figures);
    Ok(())
}

async fn copy(mebibytes: u32, plan: Plan) -> Result<Outcome> {
    let cluster = Cluster::start(4, Role::HeavyTables).await?;
    let client = cluster.create::<Heavy>(NewTopic::explicit(TOPIC, SHARDS)).await?;
    let shard = large_shard(&cluster).await?;
    fill(&cluster, &client, &shard, mebibytes).await?;

    let is_elsewhere = |key: &str| client.shard_for(key.as_bytes()) != shard.partition.partition;
    let load = Load::start(&client, Call::Write, WRITERS, is_elsewhere).await;
    let calm = Instant::now();
    tokio::time::sleep(plan.window()).await;

    let (sender, receiver) = (&cluster.nodes[0], &cluster.nodes[3]);
    usage::forget_peak(sender)?;
    usage::forget_peak(receiver)?;
    let began = Instant::now();
    let target = Assignment::new(MOVED_TO.map(BrokerId))?;
    for outcome in cluster.admin.reassign([(shard.partition.clone(), target)]).await?.into_values()
    {
        outcome?;
    }
    // Only a snapshot makes it print that. Replaying the few commands would be no copy.
    let restored = format!("{RESTORED} {mebibytes}\n");
    let arrival = until("the snapshot to arrive", async || Ok(receiver.log().contains(&restored)));
    arrival.await.with_context(|| receiver.log_tail())?;
    let is_moved =
        async || Ok(large_shard(&cluster).await?.assignment.replicas() == MOVED_TO.map(BrokerId));
    until("the move to end", is_moved).await?;
    let ended = Instant::now();
    let peaks = [usage::peak_bytes(sender)?, usage::peak_bytes(receiver)?];

    let timings = load.stop().await?;
    cluster.check_whole().await?;
    ensure!(large_shard(&cluster).await?.leader == shard.leader, "the sender has changed");
    let (before, during) = (timings.between(calm, began)?, timings.between(began, ended)?);
    eprintln!("copy: {mebibytes} MiB in {:.2?}; before: {before}; during: {during}", ended - began);
    Ok(Outcome { peaks, before, during })
}

async fn large_shard(cluster: &Cluster) -> Result<PartitionInfo> {
    cluster.admin.metadata().await?.partitions().next().cloned().context("the topic is gone")
}

/// Returns once every replica has a snapshot of that size, so that none is written later.
async fn fill(
    cluster: &Cluster,
    client: &Client<Heavy>,
    shard: &PartitionInfo,
    mebibytes: u32,
) -> Result<()> {
    let key = key_of_each(client, SHARDS.len()).swap_remove(0);
    // Only the second snapshot deletes the start of the log, which a new replica would replay.
    for size in [0, mebibytes] {
        for _ in 0..size / STEP_MIB {
            client.propose(key.as_bytes(), &Command::Grow).await?;
        }
        for _ in 0..PADDING_STEPS {
            client.put(Put { key: key.clone(), value: "-".repeat(PADDING_BYTES) }).await?;
        }
        let has_snapshot = |node| cluster.snapshot_bytes(node, shard) > u64::from(size) << 20;
        let all_have_one = async || Ok(SHARDS[0].into_iter().all(has_snapshot));
        until("every replica's snapshot", all_have_one).await?;
    }
    Ok(())
}
