//! Single requests and tools, as clients send and operators run them.

use anyhow::{Context, Result, ensure};
use integration_tests::{Id, Metadata, call};
use test_servers::{Kafka, eventually, stdout_of};
use wire::ErrorCode;
use wire::messages::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig, CreateTopicsRequest,
    InitProducerIdRequest, MetadataRequest, MetadataRequestTopic,
};

/// Runs `org.apache.kafka.tools.CLASS`, with `args` split at spaces, and gives what it prints.
pub(super) fn tool(kafka: &Kafka, class: &str, bootstrap: &str, args: &str) -> Result<String> {
    let mut tool = kafka.tool(&format!("org.apache.kafka.tools.{class}"))?;
    stdout_of(tool.args(["--bootstrap-server", bootstrap]).args(args.split(' ')))
}

/// Asks about a topic in the way that makes a broker create it.
pub(super) fn mention(address: &str, topic: &str) -> Result<()> {
    let topics =
        Some(vec![MetadataRequestTopic { name: Some(topic.into()), ..Default::default() }]);
    let request = MetadataRequest { topics, allow_auto_topic_creation: true, ..Default::default() };
    call(address, &request).map(drop)
}

/// Has a topic created on first use, and waits until it is led.
pub(super) fn auto_create(address: &str, topic: &str) -> Result<()> {
    mention(address, topic)?;
    eventually("the topic to be led", || {
        let metadata = Metadata::of_node(address)?;
        let partitions = metadata.topic(topic);
        ensure!(
            !partitions.is_empty() && partitions.iter().all(|it| it.leader >= 0),
            "{partitions:?}"
        );
        Ok(())
    })
}

/// Creates a topic of one partition, and gives the controller's verdict.
pub(super) fn create(
    controller: &str,
    topic: &str,
    replicas: &[Id],
    settings: &[(&str, &str)],
) -> Result<ErrorCode> {
    let setting = |&(name, value): &(&str, &str)| CreatableTopicConfig {
        name: name.into(),
        value: Some(value.into()),
        ..Default::default()
    };
    let topics = vec![CreatableTopic {
        name: topic.into(),
        num_partitions: -1,
        replication_factor: -1,
        assignments: vec![CreatableReplicaAssignment {
            broker_ids: replicas.into(),
            ..Default::default()
        }],
        configs: settings.iter().map(setting).collect(),
        ..Default::default()
    }];
    let response = call(controller, &CreateTopicsRequest { topics, ..Default::default() })?;
    Ok(response.topics.first().context("there is no result")?.error_code)
}

/// A broker asks its controller for a block when it is first asked for an id.
pub(super) fn producer_id(address: &str) -> Result<i64> {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    eventually("a producer id", || {
        let response = call(address, &request)?;
        ensure!(!response.error_code.is_error(), "it answered {}", response.error_code);
        Ok(response.producer_id)
    })
}
