//! Regent's own requests, which Kafka does not have. Their keys start at 10000.

use bytes::Bytes;

use crate::ErrorCode;
use crate::codec::structs;

structs! {
    /// Asks the controller about itself. It changes nothing.
    struct InspectRequest {
        /// JSON.
        question: Bytes,
    }

    /// The answer to an [`InspectRequest`].
    struct InspectResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        /// JSON, unless there is an error.
        answer: Bytes,
    }

    /// Steers the controller's own moves, or asks it whether a node may stop.
    struct ManageRequest {
        timeout_ms: i32 = 60_000,
        /// JSON.
        request: Bytes,
    }

    /// The answer to a [`ManageRequest`].
    struct ManageResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
    }

    /// Asks a node whether it is there.
    struct ProbeRequest {
        /// The sender, or -1 if it acts under no registration.
        broker_id: i32,
        broker_epoch: i64,
    }

    /// The answer to a [`ProbeRequest`].
    struct ProbeResponse {
        /// The node, or -1 if it acts under no registration.
        broker_id: i32,
        broker_epoch: i64,
        /// Random, and the same for as long as the node runs.
        process: i64,
        /// Whether the node has been told that the sender is no longer registered.
        sender_is_gone: bool,
        /// Whether the node has kept its roles through an outage, and has yet to register again.
        is_returning: bool,
    }
}
