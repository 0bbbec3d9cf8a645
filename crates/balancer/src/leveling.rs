//! Evens out the slots on brokers. A slot is a replica in the planner's first pass, and a preferred
//! leadership in its second.
//!
//! Brokers and topics are named by their indexes here.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::exchanges::Exchanges;

/// How many slots are looked at for one move, unless none of them can make it.
const CHOICE: usize = 32;

pub(crate) type Slots = SmallVec<[usize; 4]>;

/// A partition whose slots may move.
#[derive(Debug)]
pub(crate) struct Placement {
    pub(crate) partition: usize,
    pub(crate) topic: usize,
    pub(crate) origin: Slots,
    pub(crate) slots: Slots,
}

/// Whether a placement's slot may go from one broker to another.
pub(crate) trait Rule: Fn(&Placement, usize, usize) -> bool {}

impl<F: Fn(&Placement, usize, usize) -> bool> Rule for F {}

impl Placement {
    /// What moving a slot adds to the plan's moves: 1, 0 if it has moved before, or -1 if it goes back.
    pub(crate) fn cost(&self, from: usize, to: usize) -> i64 {
        i64::from(self.origin.contains(&from)) - i64::from(self.origin.contains(&to))
    }
}

/// The slots on each broker, those that cannot move included.
#[derive(Debug)]
pub(crate) struct Tally {
    pub(crate) loads: Vec<i64>,
    /// The slots that come first in their partitions.
    pub(crate) firsts: Vec<i64>,
    /// For each topic, sorted by broker.
    by_topic: Vec<Vec<(usize, i64)>>,
}

impl Tally {
    pub(crate) fn new(brokers: usize, topics: usize) -> Self {
        Self {
            loads: vec![0; brokers],
            firsts: vec![0; brokers],
            by_topic: vec![Vec::new(); topics],
        }
    }

    pub(crate) fn add(&mut self, topic: usize, slots: &[usize]) {
        for (position, &broker) in slots.iter().enumerate() {
            self.count(topic, position, broker, 1);
        }
    }

    pub(crate) fn remove(&mut self, topic: usize, slots: &[usize]) {
        for (position, &broker) in slots.iter().enumerate() {
            self.count(topic, position, broker, -1);
        }
    }

    pub(crate) fn shift(&mut self, placement: &mut Placement, from: usize, to: usize) {
        if let Some(position) = placement.slots.iter().position(|&slot| slot == from) {
            placement.slots[position] = to;
            self.count(placement.topic, position, from, -1);
            self.count(placement.topic, position, to, 1);
        }
    }

    pub(crate) fn of_topic(&self, topic: usize, broker: usize) -> i64 {
        let counts = &self.by_topic[topic];
        counts.binary_search_by_key(&broker, |&(it, _)| it).map_or(0, |at| counts[at].1)
    }

    pub(crate) fn count(&mut self, topic: usize, position: usize, broker: usize, change: i64) {
        self.loads[broker] += change;
        if position == 0 {
            self.firsts[broker] += change;
        }
        let counts = &mut self.by_topic[topic];
        match counts.binary_search_by_key(&broker, |&(it, _)| it) {
            Ok(at) => counts[at].1 += change,
            Err(at) => counts.insert(at, (broker, change)),
        }
    }

    /// Ranks the slots that could go from one broker to another. Taking a first slot only where
    /// leaders should go the same way saves a change of leader later.
    fn preference(&self, placement: &Placement, from: usize, to: usize) -> impl Ord + use<> {
        let crowding = self.of_topic(placement.topic, from) - self.of_topic(placement.topic, to);
        let suits_leaders =
            (placement.slots[0] == from) == (self.firsts[from] > self.firsts[to] + 1);
        (Reverse(placement.cost(from, to)), crowding, suits_leaders)
    }
}

/// Moves slots until the loads are as even as `rule` allows, in the fewest moves from the origins.
pub(crate) fn even_out(
    mut placements: Vec<Placement>,
    tally: Tally,
    rule: impl Rule,
) -> Vec<Placement> {
    // So that any run of a broker's slots offers a choice of topics.
    fastrand::Rng::with_seed(0).shuffle(&mut placements);
    let mut by_broker = vec![BrokerSlots::default(); tally.loads.len()];
    let mut exchanges = Exchanges::new(by_broker.len());
    for (index, placement) in placements.iter().enumerate() {
        exchanges.count(placement, &rule, 1);
        for &broker in &placement.slots {
            by_broker[broker].placements.push(index);
        }
    }
    let mut leveler = Leveler { placements, tally, by_broker, exchanges, rule };
    leveler.level();
    leveler.optimize();
    leveler.placements
}

struct Leveler<R> {
    placements: Vec<Placement>,
    tally: Tally,
    by_broker: Vec<BrokerSlots>,
    exchanges: Exchanges,
    rule: R,
}

/// The placements that have a slot on one broker.
#[derive(Clone, Default)]
struct BrokerSlots {
    placements: Vec<usize>,
    /// Each search goes on where the last one ended.
    cursor: usize,
}

impl<R: Rule> Leveler<R> {
    /// Moves slots straight from the fullest brokers to the emptiest. That is nearly all the work.
    fn level(&mut self) {
        let brokers = self.by_broker.len();
        let mut takers: Vec<usize> = (0..brokers).collect();
        while let Some(&to) = takers.iter().min_by_key(|&&to| self.tally.loads[to]) {
            let loads = &self.tally.loads;
            let can_give = |&from: &usize| {
                loads[from] > loads[to] + 1 && self.exchanges.cost(from, to).is_some()
            };
            match (0..brokers).filter(can_give).max_by_key(|&from| loads[from]) {
                Some(from) => {
                    let place = self.choose(from, to, 1);
                    self.shift(place, from, to);
                }
                None => takers.retain(|&taker| taker != to),
            }
        }
    }

    /// Makes the chains of moves that levelling cannot see, and takes back its needless moves.
    fn optimize(&mut self) {
        while let Some(steps) = self.exchanges.improvement(&self.tally.loads) {
            // All are chosen before any is made, as that is the state in which they are compatible.
            let places: Vec<_> =
                steps.iter().map(|step| self.choose(step.from, step.to, step.cost)).collect();
            for (step, place) in steps.iter().zip(places) {
                self.shift(place, step.from, step.to);
            }
        }
    }

    /// The place in `from`'s list of a slot that can go to `to` for at most `cost`.
    fn choose(&mut self, from: usize, to: usize, cost: i64) -> usize {
        let BrokerSlots { placements, cursor } = &mut self.by_broker[from];
        let mut best = None;
        for looked in 0..placements.len() {
            if looked >= CHOICE && best.is_some() {
                break;
            }
            *cursor = if *cursor + 1 < placements.len() { *cursor + 1 } else { 0 };
            let placement = &self.placements[placements[*cursor]];
            if (self.rule)(placement, from, to) && placement.cost(from, to) <= cost {
                best = best.max(Some((self.tally.preference(placement, from, to), *cursor)));
            }
        }
        best.expect("an exchange is counted only while some slot can make it").1
    }

    fn shift(&mut self, place: usize, from: usize, to: usize) {
        let placement = self.by_broker[from].placements.swap_remove(place);
        self.by_broker[to].placements.push(placement);
        let placement = &mut self.placements[placement];
        self.exchanges.count(placement, &self.rule, -1);
        self.tally.shift(placement, from, to);
        self.exchanges.count(placement, &self.rule, 1);
    }
}
