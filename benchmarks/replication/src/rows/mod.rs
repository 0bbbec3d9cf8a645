//! The rows of the table of targets.

mod commits;
mod copy;
mod idle;
mod jobs;
mod restart;
mod skew;
mod turnover;

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::commits::Commits;
use crate::Plan;
use crate::report::Report;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Row {
    /// Commits a second on one shard, at 1 and at 256 clients
    OneShard,
    /// The same over 256 shards
    ManyShards,
    /// One client's commit latency, beside a sync and a round trip
    Latency,
    /// A linearizable read, beside a write
    Read,
    /// The processor time and the memory of idle shards
    Idle,
    /// Copying a large shard to a new node, under writes to other shards
    Copy,
    /// A rolling restart of five nodes, under writes
    Restart,
    /// Jobs whose nodes come and go
    Jobs,
    /// The copies that are made when a node is lost, and when one is added
    Turnover,
    /// Balancing a skewed load over ten nodes
    Skew,
}

pub(crate) async fn measure(rows: &[Row], plan: Plan, report: &mut Report) -> Result<()> {
    let mut commits = Commits::new(plan);
    for row in rows {
        let outcome = match row {
            Row::OneShard => commits.one_shard(report).await,
            Row::ManyShards => commits.many_shards(report).await,
            Row::Latency => commits.latency(report).await,
            Row::Read => commits.read(report).await,
            Row::Idle => idle::measure(plan, report).await,
            Row::Copy => copy::measure(plan, report).await,
            Row::Restart => restart::measure(plan, report).await,
            Row::Jobs => jobs::measure(plan, report).await,
            Row::Turnover => turnover::measure(plan, report).await,
            Row::Skew => skew::measure(plan, report).await,
        };
        outcome
            .with_context(|| format!("the row {row:?} could not be measured, as shown above"))?;
    }
    Ok(())
}
