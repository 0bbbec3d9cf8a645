//! Produce. Only `REQUEST_TIMED_OUT`, `NOT_ENOUGH_REPLICAS_AFTER_APPEND` and `KAFKA_STORAGE_ERROR`
//! leave the outcome open. After any other error, nothing was written.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cluster::wire::messages::{
    PartitionProduceData, PartitionProduceResponse, ProduceRequest, ProduceResponse,
    TopicProduceResponse,
};
use cluster::wire::{Reply, Responder};
use cluster::{ErrorCode, Leadership, Offset, PermitRefused};
use replication::log::{AppendError, Batch, Leader};
use tokio::sync::Semaphore;
use tokio::task;
use tokio::time::{Instant, sleep, timeout_at};

use super::{LONGEST_WAIT, wait_of};
use crate::leaders::Leaders;
use crate::produced::{self, Unfit};

/// With this much on its way to the disk, connections that bring more are not read.
pub(super) const MOST_UNSYNCED_BYTES: usize = 64 << 20;
const TIMED_OUT: Refusal = Refusal::Code(ErrorCode::REQUEST_TIMED_OUT);
/// How long a batch is waited for once its leadership is over. A sound disk gives a definite answer.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Acks {
    None,
    Leader,
    All,
}

/// Why a batch was not acknowledged.
#[derive(Clone, Copy, Debug, derive_more::From)]
enum Refusal {
    Code(ErrorCode),
    Unfit(Unfit),
}

struct Queued {
    leader: Leader,
    offsets: Range<Offset>,
}

/// Queues the batches before it returns, which keeps a connection's requests in order.
pub(super) async fn start(
    leaders: &Leaders,
    room: &Arc<Semaphore>,
    request: ProduceRequest,
    responder: Responder,
) -> Reply {
    let (acks, wait) = match request.acks {
        -1 => (Some(Acks::All), wait_of(request.timeout_ms)),
        0 => (Some(Acks::None), LONGEST_WAIT),
        1 => (Some(Acks::Leader), LONGEST_WAIT),
        _ => (None, LONGEST_WAIT),
    };
    let deadline = Instant::now() + wait;
    let refusal = match (acks, &request.transactional_id) {
        (None, _) => Some(Refusal::Code(ErrorCode::INVALID_REQUIRED_ACKS)),
        (_, Some(_)) => Some(Refusal::Unfit(Unfit::Transactional)),
        _ => None,
    };

    let mut topics = Vec::new();
    for topic in request.topic_data {
        let mut partitions = Vec::new();
        for data in topic.partition_data {
            let index = data.index;
            let queued = match refusal {
                Some(refusal) => Err(refusal),
                None => within(deadline, enqueue(leaders, room, &topic.name, data)).await,
            };
            partitions.push((index, queued));
        }
        topics.push((topic.name, partitions));
    }

    Reply::deferred(async move {
        let mut response = ProduceResponse::default();
        for (name, partitions) in topics {
            let mut topic = TopicProduceResponse { name, ..Default::default() };
            for (index, queued) in partitions {
                let outcome = within(deadline, async { queued?.settle(acks).await }).await;
                topic.partition_responses.push(answer(index, outcome));
            }
            response.responses.push(topic);
        }
        if acks == Some(Acks::None) { unanswered(&response) } else { responder.reply(&response) }
    })
}

async fn enqueue(
    leaders: &Leaders,
    room: &Arc<Semaphore>,
    topic: &str,
    data: PartitionProduceData,
) -> Result<Queued, Refusal> {
    let (leader, settings) = leaders.find(topic, data.index, -1)?;
    let most_bytes = Batch::most_bytes_under(settings);
    let batch = produced::take(data.records.unwrap_or_default(), most_bytes)?;
    let bytes = batch.header().bytes.try_into().unwrap_or(u32::MAX);
    let room = tokio::select! {
        biased;
        Ok(room) = Arc::clone(room).acquire_many_owned(bytes) => room,
        () = leader.leadership().ended() => return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()),
    };
    let batch = if produced::must_be_decompressed(&batch) {
        let checked = task::spawn_blocking(|| produced::check_records(batch));
        checked.await.unwrap_or(Err(Unfit::Undecodable))?
    } else {
        produced::check_records(batch)?
    };
    let offsets = leader.append(batch, room).map_err(|refused| match refused {
        AppendError::Permit(PermitRefused::UnderMinIsr) => ErrorCode::NOT_ENOUGH_REPLICAS.into(),
        AppendError::Permit(_) => ErrorCode::NOT_LEADER_OR_FOLLOWER.into(),
        AppendError::Sequence(fault) => Refusal::Unfit(fault.into()),
    })?;
    Ok(Queued { leader, offsets })
}

impl Queued {
    /// Gives the batch's first offset, and the log's.
    async fn settle(self, acks: Option<Acks>) -> Result<(Offset, Offset), Refusal> {
        let (leadership, offsets) = (self.leader.leadership(), self.offsets);
        let is_synced = tokio::select! {
            biased;
            is_synced = self.leader.synced(offsets.end) => is_synced,
            // On a stalled disk no answer may ever come, and the client should turn to the new leader.
            () = after_grace(leadership) => return Err(TIMED_OUT),
        };
        if !is_synced {
            Err(ErrorCode::KAFKA_STORAGE_ERROR.into())
        } else if acks != Some(Acks::All) || leadership.committed(offsets.end).await.is_ok() {
            Ok((offsets.start, self.leader.start()))
        } else if leadership.is_current() {
            Err(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND.into())
        } else {
            Err(TIMED_OUT)
        }
    }
}

async fn after_grace(leadership: &Leadership) {
    leadership.ended().await;
    sleep(GRACE).await;
}

async fn within<T>(
    deadline: Instant,
    step: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    timeout_at(deadline, step).await.unwrap_or(Err(TIMED_OUT))
}

fn answer(index: i32, outcome: Result<(Offset, Offset), Refusal>) -> PartitionProduceResponse {
    let (error_code, error_message) = match outcome {
        Ok(_) => (ErrorCode::NONE, None),
        Err(Refusal::Code(code)) => (code, None),
        Err(Refusal::Unfit(unfit)) => (unfit.code(), Some(unfit.to_string())),
    };
    let (Offset(base_offset), Offset(log_start_offset)) =
        outcome.unwrap_or((Offset(-1), Offset(-1)));
    PartitionProduceResponse {
        index,
        error_code,
        base_offset,
        log_start_offset,
        error_message,
        ..Default::default()
    }
}

/// A producer that reads no answers learns of an error only by losing its connection.
fn unanswered(response: &ProduceResponse) -> Reply {
    let failure = response.responses.iter().find_map(|topic| {
        let failed = topic.partition_responses.iter().find(|it| it.error_code.is_error())?;
        let (name, index, code) = (&topic.name, failed.index, failed.error_code);
        Some(format!("a write at acks=0 to partition {index} of {name:?} failed with {code}"))
    });
    failure.map_or_else(Reply::nothing, Reply::close)
}
