//! What clients ask about the cluster.

use crate::codec::structs;
use crate::{ErrorCode, Uuid};

structs! {
    /// Asks for the brokers, and for the leaders of some or all topics.
    struct MetadataRequest {
        /// `None` asks for every topic. In version 0, an empty list does.
        topics: Option<Vec<MetadataRequestTopic>> [nullable_since 1] = Some(Vec::new()),
        allow_auto_topic_creation: bool [since 4, essential] = true,
        include_cluster_authorized_operations: bool [since 8, until 10],
        include_topic_authorized_operations: bool [since 8],
    }

    /// A topic to describe, by name or by id.
    struct MetadataRequestTopic {
        topic_id: Uuid [since 10],
        name: Option<String> [nullable_since 10] = Some(String::new()),
    }

    /// The answer to a [`MetadataRequest`].
    struct MetadataResponse {
        throttle_time_ms: i32 [since 3],
        brokers: Vec<MetadataResponseBroker>,
        cluster_id: Option<String> [since 2],
        controller_id: i32 [since 1] = -1,
        topics: Vec<MetadataResponseTopic>,
        cluster_authorized_operations: i32 [since 8, until 10] = i32::MIN,
    }

    /// A live broker, at its address on the listener that was asked.
    struct MetadataResponseBroker {
        node_id: i32,
        host: String,
        port: i32,
        rack: Option<String> [since 1],
    }

    /// A topic and its partitions.
    struct MetadataResponseTopic {
        error_code: ErrorCode,
        name: Option<String> [nullable_since 12] = Some(String::new()),
        topic_id: Uuid [since 10],
        is_internal: bool [since 1],
        partitions: Vec<MetadataResponsePartition>,
        topic_authorized_operations: i32 [since 8] = i32::MIN,
    }

    /// A partition's leader and replicas.
    struct MetadataResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: i32 [since 7] = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        offline_replicas: Vec<i32> [since 5],
    }

    /// Asks for the cluster's id, controller and brokers.
    struct DescribeClusterRequest {
        include_cluster_authorized_operations: bool,
        /// 1 asks for brokers, 2 for KRaft controllers.
        endpoint_type: i8 [since 1, essential] = 1,
    }

    /// The answer to a [`DescribeClusterRequest`].
    struct DescribeClusterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        endpoint_type: i8 [since 1] = 1,
        cluster_id: String,
        controller_id: i32 = -1,
        brokers: Vec<DescribeClusterBroker>,
        cluster_authorized_operations: i32 = i32::MIN,
    }

    /// A live broker, at its address on the listener that was asked.
    struct DescribeClusterBroker {
        broker_id: i32,
        host: String,
        port: i32,
        rack: Option<String>,
    }
}
