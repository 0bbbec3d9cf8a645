use std::str::FromStr;

use derive_more::Display;
use replica_fsm::{BrokerId, ControllerEpoch, PlanId, TopicPartition};
use serde::{Deserialize, Serialize};

use super::Cause;
use crate::Tally;

/// What a controller has seen and done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    /// The controller that answered.
    pub controller: BrokerId,
    /// Its epoch.
    pub controller_epoch: ControllerEpoch,
    /// When it answered.
    pub now_ms: u64,
    /// When it was elected, which is where its timeline starts.
    pub since_ms: u64,
    /// What came after the cursor, the oldest first. An entry never changes once it is given.
    pub entries: Vec<TimelineEntry>,
    /// Whether entries after the cursor are lost, with an earlier controller or for lack of room.
    pub has_gap: bool,
    /// Where to go on from.
    pub cursor: Cursor,
}

/// One entry of a [`Timeline`]. It stands for all the decisions that one event led to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimelineEntry {
    /// Names it among the entries of all controllers.
    pub id: Cursor,
    /// When it began.
    pub at_ms: u64,
    /// What it is about.
    pub subject: Subject,
    /// How much it matters.
    pub severity: Severity,
    /// It all in one line.
    pub text: String,
    /// The node that it is about, if any.
    pub broker: Option<BrokerId>,
    /// The plan that it is about, if any. It stands for that plan's decisions, and takes the place of
    /// any earlier entry about the same plan.
    #[serde(default)]
    pub plan: Option<PlanId>,
    /// For decisions, the event that led to them.
    pub cause: Option<Cause>,
    /// For decisions, how many there were of each kind.
    pub tally: Option<Tally>,
    /// For decisions, a few of their partitions, the worst hit first.
    pub partitions: Vec<TopicPartition>,
}

/// What a [`TimelineEntry`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject {
    /// The controller.
    Controller,
    /// A node.
    Broker,
    /// Topics.
    Topic,
    /// Partitions.
    Partition,
}

/// How much a [`TimelineEntry`] matters, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// The daily round, such as a follower that has caught up.
    Routine,
    /// A change of leader, controller or membership.
    Notice,
    /// A node is lost, or something is wrong.
    Warning,
    /// Partitions are offline, or records may be lost.
    Critical,
}

/// A place in a [`Timeline`]. As text, and in JSON, it reads like `7-42`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[display("{epoch}-{serial}")]
#[serde(into = "String", try_from = "String")]
pub struct Cursor {
    /// The controller whose timeline it is in.
    pub epoch: ControllerEpoch,
    /// Counts that timeline's entries.
    pub serial: u64,
}

/// Why some text is no [`Cursor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("that is no timeline cursor; give one that a timeline returned, such as 7-42")]
#[non_exhaustive]
pub struct CursorError;

impl FromStr for Cursor {
    type Err = CursorError;

    fn from_str(text: &str) -> Result<Self, CursorError> {
        let parse = |(epoch, serial): (&str, &str)| {
            Some(Self { epoch: ControllerEpoch(epoch.parse().ok()?), serial: serial.parse().ok()? })
        };
        text.split_once('-').and_then(parse).ok_or(CursorError)
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for Cursor {
    type Error = CursorError;

    fn try_from(text: String) -> Result<Self, CursorError> {
        text.parse()
    }
}
