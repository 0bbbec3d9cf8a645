//! Partitions in a few bytes each, which decode without an allocation.
//!
//! A run of partitions that differ only in their places and states begins with one in Kafka's form. The
//! others follow in a tag, as rows of variable-length integers.

use bytes::Bytes;
use controller_proto::PartitionInfo;
use integer_encoding::VarInt;
use replica_fsm::{
    Assignment, BrokerId, BrokerIds, ControllerEpoch, LeaderEpoch, PartitionEpoch, PartitionIndex,
    TopicPartition, UncleanElection,
};

use crate::convert::{Malformed, check_length};

/// What a node reads. Each connection starts with Kafka's, until the node has said that it reads more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Kafka's fields, with Regent's tags.
    #[default]
    Kafka,
    /// Packed partitions too.
    Packed,
}

/// Whether `next` can be a row that follows `first`.
pub(super) fn can_follow(first: &PartitionInfo, next: &PartitionInfo) -> bool {
    first.shares_topic(next)
        && common(first) == common(next)
        && (first.failed == next.failed && first.log == next.log)
}

fn common(info: &PartitionInfo) -> (bool, bool, Option<UncleanElection>, Option<bool>) {
    (info.recovering, info.exclusive, info.last_unclean, info.allows_unclean)
}

/// A row for each partition, with a byte of the caller's own.
pub(super) fn write<'a>(rows: impl Iterator<Item = (&'a PartitionInfo, u8)>) -> Bytes {
    let mut bytes = Vec::with_capacity(24 * rows.size_hint().0);
    let mut put = |number: i32| {
        let mut digits = [0; 5];
        let length = number.encode_var(&mut digits);
        for &digit in &digits[..length] {
            bytes.push(digit);
        }
    };
    for (info, flags) in rows {
        let PartitionInfo { assignment, isr, eligible, .. } = info;
        put(info.partition.partition.0);
        put(info.controller_epoch.0);
        put(BrokerId::to_kafka(info.leader));
        put(info.leader_epoch.0);
        put(info.partition_epoch.0);
        put(info.min_isr.into());
        put(flags.into());
        for ids in
            [assignment.replicas(), assignment.adding(), assignment.removing(), isr, eligible]
        {
            put(ids.len().try_into().unwrap_or(i32::MAX));
            for id in ids {
                put(id.0);
            }
        }
    }
    bytes.into()
}

/// Hands on each row of `bytes`, as a partition that is otherwise like `first`.
pub(super) fn read(
    first: &PartitionInfo,
    bytes: &[u8],
    mut take: impl FnMut(PartitionInfo, u8),
) -> Result<(), Malformed> {
    let mut rows = Rows(bytes);
    while !rows.0.is_empty() {
        let index = match rows.number()? {
            index @ ..0 => return Err(Malformed::Partition(index)),
            index => PartitionIndex(index),
        };
        let controller_epoch = ControllerEpoch(rows.number()?);
        let leader = BrokerId::from_kafka(rows.number()?);
        let epochs = (LeaderEpoch(rows.number()?), PartitionEpoch(rows.number()?));
        let (min_isr, flags) = (rows.number()?, rows.number()?);
        let assignment = Assignment::from_parts(rows.ids()?, rows.ids()?, rows.ids()?)?;

        let partition = TopicPartition::new(first.partition.topic.clone(), index);
        let mut info = PartitionInfo::new(partition, first.topic_id, assignment);
        (info.controller_epoch, info.leader, info.min_isr) = (controller_epoch, leader, min_isr);
        (info.leader_epoch, info.partition_epoch) = epochs;
        (info.isr, info.eligible) = (rows.ids()?, rows.ids()?[..].into());
        (info.recovering, info.exclusive, info.last_unclean, info.allows_unclean) = common(first);
        (info.failed, info.log) = (first.failed.clone(), first.log.clone());
        take(info, flags);
    }
    Ok(())
}

struct Rows<'a>(&'a [u8]);

impl Rows<'_> {
    #[inline]
    fn number<N: TryFrom<i64>>(&mut self) -> Result<N, Malformed> {
        let malformed = || Malformed::Range("a packed partition");
        let (number, length) = i64::decode_var(self.0).ok_or_else(malformed)?;
        self.0 = &self.0[length..];
        number.try_into().map_err(|_| malformed())
    }

    #[inline]
    fn ids(&mut self) -> Result<BrokerIds, Malformed> {
        let (count, mut ids) = (self.number()?, BrokerIds::new());
        check_length(count)?;
        for _ in 0..count {
            ids.push(BrokerId(self.number()?));
        }
        Ok(ids)
    }
}
