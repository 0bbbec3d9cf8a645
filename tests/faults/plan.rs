//! Which faults strike and for how long, from the seed alone.

use std::ops::RangeInclusive;
use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;
use integration_tests::{Id, Kind};

pub(crate) const NODES: [Id; 4] = [1, 2, 3, 4];

/// Ends only when all nodes do, so that one process lives long enough to show a leak.
pub(crate) const SURVIVOR: Id = 1;

/// A partition that the survivor has no replica of, and its replicas. By default one of them may
/// commit alone, and nothing but their logs can tell which holds more.
pub(crate) const PAIR_PARTITION: usize = 4;
const PAIR: [Id; 2] = [2, 3];

pub(crate) const TOPIC: &str = "jobs";

/// With only two replicas, the last partitions often have none in sync alive.
pub(crate) const PARTITIONS: [&[Id]; 6] =
    [&[1, 2, 3], &[2, 3, 4], &[3, 4, 1], &[4, 1, 2], &PAIR, &[4, 1]];

pub(crate) const SESSION_TIMEOUT_MS: &str = "5000";
pub(crate) const REPLICA_LAG_MS: &str = "4000";

/// From a blip that no session notices to an outage that none outlasts.
const ANY_HOLD_MS: RangeInclusive<u64> = 200..=8000;
const LONG_HOLD_MS: RangeInclusive<u64> = 7000..=9000;
/// Well within the time that the controller waits for the logs of absent replicas.
const BRIEF_HOLD_MS: RangeInclusive<u64> = 0..=1000;
/// Time for some dozens of records.
const WRITING_HOLD_MS: RangeInclusive<u64> = 1000..=3000;

/// The kinds of round. None harms the data of more than one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Scenario {
    /// Up to four faults of nodes, links and the store's members
    Mixed,
    /// A leader commits alone and dies, and the replica that lacks those records returns first
    StaleHeir,
    /// The controller misses changes that etcd then compacts
    Compaction,
    /// A leader commits alone, and loses all that it has not synced
    PowerCut,
    /// A node returns first, on an older copy of its log folder
    OlderFolder,
    /// A node returns first, with the end of a log cut off
    ShortenedLog,
    /// A node returns first, without one replica's folder
    DeletedReplica,
    /// Every node is stopped with SIGTERM, and started again
    OrderlyRestart,
    /// The store goes back to a snapshot
    Rollback,
    /// The store is wiped, and restored from a backup
    Restore,
    /// PostgreSQL's primary ends, and a standby that follows it is promoted
    Promotion,
    /// PostgreSQL's primary dies, and a standby that has long stopped following it is promoted
    LaggingPromotion,
}

impl Scenario {
    pub(crate) fn suits(self, store: Kind) -> bool {
        match self {
            Self::Compaction => store == Kind::Etcd,
            Self::Promotion | Self::LaggingPromotion => store == Kind::Postgres,
            _ => true,
        }
    }
}

/// Faults that pile up one after another, and are then healed together.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Round {
    pub(crate) scenario: Scenario,
    /// It is set only with `--unclean`.
    pub(crate) min_isr: u8,
    pub(crate) steps: Vec<Step>,
}

impl Round {
    pub(crate) fn ends_survivor(&self) -> bool {
        let ends = |step: &Step| matches!(step.fault, Fault::KillAll | Fault::Terminate(SURVIVOR));
        self.scenario == Scenario::Restore || self.steps.iter().any(ends)
    }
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
    /// Ends PostgreSQL's primary, and promotes a standby that follows it.
    Promotion(Handover),
    /// Breaks a node's links to every member of the store.
    StoreLinks(Break, Victim),
    /// Breaks the link by which nodes and clients reach a node.
    Port(Break, Victim),
    Compaction,
    FullQuota,
    /// Kills a node, and drops all that it has not synced.
    PowerCut(Victim),
    /// Sends SIGTERM, and does not wait.
    Terminate(Id),
    KillAll,
    /// Starts a node that has been ended, ahead of the healing.
    Start(Id),
    CopyFolder(Id),
    /// Kills all nodes but the survivor at one moment, and harms the log folder of this one.
    Crash(Harm, Id),
    SaveStore(Saving),
    /// Takes the store back to what was saved.
    LoseStore,
}

impl Fault {
    /// The others prepare a fault, or end one.
    pub(crate) fn does_harm(self) -> bool {
        !matches!(self, Self::Wake(_) | Self::Start(_) | Self::CopyFolder(_) | Self::SaveStore(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Harm {
    PutCopyBack,
    /// Of the newest segment of [`PAIR_PARTITION`].
    Shorten {
        percent: u64,
    },
    /// That of [`PAIR_PARTITION`].
    DeleteReplica,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Saving {
    /// The store's own, which is put back in place of its data.
    Snapshot,
    /// `regent store backup`, which is restored to an empty store.
    Backup,
    /// A standby that stops following, and is promoted in place of the primary.
    Standby,
}

/// How a primary ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handover {
    /// It sends its standbys all that it has.
    Orderly,
    /// Its last commits may be lost.
    Crash,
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
pub(crate) struct Schedule {
    store: Kind,
    random: Rng,
    deck: Vec<Round>,
}

impl Schedule {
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
        let mut deck = vec![
            self.stale_heir(),
            self.power_cut_of_the_only_copy(),
            self.older_folder(),
            self.shortened_log(),
            self.deleted_replica(),
            self.orderly_restart(),
        ];
        for nodes_die in [false, true] {
            deck.push(self.lost_store(Saving::Snapshot, nodes_die));
            deck.push(self.lost_store(Saving::Backup, nodes_die));
        }
        if self.store == Kind::Etcd {
            deck.push(self.compaction_behind_a_watch());
        }
        while !faults.is_empty() {
            let together = faults.split_off(faults.len().saturating_sub(self.random.usize(1..=4)));
            let steps = together.into_iter().map(|fault| self.step(fault, ANY_HOLD_MS)).collect();
            deck.push(self.round(Scenario::Mixed, steps));
        }
        if self.store == Kind::Postgres {
            deck.extend([Handover::Orderly, Handover::Crash].map(|how| self.promotion(how)));
            deck.push(self.lost_store(Saving::Standby, true));
        }
        self.random.shuffle(&mut deck);
        if self.store == Kind::Postgres {
            // It is dealt first, so that even a short run has a promotion.
            deck.push(self.lost_store(Saving::Standby, false));
        }
        deck
    }

    fn each_fault(&mut self) -> Vec<Fault> {
        // There is only one, so that no round has two.
        let mut faults = vec![Fault::PowerCut(self.any_leader())];
        for halt in [Halt::Kill, Halt::Pause] {
            faults.extend([
                Fault::Node(halt, Victim::Controller),
                Fault::Node(halt, self.any_leader()),
                Fault::Node(halt, self.any_node()),
                Fault::StoreLeader(halt),
                Fault::StoreFollower(halt),
                match self.store {
                    Kind::Etcd | Kind::ZooKeeper => Fault::Quorum(halt),
                    Kind::Postgres => Fault::Promotion(Handover::Orderly),
                },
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
        Round { scenario: Scenario::StaleHeir, min_isr: 1, steps }
    }

    /// The controller misses changes that are then compacted, usually within one session.
    fn compaction_behind_a_watch(&mut self) -> Round {
        let steps = vec![
            self.step(Fault::StoreLinks(Break::Cut, Victim::Controller), 200..=1000),
            self.step(Fault::Compaction, 200..=1000),
        ];
        Round { scenario: Scenario::Compaction, min_isr: 2, steps }
    }

    /// A leader has just been killed, so the primary ends amid the writes of an election.
    fn promotion(&mut self, how: Handover) -> Round {
        let leader = self.any_leader();
        let steps = vec![
            self.step(Fault::Node(Halt::Kill, leader), 0..=50),
            self.step(Fault::Promotion(how), ANY_HOLD_MS),
        ];
        self.round(Scenario::Promotion, steps)
    }

    /// No other replica can make up for a record that was acknowledged before it was synced.
    fn power_cut_of_the_only_copy(&mut self) -> Round {
        let [leader, follower] = self.shuffled(PAIR);
        let steps = vec![
            self.step(Fault::Terminate(follower), WRITING_HOLD_MS),
            self.step(Fault::PowerCut(Victim::Node(leader)), BRIEF_HOLD_MS),
            self.step(Fault::Start(follower), ANY_HOLD_MS),
        ];
        Round { scenario: Scenario::PowerCut, min_isr: 1, steps }
    }

    /// A copy from an earlier life is known to be old, so the others may return at any time. One
    /// from the same life may show its age only beside their logs.
    fn older_folder(&mut self) -> Round {
        let [id, _] = self.shuffled(PAIR);
        let mut steps = vec![self.step(Fault::CopyFolder(id), WRITING_HOLD_MS)];
        let mut lead = BRIEF_HOLD_MS;
        if self.random.bool() {
            steps.push(self.step(Fault::Terminate(id), BRIEF_HOLD_MS));
            steps.push(self.step(Fault::Start(id), WRITING_HOLD_MS));
            lead = ANY_HOLD_MS;
        }
        steps.extend(self.return_first(id, Harm::PutCopyBack, lead));
        self.round(Scenario::OlderFolder, steps)
    }

    /// A log that is a little short looks like an unfinished write, except beside another.
    fn shortened_log(&mut self) -> Round {
        let ([id, _], percent) = (self.shuffled(PAIR), self.random.u64(1..=100));
        let steps = self.return_first(id, Harm::Shorten { percent }, BRIEF_HOLD_MS);
        self.round(Scenario::ShortenedLog, steps)
    }

    fn deleted_replica(&mut self) -> Round {
        let [id, _] = self.shuffled(PAIR);
        let steps = self.return_first(id, Harm::DeleteReplica, ANY_HOLD_MS);
        self.round(Scenario::DeletedReplica, steps)
    }

    /// The harmed node is back `lead_ms` before those with whole logs are started.
    fn return_first(&mut self, id: Id, harm: Harm, lead_ms: RangeInclusive<u64>) -> Vec<Step> {
        vec![self.step(Fault::Crash(harm, id), BRIEF_HOLD_MS), self.step(Fault::Start(id), lead_ms)]
    }

    /// The node that stops first, and so holds the least, also returns first.
    fn orderly_restart(&mut self) -> Round {
        let order = self.shuffled(NODES);
        let mut steps = Vec::new();
        steps.extend(order.map(|id| self.step(Fault::Terminate(id), BRIEF_HOLD_MS)));
        steps.extend(order.map(|id| self.step(Fault::Start(id), 0..=3000)));
        self.round(Scenario::OrderlyRestart, steps)
    }

    /// What was saved counts a node as in sync that then misses records, and returns first.
    fn lost_store(&mut self, how: Saving, nodes_die: bool) -> Round {
        let scenario = match how {
            Saving::Snapshot => Scenario::Rollback,
            Saving::Backup => Scenario::Restore,
            Saving::Standby => Scenario::LaggingPromotion,
        };
        let [stale, _] = self.shuffled(PAIR);
        let mut steps = vec![
            self.step(Fault::SaveStore(how), BRIEF_HOLD_MS),
            self.step(Fault::Terminate(stale), WRITING_HOLD_MS),
        ];
        if nodes_die {
            steps.push(self.step(Fault::KillAll, BRIEF_HOLD_MS));
        }
        steps.push(self.step(Fault::LoseStore, BRIEF_HOLD_MS));
        steps.push(self.step(Fault::Start(stale), ANY_HOLD_MS));
        self.round(scenario, steps)
    }

    fn round(&mut self, scenario: Scenario, steps: Vec<Step>) -> Round {
        Round { scenario, min_isr: self.random.u8(1..=2), steps }
    }

    fn shuffled<const N: usize>(&mut self, mut ids: [Id; N]) -> [Id; N] {
        self.random.shuffle(&mut ids);
        ids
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
        let mut plan = Schedule::new(store, seed);
        (0..50).map(|_| plan.next_round()).collect()
    }

    #[test]
    fn the_seed_decides_the_rounds() {
        assert_eq!(rounds(Kind::Etcd, 7), rounds(Kind::Etcd, 7));
        assert_ne!(rounds(Kind::Etcd, 7), rounds(Kind::Etcd, 8));
    }

    #[test]
    fn every_kind_of_round_is_dealt_on_the_stores_that_it_suits() {
        for &store in Kind::value_variants() {
            let rounds = rounds(store, 1);
            for scenario in Scenario::value_variants() {
                let is_dealt = rounds.iter().any(|round| round.scenario == *scenario);
                assert_eq!(is_dealt, scenario.suits(store), "{scenario:?} on {store}");
            }
        }
    }

    #[test]
    fn no_round_harms_the_data_of_two_nodes() {
        let harms = |step: &&Step| matches!(step.fault, Fault::Crash(..) | Fault::PowerCut(_));
        for round in (0..20).flat_map(|seed| rounds(Kind::Etcd, seed)) {
            assert!(round.steps.iter().filter(harms).count() <= 1, "{round:?}");
        }
    }

    #[test]
    fn only_etcd_is_compacted_or_filled() {
        for fault in [Fault::Compaction, Fault::FullQuota] {
            let strikes = |store| {
                rounds(store, 1).iter().flat_map(|it| &it.steps).any(|step| step.fault == fault)
            };
            assert!(strikes(Kind::Etcd) && !strikes(Kind::ZooKeeper) && !strikes(Kind::Postgres));
        }
    }
}
