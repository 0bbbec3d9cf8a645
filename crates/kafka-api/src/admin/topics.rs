//! Creating, deleting and growing topics.
//!
//! None of these can be repeated blindly. So each looks at the topic first, and can later tell the
//! effect of its own lost try from what was there before.

use node_core::TopicMetadata;
use replica_fsm::{BrokerId, TopicId, TopicName};
use wire::messages::{
    CreatePartitionsAssignment, CreatePartitionsRequest, CreatePartitionsResponse,
    CreatePartitionsTopic, CreateTopicsRequest, CreateTopicsResponse, DeleteTopicState,
    DeleteTopicsRequest, DeleteTopicsResponse,
};
use wire::{ErrorCode, Uuid};

use super::call::{AdminCall, Attempt, only_result};
use super::new_topic::replica_lists;
use super::{Admin, AdminError, CreatedTopic, NewTopic};
use crate::convert::numbers;
use crate::refusal::check;

impl Admin {
    /// Creates a topic, and waits until every partition that can have a leader has one.
    ///
    /// If a try is lost, and the next finds a topic that is new and laid out as asked, that counts
    /// as done. Its partitions may then still be waiting for their leaders.
    pub async fn create_topic(&self, topic: NewTopic) -> Result<CreatedTopic, AdminError> {
        let name: TopicName = topic.name.parse()?;
        let mut call = AdminCall::new(self);
        let could_be_ours = !topic.validate_only && call.topic(&name).await?.is_none();
        let build = |Attempt { timeout_ms, .. }| CreateTopicsRequest {
            topics: vec![topic.to_wire()],
            timeout_ms,
            validate_only: topic.validate_only,
            ..Default::default()
        };
        let read = |response: CreateTopicsResponse| {
            let result = only_result(response.topics)?;
            check(result.error_code, result.error_message)?;
            Ok(CreatedTopic {
                id: (result.topic_id != Uuid::ZERO).then_some(TopicId(result.topic_id.0)),
                partitions: result.num_partitions.try_into().unwrap_or_default(),
                replication_factor: result.replication_factor.try_into().unwrap_or_default(),
            })
        };
        match call.ask(build, read).await {
            Err(error)
                if could_be_ours
                    && error.may_be_from_earlier_try(ErrorCode::TOPIC_ALREADY_EXISTS) =>
            {
                let found = call.confirm(&name, |found| topic.describes(found)).await?;
                found.map(|found| CreatedTopic::of(&found)).ok_or(error)
            }
            result => result,
        }
    }

    /// Deletes a topic, and waits until it is gone, or waits only for dead brokers.
    ///
    /// A retry names the topic by its id, so it spares a new topic of the same name.
    pub async fn delete_topic(&self, topic: &str) -> Result<(), AdminError> {
        let name: TopicName = topic.parse()?;
        let mut call = AdminCall::new(self);
        let id = call.topic(&name).await?.map(|found| Uuid(found.id.0));
        let build = |Attempt { timeout_ms, in_doubt }| {
            let topic = match id.filter(|_| in_doubt) {
                Some(topic_id) => DeleteTopicState { topic_id, ..Default::default() },
                None => DeleteTopicState { name: Some(name.to_string()), ..Default::default() },
            };
            DeleteTopicsRequest { topics: vec![topic], timeout_ms, ..Default::default() }
        };
        let read = |response: DeleteTopicsResponse| {
            only_result(response.responses).and_then(|it| check(it.error_code, it.error_message))
        };
        match call.ask(build, read).await {
            Err(error) if error.may_be_from_earlier_try(ErrorCode::UNKNOWN_TOPIC_ID) => Ok(()),
            result => result,
        }
    }

    /// Grows a topic to `total` partitions, which the controller places.
    pub async fn add_partitions(&self, topic: &str, total: i32) -> Result<(), AdminError> {
        self.grow(topic.parse()?, total, None).await
    }

    /// Grows a topic to `total` partitions, with these replicas for each new one.
    pub async fn add_partitions_on(
        &self,
        topic: &str,
        total: i32,
        replicas: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<BrokerId>>>,
    ) -> Result<(), AdminError> {
        self.grow(topic.parse()?, total, Some(replica_lists(replicas))).await
    }

    async fn grow(
        &self,
        name: TopicName,
        total: i32,
        lists: Option<Vec<Vec<i32>>>,
    ) -> Result<(), AdminError> {
        let mut call = AdminCall::new(self);
        let before = call.topic(&name).await?;
        let build = |Attempt { timeout_ms, .. }| {
            let list = |broker_ids| CreatePartitionsAssignment { broker_ids, ..Default::default() };
            let topic = CreatePartitionsTopic {
                name: name.to_string(),
                count: total,
                assignments: lists.clone().map(|lists| lists.into_iter().map(list).collect()),
                ..Default::default()
            };
            CreatePartitionsRequest { topics: vec![topic], timeout_ms, ..Default::default() }
        };
        let read = |response: CreatePartitionsResponse| {
            only_result(response.results).and_then(|it| check(it.error_code, it.error_message))
        };
        let result = call.ask(build, read).await;
        let total = usize::try_from(total).unwrap_or_default();
        match (result, before.filter(|before| before.partitions.len() < total)) {
            (Err(error), Some(before))
                if error.may_be_from_earlier_try(ErrorCode::INVALID_PARTITIONS) =>
            {
                let has_grown = |now: &TopicMetadata| {
                    let added = now.partitions.iter().skip(before.partitions.len());
                    let added = added.map(|info| numbers(info.assignment.replicas()));
                    (now.id, now.partitions.len()) == (before.id, total)
                        && lists.as_ref().is_none_or(|lists| added.eq(lists.iter().cloned()))
                };
                call.confirm(&name, has_grown).await?.map(drop).ok_or(error)
            }
            (result, _) => result,
        }
    }
}
