//! What a controller can be asked about itself, and its answers.
//!
//! Asking changes nothing: it only borrows the controller, and is no input. Each
//! answer has fields for programs and ready sentences for people, so that every front end says the
//! same. Times are milliseconds since 1970, by the controller's clock.

mod autopilot;
mod cause;
mod concerns;
mod explanation;
mod forecast;
mod timeline;

use replica_fsm::TopicPartition;
pub use replica_fsm::Verdict;
use serde::{Deserialize, Serialize};

pub use self::autopilot::{
    Absence, AutopilotStatus, ChoreStatus, MaintenanceStatus, Preview, PreviewedMove,
};
pub use self::cause::Cause;
pub use self::concerns::{Concerns, StoreWrites, Strays, StuckDeletion, Suspect, Unreachable};
pub use self::explanation::{
    DecisionKind, Explanation, Health, PastDecision, Pending, PendingKind, ReplicaVerdict,
};
pub use self::forecast::{Consequence, Failure, Fate, Forecast, Impact, Outlook};
pub use self::timeline::{Cursor, CursorError, Severity, Subject, Timeline, TimelineEntry};

/// A question to the controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Why is this partition as it is?
    Explain(TopicPartition),
    /// What would this failure do?
    WhatIf(Failure),
    /// What has happened since this point, or since the controller's election?
    Timeline(Option<Cursor>),
    /// What is wrong that the metadata does not show? The answer is quick, for those who keep
    /// asking, and may say that the store takes writes for up to 10 s after it has stopped.
    Concerns,
    /// The same, but the store counts as taking writes only if it takes one after this question.
    FreshConcerns {
        /// How long the answer may wait for the store. After that, the store's part is unknown.
        wait_ms: u64,
    },
    /// What are repair and balancing doing, and who is in maintenance?
    Autopilot,
    /// What would repair and balancing move, if nothing held them back?
    Preview,
}

/// The answer to a [`Question`]. It is serialized as what it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Finding {
    /// For [`Question::Explain`].
    Explanation(Explanation),
    /// For [`Question::WhatIf`].
    Forecast(Forecast),
    /// For [`Question::Timeline`].
    Timeline(Timeline),
    /// For [`Question::Concerns`] and [`Question::FreshConcerns`].
    Concerns(Concerns),
    /// For [`Question::Autopilot`].
    Autopilot(AutopilotStatus),
    /// For [`Question::Preview`].
    Preview(Preview),
}
