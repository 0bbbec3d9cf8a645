//! What clients and brokers ask of the controller.

use derive_more::Display;
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, ElectionType, IsrProposal, Member, PartitionIndex, TopicId,
    TopicName, TopicPartition,
};
use serde::{Deserialize, Serialize};

use crate::{AutopilotRequest, BalanceRequest, Balancing, CopySide, PartitionInfo, RequestError};

/// One thing asked of the controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Response::Created`] once every partition that can have a leader has one.
    CreateTopic {
        /// The name.
        topic: TopicName,
        /// Where its partitions go.
        layout: Layout,
        /// Its own settings.
        config: Vec<(String, String)>,
        /// Only say whether it would work.
        validate_only: bool,
    },
    /// Answered with [`Response::Deleted`] once the topic is gone, or waits only for dead brokers.
    DeleteTopic(TopicRef),
    /// Answered with [`Response::Done`].
    AddPartitions {
        /// The topic.
        topic: TopicName,
        /// How many partitions it is to have in all.
        total: i32,
        /// The new partitions' replicas, unless the controller is to place them.
        assignments: Option<Vec<Assignment>>,
        /// Only say whether it would work.
        validate_only: bool,
    },
    /// Starts, replaces or cancels a move. Answered with [`Response::Done`] once that is stored.
    Reassign {
        /// The partition.
        partition: TopicPartition,
        /// Its new replicas; `None` cancels.
        target: Option<Assignment>,
    },
    /// Answered with [`Response::Moves`].
    ListReassignments,
    /// Answered with [`Response::Partitions`].
    ListPartitions,
    /// Answered with [`Response::Done`] once the partition is led as asked.
    Elect {
        /// The partition.
        partition: TopicPartition,
        /// The kind of election.
        election_type: ElectionType,
    },
    /// Answered with [`Response::Config`].
    DescribeConfig(TopicName),
    /// Answered with [`Response::Done`] once the settings are in force.
    AlterConfig {
        /// The topic.
        topic: TopicName,
        /// The edits, by setting.
        edits: Vec<(String, ConfigEdit)>,
        /// Start from no settings, rather than from the present ones.
        replace: bool,
        /// Only say whether it would work.
        validate_only: bool,
    },
    /// A leader's AlterPartition. Answered with [`Response::Isr`].
    AlterIsr {
        /// The leader.
        sender: Member,
        /// The topic.
        topic: TopicRef,
        /// The partition.
        partition: PartitionIndex,
        /// What it asks for.
        proposal: IsrProposal,
    },
    /// Answered with [`Response::StillLeading`] once all that can be handed over has been.
    ControlledShutdown {
        /// The broker.
        broker: BrokerId,
        /// Its registration, if the request's version carries one.
        epoch: Option<BrokerEpoch>,
    },
    /// Starts, cancels or describes a plan of moves, or lets a drained broker back in.
    Balance(BalanceRequest),
    /// A broker's own throttle, or with `None` the default for all. Answered with [`Response::Config`].
    DescribeThrottle(Option<BrokerId>),
    /// Answered with [`Response::Done`] once the rates are in force.
    AlterThrottle {
        /// The broker, which need not be registered; `None` sets the default for all.
        broker: Option<BrokerId>,
        /// The new rates, in order; `None` takes one away.
        edits: Vec<(CopySide, Option<u64>)>,
    },
    /// Steers the controller's own moves, or asks whether a node may stop.
    Autopilot(AutopilotRequest),
}

/// A topic, by name or by id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum TopicRef {
    /// Whichever topic has this name now.
    #[display("topic `{_0}`")]
    Name(TopicName),
    /// This very topic.
    #[display("the topic with id {_0}")]
    Id(TopicId),
}

/// Where a new topic's partitions go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// Spread over the live brokers and their racks.
    Spread {
        /// How many; `None` means `num.partitions`.
        partitions: Option<i32>,
        /// How many replicas each; `None` means `default.replication.factor`.
        replication_factor: Option<i16>,
    },
    /// Exactly here, from partition 0 on. The brokers need not be alive.
    Explicit(Vec<Assignment>),
}

/// A change to one setting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigEdit {
    /// Give it this value.
    Set(String),
    /// Go back to the default.
    Delete,
    /// Add these comma-separated items to a list.
    Append(String),
    /// Take these comma-separated items from a list.
    Subtract(String),
}

/// One of a topic's settings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigEntry {
    /// Its name.
    pub name: String,
    /// The value in force.
    pub value: String,
    /// Whether that is the controller's default rather than the topic's own.
    pub is_default: bool,
    /// Whether it is only stored, and neither the controller nor the brokers act on it.
    pub is_ignored: bool,
}

impl ConfigEntry {
    /// A setting with the value in force.
    pub fn new(name: String, value: String, is_default: bool) -> Self {
        Self { name, value, is_default, is_ignored: false }
    }
}

/// How one [`Request`] ended.
pub type Outcome = Result<Response, RequestError>;

/// What a [`Request`] gave.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Response {
    /// It was done.
    Done,
    /// The topic was created, or could be.
    Created {
        /// Its id; `None` if the request was only validated.
        id: Option<TopicId>,
        /// How many partitions it has.
        partitions: usize,
        /// How many replicas each has.
        replication_factor: usize,
        /// Its settings.
        config: Vec<ConfigEntry>,
    },
    /// The topic's deletion is stored.
    Deleted {
        /// Its name.
        topic: TopicName,
        /// Its id; `None` if its znode was unreadable.
        id: Option<TopicId>,
    },
    /// Every move under way.
    Moves(Vec<(TopicPartition, Assignment)>),
    /// The drained brokers, and the latest plan.
    Balancing(Box<Balancing>),
    /// Every partition, except those of topics that are being deleted.
    Partitions(Vec<(TopicPartition, Assignment)>),
    /// A topic's own settings, and the defaults of those that the controller acts on; or a broker's.
    Config(Vec<ConfigEntry>),
    /// The partition, now that it is as the leader asked.
    Isr(Box<PartitionInfo>),
    /// The replicated partitions that the broker still leads, as nobody else is in sync.
    StillLeading(Vec<TopicPartition>),
}
