//! How long a plan for 100,000 partitions takes, and how near it comes to the fewest moves.
//!
//! It fails if a plan takes a second, or copies over 5% more than the least possible.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

use std::error::Error;
use std::time::{Duration, Instant};

use balancer::{BalancePlan, ClusterLayout};
use replica_fsm::{BrokerId, Placement, TopicId, TopicName, TopicPartition};

const TOPICS: u32 = 1000;
const PARTITIONS_EACH: usize = 100;
const FACTOR: usize = 3;
const RUNS: usize = 5;
const RACKS: [&str; 5] = ["a", "b", "c", "d", "e"];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy)]
enum Change {
    AddOne,
    DrainOne,
}

fn rack(id: i32, racks: usize) -> Option<&'static str> {
    (id.unsigned_abs() as usize).checked_rem(racks).map(|number| RACKS[number])
}

/// Topics as the controller places them on brokers 0 and up.
fn cluster(brokers: i32, racks: usize) -> Result<ClusterLayout> {
    let (mut layout, mut random) = (ClusterLayout::default(), fastrand::Rng::with_seed(1));
    let hosts = || (0..brokers).map(|id| (BrokerId(id), rack(id, racks)));
    hosts().for_each(|(id, rack)| layout.add_broker(id, rack));
    let placement = Placement::new(hosts(), FACTOR)?;
    for number in 0..TOPICS {
        let name: TopicName = format!("topic-{number}").parse()?;
        let id = TopicId::from_random(number.into());
        let lists = placement.place(PARTITIONS_EACH, random.usize(..), random.usize(..));
        for (index, list) in (0..).zip(&lists) {
            layout.add_partition(TopicPartition::new(name.clone(), index), id, list, true);
        }
    }
    Ok(layout)
}

/// What any plan must copy to make the brokers even, worked out from the counts before alone.
///
/// With as many racks as replicas, each rack holds one of every partition and is evened on its own.
fn least_copies(plan: &BalancePlan, racks: usize) -> usize {
    if let Some(drained) = plan.brokers.iter().find(|it| plan.drains.contains(&it.id)) {
        return drained.before.replicas;
    }
    let least_within = |group: Option<&str>| {
        let members =
            plan.brokers.iter().filter(|it| group.is_none() || it.rack.as_deref() == group);
        let mut loads: Vec<_> = members.map(|it| it.before.replicas).collect();
        loads.sort_unstable_by(|a, b| b.cmp(a));
        let total: usize = loads.iter().sum();
        let share = |nth| total / loads.len() + usize::from(nth < total % loads.len());
        loads.iter().enumerate().map(|(nth, &load)| share(nth).saturating_sub(load)).sum::<usize>()
    };
    if racks == FACTOR {
        RACKS[..racks].iter().map(|&rack| least_within(Some(rack))).sum()
    } else {
        least_within(None)
    }
}

fn measure(brokers: i32, racks: usize, change: Change) -> Result<bool> {
    let mut layout = cluster(brokers, racks)?;
    if let Change::AddOne = change {
        layout.add_broker(BrokerId(brokers), rack(brokers, racks));
    }
    let (mut plan, mut times) = (BalancePlan::default(), Vec::new());
    for _ in 0..RUNS {
        let start = Instant::now();
        plan = match change {
            Change::AddOne => layout.rebalance()?,
            Change::DrainOne => layout.drain([BrokerId(0)])?,
        };
        times.push(start.elapsed());
    }
    times.sort_unstable();
    let (median, least) = (times[RUNS / 2], least_copies(&plan, racks));
    let leaders = plan.moves.iter().filter(|it| it.from.preferred() != it.to.preferred()).count();
    let name = match change {
        Change::AddOne => "add one",
        Change::DrainOne => "drain one",
    };
    println!(
        "{name:<10}{brokers:>8}{racks:>7}{:>9}{least:>9}{leaders:>13}{:>8}",
        plan.copies,
        median.as_millis()
    );
    Ok(median < Duration::from_secs(1) && plan.copies.abs_diff(least) * 20 <= least)
}

fn main() -> Result<()> {
    println!(
        "{TOPICS} topics of {PARTITIONS_EACH} partitions, {FACTOR} replicas; median of {RUNS}"
    );
    println!("change     brokers  racks   copies    least  new leaders      ms");
    let mut meets_targets = true;
    for change in [Change::AddOne, Change::DrainOne] {
        for (brokers, racks) in [(10, 0), (10, 3), (10, 5), (100, 0), (100, 3)] {
            meets_targets &= measure(brokers, racks, change)?;
        }
    }
    if meets_targets { Ok(()) } else { Err("a plan is too slow, or copies too much".into()) }
}
