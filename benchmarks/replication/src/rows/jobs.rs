//! Jobs that follow a fleet as it grows and shrinks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::Plan;
use crate::fleet::{Delays, Duty, Fleet, Tenure};
use crate::report::Report;

const FIRST: i32 = 3;
const TARGET: Duration = Duration::from_millis(100);
/// Several times as long as the controller waits for more nodes before it shares jobs out.
const QUIET: Duration = Duration::from_secs(4);
const MOST_LOOKS: usize = 30;

pub(super) async fn measure(plan: Plan, report: &mut Report) -> Result<()> {
    let (jobs, most) = (usize::from(plan.jobs), i32::from(plan.job_nodes));
    let mut fleet = Fleet::start(FIRST, Duty::Jobs(plan.jobs), Delays::Default).await?;
    let mut before = rest(&fleet, jobs).await?;
    let (mut widest, mut counts, mut all_gaps) = (spread(&before, &fleet), Vec::new(), Vec::new());
    for size in [most, 1, FIRST] {
        let (present, began) = (fleet.numbers(), Instant::now());
        resize(&mut fleet, size).await?;
        let took = began.elapsed();
        let after = rest(&fleet, jobs).await?;
        let since = before.iter().map(|it| it.from).max().unwrap_or_default();
        let new = successions(&after).filter(|(_, next)| next.from > since);
        let mut gaps: Vec<_> = new.map(|(last, next)| gap(last, next)).collect::<Result<_>>()?;
        let step = format!("{} to {size}", present.len());
        eprintln!("jobs: {step} in {took:.1?}: unowned for {}", median_and_worst(&mut gaps));
        let fewest = fewest_handovers(shares(&before, &fleet), jobs);
        counts.push(format!("{step}: {} for {fewest}", gaps.len()));
        widest = widest.max(spread(&after, &fleet));
        all_gaps.extend(gaps);
        before = after;
    }
    // Two owners would have ended the run with an error.
    report.judge("jobs, two owners", true, format!("never, in {} handovers", all_gaps.len()));
    let figures = format!(
        "nodes differ by {widest} (target: at most 1); handovers for the fewest possible: {}",
        counts.join(", ")
    );
    report.judge("jobs, evenness", widest <= 1, figures);
    let figures = format!("{} (target: under {TARGET:?})", median_and_worst(&mut all_gaps));
    report.judge("jobs, time unowned", all_gaps.iter().all(|&gap| gap < TARGET), figures);
    Ok(())
}

/// Starts new processes all at once, or stops the oldest all at once.
async fn resize(fleet: &mut Fleet, size: i32) -> Result<()> {
    let (present, size) = (fleet.numbers(), usize::try_from(size)?);
    let newest = present.last().context("no node is left")?;
    match present.len().checked_sub(size) {
        Some(surplus) => fleet.stop(&present[..surplus]),
        None => fleet.add((newest + 1..).take(size - present.len())).await,
    }
}

/// Every tenure by job and time, once each job is owned and none has moved for a while.
async fn rest(fleet: &Fleet, jobs: usize) -> Result<Vec<Tenure>> {
    for _ in 0..MOST_LOOKS {
        let count = fleet.tenures()?.len();
        tokio::time::sleep(QUIET).await;
        let mut tenures = fleet.tenures()?;
        if tenures.len() == count && shares(&tenures, fleet).iter().sum::<usize>() >= jobs {
            tenures.sort_by_key(|it| (it.job, it.from));
            successions(&tenures).try_for_each(|(last, next)| gap(last, next).map(drop))?;
            return Ok(tenures);
        }
    }
    bail!("the jobs do not come to rest: nodes own {:?}", shares(&fleet.tenures()?, fleet))
}

fn successions(tenures: &[Tenure]) -> impl Iterator<Item = (&Tenure, &Tenure)> {
    tenures.iter().zip(tenures.iter().skip(1)).filter(|(last, next)| last.job == next.job)
}

/// Fails if the job has had two owners, or its fencing token has not risen.
fn gap(last: &Tenure, next: &Tenure) -> Result<Duration> {
    ensure!(last.epoch < next.epoch, "the epoch has not risen from {last:?} to {next:?}");
    let gap = last.to.and_then(|to| next.from.checked_sub(to));
    gap.with_context(|| format!("a job has had two owners: {last:?} and {next:?}"))
}

/// How many jobs each node that runs now has in `tenures`.
fn shares(tenures: &[Tenure], fleet: &Fleet) -> Vec<usize> {
    let mut shares: BTreeMap<_, _> = fleet.numbers().into_iter().map(|it| (it, 0)).collect();
    for tenure in tenures.iter().filter(|it| it.to.is_none()) {
        shares.entry(tenure.owner).and_modify(|count| *count += 1);
    }
    shares.into_values().collect()
}

fn spread(tenures: &[Tenure], fleet: &Fleet) -> usize {
    let shares = shares(tenures, fleet);
    shares.iter().max().unwrap_or(&0) - shares.iter().min().unwrap_or(&0)
}

/// Each node keeps what it may, and those that have most get the larger shares.
fn fewest_handovers(mut shares: Vec<usize>, jobs: usize) -> usize {
    shares.sort_unstable_by(|a, b| b.cmp(a));
    let even = |rank| jobs / shares.len() + usize::from(rank < jobs % shares.len());
    jobs - shares.iter().enumerate().map(|(rank, &share)| share.min(even(rank))).sum::<usize>()
}

fn median_and_worst(gaps: &mut [Duration]) -> String {
    gaps.sort_unstable();
    match gaps.last() {
        Some(worst) => format!("median {:.1?}, worst {worst:.1?}", gaps[gaps.len() / 2]),
        None => "no time, as nothing was handed over".to_owned(),
    }
}
