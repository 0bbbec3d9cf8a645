//! What one broker holds. Clients ask every broker, and add up the answers.

use crate::ErrorCode;
use crate::codec::structs;

structs! {
    /// Asks for the groups that a broker coordinates.
    struct ListGroupsRequest {
        states_filter: Vec<String> [since 4],
        types_filter: Vec<String> [since 5],
    }

    /// The answer to a [`ListGroupsRequest`].
    struct ListGroupsResponse {
        throttle_time_ms: i32 [since 1],
        error_code: ErrorCode,
        groups: Vec<ListedGroup>,
    }

    /// One group.
    struct ListedGroup {
        group_id: String,
        protocol_type: String,
        group_state: String [since 4],
        group_type: String [since 5],
    }

    /// Asks for the transactions that a broker coordinates.
    struct ListTransactionsRequest {
        state_filters: Vec<String>,
        producer_id_filters: Vec<i64>,
        duration_filter: i64 [since 1] = -1,
    }

    /// The answer to a [`ListTransactionsRequest`].
    struct ListTransactionsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        unknown_state_filters: Vec<String>,
        transaction_states: Vec<TransactionState>,
    }

    /// One transactional producer.
    struct TransactionState {
        transactional_id: String,
        producer_id: i64,
        transaction_state: String,
    }

    /// Asks what lies in a broker's log directories.
    struct DescribeLogDirsRequest {
        /// `None` means every topic.
        topics: Option<Vec<DescribableLogDirTopic>> = Some(Vec::new()),
    }

    /// The partitions of one topic in a [`DescribeLogDirsRequest`].
    struct DescribableLogDirTopic {
        topic: String,
        partitions: Vec<i32>,
    }

    /// The answer to a [`DescribeLogDirsRequest`].
    struct DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [since 3],
        results: Vec<DescribeLogDirsResult>,
    }

    /// One log directory.
    struct DescribeLogDirsResult {
        error_code: ErrorCode,
        log_dir: String,
        topics: Vec<DescribeLogDirsTopic>,
        total_bytes: i64 [since 4] = -1,
        usable_bytes: i64 [since 4] = -1,
    }

    /// One topic's replicas in a log directory.
    struct DescribeLogDirsTopic {
        name: String,
        partitions: Vec<DescribeLogDirsPartition>,
    }

    /// One replica in a log directory.
    struct DescribeLogDirsPartition {
        partition_index: i32,
        partition_size: i64,
        offset_lag: i64,
        is_future_key: bool,
    }
}
