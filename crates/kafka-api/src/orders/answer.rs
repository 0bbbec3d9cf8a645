//! An [`Answer`] on the wire: one code for the order, and one for each replica.

use std::collections::BTreeMap;

use controller_proto::{Answer, Digest, OrderRefusal, ReplicaStatus, StepDown};
use replica_fsm::{LeaderEpoch, LogReport, Offset, TopicId, TopicName, TopicPartition};
use tracing::warn;
use wire::{ErrorCode, Tags, Uuid};

use crate::convert::partition::{read_log_end, write_log_end};
use crate::convert::{Malformed, topic_partition};
use crate::tags;

/// One for each replica, though an order may name a replica twice.
pub(super) type ReplicaStatuses = BTreeMap<TopicPartition, ReplicaStatus>;

/// An answer, ready to be written.
#[derive(Default)]
pub(super) struct WireAnswer {
    pub(super) code: ErrorCode,
    pub(super) extras: Tags,
    statuses: ReplicaStatuses,
}

impl WireAnswer {
    pub(super) fn failed(code: ErrorCode, reason: String) -> Self {
        let mut reply = Self { code, ..Self::default() };
        tags::REASON.write(&mut reply.extras, reason);
        reply
    }

    /// Whether there is anything to say about this replica.
    pub(super) fn has_note(&self, partition: &TopicPartition) -> bool {
        self.statuses.contains_key(partition)
    }

    /// The result for one entry of the order, or for one that was left out as malformed.
    pub(super) fn on(&self, entry: &Result<TopicPartition, ErrorCode>) -> (ErrorCode, Tags) {
        let mut extras = Tags::default();
        let code = match entry.as_ref().map(|partition| self.statuses.get(partition)) {
            Err(&code) => code,
            Ok(None) => self.code,
            Ok(Some(ReplicaStatus::Failed)) => ErrorCode::KAFKA_STORAGE_ERROR,
            Ok(Some(ReplicaStatus::Ahead(epoch))) => {
                tags::EPOCH_SEEN.write_optional(&mut extras, Some(epoch.0));
                ErrorCode::STALE_CONTROLLER_EPOCH
            }
            Ok(Some(ReplicaStatus::Busy)) => {
                tags::BUSY.write(&mut extras, true);
                ErrorCode::NONE
            }
            Ok(Some(ReplicaStatus::LogEnd(end))) => {
                write_log_end(&mut extras, tags::LOG_END, *end);
                ErrorCode::NONE
            }
            Ok(Some(ReplicaStatus::Log(report))) => {
                write_log_end(&mut extras, tags::LOG_END, report.end);
                tags::COMMITTED.write_optional(&mut extras, Some(report.committed.0));
                ErrorCode::NONE
            }
            // A controller that knows none of these three tags takes the replica for failed.
            Ok(Some(ReplicaStatus::Lost)) => {
                tags::LOST.write(&mut extras, true);
                ErrorCode::KAFKA_STORAGE_ERROR
            }
            Ok(Some(ReplicaStatus::RefusesCut(offset))) => {
                tags::REFUSED_CUT.write_optional(&mut extras, Some(offset.0));
                ErrorCode::KAFKA_STORAGE_ERROR
            }
            Ok(Some(ReplicaStatus::SteppedDown(why))) => {
                tags::STEPPED_DOWN.write_optional(&mut extras, Some(*why == StepDown::Resigned));
                ErrorCode::KAFKA_STORAGE_ERROR
            }
        };
        (code, extras)
    }
}

impl From<Answer> for WireAnswer {
    fn from(answer: Answer) -> Self {
        let mut reply = Self::default();
        let extras = &mut reply.extras;
        match answer {
            Answer::Done(statuses) => reply.statuses = statuses.into_iter().collect(),
            Answer::LacksNodes => tags::LACKS_NODES.write(extras, true),
            Answer::InStep => tags::IN_STEP.write(extras, true),
            Answer::Holds { topics, is_consistent } => {
                let (ids, digests) = topics.into_iter().map(|(id, it)| (Uuid(id.0), it.0)).unzip();
                tags::HELD_TOPICS.write_optional(extras, Some(ids));
                tags::HELD_DIGESTS.write(extras, digests);
                tags::CONSISTENT.write(extras, is_consistent);
            }
            Answer::Reclaims(replicas) => {
                let ids = replicas.iter().map(|(id, _)| Uuid(id.0)).collect();
                let (names, indexes) =
                    replicas.iter().map(|(_, it)| (it.topic.to_string(), it.partition.0)).unzip();
                tags::RECLAIMED_IDS.write_optional(extras, Some(ids));
                tags::RECLAIMED_TOPICS.write(extras, names);
                tags::RECLAIMED_PARTITIONS.write(extras, indexes);
            }
            Answer::Refused(refusal) => {
                reply.code = match refusal {
                    OrderRefusal::WrongNode => ErrorCode::INCONSISTENT_CLUSTER_ID,
                    OrderRefusal::NotRegistered => ErrorCode::BROKER_ID_NOT_REGISTERED,
                    OrderRefusal::StaleBrokerEpoch => ErrorCode::STALE_BROKER_EPOCH,
                    OrderRefusal::StaleControllerEpoch => ErrorCode::STALE_CONTROLLER_EPOCH,
                };
            }
            Answer::Unreachable(reason) => {
                reply = Self::failed(ErrorCode::UNKNOWN_SERVER_ERROR, reason);
            }
        }
        reply
    }
}

/// Keeps a sound entry for the order, and gives what [`WireAnswer::on`] needs to answer for it.
pub(super) fn admit<T>(
    entry: Result<T, Malformed>,
    partition: impl Fn(&T) -> &TopicPartition,
    sound: &mut Vec<T>,
) -> Result<TopicPartition, ErrorCode> {
    let entry = entry.map_err(|flaw| match flaw {
        Malformed::Name(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
        _ => ErrorCode::INVALID_REQUEST,
    })?;
    let partition = partition(&entry).clone();
    sound.push(entry);
    Ok(partition)
}

/// A topic's name, for results that each repeat it. An illegal one may be huge, and is left out.
pub(super) fn echo(name: &str) -> &str {
    if name.parse::<TopicName>().is_ok() { name } else { "" }
}

/// The answer that a response's own code stands for. `statuses` is asked only if that is no error.
pub(super) fn read(
    code: ErrorCode,
    extras: &Tags,
    statuses: impl FnOnce() -> Result<ReplicaStatuses, Malformed>,
) -> Result<Answer, Malformed> {
    Ok(match code {
        ErrorCode::NONE if tags::LACKS_NODES.read(extras)? => Answer::LacksNodes,
        ErrorCode::NONE if tags::IN_STEP.read(extras)? => Answer::InStep,
        ErrorCode::NONE if let Some(ids) = tags::RECLAIMED_IDS.read_optional(extras)? => {
            let names = tags::RECLAIMED_TOPICS.read(extras)?;
            let partitions = names.iter().zip(tags::RECLAIMED_PARTITIONS.read(extras)?);
            let replicas = ids.into_iter().zip(partitions).map(|(id, (name, index))| {
                Ok((TopicId(id.0), topic_partition(name.parse()?, index)?))
            });
            Answer::Reclaims(replicas.collect::<Result<_, Malformed>>()?)
        }
        ErrorCode::NONE => match tags::HELD_TOPICS.read_optional(extras)? {
            Some(ids) => {
                let digests = tags::HELD_DIGESTS.read(extras)?.into_iter().map(Digest);
                let topics = ids.into_iter().map(|id| TopicId(id.0)).zip(digests).collect();
                Answer::Holds { topics, is_consistent: tags::CONSISTENT.read(extras)? }
            }
            None => Answer::Done(statuses()?.into_iter().collect()),
        },
        ErrorCode::BROKER_ID_NOT_REGISTERED => Answer::Refused(OrderRefusal::NotRegistered),
        ErrorCode::INCONSISTENT_CLUSTER_ID => Answer::Refused(OrderRefusal::WrongNode),
        ErrorCode::STALE_BROKER_EPOCH => Answer::Refused(OrderRefusal::StaleBrokerEpoch),
        ErrorCode::STALE_CONTROLLER_EPOCH => Answer::Refused(OrderRefusal::StaleControllerEpoch),
        _ => {
            let reason = tags::REASON.read_optional(extras)?;
            Answer::Unreachable(reason.unwrap_or_else(|| format!("it answered {code}")))
        }
    })
}

pub(super) fn read_status(
    code: ErrorCode,
    extras: &Tags,
) -> Result<Option<ReplicaStatus>, Malformed> {
    Ok(match code {
        ErrorCode::NONE if tags::BUSY.read(extras)? => Some(ReplicaStatus::Busy),
        ErrorCode::KAFKA_STORAGE_ERROR if tags::LOST.read(extras)? => Some(ReplicaStatus::Lost),
        ErrorCode::NONE => {
            let committed = tags::COMMITTED.read_optional(extras)?.map(Offset);
            read_log_end(extras, tags::LOG_END)?.map(|end| match committed {
                Some(committed) => ReplicaStatus::Log(LogReport { end, committed }),
                None => ReplicaStatus::LogEnd(end),
            })
        }
        ErrorCode::KAFKA_STORAGE_ERROR
            if let Some(offset) = tags::REFUSED_CUT.read_optional(extras)? =>
        {
            Some(ReplicaStatus::RefusesCut(Offset(offset)))
        }
        ErrorCode::KAFKA_STORAGE_ERROR
            if let Some(has_resigned) = tags::STEPPED_DOWN.read_optional(extras)? =>
        {
            let why = if has_resigned { StepDown::Resigned } else { StepDown::Lapsed };
            Some(ReplicaStatus::SteppedDown(why))
        }
        // The second comes from a Kafka broker whose disk holds an earlier topic of that name.
        ErrorCode::KAFKA_STORAGE_ERROR | ErrorCode::INCONSISTENT_TOPIC_ID => {
            Some(ReplicaStatus::Failed)
        }
        // Without the tag, this is how Kafka's brokers say that they knew as much already.
        ErrorCode::STALE_CONTROLLER_EPOCH | ErrorCode::FENCED_LEADER_EPOCH => tags::EPOCH_SEEN
            .read_optional(extras)?
            .map(|epoch| ReplicaStatus::Ahead(LeaderEpoch(epoch))),
        // The replica is not as it was told to be, so the order must not count as done.
        _ => {
            warn!(%code, "a broker did not take an order for a replica; see its log");
            Some(ReplicaStatus::Busy)
        }
    })
}
