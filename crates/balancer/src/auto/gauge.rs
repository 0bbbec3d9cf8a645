//! What each shard weighs by one measure, and what each host carries of it.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

use replica_fsm::Aim;

use super::Shard;
use super::topology::ABSENT;

/// Added to every shard's bytes, so that tiny shards are balanced by their number.
const BYTES_FLOOR: f64 = 256.0 * 1024.0;

/// What the heaviest shard weighs. Weights are whole numbers, so that their sums are exact and do
/// not depend on the order of the moves that led to them.
const HEAVIEST: f64 = 16_777_216.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Measure {
    Replicas,
    Leaders,
}

#[derive(Clone)]
pub(super) struct Gauges([Gauge; 2]);

#[derive(Clone)]
pub(super) struct Gauge {
    /// By shard. Without reports, each weighs one.
    weights: Option<Vec<f64>>,
    capacities: Vec<f64>,
    total_capacity: f64,
    carried: Vec<f64>,
    total: f64,
    /// The hosts by [`Gauge::taker_rank`].
    takers: BTreeSet<(u64, usize)>,
}

impl Measure {
    /// Those of a shard's slots that carry this measure.
    pub(super) fn carriers(self, slots: &[usize]) -> &[usize] {
        match self {
            Self::Replicas => slots,
            Self::Leaders => &slots[..slots.len().min(1)],
        }
    }
}

impl Gauges {
    pub(super) fn new<'a>(
        capacities: &[f64],
        shards: &[Shard],
        slots: &(impl Iterator<Item = &'a [usize]> + Clone),
    ) -> Self {
        let bytes = weigh(shards, |shard| shard.bytes, |mean| BYTES_FLOOR.max(mean / 10.0));
        let loads = weigh(shards, |shard| shard.load, |_| 0.0);
        let leaders = slots.clone().map(|slots| Measure::Leaders.carriers(slots));
        Self([Gauge::new(capacities, bytes, slots.clone()), Gauge::new(capacities, loads, leaders)])
    }

    pub(super) fn aim(&self, measure: Measure) -> Aim {
        match (measure, self[measure].is_count()) {
            (Measure::Replicas, true) => Aim::Replicas,
            (Measure::Replicas, false) => Aim::Bytes,
            (Measure::Leaders, true) => Aim::Leaders,
            (Measure::Leaders, false) => Aim::Load,
        }
    }
}

impl Index<Measure> for Gauges {
    type Output = Gauge;

    fn index(&self, measure: Measure) -> &Gauge {
        &self.0[measure as usize]
    }
}

impl IndexMut<Measure> for Gauges {
    fn index_mut(&mut self, measure: Measure) -> &mut Gauge {
        &mut self.0[measure as usize]
    }
}

/// Each shard's weight, or `None` if the reports do not tell one shard from another.
#[expect(clippy::cast_precision_loss, reason = "a report's lowest digits are noise")]
fn weigh(
    shards: &[Shard],
    report: impl Fn(&Shard) -> Option<u64>,
    floor: impl Fn(f64) -> f64,
) -> Option<Vec<f64>> {
    let reports = || shards.iter().filter_map(&report);
    let most = reports().max().filter(|&most| most > 0)? as f64;
    let mean = reports().map(u128::from).sum::<u128>() as f64 / reports().count() as f64;
    let floor = floor(mean);
    let weight = |shard| {
        let figure = report(shard).map_or(mean, |figure| figure as f64);
        ((figure + floor) / (most + floor) * HEAVIEST).round()
    };
    Some(shards.iter().map(weight).collect())
}

impl Gauge {
    fn new<'a>(
        capacities: &[f64],
        weights: Option<Vec<f64>>,
        carriers: impl Iterator<Item = &'a [usize]>,
    ) -> Self {
        let mut gauge = Self {
            weights,
            capacities: capacities.to_vec(),
            total_capacity: capacities.iter().sum(),
            carried: vec![0.0; capacities.len()],
            total: 0.0,
            takers: BTreeSet::new(),
        };
        for (shard, hosts) in carriers.enumerate() {
            for &host in hosts.iter().filter(|&&host| host != ABSENT) {
                gauge.carried[host] += gauge.weight(shard);
            }
        }
        gauge.total = gauge.carried.iter().sum();
        gauge.takers = (0..capacities.len()).map(|host| (gauge.taker_rank(host), host)).collect();
        gauge
    }

    pub(super) fn is_count(&self) -> bool {
        self.weights.is_none()
    }

    pub(super) fn weight(&self, shard: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[shard])
    }

    pub(super) fn share(&self, host: usize) -> f64 {
        self.total * self.capacities[host] / self.total_capacity
    }

    /// How much more than its share the host carries.
    pub(super) fn excess(&self, host: usize) -> f64 {
        self.carried[host] - self.share(host)
    }

    /// What the host carries, as a fraction of its share.
    pub(super) fn level(&self, host: usize) -> f64 {
        self.level_with(host, 0.0)
    }

    pub(super) fn level_with(&self, host: usize, change: f64) -> f64 {
        if self.total > 0.0 { (self.carried[host] + change) / self.share(host) } else { 1.0 }
    }

    /// What evening out lowers. It is zero if every host has exactly its share.
    pub(super) fn unevenness(&self) -> f64 {
        (0..self.carried.len()).map(|host| self.excess(host).powi(2) / self.capacities[host]).sum()
    }

    /// By how much [`Gauge::unevenness`] falls if `weight` goes from one host to another.
    pub(super) fn gain(&self, weight: f64, from: usize, to: usize) -> f64 {
        2.0 * weight * (self.density(from, -weight / 2.0) - self.density(to, weight / 2.0))
    }

    /// Highest for the host that best loses one unit. Floats above zero sort as their bits do.
    pub(super) fn giver_rank(&self, host: usize) -> u64 {
        self.density(host, -0.5).max(0.0).to_bits()
    }

    /// Lowest for the host that best gains one unit.
    pub(super) fn taker_rank(&self, host: usize) -> u64 {
        self.density(host, 0.5).to_bits()
    }

    pub(super) fn emptiest_first(&self) -> impl Iterator<Item = usize> {
        self.takers.iter().map(|&(_, host)| host)
    }

    pub(super) fn transfer(&mut self, shard: usize, from: usize, to: usize) {
        let weight = self.weight(shard);
        for (host, change) in [(from, -weight), (to, weight)] {
            if host != ABSENT {
                self.takers.remove(&(self.taker_rank(host), host));
                self.carried[host] += change;
                self.total += change;
                self.takers.insert((self.taker_rank(host), host));
            }
        }
    }

    fn density(&self, host: usize, change: f64) -> f64 {
        (self.carried[host] + change) / self.capacities[host]
    }
}
