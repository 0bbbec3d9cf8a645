//! AlterPartition and ControlledShutdown, which brokers ask of the controller.

use controller_proto::{Request, Response, TopicRef};
use replica_fsm::{
    BrokerEpoch, BrokerId, IsrProposal, LeaderEpoch, Member, PartitionEpoch, PartitionIndex,
    TopicId,
};
use wire::messages::{
    AlterPartitionRequest, AlterPartitionRequestPartition, AlterPartitionResponse,
    AlterPartitionResponsePartition, AlterPartitionResponseTopic, ControlledShutdownRequest,
    ControlledShutdownResponse, RemainingPartition,
};
use wire::{ErrorCode, RequestHeader};

use super::dispatcher::{DEFAULT_TIMEOUT, Decision, mismatch};
use super::{Host, Server, items};
use crate::convert::{check_length, numbers};
use crate::refusal::Refusal;
use crate::tags;

const FIRST_WITH_TOPIC_IDS: i16 = 2;

impl<H: Host> Server<H> {
    pub(super) async fn alter_isr(
        &self,
        header: &RequestHeader,
        request: AlterPartitionRequest,
    ) -> AlterPartitionResponse {
        let sender =
            Member { id: BrokerId(request.broker_id), epoch: BrokerEpoch(request.broker_epoch) };
        let items = request.topics.iter().flat_map(|asked| {
            let topic = match header.api_version {
                FIRST_WITH_TOPIC_IDS.. => Ok(TopicRef::Id(TopicId(asked.topic_id.0))),
                _ => items::existing_name(&asked.topic_name).map(TopicRef::Name),
            };
            asked.partitions.iter().map(move |asked| {
                Ok(Request::AlterIsr {
                    sender,
                    topic: topic.clone()?,
                    partition: PartitionIndex(asked.partition_index),
                    proposal: read_proposal(asked)?,
                })
            })
        });
        let items = items.collect();
        let decisions = self.dispatcher.dispatch(header, items, DEFAULT_TIMEOUT).await;

        for error_code in [ErrorCode::NOT_CONTROLLER, ErrorCode::STALE_BROKER_EPOCH] {
            let is_shared = |it: &Decision| it.as_ref().is_err_and(|it| it.code == error_code);
            if !decisions.is_empty() && decisions.iter().all(is_shared) {
                return AlterPartitionResponse { error_code, ..Default::default() };
            }
        }
        let mut decisions = decisions.into_iter();
        let topics = request.topics.into_iter().map(|asked| AlterPartitionResponseTopic {
            topic_name: asked.topic_name,
            topic_id: asked.topic_id,
            partitions: asked.partitions.iter().zip(&mut decisions).map(write_result).collect(),
            ..Default::default()
        });
        AlterPartitionResponse { topics: topics.collect(), ..Default::default() }
    }

    pub(super) async fn shut_down(
        &self,
        header: &RequestHeader,
        ControlledShutdownRequest { broker_id, broker_epoch, tags: extras }: ControlledShutdownRequest,
    ) -> ControlledShutdownResponse {
        let request =
            Request::ControlledShutdown { broker: BrokerId(broker_id), epoch: known(broker_epoch) };
        let mut response = ControlledShutdownResponse::default();
        // Another cluster may well have a broker with this id and epoch.
        let own = self.host.metadata().cluster_id.as_ref().map(ToString::to_string);
        if !tags::CLUSTER.read_optional(&extras).is_ok_and(|named| named.is_none() || named == own)
        {
            response.error_code = ErrorCode::INCONSISTENT_CLUSTER_ID;
            return response;
        }
        match self.dispatcher.dispatch_one(header, request, DEFAULT_TIMEOUT).await {
            Ok(Response::StillLeading(partitions)) => {
                let remaining = partitions.iter().map(|it| RemainingPartition {
                    topic_name: it.topic.to_string(),
                    partition_index: it.partition.0,
                    ..Default::default()
                });
                response.remaining_partitions = remaining.collect();
            }
            Ok(_) => response.error_code = mismatch().code,
            Err(refusal) => response.error_code = refusal.code,
        }
        response
    }
}

fn known(broker_epoch: i64) -> Option<BrokerEpoch> {
    (broker_epoch != -1).then_some(BrokerEpoch(broker_epoch))
}

fn read_proposal(asked: &AlterPartitionRequestPartition) -> Result<IsrProposal, Refusal> {
    // A version has one of the two lists.
    check_length(asked.new_isr.len() + asked.new_isr_with_epochs.len())
        .map_err(Refusal::invalid_request)?;
    let bare = asked.new_isr.iter().map(|&id| (BrokerId(id), None));
    let with_epochs =
        asked.new_isr_with_epochs.iter().map(|it| (BrokerId(it.broker_id), known(it.broker_epoch)));
    Ok(IsrProposal {
        leader_epoch: LeaderEpoch(asked.leader_epoch),
        partition_epoch: PartitionEpoch(asked.partition_epoch),
        isr: bare.chain(with_epochs).collect(),
        recovering: match asked.leader_recovery_state {
            0 => false,
            1 => true,
            _ => {
                return Err(Refusal::invalid_request("the recovery state is unknown; give 0 or 1"));
            }
        },
    })
}

fn write_result(
    (asked, decision): (&AlterPartitionRequestPartition, Decision),
) -> AlterPartitionResponsePartition {
    let blank = AlterPartitionResponsePartition {
        partition_index: asked.partition_index,
        ..Default::default()
    };
    match decision {
        Ok(Response::Isr(info)) => AlterPartitionResponsePartition {
            leader_id: BrokerId::to_kafka(info.leader),
            leader_epoch: info.leader_epoch.0,
            isr: numbers(&info.isr),
            leader_recovery_state: info.recovering.into(),
            partition_epoch: info.partition_epoch.0,
            ..blank
        },
        Ok(_) => AlterPartitionResponsePartition { error_code: mismatch().code, ..blank },
        Err(refusal) => AlterPartitionResponsePartition { error_code: refusal.code, ..blank },
    }
}
