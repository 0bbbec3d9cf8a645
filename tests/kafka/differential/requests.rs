//! The steps that are admin requests. Each is sent once, to the controller, with no retry.

use anyhow::{Context, Result, bail};
use integration_tests::{Id, call};
use wire::ErrorCode;
use wire::messages::{
    AlterPartitionReassignmentsRequest, CreatableReplicaAssignment, CreatableTopic,
    CreatableTopicConfig, CreatePartitionsAssignment, CreatePartitionsRequest,
    CreatePartitionsTopic, CreateTopicsRequest, DeleteTopicState, DeleteTopicsRequest,
    ElectLeadersRequest, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource,
    IncrementalAlterableConfig, ReassignablePartition, ReassignableTopic, TopicPartitions,
};

use super::view::{parse_ids, partition};

const TOPIC_RESOURCE: i8 = 2;

pub(super) struct AdminClient<'a> {
    pub(super) address: &'a str,
    /// Whether to wait for a request to take effect. Kafka may wait in vain, as for dead brokers.
    /// Without the wait it says that what it has accepted has timed out.
    pub(super) waits: bool,
}

impl AdminClient<'_> {
    pub(super) fn ask(&self, words: &[&str]) -> Result<ErrorCode> {
        let accepted = |code| match code {
            ErrorCode::REQUEST_TIMED_OUT if !self.waits => ErrorCode::NONE,
            code => code,
        };
        match *words {
            ["create", topic, layout, ref settings @ ..] => {
                self.create(topic, layout, settings).map(accepted)
            }
            ["grow", topic, total, layout] => {
                self.grow(topic, total.parse()?, layout).map(accepted)
            }
            ["delete", topic] => self.delete(topic).map(accepted),
            ["move", name, target] => self.reassign(name, Some(parse_ids(target, ':')?)),
            ["cancel", name] => self.reassign(name, None),
            ["elect", "preferred", name] => self.elect(0, name).map(accepted),
            ["elect", "unclean", name] => self.elect(1, name).map(accepted),
            ["config", topic, setting] => self.configure(topic, setting),
            _ => bail!("there is no such step"),
        }
    }

    fn timeout_ms(&self) -> i32 {
        if self.waits { 30_000 } else { 0 }
    }

    fn create(&self, topic: &str, layout: &str, settings: &[&str]) -> Result<ErrorCode> {
        let assignment = |(broker_ids, partition_index)| CreatableReplicaAssignment {
            partition_index,
            broker_ids,
            ..Default::default()
        };
        let config = |setting: &&str| {
            let (name, value) = parse_setting(setting)?;
            Ok(CreatableTopicConfig { name, value, ..Default::default() })
        };
        let topics = vec![CreatableTopic {
            name: topic.to_owned(),
            num_partitions: -1,
            replication_factor: -1,
            assignments: parse_layout(layout)?.into_iter().zip(0..).map(assignment).collect(),
            configs: settings.iter().map(config).collect::<Result<_>>()?,
            ..Default::default()
        }];
        let request =
            CreateTopicsRequest { topics, timeout_ms: self.timeout_ms(), ..Default::default() };
        Ok(sole(call(self.address, &request)?.topics)?.error_code)
    }

    fn grow(&self, topic: &str, count: i32, layout: &str) -> Result<ErrorCode> {
        let list = |broker_ids| CreatePartitionsAssignment { broker_ids, ..Default::default() };
        let topics = vec![CreatePartitionsTopic {
            name: topic.to_owned(),
            count,
            assignments: Some(parse_layout(layout)?.into_iter().map(list).collect()),
            ..Default::default()
        }];
        let request =
            CreatePartitionsRequest { topics, timeout_ms: self.timeout_ms(), ..Default::default() };
        Ok(sole(call(self.address, &request)?.results)?.error_code)
    }

    fn delete(&self, topic: &str) -> Result<ErrorCode> {
        let topics = vec![DeleteTopicState { name: Some(topic.to_owned()), ..Default::default() }];
        let request =
            DeleteTopicsRequest { topics, timeout_ms: self.timeout_ms(), ..Default::default() };
        Ok(sole(call(self.address, &request)?.responses)?.error_code)
    }

    fn reassign(&self, name: &str, replicas: Option<Vec<Id>>) -> Result<ErrorCode> {
        let (topic, number) = partition(name)?;
        let partition_index = number.try_into()?;
        let partitions =
            vec![ReassignablePartition { partition_index, replicas, ..Default::default() }];
        let topics =
            vec![ReassignableTopic { name: topic.to_owned(), partitions, ..Default::default() }];
        let request = AlterPartitionReassignmentsRequest { topics, ..Default::default() };
        Ok(sole(sole(call(self.address, &request)?.responses)?.partitions)?.error_code)
    }

    fn elect(&self, election_type: i8, name: &str) -> Result<ErrorCode> {
        let (topic, number) = partition(name)?;
        let topic_partitions = Some(vec![TopicPartitions {
            topic: topic.to_owned(),
            partitions: vec![number.try_into()?],
            ..Default::default()
        }]);
        let request = ElectLeadersRequest {
            election_type,
            topic_partitions,
            timeout_ms: self.timeout_ms(),
            ..Default::default()
        };
        let results = call(self.address, &request)?.replica_election_results;
        Ok(sole(sole(results)?.partition_result)?.error_code)
    }

    fn configure(&self, topic: &str, setting: &str) -> Result<ErrorCode> {
        let (name, value) = parse_setting(setting)?;
        let resources = vec![IncrementalAlterConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: topic.to_owned(),
            configs: vec![IncrementalAlterableConfig { name, value, ..Default::default() }],
            ..Default::default()
        }];
        let request = IncrementalAlterConfigsRequest { resources, ..Default::default() };
        Ok(sole(call(self.address, &request)?.responses)?.error_code)
    }
}

fn parse_layout(layout: &str) -> Result<Vec<Vec<Id>>> {
    layout.split(',').map(|list| parse_ids(list, ':')).collect()
}

fn parse_setting(setting: &str) -> Result<(String, Option<String>)> {
    let (name, value) = setting.split_once('=').context("write NAME=VALUE")?;
    Ok((name.to_owned(), Some(value.to_owned())))
}

fn sole<T>(results: Vec<T>) -> Result<T> {
    let [result] = results.try_into().ok().context("the response has no single result")?;
    Ok(result)
}
