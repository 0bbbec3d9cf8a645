use std::collections::BTreeSet;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use controller_proto::BrokerKind;
use replica_fsm::{AssignmentOrder, BrokerId, Selection};
use serde::{Deserialize, Serialize};

/// How a node behaves as controller. Give every candidate the same settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub struct Settings {
    /// Whether it stands for election. One that does not still follows who is controller.
    pub candidate: bool,
    /// What the cluster's brokers can do.
    pub brokers: BrokerKind,
    /// Ids that may be among a topic's replicas though no broker has them, such as a takeover's. No
    /// deletion waits for one.
    pub non_brokers: BTreeSet<BrokerId>,
    /// `crash.detection.enable`: whether a node that refuses connections counts as crashed at once.
    pub detect_crashes: bool,
    /// `hang.detection.enable`: whether it acts on nodes' suspicions that one of them hangs. A
    /// recording that does not say is of a release that did not.
    #[serde(default)]
    pub detect_hangs: bool,
    /// `controller.standby.count`: how many candidates keep a copy of the store, to take over with.
    pub standbys: u16,
    /// `unclean.leader.election.enable`, for topics that do not set it. `None` allows it only
    /// for partitions without records.
    pub unclean_election: Option<bool>,
    /// `unclean.leader.election.hold.ms`: how long a term that starts with assigned brokers absent
    /// holds unclean elections back. `None` means one session timeout.
    pub unclean_hold: Option<Duration>,
    /// `unclean.leader.election.report.timeout.ms`: how long an election waits to hear whose
    /// log is longest.
    pub log_report_timeout: Duration,
    /// `brake.hold.ms`: how long unclean elections and automatic moves are held back once most
    /// brokers have vanished together. `None` means one session timeout, and zero no brake.
    pub brake_hold: Option<Duration>,
    /// `min.insync.replicas`, for topics that do not set it. `None` means half the replicas, rounded
    /// up, and one for partitions without records.
    pub min_isr: Option<u16>,
    /// `auto.leader.rebalance.enable`
    pub auto_rebalance: bool,
    /// `leader.imbalance.check.interval.seconds`
    pub imbalance_check_interval: Duration,
    /// `leader.imbalance.per.broker.percentage`
    pub imbalance_percentage: u8,
    /// `leader.return.batch.size`: how many leaderships go back to one broker in one step.
    pub return_batch: usize,
    /// `leader.return.interval.ms`: the time between those steps.
    pub return_interval: Duration,
    /// `leader.return.flapping.hold.ms`: how long a broker must stay up not to count as flapping.
    pub flap_hold: Duration,
    /// Repair and balancing. A recording that does not say is of a release that had neither.
    #[serde(default = "AutopilotSettings::off")]
    pub autopilot: AutopilotSettings,
    /// `delete.topic.enable`
    pub delete_topics: bool,
    /// `max.partitions`: the most that the cluster may be given, in all its topics together.
    pub max_partitions: usize,
    /// `store.quota.bytes`: the quota of a store that tells its size but not its quota. Zero assumes none.
    pub store_quota: u64,
    /// `num.partitions`
    pub default_partitions: i32,
    /// `default.replication.factor`. `None` means three, or as many as there are brokers.
    pub default_replication_factor: Option<i16>,
    /// `controller.deltas.enable`, and from which sizes on changes are stored as deltas.
    pub deltas: Option<DeltaThresholds>,
    /// Who chooses among equally safe leaders.
    #[serde(skip)]
    pub selection: Arc<dyn Selection>,
    /// `controller.recording.dir`: where an [`EventThread`](crate::EventThread) records its inputs.
    #[serde(skip)]
    pub recording_dir: Option<PathBuf>,
    /// `controller.recording.max.bytes`: the most that this node's recordings there take together.
    #[serde(skip)]
    pub recording_bytes: u64,
}

/// How the controller moves replicas of its own accord.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AutopilotSettings {
    /// `auto.replica.repair.enable`
    pub repair: bool,
    /// `auto.replica.repair.delay.ms`: how long a broker is absent before it counts as lost.
    pub repair_delay: Duration,
    /// `auto.replica.balance.enable`
    pub balance: bool,
    /// `auto.replica.balance.delay.ms`: how long the set of brokers is unchanged first, and the time
    /// between checks.
    pub balance_delay: Duration,
    /// `auto.replica.balance.band.percentage`: how far a broker may be off its share.
    pub band_percent: u8,
    /// `auto.replica.balance.budget`: how many copies one check may plan for reported figures.
    pub budget: usize,
    /// `auto.replica.max.moves.per.broker`: how many replicas are copied to one broker at a time.
    pub max_moves_per_broker: NonZeroU16,
    /// `auto.replica.throttle.bytes`: what each broker may send, and may fetch, in a second meanwhile.
    pub throttle: Option<NonZeroU64>,
}

impl Default for AutopilotSettings {
    fn default() -> Self {
        Self {
            repair: true,
            repair_delay: Duration::from_mins(10),
            balance: true,
            balance_delay: Duration::from_mins(5),
            band_percent: 10,
            budget: 64,
            max_moves_per_broker: const { NonZeroU16::new(5).unwrap() },
            throttle: NonZeroU64::new(100 << 20),
        }
    }
}

impl AutopilotSettings {
    /// With both repair and balancing off.
    pub fn off() -> Self {
        Self { repair: false, balance: false, ..Self::default() }
    }
}

/// Below these, each change goes straight to Kafka's znode for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeltaThresholds {
    /// The partitions of a cluster whose tree is raised to the format that has deltas.
    pub cluster: usize,
    /// The states of a round that counts as a mass event.
    pub round: usize,
    /// The states of one topic in such a round that are worth a delta.
    pub states: usize,
    /// The partitions of a topic whose znode is not rewritten for a few moves.
    pub topic: usize,
}

impl Default for DeltaThresholds {
    fn default() -> Self {
        Self { cluster: 1024, round: 256, states: 3, topic: 32 }
    }
}

impl Settings {
    /// Whether a topic that does not say may be given a leader that is out of sync.
    pub(crate) fn allows_unclean(&self, holds_records: bool) -> bool {
        self.unclean_election.unwrap_or(!holds_records && self.brokers.capabilities().reports_logs)
    }

    /// The minimum ISR of a topic that does not say.
    pub(crate) fn least_isr(&self, holds_records: bool, replication_factor: usize) -> u16 {
        let half = u16::try_from(replication_factor.div_ceil(2)).unwrap_or(u16::MAX);
        self.min_isr.unwrap_or(if holds_records { half } else { 1 })
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            candidate: true,
            detect_crashes: true,
            detect_hangs: true,
            standbys: 0,
            brokers: BrokerKind::Regent,
            non_brokers: BTreeSet::new(),
            unclean_election: None,
            unclean_hold: None,
            log_report_timeout: Duration::from_secs(5),
            brake_hold: None,
            min_isr: None,
            auto_rebalance: true,
            imbalance_check_interval: Duration::from_mins(5),
            imbalance_percentage: 10,
            return_batch: 100,
            return_interval: Duration::from_secs(1),
            flap_hold: Duration::from_mins(5),
            autopilot: AutopilotSettings::default(),
            delete_topics: true,
            max_partitions: 2_000_000,
            store_quota: 2 << 30,
            default_partitions: 1,
            default_replication_factor: None,
            deltas: Some(DeltaThresholds::default()),
            selection: Arc::new(AssignmentOrder),
            recording_dir: None,
            recording_bytes: 512 << 20,
        }
    }
}
