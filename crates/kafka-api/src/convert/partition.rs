//! A [`PartitionInfo`] on the wire. Three messages carry one, each with other fields of Kafka's.

use controller_proto::{LogSettings, PartitionInfo};
use replica_fsm::{
    Assignment, BrokerId, ControllerEpoch, LeaderEpoch, LogEnd, Offset, PartitionEpoch, TopicId,
    TopicPartition, UncleanElection,
};
use wire::Tags;

use super::{Malformed, assignment, broker_ids, check_length, numbers};
use crate::tags::{self, Tag};

const DEFAULT_MIN_ISR: u16 = 1;

/// What none of the three messages has a field for.
pub(crate) fn extras(info: &PartitionInfo) -> Tags {
    let min_isr = Some(info.min_isr).filter(|&least| least != DEFAULT_MIN_ISR);
    let mut extras = Tags::default();
    tags::ELIGIBLE.write(&mut extras, numbers(&info.eligible));
    tags::FAILED.write(&mut extras, numbers(&info.failed));
    tags::MIN_ISR.write_optional(&mut extras, min_isr);
    tags::EXCLUSIVE.write(&mut extras, info.exclusive);
    tags::ALLOWS_UNCLEAN.write_optional(&mut extras, info.allows_unclean);
    write_unclean(&mut extras, info.last_unclean);
    write_log_settings(&mut extras, info.log_settings());
    extras
}

fn write_log_settings(extras: &mut Tags, settings: LogSettings) {
    tags::RETENTION_MS.write_optional(extras, settings.retention_ms);
    tags::RETENTION_BYTES.write_optional(extras, settings.retention_bytes);
    tags::SEGMENT_BYTES.write_optional(extras, settings.segment_bytes);
    tags::SEGMENT_MS.write_optional(extras, settings.segment_ms);
    tags::MAX_MESSAGE_BYTES.write_optional(extras, settings.max_message_bytes);
    tags::KEYED.write(extras, settings.is_keyed);
}

fn read_log_settings(extras: &Tags) -> Result<LogSettings, Malformed> {
    let mut settings = LogSettings::default();
    settings.retention_ms = tags::RETENTION_MS.read_optional(extras)?;
    settings.retention_bytes = tags::RETENTION_BYTES.read_optional(extras)?;
    settings.segment_bytes = tags::SEGMENT_BYTES.read_optional(extras)?;
    settings.segment_ms = tags::SEGMENT_MS.read_optional(extras)?;
    settings.max_message_bytes = tags::MAX_MESSAGE_BYTES.read_optional(extras)?;
    settings.is_keyed = tags::KEYED.read(extras)?;
    Ok(settings)
}

pub(crate) fn write_unclean(extras: &mut Tags, election: Option<UncleanElection>) {
    if let Some(UncleanElection { leader_epoch, log_end }) = election {
        tags::UNCLEAN_EPOCH.write_optional(extras, Some(leader_epoch.0));
        tags::UNCLEAN_LOG_END.write_optional(extras, log_end.map(|end| end.0));
    }
}

pub(crate) fn read_unclean(extras: &Tags) -> Result<Option<UncleanElection>, Malformed> {
    let log_end = tags::UNCLEAN_LOG_END.read_optional(extras)?.map(Offset);
    let election = |epoch| UncleanElection { leader_epoch: LeaderEpoch(epoch), log_end };
    Ok(tags::UNCLEAN_EPOCH.read_optional(extras)?.map(election))
}

/// The tags of a log's end, and of its last record's epoch.
type LogEndTags = (Tag<i64>, Tag<i32>);

pub(crate) fn write_log_end(extras: &mut Tags, (offset, epoch): LogEndTags, end: LogEnd) {
    offset.write_optional(extras, Some(end.offset.0));
    epoch.write_optional(extras, end.last_epoch.map(|epoch| epoch.0));
}

pub(crate) fn read_log_end(
    extras: &Tags,
    (offset, epoch): LogEndTags,
) -> Result<Option<LogEnd>, Malformed> {
    let last_epoch = epoch.read_optional(extras)?.map(LeaderEpoch);
    Ok(offset.read_optional(extras)?.map(|end| LogEnd { last_epoch, offset: Offset(end) }))
}

/// The [`extras`], and what only LeaderAndIsr has a field for.
pub(crate) fn metadata_extras(info: &PartitionInfo) -> Tags {
    let mut extras = extras(info);
    tags::ADDING.write(&mut extras, numbers(info.assignment.adding()));
    tags::REMOVING.write(&mut extras, numbers(info.assignment.removing()));
    tags::RECOVERING.write(&mut extras, info.recovering);
    extras
}

/// Kafka's offline replicas: those on a failed disk, and those on a broker that is gone.
pub(crate) fn offline(info: &PartitionInfo, is_registered: impl Fn(BrokerId) -> bool) -> Vec<i32> {
    let replicas = info.assignment.replicas().iter();
    replicas.filter(|&&id| info.failed.contains(&id) || !is_registered(id)).map(|id| id.0).collect()
}

/// The fields that all three messages have, or have a tag for.
pub(crate) struct State<'a> {
    pub(crate) partition: TopicPartition,
    pub(crate) topic_id: TopicId,
    pub(crate) controller_epoch: i32,
    pub(crate) leader: i32,
    pub(crate) leader_epoch: i32,
    pub(crate) partition_epoch: i32,
    pub(crate) isr: &'a [i32],
    pub(crate) extras: &'a Tags,
}

impl State<'_> {
    /// The reverse of [`extras`].
    pub(crate) fn read(
        self,
        assignment: Assignment,
        recovering: bool,
    ) -> Result<PartitionInfo, Malformed> {
        let mut info = PartitionInfo::new(self.partition, self.topic_id, assignment);
        info.controller_epoch = ControllerEpoch(self.controller_epoch);
        info.leader = BrokerId::from_kafka(self.leader);
        info.leader_epoch = LeaderEpoch(self.leader_epoch);
        info.partition_epoch = PartitionEpoch(self.partition_epoch);
        info.isr = broker_ids(self.isr);
        info.eligible = tags::ELIGIBLE.read(self.extras)?.into_iter().map(BrokerId).collect();
        info.failed = tags::FAILED.read(self.extras)?.into_iter().map(BrokerId).collect();
        check_length(info.isr.len().max(info.eligible.len()).max(info.failed.len()))?;
        info.min_isr = tags::MIN_ISR.read_optional(self.extras)?.unwrap_or(DEFAULT_MIN_ISR);
        info.recovering = recovering;
        info.exclusive = tags::EXCLUSIVE.read(self.extras)?;
        info.allows_unclean = tags::ALLOWS_UNCLEAN.read_optional(self.extras)?;
        info.last_unclean = read_unclean(self.extras)?;
        info.log = read_log_settings(self.extras)?.into();
        Ok(info)
    }

    /// The reverse of [`metadata_extras`] and [`offline`].
    pub(crate) fn read_metadata(
        self,
        replicas: &[i32],
        offline: &[i32],
        is_registered: impl Fn(BrokerId) -> bool,
    ) -> Result<PartitionInfo, Malformed> {
        check_length(offline.len())?;
        let extras = self.extras;
        let (adding, removing) = (tags::ADDING.read(extras)?, tags::REMOVING.read(extras)?);
        let assignment = assignment(replicas, &adding, &removing)?;
        let mut info = self.read(assignment, tags::RECOVERING.read(extras)?)?;
        if info.failed.is_empty() {
            // Without the tag, a replica that is offline on a live broker must have a failed disk.
            info.failed =
                offline.iter().copied().map(BrokerId).filter(|&id| is_registered(id)).collect();
        }
        Ok(info)
    }
}
