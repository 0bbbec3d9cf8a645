use std::collections::BTreeMap;
use std::ops::AddAssign;

use replica_fsm::{BrokerId, MAX_REPLICAS, PlannedMove, TopicName, TopicPartition};
use serde::Serialize;

/// What should move, and what that comes to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BalancePlan {
    /// The partitions that change, by topic and number. A change of order alone copies nothing.
    pub moves: Vec<PlannedMove>,
    /// The brokers to be marked as drained. A rebalance has none.
    pub drains: Vec<BrokerId>,
    /// Every broker that is live or drained or holds a replica, by id.
    pub brokers: Vec<BrokerShare>,
    /// How many replicas are copied.
    pub copies: usize,
    /// How many partitions come to span more racks.
    pub racks_gained: usize,
    /// How many come to span fewer, as they shrink or a drained broker was its rack's last.
    pub racks_lost: usize,
    /// How many partitions might have been moved, but cannot be now.
    pub left_alone: usize,
}

/// One broker's part, before and after a plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BrokerShare {
    /// The broker.
    pub id: BrokerId,
    /// Its rack, if it is live and has one.
    pub rack: Option<String>,
    /// Whether it may be given replicas.
    pub standing: BrokerStanding,
    /// Once the moves that are under way have ended.
    pub before: Share,
    /// Once the plan has been carried out.
    pub after: Share,
}

/// Whether a broker may be given replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BrokerStanding {
    /// It may.
    Live,
    /// It may not, and keeps what it has.
    Down,
    /// It may not, and is to hold nothing.
    Drained,
}

/// What a broker or a rack carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// Its replicas.
    pub replicas: usize,
    /// Those of them that are preferred leaders.
    pub leaders: usize,
}

/// Why there is no plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum PlanError {
    #[error("broker {0} has no rack while others have; give every broker a rack")]
    MissingRack(BrokerId),
    #[error("broker {0} is not registered and holds no replica; check its id")]
    UnknownBroker(BrokerId),
    #[error(
        "{partition} would be left with {left} of its {factor} replicas, as no other live broker \
         is free to take them; add a broker, or reassign it to fewer replicas"
    )]
    TooFewBrokers { partition: TopicPartition, factor: usize, left: usize },
    #[error(
        "{0} has no leader to copy its records from; start one of its in-sync replicas, or elect \
         a leader uncleanly"
    )]
    Leaderless(TopicPartition),
    #[error(
        "{partition} would be left short of in-sync replicas, as broker {broker} is down; start \
         that broker, or drain it too"
    )]
    ReplicaDown { partition: TopicPartition, broker: BrokerId },
    #[error("topic `{0}` does not exist; check its name")]
    UnknownTopic(TopicName),
    #[error(
        "{partition} cannot have {factor} replicas, as only {possible} brokers hold one or are \
         free to take one; add brokers, or choose a lower replication factor"
    )]
    FactorExceedsBrokers { partition: TopicPartition, factor: usize, possible: usize },
    #[error(
        "topic `{topic}` cannot have {factor} replicas, as the limit is {MAX_REPLICAS}; choose a \
         lower replication factor"
    )]
    FactorExceedsLimit { topic: TopicName, factor: usize },
    #[error(
        "{partition} would keep its replica on broker {broker}, which is down, so the change \
         could not finish; start that broker, or move its replicas away first"
    )]
    KeptReplicaDown { partition: TopicPartition, broker: BrokerId },
}

impl BalancePlan {
    /// Each rack's part, before and after.
    pub fn racks(&self) -> BTreeMap<&str, [Share; 2]> {
        let mut racks: BTreeMap<_, [Share; 2]> = BTreeMap::new();
        for broker in &self.brokers {
            if let Some(rack) = &broker.rack {
                let [before, after] = racks.entry(rack.as_str()).or_default();
                *before += broker.before;
                *after += broker.after;
            }
        }
        racks
    }
}

impl Share {
    pub(crate) fn count(&mut self, position: usize) {
        self.replicas += 1;
        self.leaders += usize::from(position == 0);
    }
}

impl AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        self.replicas += other.replicas;
        self.leaders += other.leaders;
    }
}
