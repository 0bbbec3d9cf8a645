//! What was measured, of whom and at what size: the content of the JSON file.

use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// What happens to the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Scenario {
    BrokerCrash,
    SilentDeath,
    ControlledShutdown,
    BrokerReturn,
    ColdFailover,
    WarmFailover,
    TopicCreation,
    Reassignment,
    CrashDuringMove,
    IsrChanges,
    BulkCreation,
    BulkGrowth,
    Drain,
    Rebalance,
    BulkReassignment,
    BulkDeletion,
    Memory,
    FrozenBroker,
    FrozenController,
    HungDisk,
    StoreOutage,
    Saturation,
    PacketLoss,
    MachinePause,
    Churn,
    Idle,
}

/// Whose controller runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Peer {
    /// Regent's controller and Regent's nodes.
    Regent,
    /// The same, as last released.
    Released,
    /// The bare store client. It runs beside Regent.
    #[value(skip)]
    Floor,
    /// Regent's controller over Kafka 3.9's brokers.
    Takeover,
    /// Kafka 3.9.
    Kafka,
    /// Kafka 4.
    Kraft,
    /// Apache Helix.
    Helix,
}

/// Where the controller keeps its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Store {
    Etcd,
    Zookeeper,
    Postgres,
    /// KRaft's own log.
    Raft,
}

/// Which stretch of time, or what else, a figure gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Measure {
    /// From the fault until the store shows it.
    #[serde(rename = "detection_ms")]
    Detection,
    /// From the fault until the first new leader has taken its role.
    #[serde(rename = "first_led_ms")]
    FirstLed,
    /// From the fault until the last one has.
    #[serde(rename = "led_ms")]
    Led,
    /// From the fault until the last live broker has applied everything.
    #[serde(rename = "applied_ms")]
    Applied,
    /// The part of that which follows detection.
    #[serde(rename = "reaction_ms")]
    Reaction,
    /// From the last broker's last change until no delta is left in the store.
    #[serde(rename = "catch_up_ms")]
    CatchUp,
    /// By how much etcd's database grows, when nobody compacts it.
    #[serde(rename = "store_mb")]
    StoreBytes,
    /// What the busiest node hands to the kernel for its disk.
    #[serde(rename = "disk_mb")]
    DiskBytes,
    /// The most that the controller's process holds.
    #[serde(rename = "peak_resident_mb")]
    PeakResident,
    #[serde(rename = "changes_a_second")]
    Rate,
    #[serde(rename = "resident_bytes_a_partition")]
    Resident,
    #[serde(rename = "heap_bytes_a_partition")]
    Heap,
    /// The longest time for which some partition acknowledged no write at `acks=all`.
    #[serde(rename = "pause_ms")]
    Pause,
    #[serde(rename = "failed_writes")]
    FailedWrites,
    /// How often a node that worked was found to hang.
    #[serde(rename = "false_alarms")]
    FalseAlarms,
    /// The most changes of leader that one partition's client has seen.
    #[serde(rename = "handovers")]
    Handovers,
    /// Of the busiest node that has a process to itself.
    #[serde(rename = "percent_of_a_core")]
    Cpu,
    /// What all clients send to PostgreSQL, with the benchmark's own two sessions.
    #[serde(rename = "statements_a_second")]
    Statements,
}

/// How large a cluster is. Every partition has three replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Size {
    pub(crate) partitions: usize,
    pub(crate) brokers: usize,
    #[serde(default, skip_serializing_if = "Topics::is_usual")]
    pub(crate) topics: Topics,
}

/// How the partitions are divided among topics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Topics {
    #[default]
    Thousands,
    One,
    Tens,
}

/// How often a scenario is played, unless the command says otherwise.
pub(crate) const RUNS: usize = 5;

/// One cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Setup {
    #[serde(flatten)]
    pub(crate) size: Size,
    pub(crate) peer: Peer,
    pub(crate) store: Store,
}

/// Names a figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) scenario: Scenario,
    #[serde(flatten)]
    pub(crate) setup: Setup,
    pub(crate) measure: Measure,
}

/// One value for each run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Figure {
    #[serde(flatten)]
    pub(crate) label: Label,
    pub(crate) runs: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spread {
    pub(crate) least: f64,
    pub(crate) median: f64,
    pub(crate) most: f64,
    pub(crate) runs: usize,
}

/// Figures, sorted by label.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Results(Vec<Figure>);

impl Size {
    pub(crate) const fn new(partitions: usize, brokers: usize) -> Self {
        Self { partitions, brokers, topics: Topics::Thousands }
    }
}

impl Topics {
    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    fn is_usual(&self) -> bool {
        *self == Self::Thousands
    }
}

impl Spread {
    pub(crate) fn of(runs: &[f64]) -> Option<Self> {
        let mut runs = runs.to_vec();
        runs.sort_by(f64::total_cmp);
        let (&least, &most) = (runs.first()?, runs.last()?);
        let median = runs[(runs.len() - 1) / 2].midpoint(runs[runs.len() / 2]);
        Some(Self { least, median, most, runs: runs.len() })
    }
}

impl Results {
    pub(crate) fn load(file: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice::<Vec<Figure>>(&fs::read(file)?)?);
        let figures = read().with_context(|| format!("cannot read {}", file.display()))?;
        let mut results = Self::default();
        results.merge(Self(figures));
        Ok(results)
    }

    /// One figure a line, so that a change of one shows as such.
    pub(crate) fn to_json(&self) -> Result<String> {
        let lines = self.0.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        Ok(format!("[\n{}\n]\n", lines.join(",\n")))
    }

    pub(crate) fn add_run(&mut self, label: Label, value: f64) {
        self.runs_of(label).push((value * 1000.0).round() / 1000.0);
    }

    /// Takes in `later`. Its figures replace their namesakes, since they may be of another build.
    pub(crate) fn merge(&mut self, later: Self) {
        for Figure { label, runs } in later.0 {
            *self.runs_of(label) = runs;
        }
    }

    pub(crate) fn spread(&self, label: Label) -> Option<Spread> {
        Spread::of(&self.0[self.position(label).ok()?].runs)
    }

    pub(crate) fn median(&self, label: Label) -> Option<f64> {
        self.spread(label).map(|spread| spread.median)
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = Label> + '_ {
        self.0.iter().filter(|figure| !figure.runs.is_empty()).map(|figure| figure.label)
    }

    fn position(&self, label: Label) -> Result<usize, usize> {
        self.0.binary_search_by_key(&label, |figure| figure.label)
    }

    fn runs_of(&mut self, label: Label) -> &mut Vec<f64> {
        let at = self.position(label).unwrap_or_else(|at| {
            self.0.insert(at, Figure { label, runs: Vec::new() });
            at
        });
        &mut self.0[at].runs
    }
}

impl Label {
    /// The same figure of another controller.
    pub(crate) fn of(self, peer: Peer) -> Self {
        let store = match peer {
            Peer::Regent | Peer::Released | Peer::Floor => self.setup.store,
            Peer::Takeover | Peer::Kafka | Peer::Helix => Store::Zookeeper,
            Peer::Kraft => Store::Raft,
        };
        Self { setup: Setup { peer, store, ..self.setup }, ..self }
    }

    /// The same figure with another number of partitions.
    pub(crate) fn at(mut self, partitions: usize) -> Self {
        self.setup.size.partitions = partitions;
        self
    }
}

impl FromStr for Size {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (text, topics) = match text.split_once(':') {
            None => (text, Topics::Thousands),
            Some((text, "one")) => (text, Topics::One),
            Some((text, "tens")) => (text, Topics::Tens),
            Some(_) => bail!("end it in `:one` for one topic, or in `:tens` for topics of ten"),
        };
        let numbers = text.split_once('x').and_then(|(partitions, brokers)| {
            Some((partitions.parse::<usize>().ok()?, brokers.parse::<usize>().ok()?))
        });
        let (partitions, brokers) =
            numbers.context("write PARTITIONSxBROKERS, such as 100000x10")?;
        ensure!((3..=10_000).contains(&brokers), "give from 3 to 10,000 brokers");
        ensure!(partitions >= brokers.max(10), "give 10 partitions or more, and one a broker");
        Ok(Self { partitions, brokers, topics })
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BrokerCrash => "broker crash",
            Self::SilentDeath => "silent death",
            Self::ControlledShutdown => "controlled shutdown",
            Self::BrokerReturn => "broker return",
            Self::ColdFailover => "controller crash, cold",
            Self::WarmFailover => "controller crash, warm",
            Self::TopicCreation => "topic creation",
            Self::Reassignment => "mass reassignment",
            Self::CrashDuringMove => "crash during a move",
            Self::IsrChanges => "ISR changes",
            Self::BulkCreation => "bulk creation",
            Self::BulkGrowth => "bulk growth",
            Self::Drain => "drain",
            Self::Rebalance => "rebalance",
            Self::BulkReassignment => "bulk reassignment",
            Self::BulkDeletion => "bulk deletion",
            Self::Churn => "creation and deletion beside writes",
            Self::Memory => "memory",
            Self::FrozenBroker => "frozen broker",
            Self::FrozenController => "frozen controller",
            Self::HungDisk => "hung disk",
            Self::StoreOutage => "store outage",
            Self::Saturation => "saturated cores",
            Self::PacketLoss => "packet loss",
            Self::MachinePause => "paused machine",
            Self::Idle => "idle",
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn label(scenario: Scenario, size: &str, measure: Measure) -> Label {
        let setup = Setup { size: size.parse().unwrap(), peer: Peer::Regent, store: Store::Etcd };
        Label { scenario, setup, measure }
    }

    pub(crate) fn results(runs: &[(Label, f64)]) -> Results {
        let mut results = Results::default();
        for &(label, value) in runs {
            results.add_run(label, value);
        }
        results
    }

    #[test]
    fn the_median_is_the_middle_run_or_between_the_two() {
        let spread = |least, median, most, runs| Some(Spread { least, median, most, runs });
        assert_eq!(Spread::of(&[9.0, 1.0, 100.0, 2.0, 3.0]), spread(1.0, 3.0, 100.0, 5));
        assert_eq!(Spread::of(&[4.0, 1.0]), spread(1.0, 2.5, 4.0, 2));
        assert_eq!(Spread::of(&[]), None);
    }

    #[test]
    fn a_later_figure_replaces_its_namesake_and_no_other() {
        let small = label(Scenario::BrokerCrash, "1000x3", Measure::Led);
        let large = small.at(5000);
        let mut merged = results(&[(large, 7.0), (small, 1.0), (small, 2.0)]);
        merged.merge(results(&[(small, 9.0)]));
        assert_eq!(merged, results(&[(small, 9.0), (large, 7.0)]));
    }

    #[test]
    fn results_survive_their_file() {
        let label = label(Scenario::Memory, "1000x3", Measure::Heap);
        let saved = results(&[(label, 1.5), (label, 2.0), (label.of(Peer::Kraft), 3.0)]);
        let scratch = test_servers::Scratch::new().unwrap();
        let file = scratch.path().join("results.json");
        fs::write(&file, saved.to_json().unwrap()).unwrap();
        assert_eq!(Results::load(&file).unwrap(), saved);
    }

    #[test]
    fn a_size_must_hold_three_replicas() {
        assert_eq!("100x4".parse::<Size>().unwrap(), Size::new(100, 4));
        assert_eq!("100x4:one".parse::<Size>().unwrap().topics, Topics::One);
        for bad in ["100", "100x2", "5x3", "ax3", "100x4:two"] {
            assert!(bad.parse::<Size>().is_err(), "{bad}");
        }
    }
}
