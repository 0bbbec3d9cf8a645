//! The hosts and their racks, by index.

use std::collections::BTreeMap;

use replica_fsm::BrokerId;

use super::Host;
use crate::racks::crowding;

/// Stands for any broker that is no host. It is past the end of every list of hosts.
pub(super) const ABSENT: usize = usize::MAX;

pub(super) struct Topology {
    /// Sorted, so that the order in which hosts are given does not matter.
    pub(super) ids: Vec<BrokerId>,
    pub(super) capacities: Vec<f64>,
    /// The hosts in each rack.
    pub(super) racks: Vec<Vec<usize>>,
    rack_of: Vec<usize>,
}

impl Topology {
    pub(super) fn new(hosts: &[Host]) -> Self {
        let hosts: BTreeMap<_, _> = hosts.iter().map(|host| (host.id, host)).collect();
        let (mut racks, mut rack_of) = (Vec::<Vec<usize>>::new(), Vec::new());
        let mut named = BTreeMap::new();
        for (index, host) in hosts.values().enumerate() {
            let rack = match &host.rack {
                Some(name) => *named.entry(name).or_insert(racks.len()),
                None => racks.len(),
            };
            if rack == racks.len() {
                racks.push(Vec::new());
            }
            racks[rack].push(index);
            rack_of.push(rack);
        }
        let capacities = hosts.values().map(|host| f64::from(host.capacity.get())).collect();
        Self { ids: hosts.into_keys().collect(), capacities, racks, rack_of }
    }

    pub(super) fn hosts(&self) -> usize {
        self.ids.len()
    }

    pub(super) fn index(&self, id: BrokerId) -> usize {
        self.ids.binary_search(&id).unwrap_or(ABSENT)
    }

    pub(super) fn crowding(&self, slots: &[usize], besides: usize, host: usize) -> usize {
        crowding(&self.rack_of, slots, besides, host)
    }

    /// Whether a replica can go to `to`'s rack without making its shard less spread.
    pub(super) fn keeps_spread(&self, slots: &[usize], from: usize, to: usize) -> bool {
        self.crowding(slots, from, to) <= self.crowding(slots, from, from)
    }

    /// The least crowding that the replica on `from` could find on another host, if one is free.
    pub(super) fn least_crowding(&self, slots: &[usize], from: usize) -> Option<usize> {
        let free = self.racks.iter().filter_map(|rack| rack.iter().find(|it| !slots.contains(it)));
        // The shard is in no more racks than it has replicas, so one more is sure to be empty.
        free.take(slots.len() + 1).map(|&host| self.crowding(slots, from, host)).min()
    }
}
