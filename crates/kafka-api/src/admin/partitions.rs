//! Moving partitions and electing their leaders, many at a time.

use std::collections::{BTreeMap, BTreeSet};

use node_core::TopicMetadata;
use replica_fsm::{Assignment, ElectionType, TopicName, TopicPartition};
use wire::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ElectLeadersRequest,
    ElectLeadersResponse, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
    ReassignablePartition, ReassignableTopic, TopicPartitions,
};
use wire::{ErrorCode, MAX_REQUEST_ITEMS, Request};

use super::call::{AdminCall, Attempt, garbled, is_retriable};
use super::{Admin, AdminError};
use crate::convert::{assignment, by_topic, numbers};
use crate::refusal::{Refusal, check};
use crate::tags;

/// How a call ended for each partition.
pub type PartitionResults = BTreeMap<TopicPartition, Result<(), AdminError>>;

type Partitions = BTreeSet<TopicPartition>;
pub(super) type Moves = BTreeMap<TopicPartition, Assignment>;
/// One response's results, unless it refuses the whole request.
type Round = Result<Vec<(TopicPartition, Result<(), Refusal>)>, Refusal>;

impl Admin {
    /// Starts or redirects moves, and waits until they are stored, not until they end.
    ///
    /// Of several targets for one partition, the last counts.
    pub async fn reassign(
        &self,
        targets: impl IntoIterator<Item = (TopicPartition, Assignment)>,
    ) -> Result<PartitionResults, AdminError> {
        let targets: Moves = targets.into_iter().collect();
        let build = |left: &Partitions, attempt| write_moves(left, &targets, attempt);
        let longest = targets.values().map(|target| target.replicas().len()).max().unwrap_or(0);
        let partitions = targets.keys().cloned().collect();
        batch(&mut AdminCall::new(self), partitions, longest, build, read_moves).await
    }

    /// Cancels moves, so that each partition keeps the replicas that it had before.
    pub async fn cancel_reassignments(
        &self,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Result<PartitionResults, AdminError> {
        let partitions = partitions.into_iter().collect();
        let mut call = AdminCall::new(self);
        let before = list_moves(&mut call).await?;
        let build = |left: &Partitions, attempt| write_moves(left, &Moves::new(), attempt);
        let mut results = batch(&mut call, partitions, 0, build, read_moves).await?;
        confirm_cancelled(&mut call, &before, &mut results).await;
        Ok(results)
    }

    /// Every move under way.
    pub async fn list_reassignments(
        &self,
    ) -> Result<BTreeMap<TopicPartition, Assignment>, AdminError> {
        list_moves(&mut AdminCall::new(self)).await
    }

    /// Holds elections. A partition that already has the right leader gives `ELECTION_NOT_NEEDED`.
    pub async fn elect(
        &self,
        election_type: ElectionType,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Result<PartitionResults, AdminError> {
        let partitions = partitions.into_iter().collect();
        let build =
            |left: &Partitions, attempt| write_elections(election_type, Some(left), attempt);
        batch(&mut AdminCall::new(self), partitions, 0, build, read_elections).await
    }

    /// Holds an election wherever one is needed, and gives the results of those.
    ///
    /// An election that a lost try won is no longer needed, and so is not listed.
    pub async fn elect_all(
        &self,
        election_type: ElectionType,
    ) -> Result<PartitionResults, AdminError> {
        // No partition is known to be left until a response has listed them.
        let build = |left: &Partitions, attempt| {
            write_elections(election_type, Some(left).filter(|left| !left.is_empty()), attempt)
        };
        let mut results =
            batch(&mut AdminCall::new(self), Partitions::new(), 0, build, read_elections).await?;
        let is_needless = |error: &AdminError| error.code() == ErrorCode::ELECTION_NOT_NEEDED;
        results.retain(|_, result| !result.as_ref().is_err_and(is_needless));
        Ok(results)
    }
}

/// Asks for as many partitions at a time as fit into a request with `replicas` for each, and again
/// for those that are left. It fails as a whole only if none has a result.
async fn batch<R: Request>(
    call: &mut AdminCall<'_>,
    mut left: Partitions,
    replicas: usize,
    build: impl Fn(&Partitions, Attempt) -> R,
    read: impl Fn(R::Response) -> Round,
) -> Result<PartitionResults, AdminError> {
    let mut results = PartitionResults::new();
    // Each partition may be the only one of its topic.
    let at_once = MAX_REQUEST_ITEMS / (2 + replicas);
    let error = loop {
        let asked: Partitions = left.iter().take(at_once).cloned().collect();
        let round = match call.ask(|attempt| build(&asked, attempt), &read).await {
            Ok(round) => round,
            Err(error) => break error,
        };
        let mut retriable = None;
        for (partition, result) in round {
            match result {
                Err(refusal) if is_retriable(&refusal) => {
                    left.insert(partition);
                    retriable = Some(refusal);
                }
                result => {
                    left.remove(&partition);
                    results.insert(partition, result.map_err(|refusal| call.refused(refusal)));
                }
            }
        }
        if left.is_empty() {
            return Ok(results);
        }
        let omission = || (!asked.is_disjoint(&left)).then(|| garbled("it leaves out a partition"));
        if let Some(retriable) = retriable.or_else(omission)
            && let Err(error) = call.retry_after(retriable).await
        {
            break error;
        }
    };
    if results.is_empty() {
        return Err(error);
    }
    results.extend(left.into_iter().map(|partition| (partition, Err(error.clone()))));
    Ok(results)
}

/// A retry finds no move both if a lost try cancelled it and if it ended. The replicas tell which.
async fn confirm_cancelled(
    call: &mut AdminCall<'_>,
    before: &Moves,
    results: &mut PartitionResults,
) {
    let mut doubtful = BTreeMap::<TopicName, Vec<_>>::new();
    for (at, result) in results {
        let code = ErrorCode::NO_REASSIGNMENT_IN_PROGRESS;
        if result.as_ref().is_err_and(|error| error.may_be_from_earlier_try(code))
            && let Some(moving) = before.get(at)
        {
            doubtful.entry(at.topic.clone()).or_default().push((at, moving.origin(), result));
        }
    }
    for (name, entries) in doubtful {
        let is_at_rest = |topic: &TopicMetadata| {
            let mut infos = entries.iter().filter_map(|(at, ..)| topic.partition(at.partition));
            infos.all(|info| !info.assignment.is_moving())
        };
        // Without an answer the errors stand, and they say that the outcome is unknown.
        let Ok(Some(topic)) = call.confirm(&name, is_at_rest).await else { continue };
        for (at, origin, result) in entries {
            if topic.partition(at.partition).is_some_and(|info| info.assignment == origin) {
                *result = Ok(());
            }
        }
    }
}

async fn list_moves(call: &mut AdminCall<'_>) -> Result<Moves, AdminError> {
    let build = |Attempt { timeout_ms, .. }| ListPartitionReassignmentsRequest {
        timeout_ms,
        topics: None,
        ..Default::default()
    };
    call.ask(build, read_listed_moves).await
}

pub(super) fn read_listed_moves(
    response: ListPartitionReassignmentsResponse,
) -> Result<Moves, Refusal> {
    check(response.error_code, response.error_message)?;
    let mut moves = Moves::new();
    for topic in response.topics {
        let name: TopicName = topic.name.parse().map_err(garbled)?;
        for it in topic.partitions {
            let moving = assignment(&it.replicas, &it.adding_replicas, &it.removing_replicas);
            let partition = TopicPartition::new(name.clone(), it.partition_index);
            moves.insert(partition, moving.map_err(garbled)?);
        }
    }
    Ok(moves)
}

/// Cancels the move of a partition that has no target.
fn write_moves(
    partitions: &Partitions,
    targets: &Moves,
    Attempt { timeout_ms, .. }: Attempt,
) -> AlterPartitionReassignmentsRequest {
    let entry = |at: &TopicPartition| ReassignablePartition {
        partition_index: at.partition.0,
        replicas: targets.get(at).map(|target| numbers(target.replicas())),
        ..Default::default()
    };
    let topics = by_topic(
        partitions,
        |at| (&at.topic, ()),
        |first, all| ReassignableTopic {
            name: first.topic.to_string(),
            partitions: all.iter().copied().map(entry).collect(),
            ..Default::default()
        },
    );
    AlterPartitionReassignmentsRequest { timeout_ms, topics, ..Default::default() }
}

fn read_moves(response: AlterPartitionReassignmentsResponse) -> Round {
    check(response.error_code, response.error_message)?;
    let mut round = Vec::new();
    for topic in response.responses {
        let name: TopicName = topic.name.parse().map_err(garbled)?;
        round.extend(topic.partitions.into_iter().map(|it| {
            let partition = TopicPartition::new(name.clone(), it.partition_index);
            (partition, check(it.error_code, it.error_message))
        }));
    }
    Ok(round)
}

fn write_elections(
    election_type: ElectionType,
    partitions: Option<&Partitions>,
    Attempt { timeout_ms, .. }: Attempt,
) -> ElectLeadersRequest {
    let topic_partitions = partitions.map(|partitions| {
        by_topic(
            partitions,
            |at| (&at.topic, ()),
            |first, all| TopicPartitions {
                topic: first.topic.to_string(),
                partitions: all.iter().map(|at| at.partition.0).collect(),
                ..Default::default()
            },
        )
    });
    let election_type = match election_type {
        ElectionType::Preferred => 0,
        ElectionType::Unclean => 1,
    };
    ElectLeadersRequest { election_type, topic_partitions, timeout_ms, ..Default::default() }
}

fn read_elections(response: ElectLeadersResponse) -> Round {
    check(response.error_code, tags::REASON.read_optional(&response.tags).map_err(garbled)?)?;
    let mut round = Vec::new();
    for topic in response.replica_election_results {
        let name: TopicName = topic.topic.parse().map_err(garbled)?;
        round.extend(topic.partition_result.into_iter().map(|it| {
            let partition = TopicPartition::new(name.clone(), it.partition_id);
            (partition, check(it.error_code, it.error_message))
        }));
    }
    Ok(round)
}
