//! Fetch: consumers read what is committed, and followers what is synced.

use std::sync::Arc;

use cluster::wire::messages::{
    DivergingEpoch, FetchPartition, FetchPartitionData, FetchRequest, FetchResponse,
    FetchableTopicResponse,
};
use cluster::wire::{Reply, Responder};
use cluster::{
    ErrorCode, FollowerRefused, LeaderEpoch, Offset, ReplicaId, StaleToken, TopicPartition,
};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Semaphore;
use tokio::time;

use super::{Named, wait_of};
use crate::leader::Leader;
use crate::leaders::Leaders;
use crate::storage::{EpochEnd, Found, Tip};
use crate::tags;

const MOST_RESPONSE_BYTES: usize = 16 << 20;
/// Finding an offset reads batches that are not returned, which a client's own limit leaves out.
const MOST_SCANNED_BYTES: usize = 2 * MOST_RESPONSE_BYTES;
/// An answer counts against the port's memory only once it is whole.
pub(super) const ANSWERS_AT_ONCE: usize = 16;

/// What one request may take, and has taken so far.
#[derive(Default)]
struct Budget {
    limit: usize,
    returned: usize,
    scanned: usize,
}

/// One partition of a request, found fit to read.
struct Cursor {
    leader: Arc<Leader>,
    from: Offset,
    max_bytes: usize,
    is_follower: bool,
}

/// Why a partition is answered at once, and without records.
#[derive(Clone, Copy, derive_more::From)]
enum EarlyAnswer {
    Error(ErrorCode),
    Diverges(EpochEnd),
}

pub(super) fn start(
    leaders: &Leaders,
    request: FetchRequest,
    responder: Responder,
    answers: Arc<Semaphore>,
) -> Reply {
    // A session id of 0 in every answer tells clients that no session was made.
    if request.session_epoch > 0 {
        let error_code = ErrorCode::FETCH_SESSION_ID_NOT_FOUND;
        return responder.reply(&FetchResponse { error_code, ..Default::default() });
    }
    let admit = if request.replica_id >= 0 { admit_follower } else { admit_consumer };
    let mut named = Named::default();
    let topics = request.topics.into_iter().map(|topic| {
        let mut once = named.of(&topic.topic);
        let admitted = |asked: &FetchPartition| {
            let first = once(asked.partition).map_err(EarlyAnswer::from);
            (asked.partition, first.and_then(|()| admit(leaders, &topic.topic, asked)))
        };
        let partitions: Vec<_> = topic.partitions.iter().map(admitted).collect();
        (topic.topic, partitions)
    });
    let topics: Vec<_> = topics.collect();

    // Counted from now, as a deferred reply starts only once those before it are written.
    let deadline = time::Instant::now() + wait_of(request.max_wait_ms);
    Reply::deferred(async move {
        if request.min_bytes > 0 {
            let cursors = topics.iter().flat_map(|(_, partitions)| partitions);
            let mut news: FuturesUnordered<_> = cursors.map(|(_, it)| wait_for_data(it)).collect();
            let _ = time::timeout_at(deadline, news.next()).await;
        }
        let _turn = answers.acquire().await;
        let limit = bytes_of(request.max_bytes).min(MOST_RESPONSE_BYTES);
        let (mut response, mut budget) =
            (FetchResponse::default(), Budget { limit, ..Budget::default() });
        for (topic, cursors) in topics {
            let mut partitions = Vec::new();
            for (partition_index, cursor) in cursors {
                let answer = async { cursor?.read(&mut budget).await };
                let answer = answer.await.unwrap_or_else(halted);
                partitions.push(FetchPartitionData { partition_index, ..answer });
            }
            let topic = FetchableTopicResponse { topic, partitions, ..Default::default() };
            response.responses.push(topic);
        }
        responder.reply(&response)
    })
}

fn admit_consumer(
    leaders: &Leaders,
    topic: &str,
    asked: &FetchPartition,
) -> Result<Cursor, EarlyAnswer> {
    let leader = leaders.find(topic, asked.partition, asked.current_leader_epoch)?;
    if asked.last_fetched_epoch >= 0 {
        check_prefix(&leader, asked)?;
    }
    Cursor::new(leader, asked, false)
}

fn admit_follower(
    leaders: &Leaders,
    topic: &str,
    asked: &FetchPartition,
) -> Result<Cursor, EarlyAnswer> {
    let (topic_id, token) = tags::read(&asked.tags).ok_or(ErrorCode::INVALID_REQUEST)?;
    let topic = topic.parse().or(Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
    let partition = TopicPartition::new(topic, asked.partition);
    let leader = leaders.get(&ReplicaId { topic_id, partition })?;
    // First, since a leadership other than the one it follows must not make it truncate.
    leader.leadership().check_follower(token).map_err(code_of)?;
    check_prefix(&leader, asked)?;
    let cursor = Cursor::new(leader, asked, true)?;
    cursor.leader.leadership().follower_at(token, cursor.from).map_err(code_of)?;
    Ok(cursor)
}

fn code_of(refusal: FollowerRefused) -> ErrorCode {
    match refusal {
        FollowerRefused::Stale(StaleToken::Ahead) => ErrorCode::UNKNOWN_LEADER_EPOCH,
        FollowerRefused::Stale(StaleToken::Behind) => ErrorCode::FENCED_LEADER_EPOCH,
        _ => ErrorCode::NOT_LEADER_OR_FOLLOWER,
    }
}

fn check_prefix(leader: &Leader, asked: &FetchPartition) -> Result<(), EarlyAnswer> {
    let theirs = Tip {
        last_epoch: (asked.last_fetched_epoch >= 0)
            .then_some(LeaderEpoch(asked.last_fetched_epoch)),
        end: Offset(asked.fetch_offset),
    };
    let divergence = leader.with_reader(|log| log.index().divergence(theirs))?;
    divergence.map_or(Ok(()), |it| Err(EarlyAnswer::Diverges(it)))
}

/// Waits until there is something to say about a partition.
async fn wait_for_data(cursor: &Result<Cursor, EarlyAnswer>) {
    match cursor {
        Ok(Cursor { leader, from, is_follower: true, .. }) => leader.appended_beyond(*from).await,
        Ok(Cursor { leader, from, .. }) => leader.leadership().committed_beyond(*from).await,
        Err(_) => {}
    }
}

impl Cursor {
    fn new(
        leader: Arc<Leader>,
        asked: &FetchPartition,
        is_follower: bool,
    ) -> Result<Self, EarlyAnswer> {
        let from = Offset(asked.fetch_offset);
        if !(Offset(0)..=leader.end()?).contains(&from) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE.into());
        }
        Ok(Self { leader, from, max_bytes: bytes_of(asked.partition_max_bytes), is_follower })
    }

    async fn read(self, budget: &mut Budget) -> Result<FetchPartitionData, EarlyAnswer> {
        let Self { leader, from, max_bytes, is_follower } = self;
        let (committed, end) = (leader.leadership().high_watermark(), leader.end()?);
        let (until, shown) = if is_follower {
            (end, Some(committed))
        } else {
            (committed, leader.settled(committed))
        };
        // A response's first batch may pass the limits, or a large one could never be read.
        let is_first = budget.returned == 0;
        let room = max_bytes.min(budget.limit.saturating_sub(budget.returned));
        let may_read = (room > 0 || is_first) && budget.scanned < MOST_SCANNED_BYTES;
        let Found { records, scanned } = if from < until && may_read {
            leader.read(move |log| log.read(from..until, room, is_first)).await?
        } else {
            Found::default()
        };
        budget.returned += records.len();
        budget.scanned += scanned;
        let high_watermark = shown.map_or(-1, |mark| mark.0);
        Ok(FetchPartitionData {
            high_watermark,
            last_stable_offset: high_watermark,
            log_start_offset: 0,
            records: Some(records.into()),
            ..Default::default()
        })
    }
}

fn halted(halt: EarlyAnswer) -> FetchPartitionData {
    let blank = FetchPartitionData { high_watermark: -1, ..Default::default() };
    match halt {
        EarlyAnswer::Error(error_code) => FetchPartitionData { error_code, ..blank },
        EarlyAnswer::Diverges(EpochEnd { epoch, end }) => {
            let epoch = epoch.map_or(-1, |epoch| epoch.0);
            let diverging_epoch = DivergingEpoch { epoch, end_offset: end.0, ..Default::default() };
            FetchPartitionData { diverging_epoch, ..blank }
        }
    }
}

fn bytes_of(limit: i32) -> usize {
    limit.try_into().unwrap_or(0)
}
