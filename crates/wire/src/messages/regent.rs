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
}
