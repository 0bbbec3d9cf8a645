//! Writing records.

use bytes::Bytes;

use crate::ErrorCode;
use crate::codec::structs;

structs! {
    /// Asks leaders to append records.
    struct ProduceRequest {
        transactional_id: Option<String>,
        /// -1 waits for the in-sync replicas and 1 for the leader. 0 gets no response at all.
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<TopicProduceData>,
    }

    /// The records for one topic.
    struct TopicProduceData {
        name: String,
        partition_data: Vec<PartitionProduceData>,
    }

    /// The records for one partition.
    struct PartitionProduceData {
        index: i32,
        /// Record batches, unchecked. Once decoded, a slice of the frame.
        records: Option<Bytes> = Some(Bytes::new()),
    }

    /// The answer to a [`ProduceRequest`].
    struct ProduceResponse {
        responses: Vec<TopicProduceResponse>,
        throttle_time_ms: i32,
    }

    /// The outcomes of appending to one topic.
    struct TopicProduceResponse {
        name: String,
        partition_responses: Vec<PartitionProduceResponse>,
    }

    /// The outcome of appending to one partition.
    struct PartitionProduceResponse {
        index: i32,
        error_code: ErrorCode,
        base_offset: i64,
        log_append_time_ms: i64 = -1,
        log_start_offset: i64 [since 5] = -1,
        record_errors: Vec<BatchIndexAndErrorMessage> [since 8],
        error_message: Option<String> [since 8],
    }

    /// A record for which its batch was refused.
    struct BatchIndexAndErrorMessage {
        batch_index: i32,
        batch_index_error_message: Option<String>,
    }
}
