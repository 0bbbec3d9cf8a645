//! Evens out a measure in which shards differ.
//!
//! The fullest host takes the step that gains most, for as long as there is one. That can end with
//! two heavy shards on one host, where any single step is for the worse. So one of them is then
//! evicted on trial, and stays away if the lighter shards can make room for it.

use std::collections::{BTreeSet, BinaryHeap};

use super::draft::{Draft, Step};
use super::gauge::Gauge;
use super::scope::Pass;

/// How many shards are looked at for one step, on each side of the ideal weight.
const PATIENCE: usize = 256;

/// How many hosts are compared for one shard's copy.
const TAKERS: usize = 3;

/// How many of a host's shards are tried for eviction.
const EVICTEES: usize = 4;

/// A reordering is chosen over a copy that gains up to this many times as much.
const COPY_COST: f64 = 4.0;

/// Evens out the weights as far as `pass` allows, and returns the steps that it took.
pub(super) fn even_out(draft: &mut Draft<'_>, pass: Pass) -> Vec<Step> {
    let gauge = &draft.gauges[pass.measure()];
    let by_weight = |shards: Vec<usize>| {
        let weighty = shards.into_iter().filter(|&shard| gauge.weight(shard) > 0.0);
        weighty.map(|shard| (gauge.weight(shard).to_bits(), shard)).collect()
    };
    let holdings = pass.holdings(draft).into_iter().map(by_weight).collect();
    let trials = draft.choice();
    let mut weights = Weights { draft, pass, holdings, steps: Vec::new(), trials };
    weights.descend(None);
    while weights.evict() {
        weights.descend(None);
    }
    weights.steps
}

struct Weights<'a, 'b> {
    draft: &'a mut Draft<'b>,
    pass: Pass,
    /// Each host's shards, by the bits of their weights.
    holdings: Vec<BTreeSet<(u64, usize)>>,
    steps: Vec<Step>,
    /// How many more evictions may be tried.
    trials: usize,
}

impl Weights<'_, '_> {
    fn gauge(&self) -> &Gauge {
        &self.draft.gauges[self.pass.measure()]
    }

    fn givers(&self) -> BinaryHeap<(u64, usize)> {
        (0..self.holdings.len()).map(|host| (self.gauge().giver_rank(host), host)).collect()
    }

    /// Takes steps that gain, of any shard but `pinned`, until none is left.
    fn descend(&mut self, pinned: Option<usize>) {
        loop {
            let (mut givers, taken) = (self.givers(), self.steps.len());
            while let Some((rank, from)) = givers.pop() {
                if rank == self.gauge().giver_rank(from)
                    && let Some(step) = self.best_step(from, pinned)
                {
                    self.take(step);
                    givers.extend([from, step.to].map(|it| (self.gauge().giver_rank(it), it)));
                }
            }
            if self.steps.len() == taken {
                return;
            }
        }
    }

    /// Whether two hosts differ enough, and one is far enough from its share, to be worth a step.
    fn is_uneven(&self, from: usize, to: usize) -> bool {
        let (high, low, slack) =
            (self.gauge().level(from), self.gauge().level(to), self.pass.slack);
        high - low > slack && (high > 1.0 + slack || low < 1.0 - slack)
    }

    fn best_step(&self, from: usize, pinned: Option<usize>) -> Option<Step> {
        let gauge = self.gauge();
        let emptiest = gauge.emptiest_first().next().filter(|&to| self.is_uneven(from, to))?;
        let gap = gauge.level(from) - gauge.level(emptiest);
        let ideal = gap / (gauge.share(from).recip() + gauge.share(emptiest).recip());
        // A shard of twice the ideal weight only swaps the two hosts' places.
        let [ideal, limit] = [ideal, 2.0 * ideal].map(|weight| (weight.to_bits(), 0));
        let best_of = |&(_, shard): &(u64, usize)| {
            let steps = self.steps_of(shard, from, |to| self.is_uneven(from, to));
            steps.into_iter().filter_map(|step| self.preference(step).zip(Some(step))).max()
        };
        let is_free = |&&(_, shard): &&(u64, usize)| Some(shard) != pinned;
        let lighter = self.holdings[from].range(..ideal).rev().filter(is_free).take(PATIENCE);
        let heavier = self.holdings[from].range(ideal..limit).filter(is_free).take(PATIENCE);
        let choice = self.draft.choice().min(16);
        let lighter = lighter.filter_map(best_of).take(choice);
        lighter.chain(heavier.filter_map(best_of).take(choice)).max().map(|(_, step)| step)
    }

    /// The steps open to a shard. `is_empty_enough` must hold of all hosts up to some level.
    fn steps_of(
        &self,
        shard: usize,
        from: usize,
        is_empty_enough: impl Fn(usize) -> bool,
    ) -> Vec<Step> {
        let step = |to| Step { shard, from, to };
        let successors = self.pass.successors(self.draft, shard, from).into_iter();
        let mut steps: Vec<_> = successors.filter(|&to| is_empty_enough(to)).map(step).collect();
        if self.pass.may_copy() {
            let copies = self.gauge().emptiest_first().take_while(|&to| is_empty_enough(to));
            let allowed = copies.map(step).filter(|&step| self.pass.allows_copy(self.draft, step));
            steps.extend(allowed.take(TAKERS));
        }
        steps
    }

    /// `None` for a step that gains nothing. Gains within some 10% tie, so that topics can decide.
    fn preference(&self, Step { shard, from, to }: Step) -> Option<impl Ord + use<>> {
        const FINE_BITS: u32 = f64::MANTISSA_DIGITS - 4;
        let mut gain = self.gauge().gain(self.gauge().weight(shard), from, to);
        if !self.draft.rows[shard].slots.contains(&to) {
            gain /= COPY_COST;
        }
        let crowding = || self.draft.of_topic(shard, from) - self.draft.of_topic(shard, to);
        (gain > 0.0).then(|| (gain.to_bits() >> FINE_BITS, crowding(), gain.to_bits()))
    }

    /// Tries evictions from the overfull hosts, fullest first, until one succeeds.
    fn evict(&mut self) -> bool {
        let mut givers = self.givers();
        while let Some((_, from)) = givers.pop()
            && self.gauge().level(from) > 1.0 + self.pass.slack
        {
            // The heaviest shard would be no better off elsewhere.
            let shards = self.holdings[from].iter().rev().skip(1).take(EVICTEES);
            let steps: Vec<_> =
                shards.flat_map(|&(_, shard)| self.steps_of(shard, from, |_| true)).collect();
            for step in steps {
                if self.trials == 0 {
                    return false;
                }
                self.trials -= 1;
                if self.try_eviction(step) {
                    return true;
                }
            }
        }
        false
    }

    fn try_eviction(&mut self, step: Step) -> bool {
        let (before, taken) = (self.gauge().unevenness(), self.steps.len());
        let level = self.gauge().level(step.from);
        self.take(step);
        self.descend(Some(step.shard));
        let worst = self.gauge().level(step.from).max(self.gauge().level(step.to));
        let is_better = self.gauge().unevenness() < before && worst < level - self.pass.slack / 2.0;
        if !is_better {
            for step in self.steps.split_off(taken).into_iter().rev() {
                self.shift(step.reversed());
            }
        }
        is_better
    }

    fn take(&mut self, step: Step) {
        self.shift(step);
        self.steps.push(step);
    }

    fn shift(&mut self, step: Step) {
        let entry = (self.gauge().weight(step.shard).to_bits(), step.shard);
        self.holdings[step.from].remove(&entry);
        self.holdings[step.to].insert(entry);
        self.draft.apply(step);
    }
}
