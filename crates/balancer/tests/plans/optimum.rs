//! The true optimum of a small cluster, found by trying every choice for every partition.

use std::collections::BTreeMap;

use proptest::prelude::*;

use crate::support::{Cluster, List, clusters, copies, id};

/// The sum of the squared loads, which is least when they are even; and then the moves.
type Score = (usize, usize);

fn score(loads: &[usize], moves: usize) -> Score {
    (loads.iter().map(|load| load * load).sum(), moves)
}

/// Each partition has its origin and its choices. Of the ways to the same loads, the cheapest is kept.
fn best(brokers: usize, partitions: impl Iterator<Item = (List, Vec<List>)>) -> Score {
    let mut cheapest = BTreeMap::from([(vec![0; brokers], 0)]);
    for (origin, choices) in partitions {
        for (loads, moves) in std::mem::take(&mut cheapest) {
            for choice in &choices {
                let (mut loads, moves) = (loads.clone(), moves + copies(&origin, choice));
                for &broker in choice {
                    loads[broker] += 1;
                }
                let known = cheapest.entry(loads).or_insert(moves);
                *known = moves.min(*known);
            }
        }
    }
    cheapest.iter().map(|(loads, &moves)| score(loads, moves)).min().unwrap()
}

/// Every set of open brokers that holds all of `kept`, with as few pairs in one rack as can be.
fn widest_sets(cluster: &Cluster, size: usize, kept: &[usize]) -> Vec<List> {
    let open = cluster.open();
    let subset = |bits: u32| open.iter().copied().filter(|it| bits >> it & 1 == 1).collect();
    let mut sets: Vec<List> = (0..1 << cluster.racks.len()).map(subset).collect();
    sets.retain(|set| set.len() == size && kept.iter().all(|it| set.contains(it)));
    sets.sort();
    sets.dedup();
    let crowding = |set: &List| {
        let pairs = set.iter().flat_map(|a| set.iter().map(move |b| (a, b)));
        pairs.filter(|&(&a, &b)| cluster.racks[a] == cluster.racks[b]).count()
    };
    let least = sets.iter().map(crowding).min();
    sets.retain(|set| Some(crowding(set)) == least);
    sets
}

fn replica_score(before: &Cluster, after: &Cluster) -> Score {
    let lists = before.lists.iter().zip(&after.lists);
    score(&after.replicas(), lists.map(|(from, to)| copies(from, to)).sum())
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_rebalance_is_more_even_or_as_even_with_fewer_copies(before in clusters(2..=6, 1..=6)) {
        let choices = before.lists.iter().map(|list| {
            let free = before.can_move(list).then(|| widest_sets(&before, list.len(), &[]));
            (list.clone(), free.unwrap_or_else(|| vec![list.clone()]))
        });
        let found = replica_score(&before, &before.rebalanced());
        prop_assert_eq!(found, best(before.racks.len(), choices));
    }

    #[test]
    fn no_choice_of_leaders_among_its_replicas_is_better(before in clusters(2..=6, 1..=10)) {
        let after = before.rebalanced();
        let lists = || before.lists.iter().zip(&after.lists);
        let choices = lists().map(|(from, to)| {
            let candidates = if before.can_move(from) { &to[..] } else { &from[..1] };
            (vec![from[0]], candidates.iter().map(|&leader| vec![leader]).collect())
        });
        let found = score(&after.leaders(), lists().filter(|(from, to)| from[0] != to[0]).count());
        prop_assert_eq!(found, best(before.racks.len(), choices));
    }

    #[test]
    fn no_drain_leaves_the_others_more_even(mut before in clusters(3..=6, 1..=8)) {
        before.drained.extend([0, 1].into_iter().take(before.racks.len() / 3));
        before.lists = before.lists.iter().filter(|it| before.can_move(it)).cloned().collect();
        let after = before.after(&before.layout().drain([id(0)]).unwrap());
        let choices = before.lists.iter().map(|list| {
            let kept: List = list.iter().copied().filter(|it| !before.drained.contains(it)).collect();
            (list.clone(), widest_sets(&before, list.len(), &kept))
        });
        prop_assert_eq!(replica_score(&before, &after), best(before.racks.len(), choices));
    }
}
