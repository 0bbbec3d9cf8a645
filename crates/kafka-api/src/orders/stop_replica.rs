//! StopReplica.

use controller_proto::{Answer, Envelope, Order, Stop};
use replica_fsm::{LeaderEpoch, TopicId, TopicName};
use wire::messages::{
    StopReplicaPartitionError, StopReplicaPartitionState, StopReplicaRequest, StopReplicaResponse,
    StopReplicaTopicState,
};
use wire::{CodecError, Tags, Uuid};

use super::answer::{self, ReplicaStatuses, WireAnswer};
use super::{OrderHeader, envelope_tags, topic_id};
use crate::convert::{Malformed, by_topic, partition, topic_partition};
use crate::{Host, tags};

pub(super) const VERSION: i16 = 4;
const NO_EPOCH: i32 = -1;
const EPOCH_DURING_DELETION: i32 = -2;

pub(super) fn request(envelope: &Envelope, stops: &[Stop]) -> StopReplicaRequest {
    let topic_states = by_topic(
        stops,
        |stop| (&stop.partition.topic, stop.topic_id),
        |first, stops| {
            let mut extras = Tags::default();
            tags::TOPIC_ID.write(&mut extras, Uuid(first.topic_id.0));
            StopReplicaTopicState {
                topic_name: first.partition.topic.to_string(),
                partition_states: stops.iter().copied().map(write_stop).collect(),
                tags: extras,
            }
        },
    );
    StopReplicaRequest {
        controller_id: envelope.controller.0,
        controller_epoch: envelope.controller_epoch.0,
        broker_epoch: envelope.broker_epoch.0,
        topic_states,
        tags: envelope_tags(envelope),
        ..Default::default()
    }
}

pub(crate) fn serve(
    host: &impl Host,
    request: &StopReplicaRequest,
) -> Result<StopReplicaResponse, CodecError> {
    let mut stops = Vec::new();
    let mut entries = Vec::new();
    for topic in &request.topic_states {
        let name = topic.topic_name.parse::<TopicName>();
        let id = topic_id(host, &topic.topic_name, tags::TOPIC_ID.read(&topic.tags)?);
        let echo = answer::echo(&topic.topic_name);
        for state in &topic.partition_states {
            let stop = name.clone().map_err(Into::into).and_then(|name| read_stop(name, id, state));
            let entry = answer::admit(stop, |stop| &stop.partition, &mut stops);
            entries.push((echo, state.partition_index, entry));
        }
    }
    let heading = OrderHeader {
        controller_id: request.controller_id,
        controller_epoch: request.controller_epoch,
        broker_epoch: request.broker_epoch,
        extras: &request.tags,
    };
    let reply = WireAnswer::from(heading.deliver(host, Order::StopReplica(stops))?);
    let results = entries.into_iter().map(|(name, partition_index, entry)| {
        let (error_code, tags) = reply.on(&entry);
        StopReplicaPartitionError { topic_name: name.to_owned(), partition_index, error_code, tags }
    });
    let partition_errors = results.collect();
    Ok(StopReplicaResponse { error_code: reply.code, partition_errors, tags: reply.extras })
}

pub(super) fn answer(response: &StopReplicaResponse) -> Result<Answer, Malformed> {
    answer::read(response.error_code, &response.tags, || {
        let mut statuses = ReplicaStatuses::new();
        for result in &response.partition_errors {
            if let Some(note) = answer::read_status(result.error_code, &result.tags)? {
                let topic = result.topic_name.parse()?;
                statuses.insert(topic_partition(topic, result.partition_index)?, note);
            }
        }
        Ok(statuses)
    })
}

fn write_stop(stop: &Stop) -> StopReplicaPartitionState {
    let unfenced = if stop.delete { EPOCH_DURING_DELETION } else { NO_EPOCH };
    let mut extras = Tags::default();
    partition::write_unclean(&mut extras, stop.last_unclean);
    if let Some(end) = stop.elected_log {
        partition::write_log_end(&mut extras, tags::ELECTED_LOG, end);
    }
    StopReplicaPartitionState {
        partition_index: stop.partition.partition.0,
        leader_epoch: stop.leader_epoch.map_or(unfenced, |epoch| epoch.0),
        delete_partition: stop.delete,
        tags: extras,
    }
}

fn read_stop(
    topic: TopicName,
    topic_id: TopicId,
    state: &StopReplicaPartitionState,
) -> Result<Stop, Malformed> {
    Ok(Stop {
        partition: topic_partition(topic, state.partition_index)?,
        topic_id,
        leader_epoch: (state.leader_epoch >= 0).then_some(LeaderEpoch(state.leader_epoch)),
        delete: state.delete_partition,
        last_unclean: partition::read_unclean(&state.tags)?,
        elected_log: partition::read_log_end(&state.tags, tags::ELECTED_LOG)?,
    })
}
