//! Which of Kafka's error codes each refusal travels as.

use std::fmt;
use std::sync::Arc;

use controller_proto::{RequestError, TopicRef};
use replica_fsm::{IsrRefusal, PlacementError};
use wire::{ApiKey, ErrorCode, RequestHeader};

/// A message may quote its request, and old versions cannot carry a long string.
const MAX_MESSAGE_BYTES: usize = 1024;
/// In a response with a result for each partition, where four bytes ask for a whole message.
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Why one item of a request was not carried out, as the protocol says it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) code: ErrorCode,
    /// Shared, as one refusal may stand for every item of a request.
    pub(crate) message: Arc<str>,
}

impl Refusal {
    pub(crate) fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { code, message: message.into() }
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
            // These versions are older than quotas, and their clients would not try again.
            (RequestError::Overloaded, ApiKey::CreateTopics, ..6)
            | (RequestError::Overloaded, ApiKey::DeleteTopics, ..5)
            | (RequestError::Overloaded, ApiKey::CreatePartitions, ..3) => {
                ErrorCode::REQUEST_TIMED_OUT
            }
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
        Err(refusal) => (refusal.code, Some(refusal.message.to_string())),
    }
}

/// As [`status`], for one response's many results. Once it has much text, the rest get only codes.
pub(crate) fn budgeted_status<T>() -> impl FnMut(&Result<T, Refusal>) -> (ErrorCode, Option<String>)
{
    let mut text = 0;
    move |result| match result {
        Err(refusal) if text >= MAX_TEXT_BYTES => (refusal.code, None),
        _ => {
            text += result.as_ref().err().map_or(0, |refusal| refusal.message.len());
            status(result)
        }
    }
}

/// The reverse of [`status`].
pub(crate) fn check(code: ErrorCode, message: Option<String>) -> Result<(), Refusal> {
    if !code.is_error() {
        return Ok(());
    }
    let message = message.filter(|message| !message.is_empty());
    let message = message.unwrap_or_else(|| format!("the request was refused with {code}"));
    Err(Refusal { code, message: message.into() })
}

#[warn(clippy::wildcard_enum_match_arm, reason = "a new error must be given its code")]
fn usual_code(error: &RequestError) -> ErrorCode {
    use RequestError as E;
    match error {
        E::NotController => ErrorCode::NOT_CONTROLLER,
        E::Loading => ErrorCode::LEADER_NOT_AVAILABLE,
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
        E::NameReserved(_)
        | E::NothingFails
        | E::PlanInvalid(_)
        | E::NotEmptied(_)
        | E::NoAutopilot => ErrorCode::INVALID_REQUEST,
        E::DeletionDisabled(_) => ErrorCode::TOPIC_DELETION_DISABLED,
        E::TooFewPartitions { .. } => ErrorCode::INVALID_PARTITIONS,
        E::TooLarge { .. }
        | E::TooManyPartitions { .. }
        | E::TooManyThrottles
        | E::Keyed(_)
        | E::NoSpaceForPartitions { .. }
        | E::NoSpaceForMove { .. }
        | E::NoSpaceForPlan(_) => ErrorCode::POLICY_VIOLATION,
        E::Placement { cause: PlacementError::MissingRack(_), .. }
        | E::UnevenAssignment { .. }
        | E::BrokerNotLive { .. }
        | E::BrokerDrained { .. }
        | E::MoveCannotEnd { .. }
        | E::WouldFallUnderMinIsr { .. }
        | E::WouldLoseRecords(_) => ErrorCode::INVALID_REPLICA_ASSIGNMENT,
        E::Placement { .. } | E::TooFewUndrained { .. } => ErrorCode::INVALID_REPLICATION_FACTOR,
        E::ReassignmentInProgress(_) | E::PlanUnderWay(_) | E::StillDraining(_) => {
            ErrorCode::REASSIGNMENT_IN_PROGRESS
        }
        E::CannotStop { .. } => ErrorCode::NOT_ENOUGH_REPLICAS,
        E::PlanStale(_) => ErrorCode::INVALID_UPDATE_VERSION,
        E::NoReassignment(_) | E::NoPlan => ErrorCode::NO_REASSIGNMENT_IN_PROGRESS,
        E::ElectionNotNeeded(_) => ErrorCode::ELECTION_NOT_NEEDED,
        E::PreferredNotAvailable(_) => ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
        E::NoReplicaAvailable(_) => ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
        E::InvalidConfig { .. } | E::ConfigUnfit { .. } | E::ConfigUnreadable(_) => {
            ErrorCode::INVALID_CONFIG
        }
        E::UnknownBroker(_) | E::UnknownRack(_) => ErrorCode::BROKER_NOT_AVAILABLE,
        E::StaleBrokerEpoch(_) => ErrorCode::STALE_BROKER_EPOCH,
        E::Isr(refusal) => match refusal {
            IsrRefusal::Ahead => ErrorCode::NOT_CONTROLLER,
            IsrRefusal::Fenced => ErrorCode::FENCED_LEADER_EPOCH,
            IsrRefusal::Outdated => ErrorCode::INVALID_UPDATE_VERSION,
            IsrRefusal::Invalid(_) | IsrRefusal::BadRecovery => ErrorCode::INVALID_REQUEST,
            IsrRefusal::Ineligible(_) => ErrorCode::INELIGIBLE_REPLICA,
            _ => ErrorCode::UNKNOWN_SERVER_ERROR,
        },
        E::Store(_) | E::WhatIfFailed(_) | _ => ErrorCode::UNKNOWN_SERVER_ERROR,
    }
}
