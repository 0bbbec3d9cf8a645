//! Changes how many replicas a partition has.

use crate::leveling::{Placement, Tally};
use crate::racks::Racks;
use crate::{BrokerShare, BrokerStanding};

pub(crate) struct Resizer<'a> {
    pub(crate) brokers: &'a [BrokerShare],
    pub(crate) racks: &'a Racks,
    pub(crate) tally: Tally,
    /// Whether a broker is live. A drained one may be, or not.
    pub(crate) is_live: Vec<bool>,
}

impl Resizer<'_> {
    /// Brings the slots to `factor`, or as near to it as there are brokers free.
    pub(crate) fn resize(&mut self, placement: &mut Placement, factor: usize) {
        self.tally.remove(placement.topic, &placement.slots);
        while placement.slots.len() < factor
            && let Some(to) = self.racks.best_addition(placement, &self.tally)
        {
            placement.slots.push(to);
        }
        while placement.slots.len() > factor
            && let Some(spare) = self.most_spare(placement)
        {
            placement.slots.retain(|slot| *slot != spare);
        }
        if placement.slots.first() != placement.origin.first() {
            self.choose_leader(placement);
        }
        self.tally.add(placement.topic, &placement.slots);
    }

    fn most_spare(&self, placement: &Placement) -> Option<usize> {
        let Placement { topic, origin, slots, .. } = placement;
        slots.iter().copied().max_by_key(|&slot| {
            let is_follower = origin.first() != Some(&slot);
            let crowding = self.racks.crowding(slots, slot, slot);
            let fullness = (self.tally.loads[slot], self.tally.of_topic(*topic, slot));
            (!self.is_live[slot], self.is_closed(slot), is_follower, crowding, fullness)
        })
    }

    fn choose_leader(&self, placement: &mut Placement) {
        let slots = &mut placement.slots;
        let rank = |&at: &usize| (self.is_closed(slots[at]), self.tally.firsts[slots[at]]);
        if let Some(leader) = (0..slots.len()).min_by_key(rank) {
            slots.swap(0, leader);
        }
    }

    fn is_closed(&self, broker: usize) -> bool {
        self.brokers[broker].standing != BrokerStanding::Live
    }
}
