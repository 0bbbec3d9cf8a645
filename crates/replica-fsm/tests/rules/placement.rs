use std::collections::BTreeSet;

use proptest::prelude::*;
use replica_fsm::{Assignment, BrokerId, Placement};

use crate::support::fixed_cases;

/// Broker `n` stands in `racks[n]`.
fn placement(racks: &[Option<&str>], factor: usize) -> Placement {
    Placement::new((0..).map(BrokerId).zip(racks.iter().copied()), factor).unwrap()
}

/// Every rack has `per_rack` brokers. One rack stands for none at all.
fn even_racks(racks: usize, per_rack: usize) -> Vec<Option<&'static str>> {
    let names = if racks == 1 { &[None][..] } else { &[Some("a"), Some("b"), Some("c")][..racks] };
    names.iter().flat_map(|&name| std::iter::repeat_n(name, per_rack)).collect()
}

fn count(placed: &[Assignment], test: impl Fn(&Assignment) -> bool) -> usize {
    placed.iter().filter(|&assignment| test(assignment)).count()
}

proptest! {
    #![proptest_config(fixed_cases(500))]

    #[test]
    fn a_partition_spans_as_many_racks_as_it_can(
        racks in prop::collection::vec(prop::sample::select(&["a", "b", "c", "d"]), 1..10),
        factor in 1..10_usize,
        [start, shift] in any::<[usize; 2]>(),
    ) {
        let factor = factor.min(racks.len());
        let named: Vec<_> = racks.iter().copied().map(Some).collect();
        let placed = placement(&named, factor).place(30, start, shift);
        prop_assert_eq!(placed.len(), 30);
        for assignment in placed {
            let rack = |id: &BrokerId| racks[usize::try_from(id.0).unwrap()];
            let spanned: BTreeSet<_> = assignment.replicas().iter().map(rack).collect();
            prop_assert_eq!(assignment.replicas().len(), factor);
            prop_assert_eq!(spanned.len(), BTreeSet::from_iter(&racks).len().min(factor));
        }
    }

    #[test]
    fn whole_rounds_load_every_broker_of_equal_racks_alike(
        (racks, per_rack) in (1..=3_usize, 1..=4_usize),
        (factor, rounds) in (1..=4_usize, 1..=4_usize),
        [start, shift] in any::<[usize; 2]>(),
    ) {
        let brokers = even_racks(racks, per_rack);
        let factor = factor.min(brokers.len());
        let placed = placement(&brokers, factor).place(rounds * brokers.len(), start, shift);
        for id in (0..).map(BrokerId).take(brokers.len()) {
            prop_assert_eq!(count(&placed, |it| it.preferred() == id), rounds);
            prop_assert_eq!(count(&placed, |it| it.contains(id)), rounds * factor);
        }
    }

    #[test]
    fn added_partitions_carry_on_the_round_of_leaders(
        (racks, per_rack) in (1..=3_usize, 1..=4_usize),
        before in 1..12_usize,
        start: usize,
    ) {
        let placement = placement(&even_racks(racks, per_rack), 1);
        let at_once = placement.place(12, start, 0);
        prop_assert_eq!(&placement.extend(before..12, at_once[0].preferred()), &at_once[before..]);
    }
}
