use std::fmt;
use std::time::Duration;

use coord_api::{CommitError, Committed, Op, Znode};
use replica_fsm::{BrokerId, ControllerEpoch, TopicName};
use serde::{Deserialize, Serialize};
use znodes::{Key, StraysZnode};

use crate::Shortage;
use crate::words::{all_of, counted};

/// What a controller knows of the cluster's health, and no node's metadata shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Concerns {
    /// The controller that answered.
    pub controller: BrokerId,
    /// Its epoch.
    pub controller_epoch: ControllerEpoch,
    /// Whether its own node has no registration, and so is told nothing of the cluster.
    pub unregistered: bool,
    /// Whether the store takes writes.
    pub store: StoreWrites,
    /// The deletions that wait for brokers which are down, by topic.
    pub stuck_deletions: Vec<StuckDeletion>,
    /// The brokers that have reported strays, by id. `None` if that is not known, as of Kafka's.
    pub strays: Option<Vec<Strays>>,
    /// The nodes that one other node alone gets no answer from.
    pub suspects: Vec<Suspect>,
    /// The registered nodes that take no orders.
    pub unreachable: Vec<Unreachable>,
    /// The topics that are not served, as their znodes cannot be used.
    pub unreadable_topics: Vec<TopicName>,
    /// Why no move starts and no partition is added, if the store has no room for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortage: Option<Shortage>,
}

impl Concerns {
    /// Leaves out the errors' own words, which name the store's addresses and logins.
    pub fn withhold_causes(&mut self) {
        const WITHHELD: &str = "only an admin is told why";
        if let StoreWrites::Failing(why) = &mut self.store {
            WITHHELD.clone_into(why);
        }
        for node in &mut self.unreachable {
            WITHHELD.clone_into(&mut node.cause);
        }
    }
}

/// Whether a store takes writes. Without them no leader moves, and no ISR changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoreWrites {
    /// It has just been asked, and has yet to answer.
    #[default]
    Unknown,
    /// It takes them.
    Taken,
    /// It does not, for this reason.
    Failing(String),
}

impl StoreWrites {
    /// The longest that an answer waits for the store: time for a trial that is under way, and for
    /// the next, to end or be overdue.
    pub const LONGEST_WAIT: Duration = Duration::from_secs(7);

    /// A write whose condition never holds, so it changes nothing. A store still judges it as any
    /// other: it needs a quorum, and room.
    pub fn trial() -> Op {
        Op::Set { path: Key::WriteTrial.path(), data: "trial".into(), version: None }
    }

    /// What the outcome of the [trial](Self::trial) shows.
    pub fn after(trial: Result<Committed, CommitError>) -> Self {
        match trial {
            Ok(_) | Err(CommitError::Refused { .. }) => Self::Taken,
            Err(CommitError::NotApplied(why) | CommitError::Unknown(why)) => {
                Self::Failing(why.to_string())
            }
        }
    }
}

/// A topic that keeps its name until these brokers are back, or are drained.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StuckDeletion {
    /// The topic.
    pub topic: TopicName,
    /// The brokers, by id.
    pub brokers: Vec<BrokerId>,
}

/// The replicas that one broker holds and is not assigned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Strays {
    /// The broker.
    pub broker: BrokerId,
    /// How many there are.
    pub count: usize,
    /// The names of the first few.
    pub examples: Vec<String>,
}

impl Strays {
    /// `None` unless `znode` is a broker's readable report of some.
    pub fn read(znode: &Znode) -> Option<Self> {
        let Some(Key::Strays(broker)) = Key::parse(&znode.path) else { return None };
        let StraysZnode { count, examples, .. } = StraysZnode::parse(&znode.data).ok()?;
        (count > 0).then_some(Self { broker, count, examples })
    }
}

/// A node that `observer` gets no answer from. The fault may be in either, or between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspect {
    /// The node.
    pub node: BrokerId,
    /// Who says so.
    pub observer: BrokerId,
}

/// A node that the controller keeps trying to give an order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unreachable {
    /// The node.
    pub node: BrokerId,
    /// Why the last try failed.
    pub cause: String,
}

impl fmt::Display for StuckDeletion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the deletion of topic `{}` waits for {}", self.topic, all_of(&self.brokers))
    }
}

impl fmt::Display for Strays {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "broker {} holds {}", self.broker, counted(self.count, "stray replica"))
    }
}

impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} answers no probes from node {}", self.node, self.observer)
    }
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the controller cannot reach node {} ({})", self.node, self.cause)
    }
}
