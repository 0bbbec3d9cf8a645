//! What a node asks of the controller. Each call is one attempt.

use std::collections::{BTreeMap, VecDeque};

use controller_proto::{AutopilotRequest, Load};
use node_core::IsrAccepted;
use replica_fsm::{
    BrokerEpoch, BrokerId, IsrProposal, LeaderEpoch, Member, PartitionEpoch, PartitionIndex,
    TopicId, TopicPartition,
};
use wire::messages::{
    AlterPartitionRequest, AlterPartitionRequestPartition, AlterPartitionRequestTopic,
    AlterPartitionResponsePartition, BrokerState, ControlledShutdownRequest, ManageRequest,
    RemainingPartition,
};
use wire::{ClientError, Connection, ConnectionError, ErrorCode, Uuid};
use znodes::ClusterId;

use crate::convert::{Malformed, broker_ids, by_topic, manage, topic_partition};
use crate::tags;

const ALTER_PARTITION_VERSION: i16 = 3;
const CONTROLLED_SHUTDOWN_VERSION: i16 = 3;
const REPORT_TIMEOUT_MS: i32 = 10_000;

/// Why a call to the controller gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// No answer came.
    #[error(transparent)]
    Unanswered(#[from] ClientError),
    /// The node refused the whole request.
    #[error(
        "the node refused with {0}; ask the present controller, under the present registration"
    )]
    Refused(ErrorCode),
    /// The answer makes no sense. The request may have been carried out.
    #[error("the answer is garbled: {0}; check that the address is a node's")]
    Garbled(String),
}

/// Proposes new ISRs, and gives a result for each proposal, in order.
///
/// A refusal of the whole request is every proposal's error. A proposal may have been stored
/// despite a [`CallError`], `NOT_CONTROLLER`, `REQUEST_TIMED_OUT` or `UNKNOWN_SERVER_ERROR`.
pub async fn alter_isr(
    connection: &mut Connection,
    sender: Member,
    proposals: &[(TopicId, PartitionIndex, IsrProposal)],
) -> Result<Vec<Result<IsrAccepted, ErrorCode>>, CallError> {
    let topics = by_topic(
        proposals,
        |&(id, ..)| (id, ()),
        |(id, ..), all| AlterPartitionRequestTopic {
            topic_id: Uuid(id.0),
            partitions: all.iter().map(|(_, index, asked)| write_proposal(*index, asked)).collect(),
            ..Default::default()
        },
    );
    let request = AlterPartitionRequest {
        broker_id: sender.id.0,
        broker_epoch: sender.epoch.0,
        topics,
        ..Default::default()
    };
    let response = connection.call(&request, ALTER_PARTITION_VERSION).await?;
    if response.error_code.is_error() {
        return Ok(vec![Err(response.error_code); proposals.len()]);
    }

    let mut results = BTreeMap::<_, VecDeque<_>>::new();
    for topic in &response.topics {
        for result in &topic.partitions {
            let key = (TopicId(topic.topic_id.0), PartitionIndex(result.partition_index));
            results.entry(key).or_default().push_back(read_result(result));
        }
    }
    let result_of = |&(id, index, _): &(_, _, _)| {
        let result = results.get_mut(&(id, index)).and_then(VecDeque::pop_front);
        result
            .ok_or_else(|| CallError::Garbled(format!("it omits partition {index} of topic {id}")))
    };
    proposals.iter().map(result_of).collect()
}

/// Asks for leadership to be moved off `broker`, and gives the partitions that it still leads.
///
/// As in Kafka, a node that is not the controller refuses with `STALE_CONTROLLER_EPOCH`. One of
/// another `cluster` refuses with `INCONSISTENT_CLUSTER_ID`.
pub async fn controlled_shutdown(
    connection: &mut Connection,
    cluster: Option<&ClusterId>,
    broker: Member,
) -> Result<Vec<TopicPartition>, CallError> {
    let mut request = ControlledShutdownRequest {
        broker_id: broker.id.0,
        broker_epoch: broker.epoch.0,
        ..Default::default()
    };
    tags::CLUSTER.write_optional(&mut request.tags, cluster.map(ToString::to_string));
    let response = connection.call(&request, CONTROLLED_SHUTDOWN_VERSION).await?;
    if response.error_code.is_error() {
        return Err(CallError::Refused(response.error_code));
    }
    let read =
        |it: &RemainingPartition| topic_partition(it.topic_name.parse()?, it.partition_index);
    let remaining: Result<_, Malformed> = response.remaining_partitions.iter().map(read).collect();
    remaining.map_err(|flaw| CallError::Garbled(flaw.to_string()))
}

/// Tells the controller what partitions weigh, in as many requests as that takes.
///
/// A controller of a release that takes no reports is sent none, as it would close the connection and
/// log that. The call is then refused with `UNSUPPORTED_VERSION`.
pub async fn report_loads(connection: &mut Connection, loads: &[Load]) -> Result<(), CallError> {
    let version = match connection.best_version::<ManageRequest>().await {
        Err(ClientError { failure: ConnectionError::NoCommonVersion(_), .. }) => {
            return Err(CallError::Refused(ErrorCode::UNSUPPORTED_VERSION));
        }
        version => version?,
    };
    for some in loads.chunks(Load::PER_REQUEST) {
        let request = manage::write(&AutopilotRequest::ReportLoads(some.to_vec()))
            .map_err(|refusal| CallError::Refused(refusal.code))?;
        let request = ManageRequest { timeout_ms: REPORT_TIMEOUT_MS, ..request };
        let response = connection.call(&request, version).await?;
        if response.error_code.is_error() {
            return Err(CallError::Refused(response.error_code));
        }
    }
    Ok(())
}

fn write_proposal(index: PartitionIndex, proposal: &IsrProposal) -> AlterPartitionRequestPartition {
    let member = |&(id, epoch): &(BrokerId, Option<BrokerEpoch>)| BrokerState {
        broker_id: id.0,
        broker_epoch: epoch.map_or(-1, |epoch| epoch.0),
        ..Default::default()
    };
    AlterPartitionRequestPartition {
        partition_index: index.0,
        leader_epoch: proposal.leader_epoch.0,
        new_isr_with_epochs: proposal.isr.iter().map(member).collect(),
        leader_recovery_state: proposal.recovering.into(),
        partition_epoch: proposal.partition_epoch.0,
        ..Default::default()
    }
}

fn read_result(result: &AlterPartitionResponsePartition) -> Result<IsrAccepted, ErrorCode> {
    if result.error_code.is_error() {
        return Err(result.error_code);
    }
    Ok(IsrAccepted {
        leader_epoch: LeaderEpoch(result.leader_epoch),
        partition_epoch: PartitionEpoch(result.partition_epoch),
        isr: broker_ids(&result.isr),
        recovering: result.leader_recovery_state != 0,
    })
}
