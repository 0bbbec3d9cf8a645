//! Replaces lost replicas.

use std::cmp::Reverse;

use replica_fsm::Aim;

use super::Shard;
use super::draft::Draft;
use super::gauge::Measure;
use super::scope::{Pass, Scope};
use super::topology::ABSENT;

/// Choosing among replacements costs no copy, so it aims closer than balancing does.
const SLACK: f64 = 0.01;

/// Places every lost replica that can be placed, and returns the shards with one that cannot.
pub(super) fn repair(draft: &mut Draft<'_>, shards: &[Shard]) -> Vec<usize> {
    let mut vacancies = Vec::new();
    for (index, shard) in shards.iter().enumerate() {
        for (position, id) in shard.replicas.iter().enumerate() {
            if shard.lost.contains(id) && draft.rows[index].origin[position] == ABSENT {
                vacancies.push((index, position));
            }
        }
    }
    if vacancies.is_empty() {
        return Vec::new();
    }
    // The heaviest go first, so that the lightest can fill the gaps. A shard's first replica goes
    // before its others, so that it gets a leader if it gets anything.
    vacancies.sort_by_cached_key(|&(shard, position)| {
        let weight = draft.gauges[deciding_measure(draft, shard, position)].weight(shard);
        (position > 0, Reverse(weight.to_bits()))
    });
    let mut stranded = Vec::new();
    for (shard, position) in vacancies {
        match draft.best_host(shard, ABSENT, deciding_measure(draft, shard, position)) {
            Some(to) => {
                draft.replace(shard, position, to);
                draft.rows[shard].aim = Some(Aim::Repair);
            }
            None => stranded.push(shard),
        }
    }
    for scope in [Scope::Replacements, Scope::Successors] {
        Pass { scope, slack: SLACK }.run(draft);
    }
    stranded.sort_unstable();
    stranded.dedup();
    stranded
}

/// A replacement that is bound to lead goes where there is room for its load.
fn deciding_measure(draft: &Draft<'_>, shard: usize, position: usize) -> Measure {
    let loads = &draft.gauges[Measure::Leaders];
    let has_load = !loads.is_count() && loads.weight(shard) > 0.0;
    if has_load && position == 0 && draft.rows[shard].has_fixed_order() {
        Measure::Leaders
    } else {
        Measure::Replicas
    }
}
