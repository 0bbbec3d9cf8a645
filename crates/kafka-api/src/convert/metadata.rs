//! A node's [`Metadata`] as a response, and back.

use std::collections::{BTreeMap, BTreeSet};

use controller_proto::{MetadataChange, NodeInfo, PartitionInfo};
use node_core::{Metadata, TopicMetadata};
use replica_fsm::{BrokerId, ControllerEpoch, TopicId, TopicName};
use wire::messages::{
    MetadataRequestTopic, MetadataResponse, MetadataResponseBroker, MetadataResponsePartition,
    MetadataResponseTopic,
};
use wire::{ErrorCode, Tags, Uuid};
use znodes::ClusterId;

use super::{Malformed, node, numbers, partition, topic_partition};
use crate::tags;

const FIRST_WITH_NULL_NAMES: i16 = 12;

/// Describes `metadata` to one client.
pub(crate) struct Description<'a> {
    pub(crate) metadata: &'a Metadata,
    pub(crate) answered_by: BrokerId,
    /// The request's.
    pub(crate) version: i16,
    /// Regent's tags go only to a client that asks for them, so that others pay nothing.
    pub(crate) with_extras: bool,
}

impl Description<'_> {
    /// The response for the `wanted` topics, or for all.
    pub(crate) fn of(&self, wanted: Option<&[MetadataRequestTopic]>) -> MetadataResponse {
        let metadata = self.metadata;
        let all = || metadata.topics.iter().map(|(name, topic)| self.topic(name, topic)).collect();
        let mut response = MetadataResponse {
            brokers: metadata.nodes.iter().map(|node| self.node(node)).collect(),
            cluster_id: metadata.cluster_id.as_ref().map(ToString::to_string),
            controller_id: registered(metadata, metadata.controller),
            topics: wanted.map_or_else(all, |wanted| self.chosen(wanted)),
            ..Default::default()
        };
        if self.with_extras {
            tags::ANSWERED_BY.write_optional(&mut response.tags, Some(self.answered_by.0));
            tags::CONTROLLER_EPOCH.write(&mut response.tags, metadata.controller_epoch.0);
            tags::VERSION.write(&mut response.tags, metadata.version);
            tags::INCOMPLETE.write(&mut response.tags, !metadata.is_complete);
            tags::STORE_AWAY.write(&mut response.tags, metadata.is_store_away);
        }
        response
    }

    /// Answers each topic once, so that a small request cannot ask for a huge response.
    fn chosen(&self, wanted: &[MetadataRequestTopic]) -> Vec<MetadataResponseTopic> {
        let mut seen = BTreeSet::new();
        let mut by_id = None;
        let topics = &self.metadata.topics;
        let index = || topics.iter().map(|entry| (Uuid(entry.1.id.0), entry)).collect();
        let describe = |wanted: &MetadataRequestTopic| match wanted.topic_id {
            Uuid::ZERO => {
                let name = wanted.name.clone().unwrap_or_default();
                seen.insert((name.clone(), Uuid::ZERO)).then(|| self.named(name))
            }
            id => seen.insert((String::new(), id)).then(|| {
                let by_id: &BTreeMap<_, _> = by_id.get_or_insert_with(index);
                let Some(&(name, topic)) = by_id.get(&id) else {
                    let name = (self.version < FIRST_WITH_NULL_NAMES).then(String::new);
                    return self.missing(name, id, ErrorCode::UNKNOWN_TOPIC_ID);
                };
                self.topic(name, topic)
            }),
        };
        wanted.iter().filter_map(describe).collect()
    }

    fn named(&self, name: String) -> MetadataResponseTopic {
        match self.metadata.topics.get_key_value(name.as_str()) {
            Some((name, topic)) => self.topic(name, topic),
            None if name.parse::<TopicName>().is_ok() => {
                self.missing(Some(name), Uuid::ZERO, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
            }
            None => MetadataResponseTopic {
                error_code: ErrorCode::INVALID_TOPIC_EXCEPTION,
                name: Some(name),
                ..Default::default()
            },
        }
    }

    fn missing(
        &self,
        name: Option<String>,
        topic_id: Uuid,
        unknown: ErrorCode,
    ) -> MetadataResponseTopic {
        let error_code =
            if self.metadata.is_complete { unknown } else { ErrorCode::LEADER_NOT_AVAILABLE };
        MetadataResponseTopic { error_code, name, topic_id, ..Default::default() }
    }

    fn topic(&self, name: &TopicName, topic: &TopicMetadata) -> MetadataResponseTopic {
        MetadataResponseTopic {
            name: Some(name.to_string()),
            topic_id: Uuid(topic.id.0),
            partitions: topic.partitions.iter().map(|info| self.partition(info)).collect(),
            ..Default::default()
        }
    }

    fn partition(&self, info: &PartitionInfo) -> MetadataResponsePartition {
        let leader_id = registered(self.metadata, info.leader);
        let mut described = MetadataResponsePartition {
            partition_index: info.partition.partition.0,
            leader_id,
            leader_epoch: info.leader_epoch.0,
            replica_nodes: numbers(info.assignment.replicas()),
            isr_nodes: numbers(&info.isr),
            offline_replicas: partition::offline(info, |id| self.metadata.node(id).is_some()),
            ..Default::default()
        };
        if self.version == 0 {
            // Its clients expect every replica that they are told of to be among the brokers.
            for ids in [&mut described.replica_nodes, &mut described.isr_nodes] {
                ids.retain(|&id| self.metadata.node(BrokerId(id)).is_some());
            }
            if described.replica_nodes.len() < info.assignment.replicas().len() {
                described.error_code = ErrorCode::REPLICA_NOT_AVAILABLE;
            }
        }
        if leader_id < 0 {
            described.error_code = ErrorCode::LEADER_NOT_AVAILABLE;
        }
        if self.with_extras {
            described.tags = partition::metadata_extras(info);
            tags::PARTITION_EPOCH.write(&mut described.tags, info.partition_epoch.0);
            tags::CONTROLLER_EPOCH.write(&mut described.tags, info.controller_epoch.0);
        }
        described
    }

    fn node(&self, node: &NodeInfo) -> MetadataResponseBroker {
        MetadataResponseBroker {
            node_id: node.id.0,
            host: node.endpoint.host.clone(),
            port: node.endpoint.port.into(),
            rack: node.rack.clone(),
            tags: if self.with_extras { node::extras(node) } else { Tags::default() },
        }
    }
}

/// The number of a node that a client can reach, or else -1.
pub(crate) fn registered(metadata: &Metadata, id: Option<BrokerId>) -> i32 {
    BrokerId::to_kafka(id.filter(|&id| metadata.node(id).is_some()))
}

/// The reverse of [`Description::of`]. Topics that were answered with an error are left out.
pub(crate) fn read(response: &MetadataResponse) -> Result<Metadata, Malformed> {
    let read_node = |it: &MetadataResponseBroker| {
        node::read(BrokerId(it.node_id), (&it.host, it.port), it.rack.clone(), &it.tags)
    };
    let nodes: Vec<_> = response.brokers.iter().map(read_node).collect::<Result<_, _>>()?;
    let listed: BTreeSet<_> = response.brokers.iter().map(|it| BrokerId(it.node_id)).collect();
    let mut partitions = Vec::new();
    for topic in response.topics.iter().filter(|topic| !topic.error_code.is_error()) {
        let name: TopicName = topic.name.as_deref().unwrap_or_default().parse()?;
        for it in &topic.partitions {
            let common = partition::State {
                partition: topic_partition(name.clone(), it.partition_index)?,
                topic_id: TopicId(topic.topic_id.0),
                controller_epoch: tags::CONTROLLER_EPOCH.read(&it.tags)?,
                leader: it.leader_id,
                leader_epoch: it.leader_epoch,
                partition_epoch: tags::PARTITION_EPOCH.read(&it.tags)?,
                isr: &it.isr_nodes,
                extras: &it.tags,
            };
            let (replicas, offline) = (&it.replica_nodes, &it.offline_replicas);
            partitions.push(common.read_metadata(replicas, offline, |id| listed.contains(&id))?);
        }
    }

    let mut metadata = Metadata::default();
    metadata.update(&nodes, &MetadataChange::Partitions(vec![partitions.into()]));
    metadata.cluster_id = response.cluster_id.as_ref().map(ClusterId::new);
    metadata.controller = BrokerId::from_kafka(response.controller_id);
    metadata.controller_epoch = ControllerEpoch(tags::CONTROLLER_EPOCH.read(&response.tags)?);
    metadata.is_complete = !tags::INCOMPLETE.read(&response.tags)?;
    metadata.is_store_away = tags::STORE_AWAY.read(&response.tags)?;
    metadata.version = tags::VERSION.read(&response.tags)?;
    Ok(metadata)
}
