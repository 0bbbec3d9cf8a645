//! Finding offsets, by time or by leader epoch.

use crate::ErrorCode;
use crate::codec::structs;

structs! {
    /// Asks where logs start, end or reach a time.
    struct ListOffsetsRequest {
        /// A follower's broker id, -1 for a consumer, or -2 to be answered by any replica.
        replica_id: i32,
        isolation_level: i8 [since 2, essential],
        topics: Vec<ListOffsetsTopic>,
    }

    /// The partitions of one topic in a [`ListOffsetsRequest`].
    struct ListOffsetsTopic {
        name: String,
        partitions: Vec<ListOffsetsPartition>,
    }

    /// The offset to find in one partition.
    struct ListOffsetsPartition {
        partition_index: i32,
        current_leader_epoch: i32 [since 4] = -1,
        /// -1 asks for the end, -2 for the start, -3 for the record with the highest timestamp.
        timestamp: i64,
    }

    /// The answer to a [`ListOffsetsRequest`].
    struct ListOffsetsResponse {
        throttle_time_ms: i32 [since 2],
        topics: Vec<ListOffsetsTopicResponse>,
    }

    /// The offsets found in one topic.
    struct ListOffsetsTopicResponse {
        name: String,
        partitions: Vec<ListOffsetsPartitionResponse>,
    }

    /// The offset found in one partition.
    struct ListOffsetsPartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        timestamp: i64 = -1,
        offset: i64 = -1,
        leader_epoch: i32 [since 4] = -1,
    }

    /// Asks leaders where epochs end.
    struct OffsetForLeaderEpochRequest {
        replica_id: i32 [since 3] = -2,
        topics: Vec<OffsetForLeaderTopic>,
    }

    /// The partitions of one topic in an [`OffsetForLeaderEpochRequest`].
    struct OffsetForLeaderTopic {
        topic: String,
        partitions: Vec<OffsetForLeaderPartition>,
    }

    /// The epoch to look up in one partition.
    struct OffsetForLeaderPartition {
        partition: i32,
        current_leader_epoch: i32 = -1,
        leader_epoch: i32,
    }

    /// The answer to an [`OffsetForLeaderEpochRequest`].
    struct OffsetForLeaderEpochResponse {
        throttle_time_ms: i32,
        topics: Vec<OffsetForLeaderTopicResult>,
    }

    /// The epoch ends found in one topic.
    struct OffsetForLeaderTopicResult {
        topic: String,
        partitions: Vec<EpochEndOffset>,
    }

    /// The highest epoch not above the one asked for, and where it ends.
    struct EpochEndOffset {
        error_code: ErrorCode,
        partition: i32,
        leader_epoch: i32 = -1,
        end_offset: i64 = -1,
    }
}
