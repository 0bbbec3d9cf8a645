//! LeaderAndIsr.

use std::collections::BTreeMap;

use controller_proto::{Answer, Envelope, Order, Role};
use replica_fsm::{BrokerId, TopicId, TopicName};
use wire::messages::{
    LeaderAndIsrPartitionError, LeaderAndIsrPartitionState, LeaderAndIsrRequest,
    LeaderAndIsrResponse, LeaderAndIsrTopicError, LeaderAndIsrTopicState,
};
use wire::{CodecError, Uuid};

use super::answer::{self, ReplicaStatuses, WireAnswer};
use super::{OrderHeader, envelope_tags, topic_id};
use crate::convert::{Malformed, assignment, by_topic, numbers, partition, topic_partition};
use crate::{Host, tags};

pub(super) const VERSION: i16 = 7;
/// From here on, results are grouped by topic id.
const FIRST_WITH_IDS: i16 = 5;

pub(super) fn request(envelope: &Envelope, roles: &[Role]) -> LeaderAndIsrRequest {
    let topic_states = by_topic(
        roles,
        |role| (&role.info.partition.topic, role.info.topic_id),
        |first, roles| LeaderAndIsrTopicState {
            topic_name: first.info.partition.topic.to_string(),
            topic_id: Uuid(first.info.topic_id.0),
            partition_states: roles.iter().copied().map(write_role).collect(),
            ..Default::default()
        },
    );
    LeaderAndIsrRequest {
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
    request: &LeaderAndIsrRequest,
    version: i16,
) -> Result<LeaderAndIsrResponse, CodecError> {
    let mut roles = Vec::new();
    let mut entries = Vec::new();
    for topic in &request.topic_states {
        let name = topic.topic_name.parse::<TopicName>();
        let id = topic_id(host, &topic.topic_name, topic.topic_id);
        for state in &topic.partition_states {
            let role = name.clone().map_err(Into::into).and_then(|name| read_role(name, id, state));
            entries.push(answer::admit(role, |role| &role.info.partition, &mut roles));
        }
    }
    let heading = OrderHeader {
        controller_id: request.controller_id,
        controller_epoch: request.controller_epoch,
        broker_epoch: request.broker_epoch,
        extras: &request.tags,
    };
    let reply = WireAnswer::from(heading.deliver(host, Order::LeaderAndIsr(roles))?);

    let mut response = LeaderAndIsrResponse { error_code: reply.code, ..Default::default() };
    let mut entries = entries.iter();
    for topic in &request.topic_states {
        let results = topic.partition_states.iter().zip(&mut entries).map(|(state, entry)| {
            let (error_code, tags) = reply.on(entry);
            let partition_index = state.partition_index;
            LeaderAndIsrPartitionError { partition_index, error_code, tags, ..Default::default() }
        });
        if version >= FIRST_WITH_IDS {
            response.topics.push(LeaderAndIsrTopicError {
                topic_id: topic.topic_id,
                partition_errors: results.collect(),
                ..Default::default()
            });
        } else {
            let name = answer::echo(&topic.topic_name);
            response.partition_errors.extend(results.map(|result| LeaderAndIsrPartitionError {
                topic_name: name.to_owned(),
                ..result
            }));
        }
    }
    Ok(LeaderAndIsrResponse { tags: reply.extras, ..response })
}

pub(super) fn answer(roles: &[Role], response: &LeaderAndIsrResponse) -> Result<Answer, Malformed> {
    answer::read(response.error_code, &response.tags, || {
        let names: BTreeMap<_, _> =
            roles.iter().map(|role| (role.info.topic_id, &role.info.partition.topic)).collect();
        let mut statuses = ReplicaStatuses::new();
        for topic in &response.topics {
            let Some(&name) = names.get(&TopicId(topic.topic_id.0)) else { continue };
            for result in &topic.partition_errors {
                if let Some(note) = answer::read_status(result.error_code, &result.tags)? {
                    statuses.insert(topic_partition(name.clone(), result.partition_index)?, note);
                }
            }
        }
        Ok(statuses)
    })
}

fn write_role(
    Role { info, is_new, report_log, expects_records }: &Role,
) -> LeaderAndIsrPartitionState {
    let mut extras = partition::extras(info);
    tags::REPORT_LOG.write(&mut extras, *report_log);
    tags::EXPECTS_RECORDS.write(&mut extras, *expects_records);
    LeaderAndIsrPartitionState {
        partition_index: info.partition.partition.0,
        controller_epoch: info.controller_epoch.0,
        leader: BrokerId::to_kafka(info.leader),
        leader_epoch: info.leader_epoch.0,
        isr: numbers(&info.isr),
        partition_epoch: info.partition_epoch.0,
        replicas: numbers(info.assignment.replicas()),
        adding_replicas: numbers(info.assignment.adding()),
        removing_replicas: numbers(info.assignment.removing()),
        is_new: *is_new,
        leader_recovery_state: info.recovering.into(),
        tags: extras,
    }
}

fn read_role(
    topic: TopicName,
    topic_id: TopicId,
    state: &LeaderAndIsrPartitionState,
) -> Result<Role, Malformed> {
    let common = partition::State {
        partition: topic_partition(topic, state.partition_index)?,
        topic_id,
        controller_epoch: state.controller_epoch,
        leader: state.leader,
        leader_epoch: state.leader_epoch,
        partition_epoch: state.partition_epoch,
        isr: &state.isr,
        extras: &state.tags,
    };
    let assignment = assignment(&state.replicas, &state.adding_replicas, &state.removing_replicas)?;
    Ok(Role {
        info: common.read(assignment, state.leader_recovery_state != 0)?,
        is_new: state.is_new,
        report_log: tags::REPORT_LOG.read(&state.tags)?,
        expects_records: tags::EXPECTS_RECORDS.read(&state.tags)?,
    })
}
