//! What the controller tells brokers, and what they answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, BrokerIds, ControllerEpoch, LeaderEpoch, LogEnd, LogReport,
    Offset, PartitionEpoch, TopicId, TopicName, TopicPartition, UncleanElection,
};
use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;
use znodes::{ClusterId, Endpoint};

use crate::{CopyRates, Digest, Hang, LogSettings, SharedLogSettings};

/// An order, with all that its receiver needs to tell whether it is stale.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The sender.
    pub controller: BrokerId,
    /// The sender's epoch.
    pub controller_epoch: ControllerEpoch,
    /// The sender's cluster. Kafka's controller and Regent 0.1 name none.
    pub cluster: Option<ClusterId>,
    /// The node that it is meant for, as an address may since lead to another. They name none either.
    pub addressee: Option<BrokerId>,
    /// The registration that it is meant for.
    pub broker_epoch: BrokerEpoch,
    /// Rises within a controller epoch, so that a copy delayed on an old connection is refused.
    pub sequence: u64,
    /// The order.
    pub order: Order,
}

/// One of Kafka's three control requests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// Lead or follow these partitions.
    LeaderAndIsr(Vec<Role>),
    /// Take in this news of the cluster.
    UpdateMetadata {
        /// Every registered node, unless the change is [`MetadataChange::NodesGone`]. It is empty
        /// if the broker has been told them already.
        nodes: Arc<[NodeInfo]>,
        /// What else has changed.
        change: MetadataChange,
    },
    /// Stop these replicas.
    StopReplica(Vec<Stop>),
}

impl Order {
    /// The digest of all partitions, if the broker is asked to compare its own with that.
    pub fn compared(&self) -> Option<Digest> {
        let Self::UpdateMetadata { change, .. } = self else { return None };
        match *change {
            MetadataChange::Compare(partitions) | MetadataChange::CompareAll { partitions, .. } => {
                Some(partitions)
            }
            _ => None,
        }
    }
}

/// A registered node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct NodeInfo {
    /// Its id.
    pub id: BrokerId,
    /// Its registration.
    pub epoch: BrokerEpoch,
    /// Where it speaks Kafka's protocol.
    pub endpoint: Endpoint,
    /// Its rack.
    pub rack: Option<String>,
    /// The embedding service's own addresses, by name.
    pub addresses: BTreeMap<String, String>,
    /// False for a node that only stands for controller.
    pub holds_replicas: bool,
    /// False for a node that never stands for controller.
    pub is_candidate: bool,
    /// Whether it is in a controlled shutdown.
    pub leaving: bool,
    /// Whether it probes other nodes, and answers their probes.
    pub probes: bool,
    /// Why it seems to hang, if it does.
    pub hang: Option<Hang>,
    /// Its replication throttle.
    pub copy_rates: CopyRates,
}

impl NodeInfo {
    /// A broker that is staying, and has no rack and no addresses of a service.
    pub fn new(id: BrokerId, epoch: BrokerEpoch, endpoint: Endpoint) -> Self {
        Self {
            id,
            epoch,
            endpoint,
            rack: None,
            addresses: BTreeMap::new(),
            holds_replicas: true,
            is_candidate: true,
            leaving: false,
            probes: false,
            hang: None,
            copy_rates: CopyRates::default(),
        }
    }

    /// Whether other replicas take over from it, as it seems to hang.
    pub fn is_demoted(&self) -> bool {
        self.hang.as_ref().is_some_and(|hang| hang.demoted)
    }
}

/// A list of brokers that is nearly always empty, in the room of a pointer.
pub type RareBrokerIds = ThinVec<BrokerId>;

/// A partition as it is stored. One that has never been led has epochs of -1 and an empty ISR.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PartitionInfo {
    /// The partition.
    pub partition: TopicPartition,
    /// Its topic's id.
    pub topic_id: TopicId,
    /// Its replicas.
    pub assignment: Assignment,
    /// The controller that last wrote its state.
    pub controller_epoch: ControllerEpoch,
    /// Its leader.
    pub leader: Option<BrokerId>,
    /// Its leader epoch.
    pub leader_epoch: LeaderEpoch,
    /// Its partition epoch.
    pub partition_epoch: PartitionEpoch,
    /// Its in-sync replicas.
    pub isr: BrokerIds,
    /// Replicas outside the ISR that hold every committed record.
    pub eligible: RareBrokerIds,
    /// Replicas on a failed disk. Those on dead brokers follow from the list of nodes.
    pub failed: RareBrokerIds,
    /// The least ISR that may commit.
    pub min_isr: u16,
    /// Whether its leader has yet to recover from an unclean election.
    pub recovering: bool,
    /// Whether a new leader waits until the old one has let go.
    pub exclusive: bool,
    /// Its latest unclean election.
    pub last_unclean: Option<UncleanElection>,
    /// Its topic's own `unclean.leader.election.enable`.
    pub allows_unclean: Option<bool>,
    /// Its topic's [`log_settings`](Self::log_settings).
    pub log: SharedLogSettings,
}

impl PartitionInfo {
    /// A partition that has never been led.
    #[inline]
    pub fn new(partition: TopicPartition, topic_id: TopicId, assignment: Assignment) -> Self {
        Self {
            partition,
            topic_id,
            assignment,
            controller_epoch: ControllerEpoch(-1),
            leader: None,
            leader_epoch: LeaderEpoch(-1),
            partition_epoch: PartitionEpoch(-1),
            isr: BrokerIds::new(),
            eligible: RareBrokerIds::new(),
            failed: RareBrokerIds::new(),
            min_isr: 1,
            recovering: false,
            exclusive: false,
            last_unclean: None,
            allows_unclean: None,
            log: SharedLogSettings::default(),
        }
    }

    /// What its topic sets for its logs.
    pub fn log_settings(&self) -> LogSettings {
        self.log.get()
    }

    /// Whether both belong to the very same topic.
    pub fn shares_topic(&self, other: &Self) -> bool {
        self.topic_id == other.topic_id && self.partition.topic == other.partition.topic
    }
}

/// A topic that is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// Its name.
    pub name: TopicName,
    /// Its id.
    pub id: TopicId,
    /// How many partitions it had.
    pub partitions: usize,
}

/// News of the cluster. The same slices go to every broker, so they are shared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetadataChange {
    /// These partitions are now so, if there are any. A later entry replaces an earlier one.
    Partitions(Vec<Arc<[PartitionInfo]>>),
    /// The order lists only the nodes that are new or different. The others stay, but for these.
    NodesGone(Vec<BrokerId>),
    /// These topics are gone.
    Deleted(Arc<[TopicInfo]>),
    /// Every partition has now been told, and there are no topics but these. Each has this many
    /// partitions, where the controller knows that.
    Complete(Arc<[(TopicName, Option<usize>)]>),
    /// A new controller's first word: the sum over its every [`PartitionInfo`] is this. A broker that
    /// answers with neither [`Answer::InStep`] nor [`Answer::Holds`] is told everything.
    Compare(Digest),
    /// The same without a list of nodes, which would cost the square of their number. A node whose
    /// list is not as this expects changes nothing, and answers [`Answer::LacksNodes`].
    CompareAll {
        /// Nodes that it may still list, and is to drop.
        gone: Vec<BrokerId>,
        /// The sum over every other [`NodeInfo`].
        nodes: Digest,
        /// As in [`Compare`](Self::Compare).
        partitions: Digest,
    },
}

/// One replica's part in a LeaderAndIsr.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Role {
    /// The partition, whose leader says whether to lead, follow or pause.
    pub info: PartitionInfo,
    /// Whether the replica is not expected to exist yet.
    pub is_new: bool,
    /// Whether to pause, whoever leads, and then answer with [`ReplicaStatus::Log`].
    pub report_log: bool,
    /// Whether the replica is taken to have every committed record from before this registration.
    /// One that has not answers with [`ReplicaStatus::Lost`].
    pub expects_records: bool,
}

/// One replica's part in a StopReplica.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    /// The partition.
    pub partition: TopicPartition,
    /// Its topic's id.
    pub topic_id: TopicId,
    /// Its leader epoch; `None` if it has none or its topic is being deleted.
    pub leader_epoch: Option<LeaderEpoch>,
    /// Whether to delete the replica's data.
    pub delete: bool,
    /// For a replica that was moved away, the partition's latest unclean election. The data may be
    /// the last copy of what that gave up.
    pub last_unclean: Option<UncleanElection>,
    /// For one that was moved away unheard, where the log ended that was elected without it.
    pub elected_log: Option<LogEnd>,
}

/// What came of sending an order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    /// The broker took it. Each replica without a note is as it was told to be.
    Done(Vec<(TopicPartition, ReplicaStatus)>),
    /// The broker holds the very metadata that was compared, and plays its parts in it.
    InStep,
    /// The broker is not in step.
    Holds {
        /// The topics in its metadata.
        topics: Vec<(TopicId, Digest)>,
        /// Whether it has once been told all of those, and plays just its parts in them.
        is_consistent: bool,
    },
    /// The broker turned all of it away.
    Refused(OrderRefusal),
    /// No answer came. The order may still have arrived.
    Unreachable(String),
    /// The broker took the list of all topics, and holds these replicas from before a restore,
    /// though they are not assigned to it.
    Reclaims(Vec<(TopicId, TopicPartition)>),
    /// The broker's list of nodes is not the one that was compared.
    LacksNodes,
}

/// What a broker has to say about one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaStatus {
    /// It is still stopping, deleting or looking at its log. Ask again.
    Busy,
    /// Its disk has failed.
    Failed,
    /// Its log reaches this far. Regent 0.1 says no more than that.
    LogEnd(LogEnd),
    /// It has seen this later leader epoch, so the store has lost a state. It has paused.
    Ahead(LeaderEpoch),
    /// Its log is so.
    Log(LogReport),
    /// It is missing or damaged. It has paused.
    Lost,
    /// It refuses to cut its log back to this offset, as more was committed. It has paused.
    RefusesCut(Offset),
    /// It has given up this leadership, and has paused.
    SteppedDown(StepDown),
}

/// Why a leader has given up a leadership that the controller has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepDown {
    /// Its service wants another replica to lead.
    Resigned,
    /// It could not go on while the store was away, or the store has lost its ISR. It may well lead again.
    Lapsed,
}

/// Why a broker turned an order away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum OrderRefusal {
    /// It is between registrations, or has not yet learnt of this one.
    #[error("it does not know this registration yet")]
    NotRegistered,
    /// It has registered anew.
    #[error("it has registered anew")]
    StaleBrokerEpoch,
    /// It has taken a later order, from this controller or a later one.
    #[error("it has heard from a later controller")]
    StaleControllerEpoch,
    /// It is not the node that the order is for.
    #[error("another node, or a node of another cluster, answers at its address")]
    WrongNode,
}
