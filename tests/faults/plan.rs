//! Which faults strike and for how long, from the seed alone.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;
use integration_tests::{Id, Kind};

pub(crate) const NODES: [Id; 4] = [1, 2, 3, 4];

/// Suffers every fault but a kill, so that one process lives long enough to show a leak.
pub(crate) const SURVIVOR: Id = 1;

pub(crate) const TOPIC: &str = "jobs";

/// With only two replicas, the last partitions often have none in sync alive.
pub(crate) const PARTITIONS: [&[Id]; 6] =
    [&[1, 2, 3], &[2, 3, 4], &[3, 4, 1], &[4, 1, 2], &[2, 3], &[4, 1]];

pub(crate) const SESSION_TIMEOUT_MS: &str = "5000";
pub(crate) const REPLICA_LAG_MS: &str = "4000";

/// From a blip that no session notices to an outage that none outlasts.
const ANY_HOLD_MS: RangeInclusive<u64> = 200..=8000;
const LONG_HOLD_MS: RangeInclusive<u64> = 7000..=9000;

/// Faults that pile up one after another, and are then healed together.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Round {
    pub(crate) min_isr: u8,
    pub(crate) steps: Vec<Step>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub(crate) fault: Fault,
    /// The time until the next step, or until healing.
    pub(crate) hold: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Node(Halt, Victim),
    /// Lets a paused node run again, stale as it is, while the rest stays broken.
    Wake(Id),
    StoreLeader(Halt),
    StoreFollower(Halt),
    /// Halts members until only one runs.
    Quorum(Halt),
    /// Breaks a node's links to every member of the store.
    StoreLinks(Break, Victim),
    /// Breaks the link by which nodes and clients reach a node.
    Port(Break, Victim),
    Compaction,
    FullQuota,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    Kill,
    Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Break {
    Cut,
    BlackHole,
    HoldReplies,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Victim {
    Controller,
    LeaderOf(usize),
    Node(Id),
}

/// Deals rounds from a shuffled deck, so that every kind of fault comes before any comes again.
pub(crate) struct Plan {
    store: Kind,
    random: Rng,
    deck: Vec<Round>,
}

impl Plan {
    pub(crate) fn new(store: Kind, seed: u64) -> Self {
        Self { store, random: Rng::with_seed(seed), deck: Vec::new() }
    }

    pub(crate) fn next_round(&mut self) -> Round {
        loop {
            match self.deck.pop() {
                Some(round) => return round,
                None => self.deck = self.shuffled_deck(),
            }
        }
    }

    fn shuffled_deck(&mut self) -> Vec<Round> {
        let mut faults = self.each_fault();
        self.random.shuffle(&mut faults);
        let mut deck = vec![self.stale_heir()];
        if self.store == Kind::Etcd {
            deck.push(self.compaction_behind_a_watch());
        }
        while !faults.is_empty() {
            let together = faults.split_off(faults.len().saturating_sub(self.random.usize(1..=4)));
            let steps = together.into_iter().map(|fault| self.step(fault, ANY_HOLD_MS)).collect();
            deck.push(Round { min_isr: self.random.u8(1..=2), steps });
        }
        self.random.shuffle(&mut deck);
        deck
    }

    fn each_fault(&mut self) -> Vec<Fault> {
        let mut faults = Vec::new();
        for halt in [Halt::Kill, Halt::Pause] {
            faults.extend([
                Fault::Node(halt, Victim::Controller),
                Fault::Node(halt, self.any_leader()),
                Fault::Node(halt, self.any_node()),
                Fault::StoreLeader(halt),
                Fault::StoreFollower(halt),
                Fault::Quorum(halt),
            ]);
        }
        for how in [Break::Cut, Break::BlackHole, Break::HoldReplies] {
            for victim in [Victim::Controller, self.any_leader()] {
                faults.extend([Fault::StoreLinks(how, victim), Fault::Port(how, victim)]);
            }
        }
        if self.store == Kind::Etcd {
            faults.extend([Fault::Compaction, Fault::FullQuota]);
        }
        faults
    }

    /// A leader commits alone and dies, and the replica that lacks those records returns first.
    /// The last step outlasts both the leader's session and a new controller's hold on elections.
    fn stale_heir(&mut self) -> Round {
        let steps = vec![
            self.step(Fault::Node(Halt::Pause, Victim::Node(3)), LONG_HOLD_MS),
            self.step(Fault::Node(Halt::Kill, Victim::Node(2)), ANY_HOLD_MS),
            self.step(Fault::Wake(3), 11_000..=13_000),
        ];
        Round { min_isr: 1, steps }
    }

    /// The controller misses changes that are then compacted, usually within one session.
    fn compaction_behind_a_watch(&mut self) -> Round {
        let steps = vec![
            self.step(Fault::StoreLinks(Break::Cut, Victim::Controller), 200..=1000),
            self.step(Fault::Compaction, 200..=1000),
        ];
        Round { min_isr: 2, steps }
    }

    fn step(&mut self, fault: Fault, hold_ms: RangeInclusive<u64>) -> Step {
        Step { fault, hold: Duration::from_millis(self.random.u64(hold_ms)) }
    }

    fn any_leader(&mut self) -> Victim {
        Victim::LeaderOf(self.random.usize(..PARTITIONS.len()))
    }

    fn any_node(&mut self) -> Victim {
        Victim::Node(NODES[self.random.usize(..NODES.len())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds(store: Kind, seed: u64) -> Vec<Round> {
        let mut plan = Plan::new(store, seed);
        (0..50).map(|_| plan.next_round()).collect()
    }

    #[test]
    fn the_seed_decides_the_rounds() {
        assert_eq!(rounds(Kind::Etcd, 7), rounds(Kind::Etcd, 7));
        assert_ne!(rounds(Kind::Etcd, 7), rounds(Kind::Etcd, 8));
    }

    #[test]
    fn only_etcd_is_compacted_or_filled() {
        for fault in [Fault::Compaction, Fault::FullQuota] {
            let strikes = |store| {
                rounds(store, 1).iter().flat_map(|it| &it.steps).any(|step| step.fault == fault)
            };
            assert!(strikes(Kind::Etcd) && !strikes(Kind::ZooKeeper));
        }
    }
}
