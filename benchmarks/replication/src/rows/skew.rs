//! Balancing by a reported load that is skewed, and noisy.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, ensure};
use cluster::{Chore, Metadata};

use crate::Plan;
use crate::fleet::{Delays, Duty, Fleet, Loads, SHORT_DELAY, changed_between, rest};
use crate::report::Report;

const NODES: u8 = 10;
/// About the steepest at which the heaviest of a few hundred shards fits into one node's share.
const ZIPF_EXPONENT: f64 = 0.8;
const HEAVIEST: f64 = 1e6;
const TOLERATED: f64 = 1.15;
/// By default the balance is checked every five minutes.
const CHECKS_AN_HOUR: u32 = 12;

pub(super) async fn measure(plan: Plan, report: &mut Report) -> Result<()> {
    let means = zipf(plan.placed_shards);
    let heaviest = HEAVIEST / share(&means);
    ensure!(heaviest <= 1.0, "the heaviest shard is over a node's share; raise --placed-shards");
    let loads = Loads { means: means.clone(), noise_percent: plan.noise_percent };
    let fleet = Fleet::start(NODES.into(), Duty::Tables(loads), Delays::Short).await?;
    let admin = fleet.cluster.admin().await?;
    admin.switch_autopilot(Chore::Balance, Some(false)).await?;
    fleet.create(&admin, plan.placed_shards).await?;
    let (placed, _) = rest(&admin, SHORT_DELAY).await?;

    let (opened, began) = (fleet.replicas_opened(), Instant::now());
    admin.switch_autopilot(Chore::Balance, None).await?;
    let (balanced, ended) = rest(&admin, 2 * SHORT_DELAY).await?;
    let level = busiest(&balanced, &means);
    eprintln!(
        "skew: the heaviest shard is {heaviest:.2} of a share; {} shards changed and {} replicas were \
         copied, in {:.1?}",
        changed_between(&placed, &balanced),
        fleet.replicas_opened() - opened,
        ended - began
    );
    let figures = format!(
        "{level:.3} times the mean, beside {:.3} before (target: at most {TOLERATED})",
        busiest(&placed, &means)
    );
    report.judge("skew, the busiest node", level <= TOLERATED, figures);

    let checks = CHECKS_AN_HOUR * u32::from(plan.noise_hours);
    tokio::time::sleep(checks * SHORT_DELAY).await;
    ensure!(admin.autopilot().await?.balance.enabled, "balancing is off, so it could move nothing");
    let moved = changed_between(&balanced, &admin.metadata().await?);
    let noise = plan.noise_percent;
    let figures = format!("{moved} in {checks} checks with noise of {noise}% (target: none)");
    report.judge("skew, moves under noise", moved == 0, figures);
    Ok(())
}

/// Each shard's load. The ranks are shuffled, as a round-robin placement would spread them well.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "each is at most a million"
)]
fn zipf(shards: u16) -> Vec<u64> {
    let load = |rank| (HEAVIEST / f64::from(rank).powf(ZIPF_EXPONENT)) as u64;
    let mut loads: Vec<_> = (1..=shards).map(load).collect();
    fastrand::shuffle(&mut loads);
    loads
}

#[expect(clippy::cast_precision_loss, reason = "no sum comes near 2^52")]
fn share(means: &[u64]) -> f64 {
    means.iter().sum::<u64>() as f64 / f64::from(NODES)
}

/// What the busiest leader carries without the noise, in shares.
#[expect(clippy::cast_precision_loss, reason = "no sum comes near 2^52")]
fn busiest(metadata: &Metadata, means: &[u64]) -> f64 {
    let mut by_leader = BTreeMap::<_, u64>::new();
    for (shard, mean) in metadata.partitions().zip(means) {
        *by_leader.entry(shard.leader).or_default() += mean;
    }
    by_leader.into_values().max().unwrap_or(0) as f64 / share(means)
}
