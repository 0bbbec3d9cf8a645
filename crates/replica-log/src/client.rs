//! A small client, for demos, tests and benchmarks.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use cluster::wire::messages::{
    FetchPartition, FetchPartitionData, FetchRequest, FetchTopic, PartitionProduceData,
    ProduceRequest, TopicProduceData,
};
use cluster::wire::{ClientError, Connection, Request};
use cluster::{Endpoint, ErrorCode, Offset, PartitionIndex, Routes, TopicName};
use futures_util::FutureExt;
use replication::log::{Batch, Defect, timestamp_now, walk_records};
use tokio::time::{self, Instant};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// How long a leader that has been replaced has to say what became of a request.
const LAST_WORD: Duration = Duration::from_millis(100);
const FETCH_BYTES: i32 = 4 << 20;

/// Writes and reads one topic, following its leaders. For requests in parallel, make several.
#[derive(Debug)]
pub struct Client {
    routes: Routes,
    timeout: Duration,
    connections: HashMap<Endpoint, Connection>,
}

/// One committed record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its place in its partition.
    pub offset: Offset,
    /// Its key, if it has one.
    pub key: Option<Bytes>,
    /// Its value, if it has one.
    pub value: Option<Bytes>,
}

/// Why records were not acknowledged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProduceError {
    /// They are in no log, so they may be sent again.
    #[error("the records were not written: {0}")]
    NotWritten(String),
    /// They reached a leader, and may yet be committed.
    #[error("the records may or may not survive: {0}; read the partition before repeating them")]
    OutcomeUnknown(String),
}

/// Why a partition could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {topic}-{partition} at offset {offset}: {cause}")]
#[non_exhaustive]
pub struct ReadError {
    /// The topic.
    pub topic: TopicName,
    /// The partition.
    pub partition: PartitionIndex,
    /// How far the reading had come.
    pub offset: Offset,
    /// What went wrong last.
    pub cause: String,
}

/// How one try ended, and why.
enum TryError {
    /// It had no effect, and a later one may succeed.
    Retriable(String),
    /// It had no effect, and no later one would.
    Fatal(String),
    /// It may have had its effect.
    InDoubt(String),
}

impl From<ErrorCode> for TryError {
    fn from(code: ErrorCode) -> Self {
        let cause = format!("the leader answered {code}");
        match code {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
            | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            | ErrorCode::NOT_ENOUGH_REPLICAS => Self::Retriable(cause),
            ErrorCode::CORRUPT_MESSAGE
            | ErrorCode::INVALID_RECORD
            | ErrorCode::MESSAGE_TOO_LARGE
            | ErrorCode::OFFSET_OUT_OF_RANGE => Self::Fatal(cause),
            _ => Self::InDoubt(cause),
        }
    }
}

impl Client {
    /// A client of the topic that `routes` are for. It connects on first use.
    pub fn new(routes: Routes) -> Self {
        Self { routes, timeout: DEFAULT_TIMEOUT, connections: HashMap::new() }
    }

    /// Sets for how long it looks for a leader, and then waits for its answer. The default is 30
    /// seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(LONGEST_TIMEOUT), connections: HashMap::new(), ..self }
    }

    /// Writes `values` as one batch at `acks=all`, and returns the offset of the first.
    ///
    /// It tries again only while nothing can have been written, so it never makes a duplicate.
    pub async fn produce(
        &mut self,
        partition: impl Into<PartitionIndex>,
        values: &[impl AsRef<[u8]>],
    ) -> Result<Offset, ProduceError> {
        let partition = partition.into();
        let records = Batch::of(values, timestamp_now())
            .map_err(|defect| ProduceError::NotWritten(defect.to_string()))?;
        let data = PartitionProduceData {
            index: partition.0,
            records: Some(records.bytes().clone()),
            ..Default::default()
        };
        let request = ProduceRequest {
            acks: -1,
            timeout_ms: self.timeout.as_millis().try_into().unwrap_or(i32::MAX),
            topic_data: vec![TopicProduceData {
                name: self.routes.topic().to_string(),
                partition_data: vec![data],
                ..Default::default()
            }],
            ..Default::default()
        };
        let deadline = Instant::now() + self.timeout;
        loop {
            match self.try_produce(partition, &request).await {
                Ok(offset) => return Ok(offset),
                Err(TryError::Retriable(_)) if Instant::now() < deadline => self.pause().await,
                Err(TryError::Retriable(cause) | TryError::Fatal(cause)) => {
                    return Err(ProduceError::NotWritten(cause));
                }
                Err(TryError::InDoubt(cause)) => {
                    return Err(ProduceError::OutcomeUnknown(cause));
                }
            }
        }
    }

    /// The records from offset `from` on: at least all that were committed when it was called.
    ///
    /// They are held in memory. A compressed batch is an error.
    pub async fn read(
        &mut self,
        partition: impl Into<PartitionIndex>,
        from: impl Into<Offset>,
    ) -> Result<Vec<Record>, ReadError> {
        let (partition, mut offset) = (partition.into(), from.into());
        let (mut records, mut goal) = (Vec::<Record>::new(), None);
        let mut deadline = Instant::now() + self.timeout;
        loop {
            let miss = match self.try_read(partition, offset, &mut records).await {
                Ok(high_watermark) => {
                    goal = goal.or(high_watermark);
                    let reached = records.last().map_or(offset, |last| Offset(last.offset.0 + 1));
                    if goal.is_some_and(|goal| reached >= goal) {
                        return Ok(records);
                    }
                    if reached > offset {
                        (offset, deadline) = (reached, Instant::now() + self.timeout);
                        continue;
                    }
                    TryError::Retriable("the leader does not know yet what is committed".to_owned())
                }
                Err(miss) => miss,
            };
            match miss {
                TryError::Retriable(_) | TryError::InDoubt(_) if Instant::now() < deadline => {
                    self.pause().await;
                }
                TryError::Retriable(cause) | TryError::InDoubt(cause) | TryError::Fatal(cause) => {
                    let topic = self.routes.topic().clone();
                    return Err(ReadError { topic, partition, offset, cause });
                }
            }
        }
    }

    async fn try_produce(
        &mut self,
        partition: PartitionIndex,
        request: &ProduceRequest,
    ) -> Result<Offset, TryError> {
        let topics = self.call(partition, request).await?.responses;
        let answer = sole(topics.into_iter().flat_map(|topic| topic.partition_responses))?;
        match answer.error_code {
            ErrorCode::NONE => Ok(Offset(answer.base_offset)),
            code => Err(code.into()),
        }
    }

    /// Adds one fetch's records, and gives the high watermark if the leader knows it.
    async fn try_read(
        &mut self,
        partition: PartitionIndex,
        from: Offset,
        records: &mut Vec<Record>,
    ) -> Result<Option<Offset>, TryError> {
        let asked = FetchPartition {
            partition: partition.0,
            fetch_offset: from.0,
            partition_max_bytes: FETCH_BYTES,
            ..Default::default()
        };
        let topic = self.routes.topic().to_string();
        let topics = vec![FetchTopic { topic, partitions: vec![asked], ..Default::default() }];
        let response = self.call(partition, &FetchRequest { topics, ..Default::default() }).await?;
        let FetchPartitionData { error_code, high_watermark, records: bytes, .. } =
            sole(response.responses.into_iter().flat_map(|topic| topic.partitions))?;
        if error_code.is_error() {
            return Err(error_code.into());
        }
        let found = decode(&bytes.unwrap_or_default()).map_err(TryError::Fatal)?;
        records.extend(found.into_iter().filter(|record| record.offset >= from));
        Ok((high_watermark >= 0).then_some(Offset(high_watermark)))
    }

    async fn call<R: Request>(
        &mut self,
        partition: PartitionIndex,
        request: &R,
    ) -> Result<R::Response, TryError> {
        let no_leader =
            || TryError::Retriable("the partition has no leader, or does not exist".into());
        let leader = self.routes.route(partition).ok_or_else(no_leader)?.endpoint().clone();
        // A request sent on a connection that has already ended would count as unknown.
        self.connections.retain(|_, connection| connection.closed().now_or_never().is_none());
        let idle = self.connections.remove(&leader);
        let open = async {
            let (transport, address) = (self.routes.transport(), leader.to_string());
            let mut connection = match idle {
                Some(connection) => connection,
                None => transport.connect(&address, "regent-client", CONNECT_TIMEOUT).await?,
            };
            connection.set_timeout(self.timeout.min(CONNECT_TIMEOUT));
            Ok((connection.best_version::<R>().await?, connection))
        };
        let opened = self.while_leading(partition, &leader, open).await;
        let (version, mut connection) = opened.map_err(TryError::Retriable)?;
        connection.set_timeout(self.timeout);
        let response = self.while_leading(partition, &leader, connection.call(request, version));
        let response = response.await.map_err(TryError::InDoubt)?;
        self.connections.insert(leader, connection);
        Ok(response)
    }

    /// Gives `step` up soon after another node has taken over, as a leader that hangs never answers.
    async fn while_leading<T>(
        &self,
        partition: PartitionIndex,
        leader: &Endpoint,
        step: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, String> {
        let replaced = async {
            let mut routes = self.routes.clone();
            while routes.route(partition).is_none_or(|route| route.endpoint() == leader) {
                routes.changed().await;
            }
            time::sleep(LAST_WORD).await;
        };
        tokio::select! {
            biased;
            outcome = step => outcome.map_err(|cause| cause.to_string()),
            () = replaced => Err(format!("{leader} was replaced as leader, and has not answered")),
        }
    }

    async fn pause(&mut self) {
        let _ = time::timeout(RETRY_PAUSE, self.routes.changed()).await;
    }
}

fn sole<T>(mut answers: impl Iterator<Item = T>) -> Result<T, TryError> {
    answers
        .next()
        .ok_or_else(|| TryError::InDoubt("the leader's answer lacks the partition".to_owned()))
}

fn decode(bytes: &Bytes) -> Result<Vec<Record>, String> {
    let share = |part: Option<&[u8]>| part.map(|part| bytes.slice_ref(part));
    let mut records = Vec::new();
    for batch in Batch::all(bytes.clone()).map_err(|defect| defect.to_string())? {
        let header = batch.header();
        if header.codec() != 0 {
            return Err("a batch is compressed; use a Kafka client".to_owned());
        }
        let mut offsets = (header.extent.base.0..header.extent.end.0).map(Offset);
        walk_records(batch.records(), header.count, |key, value| {
            if let Some(offset) = offsets.next() {
                records.push(Record { offset, key: share(key), value: share(value) });
            }
        })
        .ok_or_else(|| Defect::Malformed.to_string())?;
    }
    Ok(records)
}
