//! Where a partition's replicas may be.

use std::collections::{BTreeMap, BTreeSet};

use crate::leveling::{Placement, Tally};
use crate::{BrokerShare, BrokerStanding, PlanError};

#[derive(Debug)]
pub(crate) struct Racks {
    /// The rack of each broker that may be given replicas. Without racks, all share one.
    of_open: Vec<Option<usize>>,
    count: usize,
}

impl Racks {
    pub(crate) fn new(brokers: &[BrokerShare]) -> Result<Self, PlanError> {
        let is_open = |broker: &&BrokerShare| broker.standing == BrokerStanding::Live;
        let names: BTreeSet<_> = brokers.iter().filter(is_open).map(|it| &it.rack).collect();
        let rackless = brokers.iter().filter(is_open).find(|broker| broker.rack.is_none());
        if let Some(broker) = rackless.filter(|_| names.len() > 1) {
            return Err(PlanError::MissingRack(broker.id));
        }
        let numbers: BTreeMap<_, _> = names.into_iter().zip(0..).collect();
        let of_open = brokers.iter().map(|it| is_open(&it).then(|| numbers[&it.rack])).collect();
        Ok(Self { of_open, count: numbers.len() })
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = usize> {
        (0..self.of_open.len()).filter(|&broker| self.of_open[broker].is_some())
    }

    /// Whether a replica may go from one broker to another without making its partition less even.
    pub(crate) fn allow(&self, slots: &[usize], from: usize, to: usize) -> bool {
        self.of_open[to].is_some()
            && !slots.contains(&to)
            && self.crowding(slots, from, to) <= self.crowding(slots, from, from)
    }

    /// Moves the replicas that are on closed brokers, to new racks if there are any.
    pub(crate) fn evacuate(&self, placement: &mut Placement, tally: &mut Tally) {
        for from in placement.slots.clone() {
            if self.of_open[from].is_none()
                && let Some(to) = self.best_place(placement, tally, from)
            {
                tally.shift(placement, from, to);
            }
        }
    }

    /// Moves replicas out of their most crowded rack, for as long as another has fewer.
    pub(crate) fn spread(&self, placement: &mut Placement, tally: &mut Tally) {
        while self.count > 1
            && let Some((crowding, _, from)) = (placement.slots.iter())
                .map(|&slot| (self.crowding(&placement.slots, slot, slot), tally.loads[slot], slot))
                .max()
            && crowding > 0
            && let Some(to) = self.best_place(placement, tally, from)
            && self.crowding(&placement.slots, from, to) < crowding
        {
            tally.shift(placement, from, to);
        }
    }

    /// The best broker for one more replica.
    pub(crate) fn best_addition(&self, placement: &Placement, tally: &Tally) -> Option<usize> {
        let no_broker = self.of_open.len();
        self.best_place(placement, tally, no_broker)
    }

    fn best_place(&self, placement: &Placement, tally: &Tally, from: usize) -> Option<usize> {
        let rank = |&to: &usize| {
            let crowding = self.crowding(&placement.slots, from, to);
            (crowding, tally.loads[to], tally.of_topic(placement.topic, to))
        };
        self.open().filter(|to| !placement.slots.contains(to)).min_by_key(rank)
    }

    pub(crate) fn crowding(&self, slots: &[usize], besides: usize, broker: usize) -> usize {
        crowding(&self.of_open, slots, besides, broker)
    }
}

/// How many of `slots`, other than `besides`, are in `broker`'s rack.
pub(crate) fn crowding<Rack: Eq>(
    rack_of: &[Rack],
    slots: &[usize],
    besides: usize,
    broker: usize,
) -> usize {
    let rack = rack_of.get(broker);
    slots.iter().filter(|&&slot| slot != besides && rack_of.get(slot) == rack).count()
}
