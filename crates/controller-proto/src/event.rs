use std::fmt;
use std::time::Duration;

use derive_more::Display;
use replica_fsm::{
    BrokerId, BrokerIds, ControllerEpoch, LeaderEpoch, Reason, TopicId, TopicName, TopicPartition,
    Verdict,
};
use smallvec::SmallVec;

use crate::inspect::Cause;
use crate::words::{commas, counted};
use crate::{AutopilotEvent, Hang, PlanProgress, Summary};

/// Something worth telling the operator. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// `/controller` names another node than before, or none.
    ActiveController(Option<BrokerId>),
    /// This node has won an election.
    Elected(ControllerEpoch),
    /// This node is controller no longer.
    Resigned(Resignation),
    /// The new controller has read the store.
    Loaded {
        /// The number of registered nodes.
        nodes: usize,
        /// The number of partitions.
        partitions: usize,
        /// Whether it had only to catch up on the copy that it kept as a standby.
        warm: bool,
    },
    /// This node has a whole copy of the store, and is first in line to take over.
    StandingBy {
        /// The number of partitions.
        partitions: usize,
    },
    /// A node seems to have crashed, and its registration is ended without waiting for its session.
    Suspected(BrokerId),
    /// A node seems to hang, or now does so in another way.
    Hung(BrokerId, Hang),
    /// A node that seemed to hang works again.
    Recovered(BrokerId),
    /// The controller seems to hang, and this node removes `/controller`.
    Deposing(BrokerId, Hang),
    /// A demoted node has been out of reach for a session timeout, and may not know that it has lost
    /// its leaderships. Its registration is ended, which it learns from the store.
    OutOfReach(BrokerId),
    /// A node has registered, for the first time or anew.
    BrokerCame(BrokerId),
    /// A node's registration is gone.
    BrokerWent(BrokerId),
    /// The new controller has found no registration of its predecessor, or of a broker with replicas.
    Absent(BrokerId),
    /// Most brokers have vanished together, so the brake is put on, or stays on for longer.
    Braked {
        /// How many went within one session timeout, or were absent when the term began.
        vanished: usize,
        /// Of how many.
        brokers: usize,
        /// How long it stays on from now.
        hold: Duration,
    },
    /// The brake's time is over. It also ends with the term, and then without this.
    BrakeReleased,
    /// A broker that keeps going away is back once more.
    Flapping {
        /// The broker.
        broker: BrokerId,
        /// How much longer it must stay up to get leadership back.
        hold: Duration,
    },
    /// A topic and all its replicas are gone.
    TopicDeleted(TopicName),
    /// A plan of moves has begun, is being cancelled, or has ended.
    Plan(Box<PlanProgress>),
    /// The controller repairs or balances, or a node's maintenance has begun or ended.
    Autopilot(Box<AutopilotEvent>),
    /// A partition's new state is stored.
    Decided(Decided),
    /// A burst of decisions is over.
    Summary(Summary),
    /// Something is wrong, and the controller carries on. The text names subject and cause.
    Warning(String),
}

/// A stored change to a partition, with its reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decided {
    /// The partition.
    pub partition: TopicPartition,
    /// Its topic's id.
    pub topic_id: TopicId,
    /// Its leader before.
    pub former_leader: Option<BrokerId>,
    /// Its leader now.
    pub leader: Option<BrokerId>,
    /// Its leader epoch now.
    pub leader_epoch: LeaderEpoch,
    /// Its ISR now.
    pub isr: BrokerIds,
    /// By which rule.
    pub reason: Reason,
    /// The event that led to it.
    pub cause: Cause,
    /// Why each replica leads, or does not, in order of preference.
    pub verdicts: Verdicts,
    /// Whether it was under-replicated before.
    pub was_under_replicated: bool,
}

/// A verdict for each of a partition's replicas.
pub type Verdicts = SmallVec<[(BrokerId, Verdict); 3]>;

/// Why a term ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[non_exhaustive]
pub enum Resignation {
    /// The store session ended.
    #[display("the store session has ended")]
    SessionEnded,
    /// `/controller` is gone, or is no longer this node's.
    #[display("/controller no longer names this node")]
    Unseated,
    /// `/controller_epoch` has been written by someone else.
    #[display("/controller_epoch has moved on")]
    Fenced,
    /// A broker keeps saying that it has heard from a later controller.
    #[display("a broker has heard from a later controller")]
    Outranked,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ActiveController(Some(id)) => write!(f, "node {id} is the controller"),
            Self::ActiveController(None) => f.write_str("there is no controller"),
            Self::Elected(epoch) => write!(f, "elected controller at epoch {epoch}"),
            Self::Resigned(why) => write!(f, "resigned: {why}"),
            Self::Loaded { nodes, partitions, warm } => {
                let how = if *warm { "caught up on" } else { "loaded" };
                write!(
                    f,
                    "{how} {} and {}",
                    counted(*nodes, "node"),
                    counted(*partitions, "partition")
                )
            }
            Self::StandingBy { partitions } => {
                write!(f, "standing by with {partitions} partitions")
            }
            Self::Suspected(id) => {
                write!(f, "node {id} refuses connections, and counts as crashed")
            }
            Self::Hung(id, hang) if hang.demoted => write!(f, "node {id} is demoted: it {hang}"),
            Self::Hung(id, hang) => write!(f, "node {id} {hang}, and is not demoted"),
            Self::Recovered(id) => write!(f, "node {id} works again"),
            Self::Deposing(id, hang) => write!(f, "deposing controller {id}: it {hang}"),
            Self::OutOfReach(id) => {
                write!(f, "node {id} stays out of reach, so its registration is ended")
            }
            Self::BrokerCame(id) => write!(f, "broker {id} has registered"),
            Self::BrokerWent(id) => write!(f, "broker {id} is gone"),
            Self::Absent(id) => write!(f, "broker {id} is gone, as the new controller finds"),
            Self::Braked { vanished, brokers, hold } => write!(
                f,
                "the brake is on: {vanished} of {brokers} brokers have vanished, so unclean \
                 elections and automatic moves wait for {hold:.1?}"
            ),
            Self::BrakeReleased => f.write_str("the brake is off"),
            Self::Flapping { broker, hold } => write!(
                f,
                "broker {broker} is flapping, and gets no leadership back unless it stays up for \
                 {hold:.1?}"
            ),
            Self::TopicDeleted(topic) => write!(f, "topic `{topic}` is deleted"),
            Self::Plan(progress) => progress.fmt(f),
            Self::Autopilot(event) => event.fmt(f),
            Self::Decided(decided) => decided.fmt(f),
            Self::Summary(summary) => summary.fmt(f),
            Self::Warning(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for Decided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: leader ", self.partition)?;
        if self.former_leader != self.leader {
            write!(f, "{} -> ", BrokerId::to_kafka(self.former_leader))?;
        }
        let (leader, epoch) = (BrokerId::to_kafka(self.leader), self.leader_epoch);
        write!(f, "{leader}, epoch {epoch}, isr {} ({})", commas(&self.isr), self.reason)
    }
}
