//! Evens out each topic of shards that have one replica, as far as that takes no further move.
//!
//! Two such shards can swap hosts without changing any host's count. That is free if both were
//! moving anyway, or if one stays at home and the other leaves in its place.

use replica_fsm::Aim;

use super::draft::{Draft, Step};
use super::gauge::Measure;
use super::topology::ABSENT;

/// One swap can open another, but nearly all are found in the first few sweeps.
const SWEEPS: usize = 4;

pub(super) fn even_out(draft: &mut Draft<'_>) {
    if draft.gauges[Measure::Replicas].is_count() && draft.gauges[Measure::Leaders].is_count() {
        for _ in 0..SWEEPS {
            if !sweep(draft) {
                break;
            }
        }
    }
}

/// Whether it made any swap.
fn sweep(draft: &mut Draft<'_>) -> bool {
    let (mut moving, mut staying) = (Vec::new(), vec![Vec::new(); draft.topology.hosts()]);
    for (shard, row) in draft.rows.iter().enumerate().filter(|(_, row)| row.is_movable) {
        match row.slots[..] {
            [host] if host != row.origin[0] => moving.push(shard),
            [host] if host != ABSENT => staying[host].push(shard),
            _ => {}
        }
    }
    let mut has_swapped = false;
    for &shard in &moving {
        let at_home = staying.get(draft.rows[shard].origin[0]).map_or(&[][..], Vec::as_slice);
        let mut partners = sample(at_home, draft.choice()).chain(sample(&moving, draft.choice()));
        if let Some(steps) = partners.find_map(|partner| free_swap(draft, shard, partner)) {
            for step in steps {
                draft.apply(step);
                draft.rows[step.shard].aim.get_or_insert(Aim::Replicas);
            }
            has_swapped = true;
        }
    }
    has_swapped
}

/// At most `count` of the shards, from all over the list.
fn sample(shards: &[usize], count: usize) -> impl Iterator<Item = usize> + use<'_> {
    shards.iter().copied().step_by(shards.len() / count + 1)
}

/// The steps that swap two shards' hosts, if that adds no move and makes their topics more even.
fn free_swap(draft: &Draft<'_>, shard: usize, partner: usize) -> Option<[Step; 2]> {
    let (row, other) = (&draft.rows[shard], &draft.rows[partner]);
    let (from, to) = (row.slots[0], other.slots[0]);
    let crowding = |shard| draft.of_topic(shard, from) - draft.of_topic(shard, to);
    let is_free = row.copies(from, to) + other.copies(to, from) <= 0;
    // A topic gains from a step only where its two counts differ by more than one.
    (is_free && crowding(shard) - crowding(partner) > 2)
        .then_some([Step { shard, from, to }, Step { shard: partner, from: to, to: from }])
}
