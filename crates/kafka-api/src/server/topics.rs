//! Creating, deleting and growing topics.

use controller_proto::{ConfigEntry, Layout, Request, Response, TopicRef};
use replica_fsm::{TopicId, TopicName};
use wire::messages::{
    CreatableTopic, CreatableTopicConfig, CreatableTopicConfigs, CreatableTopicResult,
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopic,
    CreatePartitionsTopicResult, CreateTopicsRequest, CreateTopicsResponse, DeletableTopicResult,
    DeleteTopicState, DeleteTopicsRequest, DeleteTopicsResponse,
};
use wire::{ErrorCode, RequestHeader, Uuid};

use super::dispatcher::{Decision, request_timeout};
use super::items::{self, Repeats};
use super::{Host, Server};
use crate::convert::config;
use crate::refusal::{Refusal, status};

/// The controller works for each partition that is asked for, even if it is only to validate.
const MAX_PARTITIONS_ASKED: usize = 1_000_000;

impl<H: Host> Server<H> {
    pub(super) async fn create_topics(
        &self,
        header: &RequestHeader,
        request: CreateTopicsRequest,
    ) -> CreateTopicsResponse {
        let repeats = Repeats::among(request.topics.iter().map(|asked| &asked.name));
        let mut left = MAX_PARTITIONS_ASKED;
        let read = |asked: &CreatableTopic| {
            let topic = items::legal_name(&asked.name)?;
            repeats.check(&asked.name, format_args!("topic `{topic}`"))?;
            take_partitions(&mut left, &topic, asked.num_partitions)?;
            Ok(Request::CreateTopic {
                layout: read_layout(&topic, asked)?,
                config: asked.configs.iter().map(read_setting).collect::<Result<_, _>>()?,
                topic,
                validate_only: request.validate_only,
            })
        };
        let items = request.topics.iter().map(read).collect();
        let decisions =
            self.dispatcher.dispatch(header, items, request_timeout(request.timeout_ms)).await;
        let topics = request.topics.into_iter().zip(decisions).map(write_created).collect();
        CreateTopicsResponse { topics, ..Default::default() }
    }

    pub(super) async fn delete_topics(
        &self,
        header: &RequestHeader,
        request: DeleteTopicsRequest,
    ) -> DeleteTopicsResponse {
        // A version has one of the two lists.
        let named = |name| DeleteTopicState { name: Some(name), ..Default::default() };
        let topics: Vec<_> =
            request.topic_names.into_iter().map(named).chain(request.topics).collect();
        let repeats = Repeats::among(topics.iter().map(|asked| (&asked.name, asked.topic_id)));
        let read = |asked: &DeleteTopicState| {
            let topic = read_reference(asked)?;
            repeats.check((&asked.name, asked.topic_id), &topic)?;
            Ok(Request::DeleteTopic(topic))
        };
        let items = topics.iter().map(read).collect();
        let decisions =
            self.dispatcher.dispatch(header, items, request_timeout(request.timeout_ms)).await;
        let responses = topics.into_iter().zip(decisions).map(write_deleted).collect();
        DeleteTopicsResponse { responses, ..Default::default() }
    }

    pub(super) async fn grow_topics(
        &self,
        header: &RequestHeader,
        request: CreatePartitionsRequest,
    ) -> CreatePartitionsResponse {
        let repeats = Repeats::among(request.topics.iter().map(|asked| &asked.name));
        let mut left = MAX_PARTITIONS_ASKED;
        let read = |asked: &CreatePartitionsTopic| {
            let topic = items::existing_name(&asked.name)?;
            repeats.check(&asked.name, format_args!("topic `{topic}`"))?;
            take_partitions(&mut left, &topic, asked.count)?;
            let assignments = asked.assignments.as_ref().map(|lists| {
                lists.iter().map(|list| items::replicas(&topic, &list.broker_ids)).collect()
            });
            Ok(Request::AddPartitions {
                assignments: assignments.transpose()?,
                topic,
                total: asked.count,
                validate_only: request.validate_only,
            })
        };
        let items = request.topics.iter().map(read).collect();
        let decisions =
            self.dispatcher.dispatch(header, items, request_timeout(request.timeout_ms)).await;
        let results = request.topics.into_iter().zip(decisions).map(|(asked, decision)| {
            let (error_code, error_message) = status(&decision);
            let name = asked.name;
            CreatePartitionsTopicResult { name, error_code, error_message, ..Default::default() }
        });
        CreatePartitionsResponse { results: results.collect(), ..Default::default() }
    }
}

fn take_partitions(left: &mut usize, topic: &TopicName, count: i32) -> Result<(), Refusal> {
    *left = left.checked_sub(count.try_into().unwrap_or(0)).ok_or_else(|| {
        let message = format_args!(
            "topic `{topic}` cannot have {count} partitions, as one request may ask for \
             {MAX_PARTITIONS_ASKED} in all; ask for fewer"
        );
        Refusal::new(ErrorCode::POLICY_VIOLATION, message)
    })?;
    Ok(())
}

fn read_layout(topic: &TopicName, asked: &CreatableTopic) -> Result<Layout, Refusal> {
    let partitions = Some(asked.num_partitions).filter(|&count| count != -1);
    let replication_factor = Some(asked.replication_factor).filter(|&factor| factor != -1);
    if asked.assignments.is_empty() {
        return Ok(Layout::Spread { partitions, replication_factor });
    }
    if partitions.is_some() || replication_factor.is_some() {
        return Err(Refusal::invalid_request(format_args!(
            "topic `{topic}` has both counts and replica lists; give one or the other"
        )));
    }
    let mut lists: Vec<_> = asked.assignments.iter().collect();
    lists.sort_by_key(|list| list.partition_index);
    if lists.iter().zip(0..).any(|(list, index)| list.partition_index != index) {
        let message = format_args!(
            "the partitions of topic `{topic}` have a gap or a repeat; number them from 0 up"
        );
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
    }
    let lists = lists.iter().map(|list| items::replicas(topic, &list.broker_ids));
    lists.collect::<Result<_, _>>().map(Layout::Explicit)
}

fn read_setting(setting: &CreatableTopicConfig) -> Result<(String, String), Refusal> {
    let Some(value) = setting.value.clone() else {
        let message = format_args!("`{}` has no value; give one or leave it out", setting.name);
        return Err(Refusal::new(ErrorCode::INVALID_CONFIG, message));
    };
    Ok((setting.name.clone(), value))
}

fn write_created((asked, decision): (CreatableTopic, Decision)) -> CreatableTopicResult {
    let (error_code, error_message) = status(&decision);
    let result =
        CreatableTopicResult { name: asked.name, error_code, error_message, ..Default::default() };
    let Ok(Response::Created { id, partitions, replication_factor, config }) = decision else {
        return result;
    };
    let setting = |entry: ConfigEntry| CreatableTopicConfigs {
        config_source: config::source(&entry),
        name: entry.name,
        value: Some(entry.value),
        ..Default::default()
    };
    CreatableTopicResult {
        topic_id: id.map_or(Uuid::ZERO, |id| Uuid(id.0)),
        num_partitions: partitions.try_into().unwrap_or(i32::MAX),
        replication_factor: replication_factor.try_into().unwrap_or(i16::MAX),
        configs: Some(config.into_iter().map(setting).collect()),
        ..result
    }
}

fn read_reference(asked: &DeleteTopicState) -> Result<TopicRef, Refusal> {
    match (&asked.name, asked.topic_id) {
        (Some(name), Uuid::ZERO) => items::existing_name(name).map(TopicRef::Name),
        (None, Uuid(id)) if asked.topic_id != Uuid::ZERO => Ok(TopicRef::Id(TopicId(id))),
        _ => {
            Err(Refusal::invalid_request("a topic to delete needs a name or an id; give just one"))
        }
    }
}

fn write_deleted((asked, decision): (DeleteTopicState, Decision)) -> DeletableTopicResult {
    let (error_code, error_message) = status(&decision);
    let (name, topic_id) = match decision {
        Ok(Response::Deleted { topic, id }) => {
            (Some(topic.to_string()), id.map_or(asked.topic_id, |id| Uuid(id.0)))
        }
        _ => (asked.name, asked.topic_id),
    };
    DeletableTopicResult { name, topic_id, error_code, error_message, ..Default::default() }
}
