//! The search that makes a plan the best there is.
//!
//! Evening out is a minimum-cost flow. Its residual graph has an edge from one broker to another if
//! some slot can make that move, weighted by what it adds to the plan. A hub joins all brokers, by
//! edges that weigh a change of load above any number of moves. No plan is better exactly if that
//! graph has no negative cycle.

use crate::leveling::{Placement, Rule};

const COSTS: [i64; 3] = [-1, 0, 1];

/// One slot is to go from one broker to another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) cost: i64,
}

/// For each pair of brokers, how many slots could go from the one to the other at each cost.
#[derive(Debug)]
pub(crate) struct Exchanges {
    brokers: usize,
    counts: Vec<[i32; 3]>,
}

impl Exchanges {
    pub(crate) fn new(brokers: usize) -> Self {
        Self { brokers, counts: vec![[0; 3]; brokers * brokers] }
    }

    /// Adds or takes away the moves that are open to `placement`.
    pub(crate) fn count(&mut self, placement: &Placement, rule: &impl Rule, change: i32) {
        let origin = placement.origin.as_slice();
        for &from in &placement.slots {
            let stays = usize::from(origin.contains(&from));
            let row = &mut self.counts[from * self.brokers..][..self.brokers];
            for (to, counts) in
                row.iter_mut().enumerate().filter(|(to, _)| rule(placement, from, *to))
            {
                counts[stays + usize::from(!origin.contains(&to))] += change;
            }
        }
    }

    /// Steps that together make the loads more even, or leave them as even for fewer moves.
    pub(crate) fn improvement(&self, loads: &[i64]) -> Option<Vec<Step>> {
        let graph = Graph { exchanges: self, loads };
        let cycle = graph.without_chords(graph.negative_cycle()?);
        let between_brokers = edges(&cycle).filter(|&(from, to)| from.max(to) < graph.hub());
        between_brokers
            .map(|(from, to)| Some(Step { from, to, cost: self.cost(from, to)? }))
            .collect()
    }

    /// That of the cheapest slot that could make the move.
    pub(crate) fn cost(&self, from: usize, to: usize) -> Option<i64> {
        let counts = self.counts[from * self.brokers + to];
        counts.iter().position(|&count| count > 0).map(|cheapest| COSTS[cheapest])
    }
}

struct Graph<'a> {
    exchanges: &'a Exchanges,
    loads: &'a [i64],
}

impl Graph<'_> {
    fn hub(&self) -> usize {
        self.loads.len()
    }

    fn weight(&self, from: usize, to: usize) -> Option<i64> {
        match (from == self.hub(), to == self.hub()) {
            (false, false) => self.exchanges.cost(from, to),
            (true, false) => Some(self.to_give(to)),
            (false, true) => Some(self.to_take(from)),
            (true, true) => None,
        }
    }

    fn to_give(&self, broker: usize) -> i64 {
        -self.unevenness(self.loads[broker] - 1)
    }

    fn to_take(&self, broker: usize) -> i64 {
        self.unevenness(self.loads[broker])
    }

    /// The weight of one more slot on top of `load`. No cycle has more steps than there are brokers.
    fn unevenness(&self, load: i64) -> i64 {
        load * (self.hub().cast_signed() as i64 + 1)
    }

    /// Bellman and Ford's search, from the hub.
    fn negative_cycle(&self) -> Option<Vec<usize>> {
        let brokers = 0..self.hub();
        let mut distances: Vec<_> = brokers.clone().map(|broker| self.to_give(broker)).collect();
        let mut parents = vec![None; self.hub()];
        let mut is_updated = vec![true; self.hub()];
        let mut nearest_first: Vec<_> = brokers.clone().collect();
        nearest_first.sort_by_key(|&broker| distances[broker]);
        loop {
            let mut last_changed = None;
            for &from in &nearest_first {
                if !std::mem::take(&mut is_updated[from]) {
                    continue;
                }
                for to in brokers.clone() {
                    if let Some(cost) = self.exchanges.cost(from, to)
                        && distances[from] + cost < distances[to]
                    {
                        distances[to] = distances[from] + cost;
                        (parents[to], is_updated[to], last_changed) = (Some(from), true, Some(to));
                    }
                }
            }
            let Some(changed) = last_changed else { break };
            // A line of ancestors that is longer than there are brokers runs in a circle.
            if let Some(start) = ancestors(&parents, changed).nth(self.hub()) {
                let others = ancestors(&parents, start).skip(1).take_while(|&it| it != start);
                return Some(forwards(others, start));
            }
        }
        let total = |&broker: &usize| distances[broker] + self.to_take(broker);
        let end = brokers.min_by_key(total).filter(|end| total(end) < 0)?;
        Some(forwards(ancestors(&parents, end), self.hub()))
    }

    /// Two steps can be at odds if one partition makes both, as when they end in the same rack. But
    /// then it could make them crosswise, and so a shorter cycle is negative too.
    fn without_chords(&self, mut cycle: Vec<usize>) -> Vec<usize> {
        while let Some(shorter) = (0..cycle.len()).find_map(|start| self.shortcut(&cycle, start)) {
            cycle = shorter;
        }
        cycle
    }

    /// A negative cycle that follows a part of `cycle` from `start`, and then goes straight back.
    fn shortcut(&self, cycle: &[usize], start: usize) -> Option<Vec<usize>> {
        let node = |offset: usize| cycle[(start + offset) % cycle.len()];
        let mut so_far = 0;
        for last in 1..cycle.len() - 1 {
            so_far += self.weight(node(last - 1), node(last))?;
            if self.weight(node(last), node(0)).is_some_and(|back| so_far + back < 0) {
                return Some((0..=last).map(node).collect());
            }
        }
        None
    }
}

fn ancestors(parents: &[Option<usize>], of: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(of), |&broker| parents[broker])
}

fn forwards(backwards: impl Iterator<Item = usize>, first: usize) -> Vec<usize> {
    let mut cycle: Vec<_> = backwards.chain([first]).collect();
    cycle.reverse();
    cycle
}

fn edges(cycle: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    cycle.iter().copied().zip(cycle.iter().copied().cycle().skip(1))
}
