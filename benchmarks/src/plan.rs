//! Which clusters are run through which scenarios, the most telling first.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::figures::{Peer, Scenario, Setup, Size, Store, Topics};
use crate::stopwatch::Sample;

pub(crate) const SMALL: Size = Size::new(1000, 3);
/// What Kafka's brokers, each with a log for every replica, get through in minutes on two cores.
const WITH_PEERS: Size = Size::new(1000, 4);
/// Ten times that, for the scenarios in which no JVM has to start again and open all its logs.
const WITH_KAFKA: Size = Size::new(10_000, 4);
/// Each partition has a writer of its own.
pub(crate) const UNDER_WRITES: Size = Size::new(12, 3);
const WIDE: Size = Size::new(1000, 300);
pub(crate) const WIDEST: Size = Size::new(1000, 1000);

/// What is asked of an empty cluster, in this order.
pub(crate) const DUTIES: [Scenario; 6] = [
    Scenario::BulkCreation,
    Scenario::BulkGrowth,
    Scenario::Drain,
    Scenario::Rebalance,
    Scenario::BulkReassignment,
    Scenario::BulkDeletion,
];

/// A running cluster.
pub(crate) trait Contender: Send {
    /// Mends what the last run left broken.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Plays the scenario once.
    fn run(&mut self, scenario: Scenario) -> Result<Vec<Sample>>;
}

/// One cluster's life.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Bout {
    pub(crate) setup: Setup,
    pub(crate) scenarios: Vec<Scenario>,
}

/// Bouts that run at the same time, because they spend it waiting for timeouts.
pub(crate) type Heat = Vec<Bout>;

/// Which part of the plan to run. Each option takes a list, and by default allows everything.
#[derive(Args, Clone, Debug, Default)]
pub(crate) struct Filter {
    #[arg(long, value_delimiter = ',')]
    scenario: Vec<Scenario>,
    #[arg(long, value_delimiter = ',')]
    peer: Vec<Peer>,
    #[arg(long, value_delimiter = ',')]
    store: Vec<Store>,
    /// Partitions and brokers, such as 100000x10. Add `:one` for one topic, or `:tens` for topics of ten.
    #[arg(long, value_delimiter = ',')]
    size: Vec<Size>,
    /// Runs what is chosen at this size instead.
    #[arg(long, value_name = "SIZE")]
    resize: Option<Size>,
}

impl Scenario {
    /// The scenario whose runs give this one's figures.
    pub(crate) fn source(self) -> Self {
        match self {
            Self::BrokerReturn => Self::BrokerCrash,
            Self::Memory => Self::ColdFailover,
            duty if DUTIES.contains(&duty) => Self::BulkCreation,
            other => other,
        }
    }

    /// Whether Regent plays it with records, and clients that write them.
    pub(crate) fn needs_writes(self) -> bool {
        matches!(
            self,
            Self::FrozenBroker
                | Self::FrozenController
                | Self::HungDisk
                | Self::StoreOutage
                | Self::Saturation
                | Self::PacketLoss
                | Self::MachinePause
                | Self::Churn
        )
    }

    /// How long it lasts, if it is a test of endurance. Those are played once.
    pub(crate) fn length(self) -> Option<Duration> {
        match self {
            Self::StoreOutage => Some(Duration::from_mins(10)),
            Self::Saturation | Self::PacketLoss => Some(Duration::from_mins(30)),
            _ => None,
        }
    }
}

fn everything() -> Vec<Heat> {
    use Scenario::{
        BrokerCrash, BrokerReturn, Churn, ColdFailover, ControlledShutdown, CrashDuringMove,
        FrozenBroker, FrozenController, HungDisk, Idle, IsrChanges, MachinePause, Memory,
        PacketLoss, Reassignment, Saturation, SilentDeath, StoreOutage, TopicCreation,
        WarmFailover,
    };
    use Store::{Etcd, Postgres, Raft, Zookeeper};
    let bout = |peer, store, size, scenarios: &[&[Scenario]]| Bout {
        setup: Setup { size, peer, store },
        scenarios: scenarios.concat(),
    };
    let regent = |store, size, scenarios: &[&[_]]| vec![bout(Peer::Regent, store, size, scenarios)];
    let released =
        |store, size, scenarios: &[&[_]]| vec![bout(Peer::Released, store, size, scenarios)];
    let duties = |partitions, brokers, topics| {
        regent(Etcd, Size { partitions, brokers, topics }, &[&DUTIES])
    };
    let ten_brokers = |partitions| Size::new(partitions, 10);
    let kills = &[BrokerCrash, ColdFailover][..];
    let at_scale = &[ColdFailover, Memory, WarmFailover, BrokerCrash, BrokerReturn][..];
    let compared = &[SilentDeath, ColdFailover, ControlledShutdown, TopicCreation][..];
    let without_restarts = &[SilentDeath, ColdFailover][..];
    let work = &[ControlledShutdown, TopicCreation, IsrChanges][..];
    let moves = &[Reassignment, CrashDuringMove][..];
    let freezes = &[FrozenBroker, FrozenController][..];
    vec![
        regent(Etcd, SMALL, &[kills, &[Idle]]),
        released(Etcd, SMALL, &[kills]),
        regent(Zookeeper, SMALL, &[kills]),
        regent(Postgres, SMALL, &[kills, &[Idle]]),
        regent(Etcd, UNDER_WRITES, &[freezes, &[HungDisk, MachinePause]]),
        regent(Zookeeper, UNDER_WRITES, &[freezes]),
        regent(Postgres, UNDER_WRITES, &[freezes]),
        vec![bout(Peer::Kraft, Raft, UNDER_WRITES, &[freezes])],
        regent(Etcd, ten_brokers(10_000), &[at_scale, work, &[Reassignment]]),
        regent(Zookeeper, ten_brokers(10_000), &[at_scale, work]),
        regent(Postgres, ten_brokers(10_000), &[at_scale, work]),
        regent(Etcd, ten_brokers(100_000), &[at_scale, work, moves]),
        released(Etcd, ten_brokers(100_000), &[&[BrokerCrash, BrokerReturn, Reassignment]]),
        regent(Zookeeper, ten_brokers(100_000), &[at_scale, work]),
        released(Zookeeper, ten_brokers(100_000), &[&[BrokerCrash, BrokerReturn]]),
        regent(Postgres, ten_brokers(100_000), &[at_scale, work]),
        regent(Etcd, ten_brokers(1_000_000), &[at_scale]),
        released(Etcd, ten_brokers(1_000_000), &[kills, &[Memory]]),
        duties(2000, 5, Topics::One),
        duties(20_000, 5, Topics::One),
        duties(2000, 5, Topics::Tens),
        duties(20_000, 5, Topics::Tens),
        // To move all of this at once would overfill its topic's znode.
        regent(Etcd, Size { topics: Topics::One, ..Size::new(40_000, 4) }, &[&DUTIES[..3]]),
        regent(Etcd, Size::new(1000, 3), &[&[Churn]]),
        regent(Etcd, Size::new(10_000, 3), &[&[Churn]]),
        vec![
            bout(Peer::Kafka, Zookeeper, SMALL, &[&[BrokerCrash]]),
            bout(Peer::Kafka, Zookeeper, SMALL, &[&[ColdFailover]]),
            bout(Peer::Kraft, Raft, SMALL, &[&[BrokerCrash]]),
            bout(Peer::Kraft, Raft, SMALL, &[&[ColdFailover]]),
        ],
        regent(Zookeeper, WITH_PEERS, &[compared]),
        vec![bout(Peer::Takeover, Zookeeper, WITH_PEERS, &[compared])],
        vec![bout(Peer::Kafka, Zookeeper, WITH_PEERS, &[compared])],
        vec![bout(Peer::Kraft, Raft, WITH_PEERS, &[compared])],
        vec![bout(Peer::Helix, Zookeeper, WITH_PEERS, &[compared])],
        regent(Zookeeper, WITH_KAFKA, &[without_restarts]),
        vec![bout(Peer::Takeover, Zookeeper, WITH_KAFKA, &[without_restarts])],
        vec![bout(Peer::Kafka, Zookeeper, WITH_KAFKA, &[without_restarts])],
        regent(Etcd, WIDE, &[kills, &[Idle]]),
        regent(Zookeeper, ten_brokers(1_000_000), &[&[ColdFailover, Memory, WarmFailover]]),
        regent(Etcd, WIDEST, &[kills]),
        released(Etcd, WIDEST, &[kills]),
        vec![
            bout(Peer::Regent, Etcd, UNDER_WRITES, &[&[StoreOutage]]),
            bout(Peer::Regent, Zookeeper, UNDER_WRITES, &[&[StoreOutage]]),
            bout(Peer::Regent, Postgres, UNDER_WRITES, &[&[StoreOutage]]),
            bout(Peer::Regent, Etcd, UNDER_WRITES, &[&[PacketLoss]]),
        ],
        regent(Etcd, UNDER_WRITES, &[&[Saturation]]),
    ]
}

impl Filter {
    pub(crate) fn plan(&self) -> Vec<Heat> {
        let narrowed = |heat: Heat| heat.into_iter().filter_map(|it| self.narrow(it)).collect();
        everything().into_iter().map(narrowed).filter(|heat: &Heat| !heat.is_empty()).collect()
    }

    fn narrow(&self, Bout { mut setup, mut scenarios }: Bout) -> Option<Bout> {
        scenarios.retain(|scenario| allows(&self.scenario, scenario));
        let is_wanted = !scenarios.is_empty()
            && allows(&self.peer, &setup.peer)
            && allows(&self.store, &setup.store)
            && allows(&self.size, &setup.size);
        setup.size = self.resize.unwrap_or(setup.size);
        is_wanted.then_some(Bout { setup, scenarios })
    }
}

fn allows<T: PartialEq>(list: &[T], item: &T) -> bool {
    list.is_empty() || list.contains(item)
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_scenario_is_in_the_plan() {
        for &scenario in Scenario::value_variants() {
            let filter = Filter { scenario: vec![scenario], ..Filter::default() };
            assert!(!filter.plan().is_empty(), "{scenario}");
        }
    }

    #[test]
    fn no_figure_is_measured_twice() {
        let bouts = everything().concat();
        let all = bouts.iter().flat_map(|it| it.scenarios.iter().map(|&one| (it.setup, one)));
        let mut all: Vec<_> = all.collect();
        all.sort_unstable();
        assert!(all.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn filters_combine_and_resizing_comes_after_them() {
        let tiny = Size::new(50, 5);
        let filter = Filter {
            scenario: vec![Scenario::BrokerReturn, Scenario::CrashDuringMove],
            peer: vec![Peer::Regent],
            store: vec![Store::Etcd],
            size: vec!["100000x10".parse().unwrap()],
            resize: Some(tiny),
        };
        let setup = Setup { size: tiny, peer: Peer::Regent, store: Store::Etcd };
        let scenarios = vec![Scenario::BrokerReturn, Scenario::CrashDuringMove];
        assert_eq!(filter.plan(), [[Bout { setup, scenarios }]]);
    }
}
