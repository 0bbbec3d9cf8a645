//! Checks that run on every message, in every version.

mod oracle;
mod truncated;

use crate::{ApiKey, Message};

macro_rules! check_apis {
    (
        kafkas { $($api:ident: $request:ident, $response:ident;)* }
        own { $($own:ident: $own_request:ident, $own_response:ident;)* }
    ) => {
        $(mod $api {
            use kafka_protocol::messages as theirs;

            use super::{oracle, truncated};
            use crate::messages::{$request, $response};

            #[test]
            fn agrees_with_the_oracle() {
                oracle::check_message::<$request, theirs::$request>();
                oracle::check_message::<$response, theirs::$response>();
                oracle::check_headers::<$request, theirs::$request>();
            }

            #[test]
            fn is_refused_when_cut_short() {
                truncated::check::<$request>();
                truncated::check::<$response>();
            }
        })*

        // No oracle knows these.
        $(#[test]
        fn $own() {
            truncated::check::<super::$own_request>();
            truncated::check::<super::$own_response>();
        })*

        #[test]
        fn every_api_is_checked() {
            let known: Vec<_> = (0..=i16::MAX).filter_map(ApiKey::from_code).collect();
            assert_eq!(known, [$(super::$request::KEY,)* $(super::$own_request::KEY),*]);
        }
    };
}

check_apis! {
    kafkas {
        produce: ProduceRequest, ProduceResponse;
        fetch: FetchRequest, FetchResponse;
        list_offsets: ListOffsetsRequest, ListOffsetsResponse;
        metadata: MetadataRequest, MetadataResponse;
        leader_and_isr: LeaderAndIsrRequest, LeaderAndIsrResponse;
        stop_replica: StopReplicaRequest, StopReplicaResponse;
        update_metadata: UpdateMetadataRequest, UpdateMetadataResponse;
        controlled_shutdown: ControlledShutdownRequest, ControlledShutdownResponse;
        find_coordinator: FindCoordinatorRequest, FindCoordinatorResponse;
        list_groups: ListGroupsRequest, ListGroupsResponse;
        api_versions: ApiVersionsRequest, ApiVersionsResponse;
        create_topics: CreateTopicsRequest, CreateTopicsResponse;
        delete_topics: DeleteTopicsRequest, DeleteTopicsResponse;
        init_producer_id: InitProducerIdRequest, InitProducerIdResponse;
        offset_for_leader_epoch: OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse;
        describe_configs: DescribeConfigsRequest, DescribeConfigsResponse;
        alter_configs: AlterConfigsRequest, AlterConfigsResponse;
        describe_log_dirs: DescribeLogDirsRequest, DescribeLogDirsResponse;
        create_partitions: CreatePartitionsRequest, CreatePartitionsResponse;
        elect_leaders: ElectLeadersRequest, ElectLeadersResponse;
        incremental_alter_configs: IncrementalAlterConfigsRequest,
            IncrementalAlterConfigsResponse;
        alter_reassignments: AlterPartitionReassignmentsRequest,
            AlterPartitionReassignmentsResponse;
        list_reassignments: ListPartitionReassignmentsRequest,
            ListPartitionReassignmentsResponse;
        alter_partition: AlterPartitionRequest, AlterPartitionResponse;
        describe_cluster: DescribeClusterRequest, DescribeClusterResponse;
        list_transactions: ListTransactionsRequest, ListTransactionsResponse;
        allocate_producer_ids: AllocateProducerIdsRequest, AllocateProducerIdsResponse;
    }
    own {
        inspect: InspectRequest, InspectResponse;
        balance: BalanceRequest, BalanceResponse;
        probe: ProbeRequest, ProbeResponse;
        submit: SubmitRequest, SubmitResponse;
        copy_snapshot: CopySnapshotRequest, CopySnapshotResponse;
        manage: ManageRequest, ManageResponse;
    }
}
