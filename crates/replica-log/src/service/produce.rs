//! Produce. Only `REQUEST_TIMED_OUT`, `NOT_ENOUGH_REPLICAS_AFTER_APPEND` and `KAFKA_STORAGE_ERROR`
//! leave the outcome open. After any other error, nothing was written.

use std::time::Duration;

use cluster::wire::messages::{
    PartitionProduceData, PartitionProduceResponse, ProduceRequest, ProduceResponse,
    TopicProduceResponse,
};
use cluster::wire::{Reply, Responder};
use cluster::{ErrorCode, Leadership, Offset};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};

use super::{LONGEST_WAIT, wait_of};
use crate::batch::{self, Defect};
use crate::leader::{Appended, Refusal};
use crate::leaders::Leaders;

const TIMED_OUT: Refusal = Refusal::Code(ErrorCode::REQUEST_TIMED_OUT);
/// How long a batch is waited for once its leadership is over. A sound disk gives a definite answer.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Acks {
    None,
    Leader,
    All,
}

struct Queued {
    leadership: Leadership,
    appended: oneshot::Receiver<Appended>,
}

/// Queues the batches before it returns, which keeps a connection's requests in order.
pub(super) async fn start(
    leaders: &Leaders,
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
        (_, Some(_)) => Some(Refusal::Defect(Defect::HasProducer)),
        _ => None,
    };

    let mut topics = Vec::new();
    for topic in request.topic_data {
        let mut partitions = Vec::new();
        for data in topic.partition_data {
            let index = data.index;
            let queued = match refusal {
                Some(refusal) => Err(refusal),
                None => within(deadline, enqueue(leaders, &topic.name, data)).await,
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
    topic: &str,
    data: PartitionProduceData,
) -> Result<Queued, Refusal> {
    let leader = leaders.find(topic, data.index, -1).map_err(Refusal::Code)?;
    let records = data.records.unwrap_or_default();
    if records.len() > batch::MAX_BYTES {
        return Err(Refusal::Defect(Defect::TooLarge));
    }
    Ok(Queued { appended: leader.enqueue(records).await?, leadership: leader.leadership().clone() })
}

impl Queued {
    async fn settle(self, acks: Option<Acks>) -> Result<Offset, Refusal> {
        let disk_failed = Refusal::Code(ErrorCode::KAFKA_STORAGE_ERROR);
        let offsets = tokio::select! {
            biased;
            appended = self.appended => appended.unwrap_or(Err(disk_failed))?,
            // On a stalled disk no answer may ever come, and the client should turn to the new leader.
            () = after_grace(&self.leadership) => return Err(TIMED_OUT),
        };
        if acks != Some(Acks::All) || self.leadership.committed(offsets.end).await.is_ok() {
            Ok(offsets.start)
        } else if self.leadership.is_current() {
            Err(Refusal::Code(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND))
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

fn answer(index: i32, outcome: Result<Offset, Refusal>) -> PartitionProduceResponse {
    let (error_code, base_offset, error_message) = match outcome {
        Ok(base) => (ErrorCode::NONE, base.0, None),
        Err(Refusal::Code(code)) => (code, -1, None),
        Err(Refusal::Defect(defect)) => (defect.code(), -1, Some(defect.to_string())),
    };
    PartitionProduceResponse {
        index,
        error_code,
        base_offset,
        log_start_offset: 0,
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
