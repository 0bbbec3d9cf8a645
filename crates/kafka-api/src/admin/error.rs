use std::time::Duration;

use balancer::PlanError;
use replica_fsm::TopicNameError;
use wire::ErrorCode;

/// Why an [`Admin`](crate::Admin) call, or one partition's part in it, did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AdminError {
    /// The topic's name is illegal, so nothing was sent.
    #[error(transparent)]
    InvalidName(#[from] TopicNameError),
    /// No plan can do what was asked, so nothing was sent.
    #[error(transparent)]
    NoPlan(#[from] PlanError),
    /// The controller refused.
    #[error("{message}")]
    Refused {
        /// Kafka's code for the refusal.
        code: ErrorCode,
        /// The controller's words.
        message: String,
    },
    /// The controller refused a retry, and what came of an earlier try is not known.
    #[error("{message} (an earlier try got no clear answer, and may have taken effect)")]
    RetryRefused {
        /// Kafka's code for the refusal.
        code: ErrorCode,
        /// The controller's words.
        message: String,
    },
    /// The deadline passed.
    #[error(
        "gave up after {after:?}{}: {cause}",
        if *outcome_unknown { ", though the change may have taken effect" } else { "" }
    )]
    TimedOut {
        /// The timeout.
        after: Duration,
        /// What went wrong last.
        cause: String,
        /// Whether a controller may have carried the request out.
        outcome_unknown: bool,
    },
}

impl AdminError {
    /// Kafka's code for this error.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::InvalidName(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
            Self::NoPlan(_) => ErrorCode::INVALID_REPLICA_ASSIGNMENT,
            Self::Refused { code, .. } | Self::RetryRefused { code, .. } => *code,
            Self::TimedOut { .. } => ErrorCode::REQUEST_TIMED_OUT,
        }
    }

    /// Whether the change may have taken effect all the same.
    pub fn outcome_unknown(&self) -> bool {
        match self {
            Self::InvalidName(_) | Self::NoPlan(_) => false,
            Self::Refused { code, .. } => *code == ErrorCode::UNKNOWN_SERVER_ERROR,
            Self::RetryRefused { .. } => true,
            Self::TimedOut { outcome_unknown, .. } => *outcome_unknown,
        }
    }

    /// The same failure, once more is known of what it has left behind.
    pub(super) fn with_outcome_unknown(self, outcome_unknown: bool) -> Self {
        match self {
            Self::Refused { code, message } if outcome_unknown => {
                Self::RetryRefused { code, message }
            }
            Self::RetryRefused { code, message } if !outcome_unknown => {
                Self::Refused { code, message }
            }
            Self::TimedOut { after, cause, .. } => Self::TimedOut { after, cause, outcome_unknown },
            other => other,
        }
    }

    /// Whether this is a refusal with `code` that an earlier try may have brought about.
    pub(super) fn may_be_from_earlier_try(&self, code: ErrorCode) -> bool {
        matches!(self, Self::RetryRefused { .. }) && self.code() == code
    }
}
