use proptest::prelude::*;

use crate::support::{Cluster, clusters, copies, id};

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_rebalance_spans_all_racks_and_leaves_nothing_to_do(before in clusters(1..=12, 0..=80)) {
        let plan = before.layout().rebalance().unwrap();
        prop_assert_eq!(&plan, &before.layout().rebalance().unwrap());
        let (after, open) = (before.after(&plan), before.open());
        for (from, to) in before.lists.iter().zip(&after.lists) {
            if before.can_move(from) {
                prop_assert_eq!(to.len(), from.len());
                prop_assert!(to.iter().all(|broker| open.contains(broker)));
                prop_assert_eq!(before.span(to), before.span(&open).min(to.len()));
            } else {
                prop_assert_eq!(to, from);
            }
        }
        prop_assert_eq!(after.layout().rebalance().unwrap().moves, []);
    }

    #[test]
    fn a_plan_counts_what_it_does(before in clusters(1..=8, 0..=40)) {
        let plan = before.layout().rebalance().unwrap();
        let after = before.after(&plan);
        let lists = before.lists.iter().zip(&after.lists);
        prop_assert_eq!(plan.copies, lists.map(|(from, to)| copies(from, to)).sum::<usize>());
        prop_assert_eq!(plan.left_alone, before.lists.iter().filter(|it| !before.can_move(it)).count());
        for broker in &plan.brokers {
            let at = usize::try_from(broker.id.0).unwrap();
            for (share, cluster) in [(broker.before, &before), (broker.after, &after)] {
                let counted = (cluster.replicas()[at], cluster.leaders()[at]);
                prop_assert_eq!((share.replicas, share.leaders), counted);
            }
        }
    }

    #[test]
    fn without_racks_or_trouble_counts_differ_by_one_at_most(any in clusters(1..=12, 0..=80)) {
        let racks = vec![0; any.racks.len()];
        let cluster = Cluster { racks, lists: any.lists, topics: 3, ..Cluster::default() };
        let loads = cluster.rebalanced().replicas();
        prop_assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1);
    }

    #[test]
    fn a_drain_moves_only_what_it_must(mut before in clusters(2..=12, 0..=80)) {
        before.down.clear();
        let plan = before.layout().drain([id(0)]);
        before.drained.insert(0);
        let is_possible = before.lists.iter().all(|it| before.can_move(it) || !it.contains(&0));
        prop_assert_eq!(plan.is_ok(), is_possible);
        let Ok(plan) = plan else { return Ok(()) };
        let after = before.after(&plan);
        prop_assert_eq!(after.replicas()[0], 0);
        for (from, to) in before.lists.iter().zip(&after.lists) {
            let stays = |broker: &&usize| !before.drained.contains(broker);
            prop_assert!(from.iter().filter(stays).all(|broker| to.contains(broker)));
            prop_assert!(!stays(&&from[0]) || to[0] == from[0]);
            prop_assert!(before.span(to) >= before.span(from).min(before.span(&before.open())));
        }
    }
}
