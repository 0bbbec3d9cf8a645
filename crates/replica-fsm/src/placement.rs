//! Where new partitions go.

use std::collections::BTreeMap;

use crate::{Assignment, BrokerId, BrokerIds, MAX_REPLICAS};

/// Spreads partitions over brokers as Kafka does: first replicas go round in turn, each round
/// pairs them with other followers, and a partition spans as many racks as it can.
#[derive(Clone, Debug)]
pub struct Placement {
    /// One broker from each rack in turn, with the number of its rack.
    ring: Vec<(BrokerId, usize)>,
    racks: usize,
    factor: usize,
}

/// Why partitions cannot be placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlacementError {
    /// The replication factor is zero or over [`MAX_REPLICAS`].
    #[error("the replication factor is out of range; choose one from 1 to {MAX_REPLICAS}")]
    BadFactor,
    /// There are fewer brokers than replicas.
    #[error(
        "replication factor {factor} exceeds the live broker count of {live}; start more brokers \
         or lower the replication factor"
    )]
    TooFewBrokers {
        /// The replication factor.
        factor: usize,
        /// The number of brokers.
        live: usize,
    },
    /// Only some brokers name a rack.
    #[error(
        "broker {0} has no rack while others have; give every broker a rack, or name the replicas \
         yourself"
    )]
    MissingRack(BrokerId),
}

impl Placement {
    /// Prepares to place `factor` replicas of each partition on `brokers`, each with its rack.
    pub fn new<'a>(
        brokers: impl IntoIterator<Item = (BrokerId, Option<&'a str>)>,
        factor: usize,
    ) -> Result<Self, PlacementError> {
        if !(1..=MAX_REPLICAS).contains(&factor) {
            return Err(PlacementError::BadFactor);
        }
        let mut by_rack: BTreeMap<Option<&str>, Vec<BrokerId>> = BTreeMap::new();
        for (id, rack) in brokers {
            by_rack.entry(rack).or_default().push(id);
        }
        if let Some(rackless) = by_rack.get(&None).filter(|_| by_rack.len() > 1) {
            return Err(PlacementError::MissingRack(rackless[0]));
        }
        let mut slots = Vec::new();
        for (rack, ids) in by_rack.values_mut().enumerate() {
            ids.sort_unstable();
            slots.extend(ids.iter().enumerate().map(|(turn, &id)| (turn, rack, id)));
        }
        if slots.len() < factor {
            return Err(PlacementError::TooFewBrokers { factor, live: slots.len() });
        }
        slots.sort_unstable();
        let ring = slots.into_iter().map(|(_, rack, id)| (id, rack)).collect();
        Ok(Self { ring, racks: by_rack.len(), factor })
    }

    /// Places a new topic's `count` partitions. `start` and `shift` should be random.
    pub fn place(&self, count: usize, start: usize, shift: usize) -> Vec<Assignment> {
        let brokers = self.ring.len();
        self.place_range(0..count, start % brokers, shift % brokers)
    }

    /// Places more partitions of a topic whose partition 0 prefers `first`, carrying on its round.
    pub fn extend(&self, partitions: std::ops::Range<usize>, first: BrokerId) -> Vec<Assignment> {
        let where_it_was =
            || self.ring.iter().filter(|&&(id, _)| id < first).count() % self.ring.len();
        let start = self.ring.iter().position(|&(id, _)| id == first).unwrap_or_else(where_it_was);
        self.place_range(partitions, start, start)
    }

    fn place_range(
        &self,
        partitions: std::ops::Range<usize>,
        start: usize,
        mut shift: usize,
    ) -> Vec<Assignment> {
        let brokers = self.ring.len();
        let place = |partition: usize| {
            shift += usize::from(partition > 0 && partition.is_multiple_of(brokers));
            Assignment::new(self.replicas((partition + start) % brokers, shift * self.racks)).ok()
        };
        partitions.filter_map(place).collect()
    }

    fn replicas(&self, first: usize, shift: usize) -> BrokerIds {
        let brokers = self.ring.len();
        let mut chosen = vec![self.ring[first]];
        let mut step = shift;
        while chosen.len() < self.factor {
            let (id, rack) = self.ring[(first + 1 + step % (brokers - 1)) % brokers];
            let racks_left = chosen.len() < self.racks;
            let clashes = |&(other, its_rack): &(BrokerId, usize)| {
                other == id || (racks_left && its_rack == rack)
            };
            if !chosen.iter().any(clashes) {
                chosen.push((id, rack));
            }
            step += 1;
        }
        chosen.into_iter().map(|(id, _)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lists(assignments: &[Assignment]) -> Vec<Vec<i32>> {
        assignments.iter().map(|it| it.replicas().iter().map(|id| id.0).collect()).collect()
    }

    #[test]
    fn each_round_pairs_a_broker_with_other_followers() {
        let placement = Placement::new((0..5).map(|id| (BrokerId(id), None)), 3).unwrap();
        let placed = lists(&placement.place(6, 0, 0));
        assert_eq!([&placed[0], &placed[4], &placed[5]], [&[0, 1, 2], &[4, 0, 1], &[0, 2, 3]]);
        assert_eq!(lists(&placement.extend(4..6, BrokerId(0))), placed[4..]);
    }

    #[test]
    fn replicas_span_racks() {
        let racks = [(1, "a"), (2, "a"), (3, "b"), (4, "b")];
        let placement = Placement::new(racks.map(|(id, rack)| (BrokerId(id), Some(rack))), 2);
        let placed = lists(&placement.unwrap().place(5, 0, 0));
        assert_eq!([&placed[0], &placed[1], &placed[4]], [&[1, 3], &[3, 2], &[1, 4]]);
    }

    #[test]
    fn impossible_placements_are_refused() {
        let mixed = [(BrokerId(1), Some("a")), (BrokerId(2), None)];
        assert_eq!(Placement::new(mixed, 1).unwrap_err(), PlacementError::MissingRack(BrokerId(2)));
        assert_eq!(Placement::new([mixed[0]], 0).unwrap_err(), PlacementError::BadFactor);
        let too_few = PlacementError::TooFewBrokers { factor: 2, live: 1 };
        assert_eq!(Placement::new([mixed[0]], 2).unwrap_err(), too_few);
    }
}
