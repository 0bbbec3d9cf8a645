//! Finding offsets: a log's ends, the first at some time, and where an epoch ends.

use cluster::wire::messages::{
    EpochEndOffset, ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsRequest,
    ListOffsetsResponse, ListOffsetsTopicResponse, OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse, OffsetForLeaderPartition, OffsetForLeaderTopicResult,
};
use cluster::{ErrorCode, LeaderEpoch};

use super::Named;
use crate::leaders::{Leaders, read_error};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

pub(super) async fn list(
    leaders: &Leaders,
    request: ListOffsetsRequest,
    version: i16,
) -> ListOffsetsResponse {
    let not_yet = if version >= FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE {
        ErrorCode::OFFSET_NOT_AVAILABLE
    } else {
        ErrorCode::LEADER_NOT_AVAILABLE
    };
    let (mut response, mut named) = (ListOffsetsResponse::default(), Named::default());
    for topic in request.topics {
        let (mut partitions, mut once) = (Vec::new(), named.of(&topic.name));
        for asked in &topic.partitions {
            let found = match once(asked.partition_index) {
                Ok(()) => find_offset(leaders, &topic.name, asked, not_yet).await,
                Err(code) => Err(code),
            };
            let error_code = found.err().unwrap_or_default();
            let (offset, timestamp) = found.unwrap_or((-1, -1));
            partitions.push(ListOffsetsPartitionResponse {
                partition_index: asked.partition_index,
                error_code,
                timestamp,
                offset,
                ..Default::default()
            });
        }
        let name = topic.name;
        response.topics.push(ListOffsetsTopicResponse { name, partitions, ..Default::default() });
    }
    response
}

/// An offset and a timestamp, each -1 where there is none.
async fn find_offset(
    leaders: &Leaders,
    topic: &str,
    asked: &ListOffsetsPartition,
    not_yet: ErrorCode,
) -> Result<(i64, i64), ErrorCode> {
    let (leader, _) = leaders.find(topic, asked.partition_index, asked.current_leader_epoch)?;
    let committed = leader.settled(leader.leadership().high_watermark()).ok_or(not_yet);
    match asked.timestamp {
        EARLIEST => Ok((leader.start().0, -1)),
        LATEST => Ok((committed?.0, -1)),
        timestamp @ 0.. => {
            let committed = committed?;
            let batch = leader.first_reaching(timestamp).await.map_err(read_error)?;
            let batch = batch.filter(|batch| batch.extent.end <= committed);
            Ok(batch.map_or((-1, -1), |batch| (batch.extent.base.0, batch.latest_timestamp)))
        }
        _ => Err(ErrorCode::UNSUPPORTED_VERSION),
    }
}

pub(super) fn epoch_ends(
    leaders: &Leaders,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let answer = |asked: &OffsetForLeaderPartition| {
            let found = find_epoch_end(leaders, &topic.topic, asked);
            let error_code = found.err().unwrap_or_default();
            let (leader_epoch, end_offset) = found.unwrap_or((-1, -1));
            let partition = asked.partition;
            EpochEndOffset { error_code, partition, leader_epoch, end_offset, ..Default::default() }
        };
        let partitions = topic.partitions.iter().map(answer).collect();
        OffsetForLeaderTopicResult { topic: topic.topic, partitions, ..Default::default() }
    });
    OffsetForLeaderEpochResponse { topics: topics.collect(), ..Default::default() }
}

/// An epoch and its end, both -1 for one that has not begun.
fn find_epoch_end(
    leaders: &Leaders,
    topic: &str,
    asked: &OffsetForLeaderPartition,
) -> Result<(i32, i64), ErrorCode> {
    let (leader, _) = leaders.find(topic, asked.partition, asked.current_leader_epoch)?;
    let (leadership, epoch) = (leader.leadership(), LeaderEpoch(asked.leader_epoch));
    if !(LeaderEpoch(0)..=leadership.current_epoch()).contains(&epoch) {
        return Ok((-1, -1));
    }
    let found = leader.with_history(|history| history.end_of(Some(epoch))).map_err(read_error)?;
    // The present leadership counts as an epoch of the log even before it has written.
    let known = found.epoch.filter(|_| epoch < leadership.epoch()).unwrap_or(epoch);
    Ok((known.0, found.end.0))
}
