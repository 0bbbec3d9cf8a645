//! What a node spends on shards that nobody calls.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cluster::NewTopic;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::load::Service;
use crate::regent::{Cluster, Role, TOPIC, key_of_each, until};
use crate::report::Report;
use crate::table::{Put, Table};
use crate::{Plan, usage};

const CALLS_AT_ONCE: usize = 256;

/// Work that the last call left behind is not the cost of being idle.
const QUIET_FIRST: Duration = Duration::from_secs(2);
/// A leader checks its followers' lag this often.
const SLOWEST_TIMER: Duration = Duration::from_secs(15);

pub(super) async fn measure(plan: Plan, report: &mut Report) -> Result<()> {
    let shards = plan.idle_shards;
    let cluster = Cluster::start(3, Role::Tables).await?;
    let empty = spending(&cluster, plan.window()).await?;

    let began = Instant::now();
    let client = cluster.create::<Table>(NewTopic::spread(TOPIC, shards.into(), 3)).await?;
    let created = began.elapsed();
    // A shard that was never written might not have been opened at all.
    let (client, keys) = (&client, key_of_each(&client, shards.into()));
    let puts =
        stream::iter(&keys).map(Ok).try_for_each_concurrent(CALLS_AT_ONCE, |key| async move {
            client.put(Put { key: key.clone(), value: key.clone() }).await.map(drop)
        });
    puts.await?;
    eprintln!("idle: created after {created:.1?}, and written after {:.1?}", began.elapsed());

    until("the checkpoints", async || Ok(!cluster.has_journals()?)).await?;
    eprintln!("idle: in the shards' own files after {:.1?}", began.elapsed());

    let full = spending(&cluster, plan.window().max(SLOWEST_TIMER)).await?;
    cluster.check_whole().await?;
    let gets =
        stream::iter(&keys).map(Ok).try_for_each_concurrent(CALLS_AT_ONCE, |key| async move {
            ensure!(
                client.get(key.clone()).await?.as_ref() == Some(key),
                "{key} has lost its value"
            );
            Ok(())
        });
    gets.await?;

    let (mut busiest, mut largest) = (0.0_f64, 0.0_f64);
    for (id, (empty, full)) in (1..).zip(empty.iter().zip(&full)) {
        eprintln!("idle: node {id}: with no shard {empty}; with {shards} {full}");
        busiest = busiest.max(full.core_percentage);
        largest = largest.max((full.bytes - empty.bytes) / f64::from(shards));
    }
    let figures = format!("{busiest:.2}% of a core for the whole node (target: under 1%)");
    report.judge(format!("{shards} idle shards, processor"), busiest < 1.0, figures);
    let figures = format!("{largest:.0} bytes each (target: under 10,000)");
    report.judge(format!("{shards} idle shards, memory"), largest < 10_000.0, figures);
    Ok(())
}

struct Spending {
    core_percentage: f64,
    bytes: f64,
}

async fn spending(cluster: &Cluster, window: Duration) -> Result<Vec<Spending>> {
    tokio::time::sleep(QUIET_FIRST).await;
    let percentages = usage::core_percentages(&cluster.nodes, window).await?;
    let spending = |(node, core_percentage)| {
        Ok(Spending { core_percentage, bytes: usage::resident_bytes(node)? })
    };
    cluster.nodes.iter().zip(percentages).map(spending).collect()
}

impl fmt::Display for Spending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}% of a core and {:.1} MB", self.core_percentage, self.bytes / 1e6)
    }
}
