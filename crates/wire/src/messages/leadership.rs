//! Asking the controller to change leaders and in-sync replicas.

use crate::codec::structs;
use crate::{ErrorCode, Uuid};

structs! {
    /// A broker's request to have leadership moved off it before it stops.
    struct ControlledShutdownRequest {
        broker_id: i32,
        broker_epoch: i64 [since 2] = -1,
    }

    /// The answer to a [`ControlledShutdownRequest`].
    struct ControlledShutdownResponse {
        error_code: ErrorCode,
        remaining_partitions: Vec<RemainingPartition>,
    }

    /// A partition that the stopping broker still leads.
    struct RemainingPartition {
        topic_name: String,
        partition_index: i32,
    }

    /// A leader's proposal of new in-sync replicas.
    struct AlterPartitionRequest {
        broker_id: i32,
        broker_epoch: i64 = -1,
        topics: Vec<AlterPartitionRequestTopic>,
    }

    /// The proposals for one topic.
    struct AlterPartitionRequestTopic {
        topic_name: String [until 1],
        topic_id: Uuid [since 2],
        partitions: Vec<AlterPartitionRequestPartition>,
    }

    /// The proposal for one partition, and the epochs that it rests on.
    struct AlterPartitionRequestPartition {
        partition_index: i32,
        leader_epoch: i32,
        new_isr: Vec<i32> [until 2],
        new_isr_with_epochs: Vec<BrokerState> [since 3],
        /// 1 while the leader recovers from an unclean election, otherwise 0.
        leader_recovery_state: i8 [since 1],
        partition_epoch: i32,
    }

    /// A proposed in-sync replica, and the registration under which it caught up.
    struct BrokerState {
        broker_id: i32,
        broker_epoch: i64 = -1,
    }

    /// The answer to an [`AlterPartitionRequest`].
    struct AlterPartitionResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        topics: Vec<AlterPartitionResponseTopic>,
    }

    /// The outcomes of one topic's proposals.
    struct AlterPartitionResponseTopic {
        topic_name: String [until 1],
        topic_id: Uuid [since 2],
        partitions: Vec<AlterPartitionResponsePartition>,
    }

    /// A partition's state after a proposal, or why that was refused.
    struct AlterPartitionResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        leader_id: i32,
        leader_epoch: i32,
        isr: Vec<i32>,
        leader_recovery_state: i8 [since 1],
        partition_epoch: i32,
    }

    /// An operator's request for elections.
    struct ElectLeadersRequest {
        /// 0 is preferred, 1 unclean.
        election_type: i8 [since 1, essential],
        /// `None` means every partition.
        topic_partitions: Option<Vec<TopicPartitions>> = Some(Vec::new()),
        timeout_ms: i32 = 60_000,
    }

    /// The partitions of one topic to hold elections for.
    struct TopicPartitions {
        topic: String,
        partitions: Vec<i32>,
    }

    /// The answer to an [`ElectLeadersRequest`].
    struct ElectLeadersResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [since 1],
        replica_election_results: Vec<ReplicaElectionResult>,
    }

    /// The outcomes of one topic's elections.
    struct ReplicaElectionResult {
        topic: String,
        partition_result: Vec<PartitionResult>,
    }

    /// The outcome of one election.
    struct PartitionResult {
        partition_id: i32,
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
    }
}
