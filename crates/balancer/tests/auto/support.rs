use std::num::NonZeroU32;

use balancer::auto::{Host, Proposal, Shard, Tolerance, plan};
use replica_fsm::{BrokerId, BrokerIds};

pub(crate) const BAND: Tolerance =
    Tolerance { band_percent: 10, evens_counts_exactly: false, budget: usize::MAX };
pub(crate) const EXACT: Tolerance = Tolerance { evens_counts_exactly: true, ..BAND };

#[derive(Clone, Debug)]
pub(crate) struct Cluster {
    pub(crate) hosts: Vec<Host>,
    pub(crate) shards: Vec<Shard>,
}

/// Hosts take the racks in turn. With no racks, they have none.
pub(crate) fn host(id: i32, racks: i32) -> Host {
    let rack = id.checked_rem(racks).map(|rack| rack.to_string());
    Host { id: BrokerId(id), rack, capacity: NonZeroU32::MIN }
}

pub(crate) fn ids(list: &[i32]) -> BrokerIds {
    list.iter().copied().map(BrokerId).collect()
}

pub(crate) fn shard(list: &[i32]) -> Shard {
    Shard {
        topic: 0,
        replicas: ids(list),
        lost: ids(&[]),
        is_movable: true,
        load: None,
        bytes: None,
    }
}

pub(crate) fn loaded(list: &[i32], load: u64) -> Shard {
    Shard { load: Some(load), ..shard(list) }
}

impl Cluster {
    pub(crate) fn new(hosts: i32, racks: i32, shards: impl IntoIterator<Item = Shard>) -> Self {
        Self {
            hosts: (0..hosts).map(|id| host(id, racks)).collect(),
            shards: shards.into_iter().collect(),
        }
    }

    pub(crate) fn lose(&mut self, id: i32) {
        self.hosts.retain(|host| host.id.0 != id);
        for shard in self.shards.iter_mut().filter(|it| it.replicas.contains(&BrokerId(id))) {
            shard.lost.push(BrokerId(id));
        }
    }

    pub(crate) fn plan(&self, balance: Option<Tolerance>) -> Proposal {
        plan(&self.hosts, &self.shards, balance)
    }

    /// Carries out a plan, and counts its copies.
    pub(crate) fn run(&mut self, balance: Option<Tolerance>) -> usize {
        let mut copies = 0;
        for planned in self.plan(balance).moves {
            let shard = &mut self.shards[planned.shard];
            copies += planned.to.iter().filter(|id| !shard.replicas.contains(id)).count();
            shard.lost.retain(|id| planned.to.contains(id));
            shard.replicas = planned.to;
        }
        copies
    }

    pub(crate) fn replicas(&self) -> Vec<u64> {
        self.sum(|shard, id| shard.replicas.contains(&id).into())
    }

    /// A leader without a report counts as one.
    pub(crate) fn loads(&self) -> Vec<u64> {
        self.sum(|shard, id| if shard.replicas[0] == id { shard.load.unwrap_or(1) } else { 0 })
    }

    pub(crate) fn sum(&self, part: impl Fn(&Shard, BrokerId) -> u64) -> Vec<u64> {
        let on = |host: &Host| self.shards.iter().map(|shard| part(shard, host.id)).sum();
        self.hosts.iter().map(on).collect()
    }
}
