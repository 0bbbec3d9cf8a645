use replica_fsm::{BrokerId, Motive, TopicPartition};
use serde::{Deserialize, Serialize};

/// What the controller is doing of its own accord, and what holds it back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AutopilotStatus {
    /// When the controller answered.
    pub now_ms: u64,
    /// Repair.
    pub repair: ChoreStatus,
    /// Balancing.
    pub balance: ChoreStatus,
    /// The brokers that are assigned a replica and are not registered, by id.
    pub absent: Vec<Absence>,
    /// The nodes that have permission to stop, by id.
    pub maintenance: Vec<MaintenanceStatus>,
    /// The brokers that are forgotten once they are gone, by id.
    pub decommissioned: Vec<BrokerId>,
    /// How many partitions have a lost replica that no broker is free to take.
    pub stranded: usize,
    /// How many have a lost replica, and no leader to copy from.
    pub leaderless: usize,
    /// Whether the brokers are known to keep no records, so that giving up a replica loses none.
    pub holds_no_records: bool,
}

/// How repair, or balancing, stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ChoreStatus {
    /// Whether it is on.
    pub enabled: bool,
    /// Whether a stored switch says so, rather than the controller's setting.
    pub switched: bool,
    /// How many of its moves wait for their turn.
    pub queued: usize,
    /// How many are under way.
    pub in_flight: usize,
    /// What it does or waits for, as a sentence.
    pub text: String,
}

/// A broker that is missed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Absence {
    /// The broker.
    pub broker: BrokerId,
    /// Since when. That is not kept while repair is off.
    pub since_ms: Option<u64>,
    /// From when on it counts as lost. `None` while repair is off.
    pub lost_at_ms: Option<u64>,
}

/// A node that has permission to stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MaintenanceStatus {
    /// The node.
    pub broker: BrokerId,
    /// When the grant lapses.
    pub until_ms: u64,
    /// Whether it also ends once the node has started again.
    pub until_restart: bool,
    /// Whether the node is registered.
    pub is_up: bool,
    /// How many partitions it still leads.
    pub leaders: usize,
}

/// What repair and balancing would move if both were on, no delay was left, and nothing held them back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Preview {
    /// How many partitions would move.
    pub total: usize,
    /// How many replicas would be copied.
    pub copies: usize,
    /// How many partitions have a lost replica that no broker is free to take.
    pub stranded: usize,
    /// How many have a lost replica, and no leader to copy from.
    pub leaderless: usize,
    /// The first moves, in the order in which they would start.
    pub moves: Vec<PreviewedMove>,
}

/// One move of a [`Preview`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreviewedMove {
    /// The partition. In JSON its `topic` and `partition` stand at the top.
    #[serde(flatten)]
    pub partition: TopicPartition,
    /// Its replicas.
    pub from: Vec<BrokerId>,
    /// The replicas that it would have.
    pub to: Vec<BrokerId>,
    /// Why, and why there.
    pub motive: Motive,
    /// The motive in words that follow "as".
    pub text: String,
}
