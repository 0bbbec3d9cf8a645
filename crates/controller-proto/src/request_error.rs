use replica_fsm::{BrokerId, IsrRefusal, PlacementError, TopicName, TopicPartition};

use crate::words::counted;
use crate::{MoveBlocker, PlanProgress, Shortage, StopBlocker, TopicRef};

/// Why a request was refused. Each variant maps to one of Kafka's error codes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum RequestError {
    /// The request may have been carried out in part or in full, if the node resigned meanwhile.
    #[error("this node is not the controller; ask the one that is")]
    NotController,
    #[error("the controller has too many requests waiting; try again later")]
    Overloaded,
    #[error("the request is stored but has not taken effect yet; look for a node that is stuck")]
    TimedOut,
    #[error("the store did not take the change: {0}")]
    Store(String),
    #[error("{0} does not exist; list the topics to check its name")]
    UnknownTopic(TopicRef),
    #[error("partition {0} does not exist; describe the topic to see its partitions")]
    UnknownPartition(TopicPartition),
    #[error("topic `{0}` exists already; choose another name, or delete it first")]
    TopicExists(TopicName),
    #[error(
        "topic `{0}` is still being deleted; wait for that, and start or drain any broker that holds \
         it and is down"
    )]
    NameStillInUse(TopicName),
    #[error(
        "topic `{topic}` collides with `{other}`, as `.` and `_` count as the same; choose another \
         name"
    )]
    NameCollides { topic: TopicName, other: TopicName },
    #[error("the name `{0}` is reserved by Kafka; choose another")]
    NameReserved(TopicName),
    #[error("topic `{0}` is being deleted; wait for that, and create it again")]
    BeingDeleted(TopicName),
    #[error("cannot delete topic `{0}`: deletion is off; set delete.topic.enable=true")]
    DeletionDisabled(TopicName),
    #[error("the znode of topic `{0}` is unreadable or too large; mend it, or delete the topic")]
    TopicFrozen(TopicName),
    #[error("topic `{topic}` cannot have {asked} partitions; ask for at least {least}")]
    TooFewPartitions { topic: TopicName, asked: i32, least: usize },
    #[error(
        "topic `{topic}` would not fit into a znode of {limit} bytes; use fewer partitions or \
         settings, or move fewer partitions at a time"
    )]
    TooLarge { topic: TopicName, limit: usize },
    #[error(
        "topic `{topic}` would take the cluster over {limit} partitions; ask for fewer, delete \
         other topics, or raise max.partitions"
    )]
    TooManyPartitions { topic: TopicName, limit: usize },
    #[error(
        "cannot add {partitions} to topic `{topic}`, as {shortage}; {remedy}; or ask for fewer, as \
         each counts as 2 KiB",
        partitions = counted(*.count, "partition"),
        remedy = .shortage.remedy()
    )]
    NoSpaceForPartitions { topic: TopicName, count: usize, shortage: Shortage },
    #[error("cannot move {partition}, as {shortage}; {}", .shortage.remedy())]
    NoSpaceForMove { partition: TopicPartition, shortage: Shortage },
    #[error("cannot store the plan, as {0}; {remedy}", remedy = .0.remedy())]
    NoSpaceForPlan(Shortage),
    #[error(
        "topic `{0}` is keyed, so with more partitions keys would go to ones that lack their data; \
         create a larger topic and copy the data there, or set keyed.enable=false if no data \
         depends on its key's partition"
    )]
    Keyed(TopicName),
    #[error("cannot place topic `{topic}`: {cause}")]
    Placement { topic: TopicName, cause: PlacementError },
    #[error(
        "the replica lists for topic `{topic}` do not fit; give {lists} of {length} brokers each"
    )]
    UnevenAssignment { topic: TopicName, lists: usize, length: usize },
    #[error(
        "cannot put a replica of {partition} on broker {broker}, which is no live broker; start it or name another"
    )]
    BrokerNotLive { partition: TopicPartition, broker: BrokerId },
    #[error("topic `{0}` has a reassignment under way; wait for it or cancel it")]
    ReassignmentInProgress(TopicName),
    #[error("partition {0} is not being reassigned, so there is nothing to cancel")]
    NoReassignment(TopicPartition),
    #[error(
        "that would leave partition {0} with no live in-sync replica; wait until one that stays \
         has caught up"
    )]
    WouldLoseRecords(TopicPartition),
    #[error(
        "that would leave partition {partition} with {in_sync} in sync, under its minimum of \
         {least}; wait until the replicas that stay have caught up"
    )]
    WouldFallUnderMinIsr { partition: TopicPartition, in_sync: usize, least: u16 },
    #[error(
        "cannot put a replica of {partition} on broker {broker}, which is drained; name another, \
         or let it back in with `regent undrain`"
    )]
    BrokerDrained { partition: TopicPartition, broker: BrokerId },
    #[error(
        "cannot place topic `{topic}`: replication factor {factor} exceeds the {live} live brokers \
         that are not drained; lower it, or let broker {drained} back in with `regent undrain`"
    )]
    TooFewUndrained { topic: TopicName, factor: usize, live: usize, drained: BrokerId },
    #[error("broker {0} is still being drained; wait for that, or cancel it")]
    StillDraining(BrokerId),
    #[error("another plan is under way ({0}); wait for it, or cancel it")]
    PlanUnderWay(Box<PlanProgress>),
    #[error("that plan is not under way, so there is nothing to cancel")]
    NoPlan,
    #[error("the plan cannot be taken, as {0}")]
    PlanInvalid(&'static str),
    #[error(
        "the brokers' throttles would not fit into a znode; delete some, or set the default for all \
         brokers instead"
    )]
    TooManyThrottles,
    #[error("partition {0} is not as it was when the plan was made; plan again")]
    PlanStale(TopicPartition),
    #[error("the move of {partition} could not end, as {blocker}; mend that, or plan again")]
    MoveCannotEnd { partition: TopicPartition, blocker: MoveBlocker },
    #[error("node {broker} cannot stop now, as {blocker}")]
    CannotStop { broker: BrokerId, blocker: Box<StopBlocker> },
    #[error("broker {0} is not drained, or is still assigned replicas; drain it first")]
    NotEmptied(BrokerId),
    #[error("repair and balancing are not available for these brokers; use `regent rebalance`")]
    NoAutopilot,
    #[error("partition {0} is led as asked already")]
    ElectionNotNeeded(TopicPartition),
    #[error("the preferred replica of {0} is not alive and in sync; wait until it has caught up")]
    PreferredNotAvailable(TopicPartition),
    #[error(
        "no replica of {0} is alive and answers; start one of its brokers, or ask `regent explain`"
    )]
    NoReplicaAvailable(TopicPartition),
    #[error("cannot set `{name}` for topic `{topic}`: {cause}")]
    InvalidConfig { topic: TopicName, name: String, cause: &'static str },
    #[error("the brokers would not take the settings of topic `{topic}`: {cause}")]
    ConfigUnfit { topic: TopicName, cause: String },
    #[error(
        "the settings of topic `{0}` are unreadable; mend /config/topics/{0}, or replace them all"
    )]
    ConfigUnreadable(TopicName),
    #[error("broker {0} is not registered; check its id")]
    UnknownBroker(BrokerId),
    #[error("no registered node is in rack {0:?}; check its name")]
    UnknownRack(String),
    #[error("nothing is said to fail; name a broker or a rack")]
    NothingFails,
    #[error("the controller is still loading the cluster; allow longer")]
    Loading,
    #[error("the controller could not play the failure on its copy: {0}; see its log")]
    WhatIfFailed(String),
    #[error("the request names a registration of broker {0} that is not the present one")]
    StaleBrokerEpoch(BrokerId),
    #[error("the ISR change is refused: {0}")]
    Isr(#[from] IsrRefusal),
}
