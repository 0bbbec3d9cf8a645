//! Reading records, as a consumer or as a follower.

use bytes::Bytes;

use crate::ErrorCode;
use crate::codec::structs;

structs! {
    /// Asks for records, and waits a while if there are too few.
    struct FetchRequest {
        cluster_id: Option<String> [since 12, tag 0],
        /// The follower's broker id, or -1 for a consumer.
        replica_id: i32 = -1,
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        /// 1 hides open transactions, 0 does not.
        isolation_level: i8,
        session_id: i32 [since 7],
        session_epoch: i32 [since 7] = -1,
        topics: Vec<FetchTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [since 7],
        rack_id: String [since 11],
    }

    /// The partitions of one topic to read.
    struct FetchTopic {
        topic: String,
        partitions: Vec<FetchPartition>,
    }

    /// Where to read a partition from.
    struct FetchPartition {
        partition: i32,
        current_leader_epoch: i32 [since 9] = -1,
        fetch_offset: i64,
        /// The epoch of the reader's last record, by which the leader detects divergence.
        last_fetched_epoch: i32 [since 12, essential] = -1,
        log_start_offset: i64 [since 5] = -1,
        partition_max_bytes: i32,
    }

    /// Partitions to drop from a fetch session.
    struct ForgottenTopic {
        topic: String,
        partitions: Vec<i32>,
    }

    /// The answer to a [`FetchRequest`].
    struct FetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [since 7],
        session_id: i32 [since 7],
        responses: Vec<FetchableTopicResponse>,
    }

    /// What was read from one topic.
    struct FetchableTopicResponse {
        topic: String,
        partitions: Vec<FetchPartitionData>,
    }

    /// What was read from one partition.
    struct FetchPartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        high_watermark: i64,
        last_stable_offset: i64 = -1,
        log_start_offset: i64 [since 5] = -1,
        diverging_epoch: DivergingEpoch [since 12, tag 0],
        current_leader: LeaderIdAndEpoch [since 12, tag 1],
        snapshot_id: SnapshotId [since 12, tag 2],
        aborted_transactions: Option<Vec<AbortedTransaction>> = Some(Vec::new()),
        preferred_read_replica: i32 [since 11] = -1,
        /// Record batches, unchecked. Once decoded, a slice of the frame.
        records: Option<Bytes> = Some(Bytes::new()),
    }

    /// The last epoch that reader and leader may share, and its end. By default, none diverges.
    struct DivergingEpoch {
        epoch: i32 = -1,
        end_offset: i64 = -1,
    }

    /// The leader, as far as the answering broker knows.
    struct LeaderIdAndEpoch {
        leader_id: i32 = -1,
        leader_epoch: i32 = -1,
    }

    /// The snapshot that a KRaft follower must fetch first.
    struct SnapshotId {
        end_offset: i64 = -1,
        epoch: i32 = -1,
    }

    /// A transaction whose records the reader should skip.
    struct AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }
}
