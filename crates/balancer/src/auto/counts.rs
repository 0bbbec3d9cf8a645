//! Evens out a measure in which every shard weighs the same.
//!
//! The fullest host gives to the emptiest that it can, directly or down a chain of hosts. Once it
//! can do neither, it is settled, and so is every host that it can reach.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::draft::{Draft, Step};
use super::gauge::{Gauge, Measure};
use super::scope::Pass;
use crate::leveling::Slots;

/// How many shards are looked at on each host, before the full search takes over.
const PATIENCE: usize = 256;

/// How many equally empty hosts are compared for one shard.
const TIED_TAKERS: usize = 4;

/// Makes the counts as even as `pass` allows, and returns the steps that it took.
pub(super) fn even_out(draft: &mut Draft<'_>, pass: Pass) -> Vec<Step> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut holdings = Vec::new();
    for mut shards in pass.holdings(draft) {
        // So that any run of a host's shards offers a choice of topics.
        random.shuffle(&mut shards);
        holdings.push(VecDeque::from(shards));
    }
    let is_settled = vec![false; holdings.len()];
    Counts { draft, pass, holdings, is_settled }.run()
}

struct Counts<'a, 'b> {
    draft: &'a mut Draft<'b>,
    pass: Pass,
    /// For each host, the shards that it may give up, in the order in which they are looked at.
    holdings: Vec<VecDeque<usize>>,
    is_settled: Vec<bool>,
}

impl Counts<'_, '_> {
    fn run(mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut givers: BinaryHeap<_> =
            (0..self.holdings.len()).map(|host| (self.gauge().giver_rank(host), host)).collect();
        while let Some((rank, from)) = givers.pop() {
            if self.is_settled[from] || rank != self.gauge().giver_rank(from) {
                continue;
            }
            if !self.gauge().emptiest_first().take(1).any(|to| self.gains(from, to)) {
                break;
            }
            let chain = self.find_steps(from);
            if let Some(last) = chain.last()
                && self.apply(&chain)
            {
                givers.extend([from, last.to].map(|host| (self.gauge().giver_rank(host), host)));
                steps.extend(chain);
            }
        }
        steps
    }

    fn gauge(&self) -> &Gauge {
        &self.draft.gauges[self.pass.measure()]
    }

    fn gains(&self, from: usize, to: usize) -> bool {
        self.gauge().giver_rank(from) > self.gauge().taker_rank(to)
    }

    /// Searches ever more widely. If it finds nothing, it settles every host in reach.
    fn find_steps(&mut self, from: usize) -> Vec<Step> {
        if let Some(step) = self.direct_step(from) {
            return vec![step];
        }
        match self.chain(from, PATIENCE).or_else(|_| self.chain(from, usize::MAX)) {
            Ok(chain) => chain,
            Err(is_reached) => {
                self.is_settled = is_reached;
                Vec::new()
            }
        }
    }

    fn direct_step(&self, from: usize) -> Option<Step> {
        let shards = self.holdings[from].iter().take(PATIENCE);
        let candidates = shards.filter_map(|&shard| self.best_step(shard, from));
        candidates.take(self.draft.choice()).max().map(|(_, step)| step)
    }

    fn best_step(&self, shard: usize, from: usize) -> Option<(impl Ord + use<>, Step)> {
        let step = |to| Step { shard, from, to };
        let ranked = |to| (self.preference(step(to)), step(to));
        if !self.pass.may_copy() {
            let successors = self.pass.successors(self.draft, shard, from).into_iter();
            return successors.filter(|&to| self.gains(from, to)).map(ranked).max();
        }
        let takers = self.gauge().emptiest_first().take_while(|&to| self.gains(from, to));
        let allowed = takers.filter(|&to| self.pass.allows_copy(self.draft, step(to)));
        allowed.take(TIED_TAKERS).map(ranked).max()
    }

    /// Taking a leader's replica only where leaders should go the same way saves a reordering.
    fn preference(&self, Step { shard, from, to }: Step) -> impl Ord + use<> {
        let row = &self.draft.rows[shard];
        let crowding = self.draft.of_topic(shard, from) - self.draft.of_topic(shard, to);
        let leaders = &self.draft.gauges[Measure::Leaders];
        let suits_leaders = row.is_led_by(from) == (leaders.gain(1.0, from, to) > 0.0);
        let was_leader = row.origin.first() == Some(&from);
        let cost = if self.pass.may_copy() { row.copies(from, to) } else { i8::from(was_leader) };
        (Reverse((self.gauge().taker_rank(to), cost)), crowding, suits_leaders)
    }

    /// The shortest chain from `start` to an emptier host, by the first `limit` shards of each
    /// host. If there is none, it tells which hosts are in reach or were settled before.
    fn chain(&self, start: usize, limit: usize) -> Result<Vec<Step>, Vec<bool>> {
        let mut is_reached = self.is_settled.clone();
        is_reached[start] = true;
        let mut unreached = self.draft.topology.racks.clone();
        for rack in &mut unreached {
            rack.retain(|&host| !is_reached[host]);
        }
        let mut arrivals: Vec<Option<Step>> = vec![None; is_reached.len()];
        let mut queue = VecDeque::from([start]);
        while let Some(from) = queue.pop_front() {
            for &shard in self.holdings[from].iter().take(limit) {
                for to in self.reach(shard, from, &mut unreached) {
                    if std::mem::replace(&mut is_reached[to], true) {
                        continue;
                    }
                    arrivals[to] = Some(Step { shard, from, to });
                    if self.gains(start, to) {
                        let back = std::iter::successors(arrivals[to], |step| arrivals[step.from]);
                        let mut chain: Vec<_> = back.collect();
                        chain.reverse();
                        return Ok(chain);
                    }
                    queue.push_back(to);
                }
            }
        }
        Err(is_reached)
    }

    /// Where the shard can go. Copies take their hosts out of `unreached`, and rule out a whole
    /// rack at a time, which keeps a search linear in the shards.
    fn reach(&self, shard: usize, from: usize, unreached: &mut Vec<Vec<usize>>) -> Slots {
        let mut reached = self.pass.successors(self.draft, shard, from);
        if self.pass.may_copy() {
            let slots = &self.draft.rows[shard].slots;
            unreached.retain(|rack| !rack.is_empty());
            for rack in unreached {
                if self.draft.topology.keeps_spread(slots, from, rack[0]) {
                    reached.extend(rack.extract_if(.., |to| !slots.contains(to)));
                }
            }
        }
        reached
    }

    /// Takes all of the steps, or none if two of them together would crowd a shard's rack.
    fn apply(&mut self, chain: &[Step]) -> bool {
        for (taken, &step) in chain.iter().enumerate() {
            if self.pass.may_copy() && !self.pass.allows_copy(self.draft, step) {
                self.draft.undo(&chain[..taken]);
                return false;
            }
            self.draft.apply(step);
        }
        for step in chain {
            let shards = &mut self.holdings[step.from];
            if let Some(place) = shards.iter().position(|&shard| shard == step.shard) {
                // The next search goes on from here.
                shards.rotate_left(place);
                shards.pop_front();
            }
            self.holdings[step.to].push_back(step.shard);
        }
        true
    }
}
