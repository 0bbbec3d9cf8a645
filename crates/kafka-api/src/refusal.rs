//! Which of Kafka's error codes each refusal travels as.

use std::fmt;

use controller_core::{RequestError, TopicRef};
use replica_fsm::{IsrRefusal, PlacementError};
use wire::{ApiKey, ErrorCode, RequestHeader};

/// A message may quote its request, and old versions cannot carry a long string.
const MAX_MESSAGE_BYTES: usize = 1024;

/// Why one item of a request was not carried out, as the protocol says it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) code: ErrorCode,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { code, message }
    }

    pub(crate) fn invalid_request(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    /// The controller's refusal, under the code that Kafka gives in this API and version.
    pub(crate) fn of(error: &RequestError, header: &RequestHeader) -> Self {
        let code = match (error, header.api_key, header.api_version) {
            (RequestError::NotController, ApiKey::ControlledShutdown, _) => {
                ErrorCode::STALE_CONTROLLER_EPOCH
            }
            (RequestError::UnknownBroker(_), ApiKey::AlterPartition, _) => {
                ErrorCode::STALE_BROKER_EPOCH
            }
            (
                RequestError::BeingDeleted(_),
                ApiKey::AlterPartitionReassignments | ApiKey::AlterPartition,
                _,
            ) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            (RequestError::DeletionDisabled(_), _, ..3) => ErrorCode::INVALID_REQUEST,
            (RequestError::Isr(IsrRefusal::Ineligible(_)), _, ..2) => {
                ErrorCode::OPERATION_NOT_ATTEMPTED
            }
            _ => usual_code(error),
        };
        Self::new(code, error)
    }
}

/// The code and message that report `result`.
pub(crate) fn status<T>(result: &Result<T, Refusal>) -> (ErrorCode, Option<String>) {
    match result {
        Ok(_) => (ErrorCode::NONE, None),
        Err(refusal) => (refusal.code, Some(refusal.message.clone())),
    }
}

/// The reverse of [`status`].
pub(crate) fn check(code: ErrorCode, message: Option<String>) -> Result<(), Refusal> {
    if !code.is_error() {
        return Ok(());
    }
    let message = message.filter(|message| !message.is_empty());
    let message = message.unwrap_or_else(|| format!("the request was refused with {code}"));
    Err(Refusal { code, message })
}

#[warn(clippy::wildcard_enum_match_arm, reason = "a new error must be given its code")]
fn usual_code(error: &RequestError) -> ErrorCode {
    use RequestError as E;
    match error {
        E::NotController => ErrorCode::NOT_CONTROLLER,
        E::TimedOut => ErrorCode::REQUEST_TIMED_OUT,
        E::Overloaded => ErrorCode::THROTTLING_QUOTA_EXCEEDED,
        E::UnknownTopic(TopicRef::Id(_)) => ErrorCode::UNKNOWN_TOPIC_ID,
        E::UnknownTopic(TopicRef::Name(_)) | E::UnknownPartition(_) => {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        }
        E::TopicExists(_) | E::NameStillInUse(_) => ErrorCode::TOPIC_ALREADY_EXISTS,
        E::NameCollides { .. } | E::BeingDeleted(_) | E::TopicFrozen(_) => {
            ErrorCode::INVALID_TOPIC_EXCEPTION
        }
        E::NameReserved(_) => ErrorCode::INVALID_REQUEST,
        E::DeletionDisabled(_) => ErrorCode::TOPIC_DELETION_DISABLED,
        E::TooFewPartitions { .. } => ErrorCode::INVALID_PARTITIONS,
        E::TooLarge { .. } => ErrorCode::POLICY_VIOLATION,
        E::Placement { cause: PlacementError::MissingRack(_), .. }
        | E::UnevenAssignment { .. }
        | E::BrokerNotLive { .. }
        | E::WouldLoseRecords(_) => ErrorCode::INVALID_REPLICA_ASSIGNMENT,
        E::Placement { .. } => ErrorCode::INVALID_REPLICATION_FACTOR,
        E::ReassignmentInProgress(_) => ErrorCode::REASSIGNMENT_IN_PROGRESS,
        E::NoReassignment(_) => ErrorCode::NO_REASSIGNMENT_IN_PROGRESS,
        E::ElectionNotNeeded(_) => ErrorCode::ELECTION_NOT_NEEDED,
        E::PreferredNotAvailable(_) => ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
        E::NoReplicaAvailable(_) => ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
        E::InvalidConfig { .. } | E::ConfigUnfit { .. } | E::ConfigUnreadable(_) => {
            ErrorCode::INVALID_CONFIG
        }
        E::UnknownBroker(_) => ErrorCode::BROKER_NOT_AVAILABLE,
        E::StaleBrokerEpoch(_) => ErrorCode::STALE_BROKER_EPOCH,
        E::Isr(refusal) => match refusal {
            IsrRefusal::Ahead => ErrorCode::NOT_CONTROLLER,
            IsrRefusal::Fenced => ErrorCode::FENCED_LEADER_EPOCH,
            IsrRefusal::Outdated => ErrorCode::INVALID_UPDATE_VERSION,
            IsrRefusal::Invalid(_) | IsrRefusal::BadRecovery => ErrorCode::INVALID_REQUEST,
            IsrRefusal::Ineligible(_) => ErrorCode::INELIGIBLE_REPLICA,
            _ => ErrorCode::UNKNOWN_SERVER_ERROR,
        },
        E::Store(_) | _ => ErrorCode::UNKNOWN_SERVER_ERROR,
    }
}
