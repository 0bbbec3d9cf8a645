//! What the controller tells brokers.

use crate::codec::structs;
use crate::{ErrorCode, List, Uuid};

structs! {
    /// Tells a broker which of its replicas lead, and whom the others follow.
    struct LeaderAndIsrRequest {
        controller_id: i32,
        is_kraft_controller: bool [since 7, essential],
        controller_epoch: i32,
        broker_epoch: i64 = -1,
        /// 0 is unspecified, 1 incremental, 2 full.
        r#type: i8 [since 5],
        topic_states: Vec<LeaderAndIsrTopicState>,
        live_leaders: Vec<LeaderAndIsrLiveLeader>,
    }

    /// The partitions of one topic in a [`LeaderAndIsrRequest`].
    struct LeaderAndIsrTopicState {
        topic_name: String,
        topic_id: Uuid [since 5],
        partition_states: Vec<LeaderAndIsrPartitionState>,
    }

    /// A partition's state, as its replicas need it.
    struct LeaderAndIsrPartitionState {
        partition_index: i32,
        controller_epoch: i32,
        leader: i32,
        leader_epoch: i32,
        isr: Vec<i32>,
        partition_epoch: i32,
        replicas: Vec<i32>,
        adding_replicas: Vec<i32>,
        removing_replicas: Vec<i32>,
        is_new: bool,
        /// 1 while the leader recovers from an unclean election, otherwise 0.
        leader_recovery_state: i8 [since 6],
    }

    /// Where followers can reach a leader.
    struct LeaderAndIsrLiveLeader {
        broker_id: i32,
        host_name: String,
        port: i32,
    }

    /// The answer to a [`LeaderAndIsrRequest`].
    struct LeaderAndIsrResponse {
        error_code: ErrorCode,
        partition_errors: Vec<LeaderAndIsrPartitionError> [until 4],
        topics: Vec<LeaderAndIsrTopicError> [since 5],
    }

    /// The outcomes for one topic in a [`LeaderAndIsrResponse`].
    struct LeaderAndIsrTopicError {
        topic_id: Uuid,
        partition_errors: Vec<LeaderAndIsrPartitionError>,
    }

    /// The outcome for one partition in a [`LeaderAndIsrResponse`].
    struct LeaderAndIsrPartitionError {
        topic_name: String [until 4],
        partition_index: i32,
        error_code: ErrorCode,
    }

    /// Replaces a broker's list of brokers, and merges partitions into its metadata.
    struct UpdateMetadataRequest {
        controller_id: i32,
        is_kraft_controller: bool [since 8, essential],
        /// 0 is unspecified, 1 incremental, 2 full.
        r#type: i8 [since 8, tag 0],
        controller_epoch: i32,
        broker_epoch: i64 = -1,
        topic_states: List<UpdateMetadataTopicState>,
        live_brokers: List<UpdateMetadataBroker>,
    }

    /// The partitions of one topic in an [`UpdateMetadataRequest`].
    struct UpdateMetadataTopicState {
        topic_name: String,
        topic_id: Uuid [since 7],
        partition_states: Vec<UpdateMetadataPartitionState>,
    }

    /// A partition's state, as clients will be told it.
    struct UpdateMetadataPartitionState {
        partition_index: i32,
        controller_epoch: i32,
        /// -1 means no leader, and -2 that the partition is being deleted.
        leader: i32,
        leader_epoch: i32,
        isr: Vec<i32>,
        /// The partition epoch.
        zk_version: i32,
        replicas: Vec<i32>,
        offline_replicas: Vec<i32>,
    }

    /// A live broker and all its listeners.
    struct UpdateMetadataBroker {
        id: i32,
        endpoints: Vec<UpdateMetadataEndpoint>,
        rack: Option<String> = Some(String::new()),
    }

    /// One listener of a broker.
    struct UpdateMetadataEndpoint {
        port: i32,
        host: String,
        listener: String,
        /// 0 is plaintext, 1 TLS, 2 SASL over plaintext, 3 SASL over TLS.
        security_protocol: i16,
    }

    /// The answer to an [`UpdateMetadataRequest`].
    struct UpdateMetadataResponse {
        error_code: ErrorCode,
    }

    /// Tells a broker to stop some replicas, and perhaps to delete them.
    struct StopReplicaRequest {
        controller_id: i32,
        is_kraft_controller: bool [since 4, essential],
        controller_epoch: i32,
        broker_epoch: i64 = -1,
        topic_states: Vec<StopReplicaTopicState>,
    }

    /// The partitions of one topic in a [`StopReplicaRequest`].
    struct StopReplicaTopicState {
        topic_name: String,
        partition_states: Vec<StopReplicaPartitionState>,
    }

    /// A replica to stop.
    struct StopReplicaPartitionState {
        partition_index: i32,
        /// -1, and -2 for a topic being deleted, skip the broker's epoch check.
        leader_epoch: i32 = -1,
        delete_partition: bool,
    }

    /// The answer to a [`StopReplicaRequest`].
    struct StopReplicaResponse {
        error_code: ErrorCode,
        partition_errors: Vec<StopReplicaPartitionError>,
    }

    /// The outcome for one partition in a [`StopReplicaResponse`].
    struct StopReplicaPartitionError {
        topic_name: String,
        partition_index: i32,
        error_code: ErrorCode,
    }
}
