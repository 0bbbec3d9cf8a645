//! What clients ask before they produce or join a group.

use crate::ErrorCode;
use crate::codec::structs;

structs! {
    /// Asks which broker coordinates a group or a transactional producer.
    struct FindCoordinatorRequest {
        key: String [until 3],
        /// 0 is a group, 1 a transactional id.
        key_type: i8 [since 1, essential],
        coordinator_keys: Vec<String> [since 4],
    }

    /// The answer to a [`FindCoordinatorRequest`].
    struct FindCoordinatorResponse {
        throttle_time_ms: i32 [since 1],
        error_code: ErrorCode [until 3],
        error_message: Option<String> [since 1, until 3] = Some(String::new()),
        node_id: i32 [until 3],
        host: String [until 3],
        port: i32 [until 3],
        coordinators: Vec<Coordinator> [since 4],
    }

    /// The coordinator of one key.
    struct Coordinator {
        key: String,
        node_id: i32,
        host: String,
        port: i32,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
    }

    /// Asks for a producer id, or for a new epoch of one.
    struct InitProducerIdRequest {
        /// `None` for a producer that is only idempotent.
        transactional_id: Option<String> = Some(String::new()),
        transaction_timeout_ms: i32,
        producer_id: i64 [since 3, essential] = -1,
        producer_epoch: i16 [since 3, essential] = -1,
    }

    /// The answer to an [`InitProducerIdRequest`].
    struct InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 = -1,
        producer_epoch: i16,
    }

    /// A broker asks the controller for more producer ids to hand out.
    struct AllocateProducerIdsRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
    }

    /// The answer to an [`AllocateProducerIdsRequest`].
    struct AllocateProducerIdsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id_start: i64,
        producer_id_len: i32,
    }
}
