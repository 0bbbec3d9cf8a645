//! The few requests that the benchmark puts to Kafka's brokers.

use anyhow::{Context, Result, ensure};
use wire::messages::{
    CreatableReplicaAssignment, CreatableTopic, CreateTopicsRequest, DeleteTopicState,
    DeleteTopicsRequest, ElectLeadersRequest, MetadataRequest, TopicPartitions,
};
use wire::{Connection, ErrorCode, Request};

use crate::goal::Goal;
use crate::layout::Topic;
use crate::runtime::block_on;
use crate::stopwatch::PATIENCE;

#[derive(Debug)]
pub(super) struct Client(Connection);

impl Client {
    pub(super) fn connect(address: &str) -> Result<Self> {
        Ok(Self(block_on(Connection::open(address, "benchmark", PATIENCE))?))
    }

    /// Connects to the node that this one sends administrators to.
    pub(super) fn follow_to_controller(mut self) -> Result<Self> {
        let metadata = self.call(&MetadataRequest::default())?;
        let node = metadata.brokers.iter().find(|node| node.node_id == metadata.controller_id);
        let node = node.context("the broker knows of no controller")?;
        Self::connect(&format!("{}:{}", node.host, node.port))
    }

    pub(super) fn create(&mut self, topic: &Topic) -> Result<()> {
        let assignments = topic.partitions().map(|(name, it)| CreatableReplicaAssignment {
            partition_index: name.partition.0,
            broker_ids: it.replicas().iter().map(|id| id.0).collect(),
            ..Default::default()
        });
        let topics = vec![CreatableTopic {
            name: topic.name.to_string(),
            num_partitions: -1,
            replication_factor: -1,
            assignments: assignments.collect(),
            ..Default::default()
        }];
        let response = self.call(&CreateTopicsRequest { topics, ..Default::default() })?;
        all_succeeded(response.topics.iter().map(|result| result.error_code))
    }

    pub(super) fn delete(&mut self, topic: &Topic) -> Result<()> {
        let name = Some(topic.name.to_string());
        let topics = vec![DeleteTopicState { name, ..Default::default() }];
        let request = DeleteTopicsRequest { topics, timeout_ms: 60_000, ..Default::default() };
        all_succeeded(self.call(&request)?.responses.iter().map(|result| result.error_code))
    }

    /// Whether it worked shows in the brokers' metadata.
    pub(super) fn elect_preferred(&mut self, topic: &Topic) -> Result<()> {
        let topic_partitions = Some(vec![TopicPartitions {
            topic: topic.name.to_string(),
            partitions: topic.partitions().map(|(name, _)| name.partition.0).collect(),
            ..Default::default()
        }]);
        self.call(&ElectLeadersRequest { topic_partitions, ..Default::default() }).map(drop)
    }

    pub(super) fn shortfall(&mut self, goal: Goal) -> Result<Option<String>> {
        let metadata = self.call(&MetadataRequest { topics: None, ..Default::default() })?;
        let all: Vec<_> = metadata.topics.iter().flat_map(|topic| &topic.partitions).collect();
        if all.len() != goal.partitions {
            return Ok(Some(format!("it knows {} partitions of {}", all.len(), goal.partitions)));
        }
        let odd = all.into_iter().find(|it| {
            let leader = Some(it.leader_id).filter(|&id| id >= 0);
            !goal.shape.fits(leader, &it.replica_nodes, &it.isr_nodes)
        });
        Ok(odd.map(|odd| format!("it has {odd:?}, which is not {:?}", goal.shape)))
    }

    fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        block_on(async {
            let version = self.0.best_version::<R>().await?;
            Ok(self.0.call(request, version).await?)
        })
    }
}

fn all_succeeded(codes: impl Iterator<Item = ErrorCode>) -> Result<()> {
    for code in codes {
        ensure!(code == ErrorCode::NONE, "the request was refused with {code}");
    }
    Ok(())
}
