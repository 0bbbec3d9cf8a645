//! Moving partitions between brokers.

use crate::ErrorCode;
use crate::codec::structs;

structs! {
    /// Starts, redirects or cancels moves.
    struct AlterPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        topics: Vec<ReassignableTopic>,
    }

    /// The moves asked for in one topic.
    struct ReassignableTopic {
        name: String,
        partitions: Vec<ReassignablePartition>,
    }

    /// Where a partition should end up.
    struct ReassignablePartition {
        partition_index: i32,
        /// `None` cancels the move under way.
        replicas: Option<Vec<i32>>,
    }

    /// The answer to an [`AlterPartitionReassignmentsRequest`].
    struct AlterPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        responses: Vec<ReassignableTopicResponse>,
    }

    /// Which of one topic's moves were accepted.
    struct ReassignableTopicResponse {
        name: String,
        partitions: Vec<ReassignablePartitionResponse>,
    }

    /// Whether one move was accepted.
    struct ReassignablePartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
    }

    /// Asks which moves are under way.
    struct ListPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        /// `None` means every partition.
        topics: Option<Vec<ListPartitionReassignmentsTopics>>,
    }

    /// The partitions of one topic to look for moves in.
    struct ListPartitionReassignmentsTopics {
        name: String,
        partition_indexes: Vec<i32>,
    }

    /// The answer to a [`ListPartitionReassignmentsRequest`].
    struct ListPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        topics: Vec<OngoingTopicReassignment>,
    }

    /// The moves under way in one topic.
    struct OngoingTopicReassignment {
        name: String,
        partitions: Vec<OngoingPartitionReassignment>,
    }

    /// A move under way.
    struct OngoingPartitionReassignment {
        partition_index: i32,
        replicas: Vec<i32>,
        adding_replicas: Vec<i32>,
        removing_replicas: Vec<i32>,
    }
}
