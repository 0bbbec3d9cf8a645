//! A consumer's Fetch, which reads what is committed.

use std::sync::Arc;

use cluster::wire::messages::{
    DivergingEpoch, FetchPartition, FetchPartitionData, FetchRequest, FetchResponse,
    FetchableTopicResponse,
};
use cluster::wire::{Reply, Responder};
use cluster::{ErrorCode, LeaderEpoch, Offset};
use futures_util::stream::{FuturesUnordered, StreamExt};
use replication::log::{EpochEnd, Found, Leader, Tip};
use tokio::sync::Semaphore;
use tokio::time;

use super::{Named, wait_of};
use crate::leaders::{Leaders, read_error};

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
    leader: Leader,
    from: Offset,
    max_bytes: usize,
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

fn admit(leaders: &Leaders, topic: &str, asked: &FetchPartition) -> Result<Cursor, EarlyAnswer> {
    let (leader, _) = leaders.find(topic, asked.partition, asked.current_leader_epoch)?;
    let from = Offset(asked.fetch_offset);
    if asked.last_fetched_epoch >= 0 {
        let last_epoch = Some(LeaderEpoch(asked.last_fetched_epoch));
        let theirs = Tip { last_epoch, fingerprint: None, end: from };
        if let Some(ours) = leader.with_history(|it| it.divergence(theirs)).map_err(read_error)? {
            return Err(ours.into());
        }
    }
    let offsets = leader.offsets().map_err(read_error)?;
    if !(offsets.start..=offsets.end).contains(&from) {
        return Err(ErrorCode::OFFSET_OUT_OF_RANGE.into());
    }
    Ok(Cursor { leader, from, max_bytes: bytes_of(asked.partition_max_bytes) })
}

/// Waits until there is something to say about a partition.
async fn wait_for_data(cursor: &Result<Cursor, EarlyAnswer>) {
    if let Ok(Cursor { leader, from, .. }) = cursor {
        leader.leadership().committed_beyond(*from).await;
    }
}

impl Cursor {
    async fn read(self, budget: &mut Budget) -> Result<FetchPartitionData, EarlyAnswer> {
        let Self { leader, from, max_bytes } = self;
        let committed = leader.leadership().high_watermark();
        // A response's first batch may pass the limits, or a large one could never be read.
        let is_first = budget.returned == 0;
        let room = max_bytes.min(budget.limit.saturating_sub(budget.returned));
        let may_read = (room > 0 || is_first) && budget.scanned < MOST_SCANNED_BYTES;
        let Found { records, scanned, .. } = if from < committed && may_read {
            leader.read(from..committed, room, is_first).await.map_err(read_error)?
        } else {
            Found::default()
        };
        budget.returned += records.len();
        budget.scanned += scanned;
        let high_watermark = leader.settled(committed).map_or(-1, |mark| mark.0);
        Ok(FetchPartitionData {
            high_watermark,
            last_stable_offset: high_watermark,
            log_start_offset: leader.offsets().map_err(read_error)?.start.0,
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
