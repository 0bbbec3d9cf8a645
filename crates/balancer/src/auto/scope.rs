//! Which steps each pass may take.
//!
//! These rules rank the measures, so that two passes never undo each other: racks, then load, then
//! bytes or the count of replicas, and last the count of leaders.

use super::draft::{Draft, Step};
use super::gauge::Measure;
use super::topology::ABSENT;
use super::{counts, weights};
use crate::leveling::Slots;

/// Load is not evened out by filling a host beyond this many times its share of bytes.
const MOST_BYTES: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// Moves the replacements of lost replicas, which have to be copied anyway.
    Replacements,
    /// Reorders the shards that lost their leader.
    Successors,
    /// Copies replicas.
    Replicas,
    /// Reorders.
    Leaders,
    /// Reorders, or copies the leader's replica.
    LeaderCopies,
    /// Copies the shards that have one replica, whose leadership cannot move otherwise.
    SoleCopies,
}

/// A scope, and how near to its share a host has to be for a reported measure to count as even.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    pub(super) scope: Scope,
    pub(super) slack: f64,
}

impl Pass {
    /// Evens out the pass's measure, and returns the steps that it took.
    pub(super) fn run(self, draft: &mut Draft<'_>) -> Vec<Step> {
        if draft.gauges[self.measure()].is_count() {
            counts::even_out(draft, self)
        } else {
            weights::even_out(draft, self)
        }
    }

    pub(super) fn measure(self) -> Measure {
        match self.scope {
            Scope::Replacements | Scope::Replicas => Measure::Replicas,
            _ => Measure::Leaders,
        }
    }

    pub(super) fn may_copy(self) -> bool {
        !matches!(self.scope, Scope::Successors | Scope::Leaders)
    }

    /// For each host, the shards that it may give up.
    pub(super) fn holdings(self, draft: &Draft<'_>) -> Vec<Vec<usize>> {
        let mut holdings = vec![Vec::new(); draft.topology.hosts()];
        for (shard, row) in draft.rows.iter().enumerate() {
            for host in row.carriers(self.measure()) {
                if self.may_leave(draft, shard, host) {
                    holdings[host].push(shard);
                }
            }
        }
        holdings
    }

    /// The shard's other hosts, if this pass may make one of them the leader.
    pub(super) fn successors(self, draft: &Draft<'_>, shard: usize, from: usize) -> Slots {
        if self.measure() == Measure::Replicas {
            return Slots::new();
        }
        draft.rows[shard].carriers(Measure::Replicas).filter(|&host| host != from).collect()
    }

    pub(super) fn allows_copy(self, draft: &Draft<'_>, step: Step) -> bool {
        let slots = &draft.rows[step.shard].slots;
        self.may_copy()
            && !slots.contains(&step.to)
            && draft.topology.keeps_spread(slots, step.from, step.to)
            && match self.measure() {
                Measure::Replicas => self.spares_load(draft, step),
                Measure::Leaders => spares_bytes(draft, step),
            }
    }

    fn may_leave(self, draft: &Draft<'_>, shard: usize, host: usize) -> bool {
        let row = &draft.rows[shard];
        // Counts never move load at all, or every change of load would open new moves to them.
        let is_held_by_load =
            || draft.gauges[Measure::Replicas].is_count() && self.moves_load(draft, shard, host);
        match self.scope {
            Scope::Replacements => row.is_replacement(host) && !is_held_by_load(),
            Scope::Successors => row.is_movable && row.origin.first() == Some(&ABSENT),
            Scope::Replicas => row.is_movable && !is_held_by_load(),
            Scope::Leaders => !row.has_fixed_order(),
            Scope::LeaderCopies => row.is_movable,
            Scope::SoleCopies => row.is_movable && row.slots.len() == 1,
        }
    }

    /// Whether reported load goes along with the replica on `host`.
    fn moves_load(self, draft: &Draft<'_>, shard: usize, host: usize) -> bool {
        let (row, loads) = (&draft.rows[shard], &draft.gauges[Measure::Leaders]);
        let is_chosen_later = self.scope == Scope::Replacements && !row.has_fixed_order();
        !loads.is_count() && loads.weight(shard) > 0.0 && row.is_led_by(host) && !is_chosen_later
    }

    fn spares_load(self, draft: &Draft<'_>, Step { shard, from, to }: Step) -> bool {
        let loads = &draft.gauges[Measure::Leaders];
        !self.moves_load(draft, shard, from)
            || (loads.level_with(to, loads.weight(shard)) <= 1.0 + self.slack
                && loads.level_with(from, -loads.weight(shard)) >= 1.0 - self.slack)
    }
}

fn spares_bytes(draft: &Draft<'_>, Step { shard, from, to }: Step) -> bool {
    let bytes = &draft.gauges[Measure::Replicas];
    bytes.is_count()
        || bytes.level_with(to, bytes.weight(shard)) <= MOST_BYTES.max(bytes.level(from))
}
