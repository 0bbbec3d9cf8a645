//! What the controller does of its own accord, repair and balancing, and what people tell it about that.

use std::fmt;
use std::time::Duration;

use derive_more::Display;
use replica_fsm::{BrokerId, Motive, PartitionIndex, PlannedMove, TopicId, TopicPartition};
use serde::{Deserialize, Serialize};

use crate::Ticket;
use crate::words::{all_of, commas, counted};

/// A request about automatic moves, or about a node that is to stop. Each is answered with
/// [`Response::Done`](crate::Response::Done), and asking again is harmless.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AutopilotRequest {
    /// Stores a switch that overrides the setting, or with `None` removes it.
    Switch(Chore, Option<bool>),
    /// Done once the grant is stored and the node leads nothing. It is refused with
    /// [`RequestError::CannotStop`](crate::RequestError::CannotStop) while a stop would do harm.
    BeginMaintenance(Maintenance),
    /// Ends a node's maintenance, if it has any.
    EndMaintenance(BrokerId),
    /// Has a broker that is drained and empty forgotten, once it is gone.
    Decommission(BrokerId),
    /// The latest figures of some partitions. They are not stored, so tell each new controller again.
    ReportLoads(Vec<Load>),
}

/// One of the two things that the controller moves replicas for by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Chore {
    /// Making a lost broker's replicas again elsewhere.
    #[display("repair")]
    Repair,
    /// Evening out the brokers.
    #[display("balancing")]
    Balance,
}

/// A request for permission to stop a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Maintenance {
    /// The node.
    pub broker: BrokerId,
    /// How long the grant lasts. Until then the node's replicas are not made again elsewhere.
    pub duration: Duration,
    /// Whether the grant also ends once the node has started again.
    pub until_restart: bool,
}

impl Maintenance {
    /// How long a grant lasts unless it says otherwise.
    pub const DEFAULT_DURATION: Duration = Duration::from_hours(1);

    /// For the default duration, however often the node restarts.
    pub fn of(broker: impl Into<BrokerId>) -> Self {
        Self { broker: broker.into(), duration: Self::DEFAULT_DURATION, until_restart: false }
    }

    /// Sets how long the grant lasts.
    #[must_use]
    pub fn lasting(self, duration: Duration) -> Self {
        Self { duration, ..self }
    }

    /// Has the grant end once the node has started again.
    #[must_use]
    pub fn until_restart(self) -> Self {
        Self { until_restart: true, ..self }
    }
}

/// Why a node may not stop now.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopBlocker {
    /// No other node could be controller.
    LastCandidate,
    /// This partition, for one, would commit nothing.
    MinIsr {
        /// The partition.
        partition: TopicPartition,
        /// How many replicas would be left in sync.
        left: usize,
        /// Its minimum ISR.
        least: u16,
        /// Its other replicas that have permission to stop.
        granted: Vec<BrokerId>,
        /// Its other replicas that are not in sync.
        lagging: Vec<BrokerId>,
    },
    /// The grant ended before the node had handed everything over.
    Withdrawn,
}

/// What one partition weighs. A figure that is left out stays as it was last reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    /// Its topic.
    pub topic_id: TopicId,
    /// Its number.
    pub partition: PartitionIndex,
    /// The work that its leader does, in any unit that all partitions share.
    pub load: Option<u64>,
    /// The room that each replica takes.
    pub bytes: Option<u64>,
}

impl Load {
    /// The most that one request may report.
    pub const PER_REQUEST: usize = 4096;
}

/// A move that the controller has thought of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AutoMove {
    /// What moves.
    pub planned: PlannedMove,
    /// Why, and why there.
    pub motive: Motive,
}

/// What the planner has made of a copy of the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AutoPlan {
    /// Names the planning that it answers.
    pub ticket: Ticket,
    /// The most urgent first.
    pub moves: Vec<AutoMove>,
    /// How many partitions have a lost replica that no broker is free to take.
    pub stranded: usize,
    /// How many have a lost replica, and no leader to copy from.
    pub leaderless: usize,
    /// How many could not be balanced for the moment.
    pub left_alone: usize,
}

/// Something that the autopilot has done, or has found. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AutopilotEvent {
    /// A broker has been absent for the repair delay.
    Lost {
        /// The broker.
        broker: BrokerId,
        /// For how long.
        absent: Duration,
    },
    /// Moves have been queued.
    Planned {
        /// What for.
        chore: Chore,
        /// How many.
        moves: usize,
        /// How many replicas they copy.
        copies: usize,
        /// The first of them.
        first: AutoMove,
    },
    /// No move is queued or under way any more.
    Finished {
        /// How many were made.
        made: usize,
        /// How many were dropped, as things had changed.
        dropped: usize,
    },
    /// A move is taken back, as the broker that it was copying to is gone or has failed.
    Abandoned(TopicPartition, BrokerId),
    /// Repair cannot go on.
    Stuck {
        /// See [`AutoPlan::stranded`].
        stranded: usize,
        /// See [`AutoPlan::leaderless`].
        leaderless: usize,
    },
    /// Someone has switched a chore on or off.
    Switched(Chore, bool),
    /// A node has permission to stop, for this long.
    MaintenanceBegan(BrokerId, Duration),
    /// It has that permission no longer.
    MaintenanceEnded(BrokerId),
    /// A decommissioned broker is gone, and nothing waits for it.
    Forgotten(BrokerId),
}

impl AutopilotEvent {
    /// Whether something is wrong.
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::Lost { .. } | Self::Abandoned(..) | Self::Stuck { .. })
    }

    /// The node that it is about, if it is about one.
    pub fn broker(&self) -> Option<BrokerId> {
        match *self {
            Self::Lost { broker, .. }
            | Self::Abandoned(_, broker)
            | Self::MaintenanceBegan(broker, _)
            | Self::MaintenanceEnded(broker)
            | Self::Forgotten(broker) => Some(broker),
            Self::Planned { .. }
            | Self::Finished { .. }
            | Self::Stuck { .. }
            | Self::Switched(..) => None,
        }
    }
}

impl fmt::Display for StopBlocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LastCandidate => f.write_str(
                "no other node could be controller; start one with that role, or end another's \
                 maintenance",
            ),
            Self::MinIsr { partition, left, least, granted, lagging } => {
                write!(f, "{partition} would have {left} in sync, under its minimum of {least}; ")?;
                match (&granted[..], &lagging[..]) {
                    ([], []) => f.write_str("give it more replicas, or drain this broker first"),
                    ([], _) => write!(f, "wait for {} to be in sync", all_of(lagging)),
                    _ => write!(f, "wait for the maintenance of {} to end", all_of(granted)),
                }
            }
            Self::Withdrawn => f.write_str("its maintenance was ended meanwhile; ask again"),
        }
    }
}

impl fmt::Display for AutoMove {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PlannedMove { partition, from, to, .. } = &self.planned;
        let (from, to) = (commas(from.replicas()), commas(to.replicas()));
        write!(f, "{partition} from {from} to {to}, as {}", self.motive)
    }
}

impl fmt::Display for AutopilotEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost { broker, absent } => {
                write!(f, "broker {broker} has been absent for {absent:.0?}, and counts as lost")
            }
            Self::Planned { chore, moves, copies, first } => write!(
                f,
                "{chore} moves {}, copying {}; first {first}",
                counted(*moves, "partition"),
                counted(*copies, "replica")
            ),
            Self::Finished { made, dropped: 0 } => {
                write!(f, "{} done", counted(*made, "automatic move"))
            }
            Self::Finished { made, dropped } => write!(
                f,
                "{} done, and {dropped} dropped as things had changed",
                counted(*made, "automatic move")
            ),
            Self::Abandoned(partition, broker) => {
                write!(f, "planning {partition} again, as its copy to broker {broker} cannot end")
            }
            Self::Stuck { stranded, leaderless } => {
                f.write_str("repair waits")?;
                if *stranded > 0 {
                    let partitions = counted(*stranded, "partition");
                    write!(f, "; no broker is free to take a replica of {partitions}, so add one")?;
                }
                if *leaderless > 0 {
                    let partitions = counted(*leaderless, "partition");
                    write!(
                        f,
                        "; there is no leader to copy {partitions} from, see `regent explain`"
                    )?;
                }
                Ok(())
            }
            Self::Switched(chore, is_on) => {
                write!(f, "automatic {chore} is switched {}", if *is_on { "on" } else { "off" })
            }
            Self::MaintenanceBegan(broker, duration) => {
                write!(
                    f,
                    "node {broker} is in maintenance, for at most {} s",
                    duration.as_secs_f64().round()
                )
            }
            Self::MaintenanceEnded(broker) => write!(f, "node {broker}'s maintenance has ended"),
            Self::Forgotten(broker) => {
                write!(f, "broker {broker} is decommissioned, and forgotten")
            }
        }
    }
}
