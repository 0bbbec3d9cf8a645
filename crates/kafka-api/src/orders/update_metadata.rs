//! UpdateMetadata.

use std::collections::BTreeSet;
use std::sync::Arc;

use controller_proto::{
    Answer, Digest, Envelope, MetadataChange, NodeInfo, Order, PartitionInfo, TopicInfo,
};
use replica_fsm::{BrokerId, TopicName};
use wire::messages::{
    UpdateMetadataBroker, UpdateMetadataEndpoint, UpdateMetadataPartitionState,
    UpdateMetadataRequest, UpdateMetadataResponse, UpdateMetadataTopicState,
};
use wire::{ErrorCode, List, Tags, Uuid};

use super::answer::{self, ReplicaStatuses, WireAnswer};
use super::packed::{self, Dialect};
use super::{OrderHeader, envelope_tags, topic_id};
use crate::convert::{Malformed, by_topic, node, numbers, partition, topic_partition};
use crate::{Host, tags};

pub(super) const VERSION: i16 = 8;
const LEADER_DURING_DELETION: i32 = -2;
const PLAINTEXT: i16 = 0;

pub(super) fn request(
    envelope: &Envelope,
    nodes: &[NodeInfo],
    live_brokers: List<UpdateMetadataBroker>,
    change: &MetadataChange,
) -> UpdateMetadataRequest {
    let mut request = UpdateMetadataRequest {
        controller_id: envelope.controller.0,
        controller_epoch: envelope.controller_epoch.0,
        broker_epoch: envelope.broker_epoch.0,
        live_brokers,
        tags: envelope_tags(envelope),
        ..Default::default()
    };
    match change {
        MetadataChange::Partitions(slices) => {
            request.topic_states =
                write_topics(slices.iter().flat_map(|slice| slice.iter()), nodes).into();
        }
        MetadataChange::NodesGone(gone) => {
            tags::NODES_GONE.write_optional(&mut request.tags, Some(numbers(gone)));
        }
        MetadataChange::Deleted(topics) => {
            request.topic_states = topics.iter().map(write_deleted).collect();
        }
        MetadataChange::Complete(topics) => {
            let names = topics.iter().map(|(name, _)| name.to_string()).collect();
            tags::ALL_TOPICS.write_optional(&mut request.tags, Some(names));
            let size = |count: Option<usize>| count.and_then(|it| it.try_into().ok()).unwrap_or(-1);
            let sizes = topics.iter().map(|&(_, count)| size(count)).collect();
            tags::TOPIC_SIZES.write(&mut request.tags, sizes);
        }
        MetadataChange::Compare(digest) => {
            tags::COMPARE.write_optional(&mut request.tags, Some(digest.0));
        }
        MetadataChange::CompareAll { gone, nodes, partitions } => {
            tags::NODES_GONE.write_optional(&mut request.tags, Some(numbers(gone)));
            tags::COMPARE_NODES.write_optional(&mut request.tags, Some(nodes.0));
            tags::COMPARE.write(&mut request.tags, partitions.0);
        }
    }
    request
}

/// The response has no results by item, so one malformed item refuses the whole.
pub(crate) fn serve(host: &impl Host, request: &UpdateMetadataRequest) -> UpdateMetadataResponse {
    let mut reply = match deliver(host, request) {
        Ok(answer) => answer.into(),
        Err(flaw) => WireAnswer::failed(ErrorCode::INVALID_REQUEST, flaw.to_string()),
    };
    tags::READS_PACKED.write(&mut reply.extras, true);
    UpdateMetadataResponse { error_code: reply.code, tags: reply.extras }
}

pub(super) fn dialect(response: &UpdateMetadataResponse) -> Dialect {
    if matches!(tags::READS_PACKED.read(&response.tags), Ok(true)) {
        Dialect::Packed
    } else {
        Dialect::Kafka
    }
}

pub(super) fn answer(response: &UpdateMetadataResponse) -> Result<Answer, Malformed> {
    answer::read(response.error_code, &response.tags, || Ok(ReplicaStatuses::new()))
}

fn deliver(host: &impl Host, request: &UpdateMetadataRequest) -> Result<Answer, Malformed> {
    let heading = OrderHeader {
        controller_id: request.controller_id,
        controller_epoch: request.controller_epoch,
        broker_epoch: request.broker_epoch,
        extras: &request.tags,
    };
    let nodes: Arc<[_]> = request.live_brokers.iter().map(read_node).collect::<Result<_, _>>()?;
    for change in read_changes(host, request)? {
        match heading.deliver(host, Order::UpdateMetadata { nodes: Arc::clone(&nodes), change })? {
            Answer::Done(_) => {}
            other => return Ok(other),
        }
    }
    Ok(Answer::Done(Vec::new()))
}

/// Regent sends one kind of change at a time. Kafka's controller mixes deletions with the rest.
fn read_changes(
    host: &impl Host,
    request: &UpdateMetadataRequest,
) -> Result<Vec<MetadataChange>, Malformed> {
    if let Some(gone) = tags::NODES_GONE.read_optional(&request.tags)? {
        let gone = gone.into_iter().map(BrokerId).collect();
        let partitions = Digest(tags::COMPARE.read(&request.tags)?);
        return Ok(vec![match tags::COMPARE_NODES.read_optional(&request.tags)? {
            Some(nodes) => MetadataChange::CompareAll { gone, nodes: Digest(nodes), partitions },
            None => MetadataChange::NodesGone(gone),
        }]);
    }
    let registered: BTreeSet<_> = request.live_brokers.iter().map(|it| BrokerId(it.id)).collect();
    let (mut deleted, mut partitions) = (Vec::new(), Vec::new());
    for topic in request.topic_states.iter() {
        let name: TopicName = topic.topic_name.parse()?;
        let id = topic_id(host, &topic.topic_name, topic.topic_id);
        let states = &topic.partition_states;
        let is_marked = states.iter().any(|state| state.leader == LEADER_DURING_DELETION);
        if is_marked || tags::DELETED.read(&topic.tags)? {
            deleted.push(TopicInfo { name, id, partitions: states.len() });
            continue;
        }
        for state in states {
            let common = partition::State {
                partition: topic_partition(name.clone(), state.partition_index)?,
                topic_id: id,
                controller_epoch: state.controller_epoch,
                leader: state.leader,
                leader_epoch: state.leader_epoch,
                partition_epoch: state.zk_version,
                isr: &state.isr,
                extras: &state.tags,
            };
            let is_registered = |id| registered.contains(&id);
            let offline = &state.offline_replicas;
            partitions.push(common.read_metadata(&state.replicas, offline, is_registered)?);
        }
        let rows = tags::PACKED.read(&topic.tags)?;
        if !rows.is_empty() {
            let first = partitions.last().filter(|_| !states.is_empty()).cloned();
            let first = first.ok_or(Malformed::Range("a packed partition"))?;
            packed::read(&first, &rows, |info, _| partitions.push(info))?;
        }
    }

    let mut changes = Vec::new();
    if !deleted.is_empty() {
        changes.push(MetadataChange::Deleted(deleted.into()));
    }
    if !partitions.is_empty() {
        changes.push(MetadataChange::Partitions(vec![partitions.into()]));
    }
    if let Some(names) = tags::ALL_TOPICS.read_optional(&request.tags)? {
        let sizes = tags::TOPIC_SIZES.read(&request.tags)?;
        let size = |position: usize| sizes.get(position).and_then(|&it| it.try_into().ok());
        let topics = names.iter().enumerate().map(|(at, name)| Ok((name.parse()?, size(at))));
        changes.push(MetadataChange::Complete(topics.collect::<Result<_, Malformed>>()?));
    }
    if let Some(digest) = tags::COMPARE.read_optional(&request.tags)? {
        changes.push(MetadataChange::Compare(Digest(digest)));
    }
    if changes.is_empty() {
        changes.push(MetadataChange::Partitions(Vec::new()));
    }
    Ok(changes)
}

pub(super) fn write_topics<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionInfo>,
    nodes: &[NodeInfo],
) -> Vec<UpdateMetadataTopicState> {
    let registered = nodes.iter().map(|node| node.id).collect();
    by_topic(
        partitions,
        |info| (&info.partition.topic, info.topic_id),
        |first, all| UpdateMetadataTopicState {
            topic_name: first.partition.topic.to_string(),
            topic_id: Uuid(first.topic_id.0),
            partition_states: all.iter().map(|it| write_state(it, &registered)).collect(),
            ..Default::default()
        },
    )
}

/// As [`write_topics`] with no nodes, for a node that reads [`packed`] partitions.
pub(super) fn pack_topics(partitions: &[PartitionInfo]) -> Vec<UpdateMetadataTopicState> {
    let runs = partitions.chunk_by(packed::can_follow).flat_map(|run| {
        write_topics(&run[..1], &[]).into_iter().map(|mut topic| {
            tags::PACKED.write(&mut topic.tags, packed::write(run[1..].iter().map(|it| (it, 0))));
            topic
        })
    });
    runs.collect()
}

/// A broker that is sent no nodes works out for itself which are gone.
fn write_state(
    info: &PartitionInfo,
    registered: &BTreeSet<BrokerId>,
) -> UpdateMetadataPartitionState {
    UpdateMetadataPartitionState {
        partition_index: info.partition.partition.0,
        controller_epoch: info.controller_epoch.0,
        leader: BrokerId::to_kafka(info.leader),
        leader_epoch: info.leader_epoch.0,
        isr: numbers(&info.isr),
        zk_version: info.partition_epoch.0,
        replicas: numbers(info.assignment.replicas()),
        offline_replicas: partition::offline(info, |id| {
            registered.is_empty() || registered.contains(&id)
        }),
        tags: partition::metadata_extras(info),
    }
}

fn write_deleted(topic: &TopicInfo) -> UpdateMetadataTopicState {
    let gone = |partition_index| UpdateMetadataPartitionState {
        partition_index,
        leader: LEADER_DURING_DELETION,
        ..Default::default()
    };
    let mut extras = Tags::default();
    tags::DELETED.write(&mut extras, topic.partitions == 0);
    UpdateMetadataTopicState {
        topic_name: topic.name.to_string(),
        topic_id: Uuid(topic.id.0),
        partition_states: (0..).take(topic.partitions).map(gone).collect(),
        tags: extras,
    }
}

pub(super) fn write_node(node: &NodeInfo) -> UpdateMetadataBroker {
    let endpoint = UpdateMetadataEndpoint {
        port: node.endpoint.port.into(),
        host: node.endpoint.host.clone(),
        listener: "PLAINTEXT".to_owned(),
        security_protocol: PLAINTEXT,
        ..Default::default()
    };
    UpdateMetadataBroker {
        id: node.id.0,
        endpoints: vec![endpoint],
        rack: node.rack.clone(),
        tags: node::extras(node),
    }
}

fn read_node(broker: &UpdateMetadataBroker) -> Result<NodeInfo, Malformed> {
    let id = BrokerId(broker.id);
    let plaintext = broker.endpoints.iter().find(|it| it.security_protocol == PLAINTEXT);
    let endpoint = plaintext.or(broker.endpoints.first()).ok_or(Malformed::Address(id))?;
    node::read(id, (&endpoint.host, endpoint.port), broker.rack.clone(), &broker.tags)
}
