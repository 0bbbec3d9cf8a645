//! How long a plan for 100,000 partitions takes, and how near it comes to the fewest moves.
//!
//! It fails if a plan takes a second, or copies over 5% more than the least possible. It then times
//! automatic plans for a million shards, and fails if one takes five seconds.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

use std::error::Error;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use balancer::auto::{self, Host, Shard, Tolerance};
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

/// A million shards as the controller places them, with Zipf loads if `has_loads`.
fn shards(brokers: i32, racks: usize, has_loads: bool) -> Result<Vec<Shard>> {
    let mut random = fastrand::Rng::with_seed(1);
    let placement = Placement::new((0..brokers).map(|id| (BrokerId(id), rack(id, racks))), FACTOR)?;
    let mut shards = Vec::new();
    for topic in 0..TOPICS {
        for list in placement.place(1000, random.usize(..), random.usize(..)) {
            shards.push(Shard {
                topic,
                replicas: list.replicas().iter().copied().collect(),
                lost: [].into_iter().collect(),
                is_movable: true,
                load: has_loads.then(|| 1_000_000_000 / random.u64(100..1_000_000)),
                bytes: None,
            });
        }
    }
    Ok(shards)
}

fn measure_auto(brokers: i32, racks: usize, has_loads: bool) -> Result<bool> {
    let tolerance = Tolerance { band_percent: 10, evens_counts_exactly: false, budget: usize::MAX };
    let host = |id| Host {
        id: BrokerId(id),
        rack: rack(id, racks).map(str::to_owned),
        capacity: NonZeroU32::MIN,
    };
    let mut shards = shards(brokers, racks, has_loads)?;
    let mut slowest = Duration::ZERO;
    // Each plan starts from the result of the one before.
    let changes = [
        ("as placed", 0..brokers),
        ("add one", 0..brokers + 1),
        ("lose one", 1..brokers + 1),
        ("at rest", 1..brokers + 1),
    ];
    for (name, ids) in changes {
        let hosts: Vec<_> = ids.clone().map(host).collect();
        for shard in &mut shards {
            shard.lost = shard.replicas.iter().copied().filter(|id| !ids.contains(&id.0)).collect();
        }
        let start = Instant::now();
        let moves = auto::plan(&hosts, &shards, Some(tolerance)).moves;
        let time = start.elapsed();
        println!(
            "{name:<10}{brokers:>8}{racks:>7}{has_loads:>7}{:>9}{:>8}",
            moves.len(),
            time.as_millis()
        );
        slowest = slowest.max(time);
        for planned in moves {
            shards[planned.shard].replicas = planned.to;
        }
    }
    Ok(slowest < Duration::from_secs(5))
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
    println!("\nautomatic plans for a million shards, {FACTOR} replicas; one run");
    println!("change     brokers  racks  loads    moves      ms");
    for has_loads in [false, true] {
        for (brokers, racks) in [(3, 0), (30, 3), (1000, 0), (1000, 3)] {
            meets_targets &= measure_auto(brokers, racks, has_loads)?;
        }
    }
    if meets_targets { Ok(()) } else { Err("a plan is too slow, or copies too much".into()) }
}
