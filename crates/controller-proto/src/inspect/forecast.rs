use replica_fsm::{BrokerId, ControllerEpoch, TopicPartition};
use serde::{Deserialize, Serialize};

use crate::health::PartitionCounts;

/// Brokers and racks that fail together.
///
/// ```
/// let failure = controller_proto::inspect::Failure::default().broker(1).rack("b");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Failure {
    /// Registered nodes.
    pub brokers: Vec<BrokerId>,
    /// Racks, each of which stands for every node that is registered in it.
    pub racks: Vec<String>,
}

impl Failure {
    /// Adds a broker.
    #[must_use]
    pub fn broker(mut self, id: impl Into<BrokerId>) -> Self {
        self.brokers.push(id.into());
        self
    }

    /// Adds a rack.
    #[must_use]
    pub fn rack(mut self, rack: impl Into<String>) -> Self {
        self.racks.push(rack.into());
        self
    }
}

/// What a [`Failure`] would do, once the failed nodes' sessions have ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forecast {
    /// The controller that answered.
    pub controller: BrokerId,
    /// Its epoch.
    pub controller_epoch: ControllerEpoch,
    /// The nodes that fail, in rising order.
    pub failed: Vec<BrokerId>,
    /// Whether the controller is among them.
    pub controller_fails: bool,
    /// The outcome in a sentence.
    pub text: String,
    /// What else to know, a sentence each.
    pub notes: Vec<String>,
    /// How many partitions would change, and how. The counts are always whole.
    pub toll: Impact,
    /// How the whole cluster would stand. `None` from a controller of a release that does not say.
    #[serde(default)]
    pub outlook: Option<Outlook>,
    /// Each partition that would move, stop committing or be elected uncleanly, the gravest
    /// first. At most [`MOST_LISTED`](Self::MOST_LISTED) of each [`Fate`] are listed.
    pub partitions: Vec<Consequence>,
    /// How many more there are.
    pub unlisted: usize,
}

impl Forecast {
    /// Bounds the answer's size.
    pub const MOST_LISTED: usize = 1000;
}

/// The cluster before and after a [`Failure`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outlook {
    /// Whether a controller would be left, and no partition would stop committing, go offline or risk
    /// records. None of that may depend on a node that hangs or is suspected.
    pub safe: bool,
    /// The nodes that could then be the controller, by rising id.
    pub candidates: Vec<BrokerId>,
    /// The counts now.
    pub before: PartitionCounts,
    /// The counts then.
    pub after: PartitionCounts,
}

/// How many partitions a [`Failure`] would affect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Impact {
    /// The cluster's partitions.
    pub partitions: usize,
    /// Those with a replica on a failed broker.
    pub touched: usize,
    /// Those that would get another leader cleanly.
    pub moved: usize,
    /// Those that would lose their leader, and get none.
    pub offline: usize,
    /// Those that would get a leader which may lack committed records.
    pub unclean: usize,
    /// Those that would newly be under their minimum ISR, as every offline partition is.
    pub under_min_isr: usize,
    /// Those that would newly be stalled.
    pub stalled: usize,
    /// Those that would newly be under-replicated.
    pub under_replicated: usize,
    /// Those of the touched that have no leader now, and would get none.
    pub already_offline: usize,
}

/// What would become of one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consequence {
    /// The partition. In JSON its `topic` and `partition` stand at the top.
    #[serde(flatten)]
    pub partition: TopicPartition,
    /// The gravest thing that would happen to it.
    pub fate: Fate,
    /// All of it in words.
    pub text: String,
    /// Its leader now.
    pub former_leader: Option<BrokerId>,
    /// Its leader then. `None` if it would be offline, or if `contenders` is not empty.
    pub leader: Option<BrokerId>,
    /// The replicas of which the longest log would lead, where that depends on their reports.
    pub contenders: Vec<BrokerId>,
    /// Its ISR then, before any follower catches up. Empty where `leader` is `None`.
    pub isr: Vec<BrokerId>,
    /// The least ISR that may commit.
    pub min_isr: u16,
    /// Whether it would newly be under its minimum ISR, as every offline partition is.
    pub under_min_isr: bool,
    /// Whether it would be offline until a hold on unclean elections has run out.
    pub after_hold: bool,
}

/// The kinds of [`Consequence`], the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fate {
    /// It would get a leader that may lack committed records.
    Unclean,
    /// It would have no leader.
    Offline,
    /// It would have a leader, but too few in-sync replicas to commit.
    UnderMinIsr,
    /// It would have a leader, but every commit would wait for a replica that stays in its ISR.
    Stalled,
    /// It would get another leader, and lose nothing.
    Moved,
}
