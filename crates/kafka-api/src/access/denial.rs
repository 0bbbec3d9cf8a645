//! Turning a request away in the form that Kafka's clients expect, with Kafka's codes.

use wire::messages::{
    AllocateProducerIdsResponse, AlterConfigsRequest, AlterConfigsResourceResponse,
    AlterConfigsResponse, AlterPartitionReassignmentsResponse, AlterPartitionResponse,
    BalanceResponse, ControlledShutdownResponse, CreatableTopicResult, CreatePartitionsRequest,
    CreatePartitionsResponse, CreatePartitionsTopicResult, CreateTopicsRequest,
    CreateTopicsResponse, DeletableTopicResult, DeleteTopicsRequest, DeleteTopicsResponse,
    ElectLeadersRequest, ElectLeadersResponse, FetchPartitionData, FetchRequest, FetchResponse,
    FetchableTopicResponse, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
    InspectResponse, LeaderAndIsrResponse, ManageResponse, PartitionResult, ReplicaElectionResult,
    StopReplicaResponse, UpdateMetadataResponse,
};
use wire::{ApiKey, CodecError, ErrorCode, Incoming, Reply, Tags, Uuid};

use crate::convert::config;
use crate::tags;

const ON_CLUSTER: ErrorCode = ErrorCode::CLUSTER_AUTHORIZATION_FAILED;
const ON_TOPIC: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

pub(super) fn reply(call: &Incoming, reason: String) -> Result<Reply, CodecError> {
    // For the responses that have no message.
    let mut tags = Tags::default();
    tags::REASON.write(&mut tags, reason.clone());
    macro_rules! whole {
        ($response:ident, $($field:tt)+) => {
            call.reply(&$response { error_code: ON_CLUSTER, $($field)+, ..Default::default() })
        };
    }
    Ok(match call.header().api_key {
        ApiKey::LeaderAndIsr => whole!(LeaderAndIsrResponse, tags),
        ApiKey::StopReplica => whole!(StopReplicaResponse, tags),
        ApiKey::UpdateMetadata => {
            call.reply(&UpdateMetadataResponse { error_code: ON_CLUSTER, tags })
        }
        ApiKey::ControlledShutdown => whole!(ControlledShutdownResponse, tags),
        ApiKey::AlterPartition => whole!(AlterPartitionResponse, tags),
        ApiKey::AllocateProducerIds => whole!(AllocateProducerIdsResponse, tags),
        ApiKey::AlterPartitionReassignments => {
            whole!(AlterPartitionReassignmentsResponse, error_message: Some(reason))
        }
        ApiKey::Balance => whole!(BalanceResponse, error_message: Some(reason)),
        ApiKey::Manage => whole!(ManageResponse, error_message: Some(reason)),
        ApiKey::Inspect => whole!(InspectResponse, error_message: Some(reason)),
        ApiKey::ElectLeaders => call.reply(&elections(call.decode()?, tags)),
        ApiKey::Fetch => call.reply(&fetch(call.decode()?)),
        ApiKey::CreateTopics => call.reply(&creations(call.decode()?, &reason)),
        ApiKey::DeleteTopics => call.reply(&deletions(call.decode()?, &reason)),
        ApiKey::CreatePartitions => call.reply(&growth(call.decode()?, &reason)),
        ApiKey::AlterConfigs => {
            let asked = call.decode::<AlterConfigsRequest>()?.resources.into_iter();
            let responses = asked.map(|it| resource(it.resource_type, it.resource_name, &reason));
            call.reply(&AlterConfigsResponse {
                responses: responses.collect(),
                ..Default::default()
            })
        }
        ApiKey::IncrementalAlterConfigs => {
            let asked = call.decode::<IncrementalAlterConfigsRequest>()?.resources.into_iter();
            let responses = asked.map(|it| resource(it.resource_type, it.resource_name, &reason));
            let responses = responses.collect();
            call.reply(&IncrementalAlterConfigsResponse { responses, ..Default::default() })
        }
        _ => Reply::close(reason),
    })
}

/// Version 0 has no code for the whole.
fn elections(request: ElectLeadersRequest, tags: Tags) -> ElectLeadersResponse {
    let refuse = |partition_id| PartitionResult {
        partition_id,
        error_code: ON_CLUSTER,
        error_message: None,
        ..Default::default()
    };
    let results = request.topic_partitions.into_iter().flatten().map(|it| ReplicaElectionResult {
        topic: it.topic,
        partition_result: it.partitions.into_iter().map(refuse).collect(),
        ..Default::default()
    });
    ElectLeadersResponse {
        error_code: ON_CLUSTER,
        replica_election_results: results.collect(),
        tags,
        ..Default::default()
    }
}

fn fetch(request: FetchRequest) -> FetchResponse {
    let refuse = |partition_index| FetchPartitionData {
        partition_index,
        error_code: ON_TOPIC,
        high_watermark: -1,
        ..Default::default()
    };
    let responses = request.topics.into_iter().map(|asked| FetchableTopicResponse {
        partitions: asked.partitions.iter().map(|it| refuse(it.partition)).collect(),
        topic: asked.topic,
        ..Default::default()
    });
    FetchResponse { responses: responses.collect(), ..Default::default() }
}

fn creations(request: CreateTopicsRequest, reason: &str) -> CreateTopicsResponse {
    let topics = request.topics.into_iter().map(|asked| CreatableTopicResult {
        name: asked.name,
        error_code: ON_TOPIC,
        error_message: Some(reason.to_owned()),
        ..Default::default()
    });
    CreateTopicsResponse { topics: topics.collect(), ..Default::default() }
}

fn deletions(request: DeleteTopicsRequest, reason: &str) -> DeleteTopicsResponse {
    // A version has one of the two lists.
    let named = request.topic_names.into_iter().map(|name| (Some(name), Uuid::ZERO));
    let asked = named.chain(request.topics.into_iter().map(|it| (it.name, it.topic_id)));
    let responses = asked.map(|(name, topic_id)| DeletableTopicResult {
        name,
        topic_id,
        error_code: ON_TOPIC,
        error_message: Some(reason.to_owned()),
        ..Default::default()
    });
    DeleteTopicsResponse { responses: responses.collect(), ..Default::default() }
}

fn growth(request: CreatePartitionsRequest, reason: &str) -> CreatePartitionsResponse {
    let results = request.topics.into_iter().map(|asked| CreatePartitionsTopicResult {
        name: asked.name,
        error_code: ON_TOPIC,
        error_message: Some(reason.to_owned()),
        ..Default::default()
    });
    CreatePartitionsResponse { results: results.collect(), ..Default::default() }
}

fn resource(kind: i8, name: String, reason: &str) -> AlterConfigsResourceResponse {
    AlterConfigsResourceResponse {
        error_code: if kind == config::TOPIC { ON_TOPIC } else { ON_CLUSTER },
        error_message: Some(reason.to_owned()),
        resource_type: kind,
        resource_name: name,
        ..Default::default()
    }
}
