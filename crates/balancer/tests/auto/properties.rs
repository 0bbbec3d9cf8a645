use std::collections::BTreeSet;

use balancer::auto::{Shard, Tolerance};
use proptest::prelude::*;
use replica_fsm::{Aim, BrokerId};

use crate::support::{BAND, Cluster, EXACT, shard};

/// No reports, all zero, ordinary ones, or extreme ones.
fn report(kind: u8, random: &mut fastrand::Rng) -> Option<u64> {
    match kind {
        0 | 1 => None,
        2 => Some(0),
        3 | 4 => Some((1 << 32) / random.u64(1..50)),
        _ => [None, Some(0), Some(1), Some(u64::MAX)][random.usize(..4)],
    }
}

/// Uneven racks and capacities, mixed factors, and brokers that are lost or are no hosts.
fn clusters() -> impl Strategy<Value = Cluster> {
    (0..9, 0..4, 0..60_usize, 0..6_u8, 0..6_u8, any::<u64>()).prop_map(
        |(hosts, racks, shards, loads, bytes, seed)| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut cluster = Cluster::new(hosts, racks, []);
            for host in &mut cluster.hosts {
                let capacity = [1, 1, 1, 1, 2, 3, u32::MAX]
                    [random.usize(..=usize::from(seed.to_le_bytes()[0] % 7))];
                host.capacity = capacity.try_into().unwrap();
                host.rack.take_if(|_| random.u8(..10) == 0);
            }
            for _ in 0..shards {
                let mut list: Vec<_> = (-1..random.i32(0..=hosts)).collect();
                random.shuffle(&mut list);
                list.truncate(random.usize(1..=4));
                let (load, bytes) = (report(loads, &mut random), report(bytes, &mut random));
                let (topic, is_movable) = (random.u32(..3), random.u8(..8) > 0);
                cluster.shards.push(Shard { topic, is_movable, load, bytes, ..shard(&list) });
            }
            for _ in 0..random.u8(..3) {
                cluster.lose(random.i32(0..9));
            }
            cluster
        },
    )
}

fn tolerances() -> impl Strategy<Value = Tolerance> {
    (prop::sample::select(&[0, 10, 10, 30, 255][..]), any::<bool>()).prop_map(
        |(band_percent, evens_counts_exactly)| Tolerance {
            band_percent,
            evens_counts_exactly,
            ..BAND
        },
    )
}

/// A host without a rack is a rack of its own.
fn span(cluster: &Cluster, replicas: &[BrokerId]) -> usize {
    let hosts = cluster.hosts.iter().filter(|host| replicas.contains(&host.id));
    hosts.map(|host| host.rack.as_ref().ok_or(host.id)).collect::<BTreeSet<_>>().len()
}

proptest! {
    #[test]
    fn every_move_is_sound(cluster in clusters(), balance in prop::option::of(tolerances())) {
        let is_host = |id: &BrokerId| cluster.hosts.iter().any(|host| host.id == *id);
        let proposal = cluster.plan(balance);
        prop_assert!(proposal.moves.is_sorted_by(|a, b| a.shard < b.shard));
        for planned in &proposal.moves {
            let (shard, to) = (&cluster.shards[planned.shard], &planned.to);
            prop_assert_ne!(to, &shard.replicas);
            prop_assert_eq!(to.iter().collect::<BTreeSet<_>>().len(), shard.replicas.len());
            prop_assert!(to.iter().all(|id| is_host(id) || shard.replicas.contains(id)));
            prop_assert!(is_host(&to[0]) || to[0] == shard.replicas[0]);
            prop_assert!(span(&cluster, to) >= span(&cluster, &shard.replicas));
            let is_repair = shard.lost.iter().any(|id| !to.contains(id));
            prop_assert_eq!(planned.motive.aim == Aim::Repair, is_repair);
            for (was, is) in shard.replicas.iter().zip(to) {
                let may_go = shard.lost.contains(was) || (balance.is_some() && is_host(was));
                prop_assert!(may_go || to.contains(was));
                prop_assert!(shard.is_movable || was == is || shard.lost.contains(was));
            }
        }
    }

    #[test]
    fn a_result_is_at_rest(mut cluster in clusters(), tolerance in tolerances()) {
        let stranded = cluster.plan(Some(tolerance)).stranded;
        cluster.run(Some(tolerance));
        prop_assert_eq!(cluster.plan(Some(tolerance)).moves, []);
        for (index, shard) in cluster.shards.iter().enumerate() {
            prop_assert_eq!(stranded.contains(&index), !shard.lost.is_empty());
        }
    }

    #[test]
    fn small_budgets_come_to_rest(mut cluster in clusters(), budget in 0..4_usize) {
        let tolerance = Some(Tolerance { budget, ..BAND });
        let is_at_rest = (0..200).any(|_| {
            cluster.run(tolerance);
            cluster.plan(tolerance).moves.is_empty()
        });
        prop_assert!(is_at_rest);
    }

    #[test]
    fn jobs_end_within_one_in_the_fewest_moves(homes in prop::collection::vec(0..5, 0..80)) {
        let mut cluster = Cluster::new(7, 0, homes.iter().map(|&home| shard(&[home])));
        let mut before = cluster.replicas();
        let copies = cluster.run(Some(EXACT));
        let mut after = cluster.replicas();
        before.sort_unstable();
        after.sort_unstable();
        prop_assert!(after[6] - after[0] <= 1);
        let least: u64 = after.iter().zip(before).map(|(is, was)| is.saturating_sub(was)).sum();
        prop_assert_eq!(copies as u64, least);
    }
}
