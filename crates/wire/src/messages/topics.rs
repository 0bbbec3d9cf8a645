//! Creating, growing and deleting topics.

use crate::codec::structs;
use crate::{ErrorCode, Uuid};

structs! {
    /// Asks for new topics.
    struct CreateTopicsRequest {
        topics: Vec<CreatableTopic>,
        timeout_ms: i32 = 60_000,
        validate_only: bool [since 1, essential],
    }

    /// A topic to create.
    struct CreatableTopic {
        name: String,
        /// -1 takes the count from `assignments`, or else the cluster's default.
        num_partitions: i32,
        /// -1 takes the factor from `assignments`, or else the cluster's default.
        replication_factor: i16,
        assignments: Vec<CreatableReplicaAssignment>,
        configs: Vec<CreatableTopicConfig>,
    }

    /// The replicas chosen for a new topic's partition.
    struct CreatableReplicaAssignment {
        partition_index: i32,
        broker_ids: Vec<i32>,
    }

    /// A setting asked for on a new topic.
    struct CreatableTopicConfig {
        name: String,
        value: Option<String> = Some(String::new()),
    }

    /// The answer to a [`CreateTopicsRequest`].
    struct CreateTopicsResponse {
        throttle_time_ms: i32 [since 2],
        topics: Vec<CreatableTopicResult>,
    }

    /// The outcome of creating one topic.
    struct CreatableTopicResult {
        name: String,
        topic_id: Uuid [since 7],
        error_code: ErrorCode,
        error_message: Option<String> [since 1] = Some(String::new()),
        topic_config_error_code: ErrorCode [since 5, tag 0],
        num_partitions: i32 [since 5] = -1,
        replication_factor: i16 [since 5] = -1,
        configs: Option<Vec<CreatableTopicConfigs>> [since 5] = Some(Vec::new()),
    }

    /// A setting in force on a new topic.
    struct CreatableTopicConfigs {
        name: String,
        value: Option<String> = Some(String::new()),
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }

    /// Asks for topics to be deleted.
    struct DeleteTopicsRequest {
        topics: Vec<DeleteTopicState> [since 6],
        topic_names: Vec<String> [until 5],
        timeout_ms: i32,
    }

    /// A topic to delete, by name or by id.
    struct DeleteTopicState {
        name: Option<String>,
        topic_id: Uuid,
    }

    /// The answer to a [`DeleteTopicsRequest`].
    struct DeleteTopicsResponse {
        throttle_time_ms: i32 [since 1],
        responses: Vec<DeletableTopicResult>,
    }

    /// The outcome of deleting one topic.
    struct DeletableTopicResult {
        name: Option<String> [nullable_since 6] = Some(String::new()),
        topic_id: Uuid [since 6],
        error_code: ErrorCode,
        error_message: Option<String> [since 5],
    }

    /// Asks for more partitions in existing topics.
    struct CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    /// A topic to grow.
    struct CreatePartitionsTopic {
        name: String,
        /// The total to reach, not the number to add.
        count: i32,
        /// One for each new partition. `None` leaves placement to the controller.
        assignments: Option<Vec<CreatePartitionsAssignment>> = Some(Vec::new()),
    }

    /// The replicas chosen for an added partition.
    struct CreatePartitionsAssignment {
        broker_ids: Vec<i32>,
    }

    /// The answer to a [`CreatePartitionsRequest`].
    struct CreatePartitionsResponse {
        throttle_time_ms: i32,
        results: Vec<CreatePartitionsTopicResult>,
    }

    /// The outcome of growing one topic.
    struct CreatePartitionsTopicResult {
        name: String,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
