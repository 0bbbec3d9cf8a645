//! Decides which passes run, and how much of their work is kept.

use replica_fsm::Aim;

use super::draft::{Draft, Step};
use super::gauge::{Gauge, Measure};
use super::scope::{Pass, Scope};
use super::{Tolerance, topics};

/// One pass can open steps to another, so they run until all are idle. This bounds the time.
const ROUNDS: usize = 32;

/// A measure is evened out to this part of the band, which leaves the rest for noise.
const SLACK_OF_BAND: f64 = 0.2;

/// Reported figures are never exactly even, so their band is at least this wide.
const NARROWEST_BAND: f64 = 0.01;

pub(super) fn balance(draft: &mut Draft<'_>, tolerance: Tolerance) {
    spread_over_racks(draft);
    let mut balancer = Balancer { draft, tolerance, budget: tolerance.budget };
    for _ in 0..ROUNDS {
        if !balancer.round() {
            break;
        }
    }
    if tolerance.evens_counts_exactly {
        topics::even_out(draft);
    }
}

fn spread_over_racks(draft: &mut Draft<'_>) {
    for shard in 0..draft.rows.len() {
        while let Some(step) = step_to_emptier_rack(draft, shard) {
            draft.apply(step);
            draft.rows[shard].aim.get_or_insert(Aim::Racks);
        }
    }
}

fn step_to_emptier_rack(draft: &Draft<'_>, shard: usize) -> Option<Step> {
    let row = Some(&draft.rows[shard]).filter(|row| row.is_movable)?;
    let crowding = |host| draft.topology.crowding(&row.slots, host, host);
    let fullness = |host| draft.gauges[Measure::Replicas].giver_rank(host);
    let crowded = row.carriers(Measure::Replicas).filter(|&host| crowding(host) > 0);
    let from = crowded.max_by_key(|&host| (crowding(host), fullness(host)))?;
    if draft.topology.least_crowding(&row.slots, from)? >= crowding(from) {
        return None;
    }
    Some(Step { shard, from, to: draft.best_host(shard, from, Measure::Replicas)? })
}

struct Balancer<'a, 'b> {
    draft: &'a mut Draft<'b>,
    tolerance: Tolerance,
    /// What is left of the tolerance's budget.
    budget: usize,
}

impl Balancer<'_, '_> {
    /// Whether it changed anything.
    fn round(&mut self) -> bool {
        let has_copied = self.attempt(Scope::Replicas);
        let has_reordered = self.attempt(Scope::Leaders);
        // Copying for load is the last resort.
        has_copied || has_reordered || self.copy_for_load()
    }

    fn copy_for_load(&mut self) -> bool {
        let loads = &self.draft.gauges[Measure::Leaders];
        if loads.is_count() {
            return false;
        }
        let is_overloaded = self.outliers(loads).iter().any(|&(_, level)| level > 1.0);
        self.attempt(if is_overloaded { Scope::LeaderCopies } else { Scope::SoleCopies })
    }

    fn band(&self) -> f64 {
        (f64::from(self.tolerance.band_percent) / 100.0).max(NARROWEST_BAND)
    }

    /// The hosts that are outside the band, with their levels.
    fn outliers(&self, gauge: &Gauge) -> Vec<(usize, f64)> {
        let is_outside =
            |&host: &usize| gauge.excess(host).abs() > (self.band() * gauge.share(host)).max(1.0);
        gauge.emptiest_first().filter(is_outside).map(|host| (host, gauge.level(host))).collect()
    }

    /// Runs a pass if its measure is out of the band, and keeps its steps if they are worth it.
    fn attempt(&mut self, scope: Scope) -> bool {
        let pass = Pass { scope, slack: self.band() * SLACK_OF_BAND };
        let gauge = &self.draft.gauges[pass.measure()];
        let (is_count, outliers) = (gauge.is_count(), self.outliers(gauge));
        let is_exact = is_count && self.tolerance.evens_counts_exactly;
        if outliers.is_empty() && !is_exact {
            return false;
        }
        let mut steps = pass.run(self.draft);
        if !is_exact && !outliers.iter().any(|&(host, was)| self.is_relieved(pass, host, was)) {
            self.draft.undo(&steps);
            return false;
        }
        if pass.may_copy() {
            if !is_count {
                self.cut_to_budget(pass.measure(), &mut steps);
            }
            let aim = self.draft.gauges.aim(pass.measure());
            for step in &steps {
                self.draft.rows[step.shard].aim.get_or_insert(aim);
            }
        }
        !steps.is_empty()
    }

    /// Whether a host that was at level `was` has come nearer to its share by more than noise.
    fn is_relieved(&self, pass: Pass, host: usize, was: f64) -> bool {
        let off = (self.draft.gauges[pass.measure()].level(host) - 1.0).abs();
        let enough = if off <= self.band() { self.band() / 4.0 } else { self.band() / 2.0 };
        (was - 1.0).abs() - off >= enough.min(0.1) * was.max(1.0)
    }

    /// Keeps the first steps, up to the most even state that the budget pays for. So an eviction
    /// is never kept without enough of the steps that make room for it.
    fn cut_to_budget(&mut self, measure: Measure, steps: &mut Vec<Step>) {
        self.draft.undo(steps);
        let (mut taken, mut left, mut gain) = (0, self.budget, 0.0);
        let (mut kept, mut best_gain) = (0, 0.0);
        for &step in steps.iter() {
            let (row, gauge) = (&self.draft.rows[step.shard], &self.draft.gauges[measure]);
            let is_copy = !row.slots.contains(&step.to) && !row.origin.contains(&step.to);
            let is_free = row.is_replacement(step.from) || gauge.level(step.to) < 0.5;
            let Some(rest) = left.checked_sub(usize::from(is_copy && !is_free)) else { break };
            gain += gauge.gain(gauge.weight(step.shard), step.from, step.to);
            self.draft.apply(step);
            (taken, left) = (taken + 1, rest);
            if gain > best_gain {
                (kept, best_gain, self.budget) = (taken, gain, left);
            }
        }
        self.draft.undo(&steps[kept..taken]);
        steps.truncate(kept);
    }
}
