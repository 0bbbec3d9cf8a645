//! LeaderAndIsr.

use std::collections::BTreeMap;

use controller_proto::{Answer, Envelope, Order, PartitionInfo, Role};
use replica_fsm::{BrokerId, TopicId, TopicName, TopicPartition};
use wire::messages::{
    LeaderAndIsrPartitionError, LeaderAndIsrPartitionState, LeaderAndIsrRequest,
    LeaderAndIsrResponse, LeaderAndIsrTopicError, LeaderAndIsrTopicState,
};
use wire::{CodecError, ErrorCode, Uuid};

use super::answer::{self, ReplicaStatuses, WireAnswer};
use super::packed::{self, Dialect};
use super::{OrderHeader, envelope_tags, topic_id};
use crate::convert::{Malformed, assignment, by_topic, numbers, partition, topic_partition};
use crate::{Host, tags};

pub(super) const VERSION: i16 = 7;
/// From here on, results are grouped by topic id.
const FIRST_WITH_IDS: i16 = 5;

pub(super) fn request(
    envelope: &Envelope,
    roles: &[Role],
    dialect: Dialect,
) -> LeaderAndIsrRequest {
    let topic = |first: &Role, partition_states| LeaderAndIsrTopicState {
        topic_name: first.info.partition.topic.to_string(),
        topic_id: Uuid(first.info.topic_id.0),
        partition_states,
        ..Default::default()
    };
    let pack = |run: &[Role]| {
        let mut state = topic(&run[0], vec![write_role(&run[0])]);
        let rows = run[1..].iter().map(|role| (&role.info, flags(role)));
        tags::PACKED.write(&mut state.tags, packed::write(rows));
        state
    };
    let topic_states = match dialect {
        Dialect::Kafka => by_topic(
            roles,
            |role| (&role.info.partition.topic, role.info.topic_id),
            |first, roles| topic(first, roles.iter().copied().map(write_role).collect()),
        ),
        Dialect::Packed => {
            roles.chunk_by(|a, b| packed::can_follow(&a.info, &b.info)).map(pack).collect()
        }
    };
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
    let (mut entries, mut packed_partitions) = (Vec::new(), Vec::new());
    for topic in &request.topic_states {
        let name = topic.topic_name.parse::<TopicName>();
        let id = topic_id(host, &topic.topic_name, topic.topic_id);
        for state in &topic.partition_states {
            let role = name.clone().map_err(Into::into).and_then(|name| read_role(name, id, state));
            entries.push(answer::admit(role, |role| &role.info.partition, &mut roles));
        }
        let (rows, mut partitions) = (tags::PACKED.read(&topic.tags)?, Vec::new());
        if !rows.is_empty() {
            let has_first =
                !topic.partition_states.is_empty() && entries.last().is_some_and(Result::is_ok);
            let first = roles.last().filter(|_| has_first).map(|role| role.info.clone());
            let unpacked = first.ok_or(Malformed::Range("a packed partition")).and_then(|first| {
                packed::read(&first, &rows, |info, flags| {
                    partitions.push(info.partition.partition);
                    roles.push(with_flags(info, flags));
                })
            });
            // Rows have no results of their own, so one that is malformed refuses the whole.
            if let Err(flaw) = unpacked {
                let reply = WireAnswer::failed(ErrorCode::INVALID_REQUEST, flaw.to_string());
                let (error_code, tags) = (reply.code, reply.extras);
                return Ok(LeaderAndIsrResponse { error_code, tags, ..Default::default() });
            }
        }
        packed_partitions.push((name.ok(), partitions));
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
    for (topic, (name, packed)) in request.topic_states.iter().zip(packed_partitions) {
        let listed = topic.partition_states.iter().zip(&mut entries);
        let listed = listed.map(|(state, entry)| (state.partition_index, reply.on(entry)));
        let packed =
            packed.into_iter().filter_map(|it| Some(TopicPartition::new(name.clone()?, it)));
        let noted =
            packed.filter(|it| reply.has_note(it)).map(|it| (it.partition.0, reply.on(&Ok(it))));
        let results = listed.chain(noted).map(|(partition_index, (error_code, tags))| {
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
        let firsts =
            roles.chunk_by(|a, b| a.info.topic_id == b.info.topic_id).map(|run| &run[0].info);
        let names: BTreeMap<_, _> = firsts.map(|it| (it.topic_id, &it.partition.topic)).collect();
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

fn flags(role: &Role) -> u8 {
    u8::from(role.is_new) | u8::from(role.report_log) << 1 | u8::from(role.expects_records) << 2
}

fn with_flags(info: PartitionInfo, flags: u8) -> Role {
    let [is_new, report_log, expects_records] = [1, 2, 4].map(|bit| flags & bit != 0);
    Role { info, is_new, report_log, expects_records }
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
