//! How many replicas are copied when a node is lost, and when one is added.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cluster::{BrokerId, Metadata};

use crate::Plan;
use crate::fleet::{Delays, Duty, Fleet, Loads, SHORT_DELAY, rest};
use crate::load::{Call, Load, reach_every_shard};
use crate::report::{Report, real};

const NODES: i32 = 6;
const TOLERATED: f64 = 1.05;
/// Balancing leaves a node alone that is within a tenth of its share.
const LEAST_OF_SHARE: f64 = 0.9;
const QUIET: Duration = SHORT_DELAY.saturating_mul(4);

pub(super) async fn measure(plan: Plan, report: &mut Report) -> Result<()> {
    let mut fleet = Fleet::start(NODES, Duty::Tables(Loads::default()), Delays::Short).await?;
    let admin = fleet.cluster.admin().await?;
    let client = fleet.create(&admin, plan.placed_shards).await?;
    reach_every_shard(&client).await?;
    // It reads every key back at the end, from wherever its shard has gone.
    let load = Load::start(&client, Call::Write, 1, |_| true).await;
    let (first, _) = rest(&admin, QUIET).await?;

    let (opened, began) = (fleet.replicas_opened(), Instant::now());
    fleet.kill(NODES)?;
    let (repaired, ended) = rest(&admin, QUIET).await?;
    ensure!(held(&repaired, NODES) == 0, "the lost node is still assigned replicas");
    let (copies, fewest) = (fleet.replicas_opened() - opened, held(&first, NODES));
    let figures = describe(copies, fewest, ended - began, &repaired, &fleet);
    report.judge("a node is lost, copies", real(copies) <= TOLERATED * real(fewest), figures);

    let (opened, began) = (fleet.replicas_opened(), Instant::now());
    fleet.add([NODES + 1]).await?;
    let (grown, ended) = rest(&admin, QUIET).await?;
    let (copies, got) = (fleet.replicas_opened() - opened, held(&grown, NODES + 1));
    let all: usize = grown.partitions().map(|it| it.assignment.replicas().len()).sum();
    let share = all / fleet.numbers().len();
    // A newcomer that is left short must not make the copies look few.
    let fewest = share.min(got);
    let is_met =
        real(copies) <= TOLERATED * real(fewest) && real(got) >= LEAST_OF_SHARE * real(share);
    let figures = describe(copies, fewest, ended - began, &grown, &fleet);
    report.judge("a node is added, copies", is_met, figures);
    load.stop().await.map(drop)
}

fn held(metadata: &Metadata, node: i32) -> usize {
    metadata.partitions().filter(|it| it.assignment.contains(BrokerId(node))).count()
}

fn describe(copies: usize, fewest: usize, took: Duration, end: &Metadata, fleet: &Fleet) -> String {
    let counts: Vec<_> = fleet.numbers().into_iter().map(|node| held(end, node)).collect();
    format!(
        "{copies} for the fewest of {fewest} (target: within 5%); at rest after {took:.1?}, with {counts:?}"
    )
}
