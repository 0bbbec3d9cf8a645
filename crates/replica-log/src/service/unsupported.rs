//! Refusals, in the codes on which clients give up. On the others they retry without a word.

use cluster::ErrorCode;
use cluster::wire::messages::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse, InitProducerIdResponse,
};

const GROUP: i8 = 0;

pub(super) fn find_coordinator(request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let (error_code, message) = if request.key_type == GROUP {
        (
            ErrorCode::GROUP_AUTHORIZATION_FAILED,
            "this log has no consumer groups; assign partitions yourself, each with its offset, and \
             set enable.auto.commit=false (if your client needs a group.id, give any, and ignore this error)",
        )
    } else {
        (
            ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            "this log has no transactions; produce without a transactional.id",
        )
    };
    let refuse = |key| Coordinator {
        key,
        node_id: -1,
        port: -1,
        error_code,
        error_message: Some(message.to_owned()),
        ..Default::default()
    };
    FindCoordinatorResponse {
        error_code,
        error_message: Some(message.to_owned()),
        node_id: -1,
        port: -1,
        coordinators: request.coordinator_keys.into_iter().map(refuse).collect(),
        ..Default::default()
    }
}

/// As a Kafka cluster answers a producer that may not write idempotently.
pub(super) fn init_producer_id() -> InitProducerIdResponse {
    InitProducerIdResponse {
        error_code: ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        producer_epoch: -1,
        ..Default::default()
    }
}
