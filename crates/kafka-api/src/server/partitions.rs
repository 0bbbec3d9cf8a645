//! Moving partitions, and electing their leaders.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use controller_proto::{Request, Response};
use futures_util::future::OptionFuture;
use replica_fsm::{Assignment, ElectionType, TopicPartition};
use tokio::time;
use wire::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ElectLeadersRequest,
    ElectLeadersResponse, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
    OngoingPartitionReassignment, OngoingTopicReassignment, PartitionResult,
    ReassignablePartitionResponse, ReassignableTopicResponse, ReplicaElectionResult,
};
use wire::{ErrorCode, RequestHeader};

use super::dispatcher::{mismatch, request_timeout};
use super::{Host, Server, items};
use crate::convert::{by_topic, numbers};
use crate::refusal::{Refusal, budgeted_status, status};

/// Partition numbers by topic name. As in Kafka, naming one twice is naming it once.
type Chosen = BTreeMap<String, BTreeSet<i32>>;

impl<H: Host> Server<H> {
    pub(super) async fn reassign(
        &self,
        header: &RequestHeader,
        request: AlterPartitionReassignmentsRequest,
    ) -> AlterPartitionReassignmentsResponse {
        // As in Kafka, the last entry for a partition counts.
        let mut targets = BTreeMap::<_, BTreeMap<_, _>>::new();
        for topic in request.topics {
            let entries = topic.partitions.into_iter().map(|it| (it.partition_index, it.replicas));
            targets.entry(topic.name).or_default().extend(entries);
        }
        let items = targets.iter().flat_map(|(name, targets)| {
            let topic = items::existing_name(name);
            targets.iter().map(move |(&index, target)| {
                let topic = topic.clone()?;
                let target = target.as_ref().map(|ids| items::replicas(&topic, ids)).transpose()?;
                Ok(Request::Reassign { partition: TopicPartition::new(topic, index), target })
            })
        });
        let items = items.collect();
        let decisions =
            self.dispatcher.dispatch(header, items, request_timeout(request.timeout_ms)).await;

        // Kafka's clients look for another controller only on an error of the whole request.
        let whole = items::not_controller(&decisions).cloned().map_or(Ok(()), Err);
        let (error_code, error_message) = status(&whole);
        let mut statuses = decisions.iter().map(budgeted_status());
        let responses = targets.into_iter().map(|(name, targets)| {
            let results = targets.into_keys().zip(&mut statuses);
            let partitions = results.map(|(partition_index, (error_code, error_message))| {
                ReassignablePartitionResponse {
                    partition_index,
                    error_code,
                    error_message,
                    ..Default::default()
                }
            });
            let partitions = partitions.collect();
            ReassignableTopicResponse { name, partitions, ..Default::default() }
        });
        AlterPartitionReassignmentsResponse {
            error_code,
            error_message,
            responses: responses.collect(),
            ..Default::default()
        }
    }

    pub(super) async fn list_moves(
        &self,
        header: &RequestHeader,
        request: ListPartitionReassignmentsRequest,
    ) -> ListPartitionReassignmentsResponse {
        let timeout = request_timeout(request.timeout_ms);
        let moves =
            match self.dispatcher.dispatch_one(header, Request::ListReassignments, timeout).await {
                Ok(Response::Moves(moves)) => Ok(moves),
                Ok(_) => Err(mismatch()),
                Err(refusal) => Err(refusal),
            };
        let (error_code, error_message) = status(&moves);
        let mut moves = moves.unwrap_or_default();
        if let Some(topics) = request.topics {
            let chosen = choose(topics.into_iter().map(|it| (it.name, it.partition_indexes)));
            moves.retain(|(TopicPartition { topic, partition }, _)| {
                chosen.get(topic.as_str()).is_some_and(|indexes| indexes.contains(&partition.0))
            });
        }
        let topics = by_topic(
            &moves,
            |(partition, _)| (&partition.topic, ()),
            |(first, _), moves| OngoingTopicReassignment {
                name: first.topic.to_string(),
                partitions: moves.iter().copied().map(write_move).collect(),
                ..Default::default()
            },
        );
        ListPartitionReassignmentsResponse {
            error_code,
            error_message,
            topics,
            ..Default::default()
        }
    }

    pub(super) async fn elect(
        &self,
        header: &RequestHeader,
        request: ElectLeadersRequest,
    ) -> ElectLeadersResponse {
        let election_type = match request.election_type {
            0 => Ok(ElectionType::Preferred),
            1 => Ok(ElectionType::Unclean),
            _ => Err(Refusal::invalid_request("the election type is unknown; give 0 or 1")),
        };
        let timeout = request_timeout(request.timeout_ms);
        let refuse = |error_code| ElectLeadersResponse { error_code, ..Default::default() };
        let is_sweep = request.topic_partitions.is_none();
        let turn = OptionFuture::from(is_sweep.then(|| self.sweeps.lock()));
        let Ok(_turn) = time::timeout(timeout, turn).await else {
            return refuse(ErrorCode::REQUEST_TIMED_OUT);
        };
        let chosen = match request.topic_partitions {
            Some(topics) => choose(topics.into_iter().map(|it| (it.topic, it.partitions))),
            None => match self.every_partition(header, timeout).await {
                Ok(all) => all,
                Err(refusal) => return refuse(refusal.code),
            },
        };
        let items = chosen.iter().flat_map(|(name, indexes)| {
            let (topic, election_type) = (items::existing_name(name), &election_type);
            indexes.iter().map(move |&index| {
                let partition = TopicPartition::new(topic.clone()?, index);
                Ok(Request::Elect { partition, election_type: election_type.clone()? })
            })
        });
        let items = items.collect();
        let decisions = self.dispatcher.dispatch(header, items, timeout).await;

        let (mut decisions, mut status) = (decisions.iter(), budgeted_status());
        let is_needless = |refusal: &Refusal| refusal.code == ErrorCode::ELECTION_NOT_NEEDED;
        let results = chosen.into_iter().map(|(topic, indexes)| {
            let results = indexes.into_iter().zip(&mut decisions);
            let partition_result = results
                .filter(|(_, decision)| !(is_sweep && decision.as_ref().is_err_and(is_needless)))
                .map(|(partition_id, decision)| (partition_id, status(decision)))
                .map(|(partition_id, (error_code, error_message))| PartitionResult {
                    partition_id,
                    error_code,
                    error_message,
                    ..Default::default()
                })
                .collect();
            ReplicaElectionResult { topic, partition_result, ..Default::default() }
        });
        let replica_election_results =
            results.filter(|it| !it.partition_result.is_empty()).collect();
        ElectLeadersResponse { replica_election_results, ..Default::default() }
    }

    async fn every_partition(
        &self,
        header: &RequestHeader,
        timeout: Duration,
    ) -> Result<Chosen, Refusal> {
        match self.dispatcher.dispatch_one(header, Request::ListPartitions, timeout).await? {
            Response::Partitions(all) => Ok(choose(
                all.into_iter().map(|(at, _)| (at.topic.to_string(), vec![at.partition.0])),
            )),
            _ => Err(mismatch()),
        }
    }
}

fn choose(topics: impl Iterator<Item = (String, Vec<i32>)>) -> Chosen {
    let mut chosen = Chosen::new();
    for (name, indexes) in topics {
        chosen.entry(name).or_default().extend(indexes);
    }
    chosen
}

fn write_move((at, assignment): &(TopicPartition, Assignment)) -> OngoingPartitionReassignment {
    OngoingPartitionReassignment {
        partition_index: at.partition.0,
        replicas: numbers(assignment.replicas()),
        adding_replicas: numbers(assignment.adding()),
        removing_replicas: numbers(assignment.removing()),
        ..Default::default()
    }
}
