//! A leader's end of a follower's connection.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use cluster::wire::messages::{
    FetchPartitionData, FetchRequest, FetchResponse, FetchTopic, FetchableTopicResponse,
};
use cluster::wire::{Incoming, Reply};
use cluster::{BrokerId, ErrorCode, Metadata, Offset, PartitionIndex};
use replication_core::{Answer, Refusal, SessionId};
use tokio::sync::Notify;
use tokio::time::{self, Instant};

use super::protocol::{self, NO_SESSION, PARTITION_BYTES, SAME_SESSION};
use super::readiness::Unready;
use super::throttle::{self, Throttle};
use super::{Driver, Key, State};
use crate::batch::Batches;
use crate::lock;
use crate::log::Leader;
use crate::storage::Found;

const LONGEST_WAIT: Duration = Duration::from_mins(1);
const RESPONSE_BYTES: usize = 16 << 20;
/// The part of that which may come from the disk. Replicas that are in sync wait behind it.
const STORED_BYTES: usize = 2 << 20;
const REPORTS_PER_SESSION_TIMEOUT: u32 = 4;

/// Lasts as long as its connection.
struct Session {
    driver: Arc<Driver>,
    id: SessionId,
    wake: Arc<Notify>,
    /// How many requests have come. A later one ends the wait of an earlier.
    requests: AtomicU64,
    /// When all of its asks were last reported.
    reported_at: Mutex<Instant>,
    unready: Mutex<Unready>,
}

/// One replica's part of a response.
struct Part {
    key: Key,
    answer: Answer,
    records: Records,
    /// What the throttle has been told to expect, if it applies.
    throttled: Option<usize>,
}

enum Records {
    Recent(Batches),
    Stored { from: Offset, max_bytes: usize },
}

/// Answers a follower's Fetch.
pub(crate) fn serve_follower(
    driver: &Arc<Driver>,
    incoming: &Incoming,
    request: FetchRequest,
) -> Reply {
    let (session, responder) =
        (incoming.connection_state(|| Session::open(driver)), incoming.responder());
    let serial = session.requests.fetch_add(1, Ordering::Relaxed) + 1;
    if request.session_epoch == NO_SESSION && request.topics.is_empty() {
        session.wake.notify_one();
        return responder.reply(&FetchResponse::default());
    }
    let unknown = driver.with(|state| session.handle_request(state, &request));
    let wait = Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0)).min(LONGEST_WAIT);
    let deadline = Instant::now() + if unknown.is_empty() { wait } else { Duration::ZERO };
    Reply::deferred(async move {
        while session.requests.load(Ordering::Relaxed) == serial
            && !session.driver.look(|state| state.engine.has_urgent_answers(session.id))
            && time::timeout_at(deadline, session.wake.notified()).await.is_ok()
        {}
        let mut response = FetchResponse { responses: unknown, ..Default::default() };
        for part in session.plan(BrokerId(request.replica_id)) {
            let name = &part.key.id().partition;
            let topic = name.topic.clone();
            let data = session.read(part).await;
            push(&mut response.responses, topic.as_str(), data);
        }
        if request.session_epoch == NO_SESSION {
            response.responses = in_order_asked(request.topics, response.responses);
        } else {
            response.session_id = 1;
        }
        responder.reply(&response)
    })
}

impl Session {
    fn open(driver: &Arc<Driver>) -> Self {
        let (id, wake) = (SessionId(driver.next_serial()), Arc::new(Notify::new()));
        driver.with(|state| {
            state.sessions.insert(id, Arc::clone(&wake));
            state.engine.open_session(id);
        });
        let (requests, reported_at) = (AtomicU64::new(0), Mutex::new(Instant::now()));
        Self {
            driver: Arc::clone(driver),
            id,
            wake,
            requests,
            reported_at,
            unready: Mutex::default(),
        }
    }

    /// Gives the answers for the partitions that the engine knows nothing of.
    fn handle_request(
        &self,
        state: &mut State,
        request: &FetchRequest,
    ) -> Vec<FetchableTopicResponse> {
        let (node, mut unready) = (&self.driver.node, lock(&self.unready));
        if request.session_epoch < SAME_SESSION {
            state.engine.open_session(self.id);
            *unready = Unready::default();
        }
        let find = |state: &State, topic: &str, partition| {
            state.named(topic)?.get(&PartitionIndex(partition)).cloned()
        };
        for topic in &request.forgotten_topics_data {
            for &partition in &topic.partitions {
                if let Some(key) = find(state, &topic.topic, partition) {
                    state.engine.forget(self.id, &key);
                    unready.set(&key, false);
                }
            }
        }
        let mut unknown = Vec::new();
        for FetchTopic { topic, partitions, .. } in &request.topics {
            for asked in partitions {
                let (topic_id, ask) = protocol::read_ask(asked);
                let key = find(state, topic, asked.partition)
                    .filter(|key| topic_id.is_none_or(|id| id == key.id().topic_id));
                let code = match key {
                    _ if ask.token.is_none() && request.session_epoch < SAME_SESSION => {
                        ErrorCode::INVALID_REQUEST
                    }
                    None => ErrorCode::NOT_LEADER_OR_FOLLOWER,
                    Some(key) => {
                        unready.set(&key, protocol::is_unready(asked));
                        let report = |report| key.report(unready.screen(node, &key, report));
                        state.engine.handle_ask(self.id, &key, ask, report);
                        continue;
                    }
                };
                push(&mut unknown, topic, protocol::blank_answer(asked.partition, code));
            }
        }
        // A leader without a store session goes on only while it hears from its followers.
        let mut reported_at = lock(&self.reported_at);
        if reported_at.elapsed() >= node.session_timeout() / REPORTS_PER_SESSION_TIMEOUT {
            *reported_at = Instant::now();
            state.engine.report_all_again(self.id);
        }
        state
            .engine
            .finish_request(self.id, |key, report| key.report(unready.screen(node, key, report)));
        unknown
    }

    /// Takes as many of the session's answers as fit into a response.
    fn plan(&self, follower: BrokerId) -> Vec<Part> {
        let (driver, metadata) = (&self.driver, self.driver.node.metadata());
        let rate = metadata.copy_rates(driver.node.id()).leader;
        let (mut parts, mut bytes, mut stored_bytes) = (Vec::new(), 0, 0);
        driver.with(|state| {
            while bytes < RESPONSE_BYTES
                && stored_bytes < STORED_BYTES
                && let Some((key, answer)) = state.engine.next_answer(self.id)
            {
                let mut part =
                    Part { key, answer, records: Records::Recent(Batches::new()), throttled: None };
                let expected = part.fill(&driver.as_leader, rate, &metadata, follower);
                bytes += expected;
                if matches!(part.records, Records::Stored { .. }) {
                    stored_bytes += expected;
                }
                parts.push(part);
            }
        });
        parts
    }

    async fn read(&self, Part { key, mut answer, records, throttled }: Part) -> FetchPartitionData {
        let partition = key.id().partition.partition.0;
        let records = match records {
            Records::Recent(batches) => match &batches[..] {
                [only] => only.bytes().clone(),
                several => Found::from(several).records.into(),
            },
            Records::Stored { from, max_bytes } => {
                let found = match Leader::of(&self.driver, key) {
                    Some(leader) => leader.read(from..Offset(i64::MAX), max_bytes, true).await.ok(),
                    None => None,
                };
                Bytes::from(found.unwrap_or_default().records)
            }
        };
        if let Some(expected) = throttled {
            self.driver.as_leader.spend(records.len(), expected);
        }
        // The log has been trimmed or given up meanwhile. The follower must know to ask again.
        if records.is_empty() && matches!(answer, Answer::Records { from: Some(_), .. }) {
            answer = Answer::Refused(Refusal::NotLeader);
        }
        protocol::write_answer(partition, answer, records)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.driver.with(|state| {
            state.sessions.remove(&self.id);
            state.engine.close_session(self.id);
        });
    }
}

impl Part {
    /// Finds the records that its answer promises, or turns that into a refusal if they must wait
    /// for the `throttle`. Says about how many bytes they are.
    fn fill(
        &mut self,
        throttle: &Throttle,
        rate: Option<u64>,
        metadata: &Metadata,
        follower: BrokerId,
    ) -> usize {
        let Answer::Records { from: Some(from), committed, .. } = self.answer else { return 0 };
        let rate = rate.filter(|_| throttle::is_throttled(metadata, self.key.id(), follower));
        if (from < committed && throttle::is_undecided(metadata, self.key.id(), follower))
            || rate.is_some_and(|rate| throttle.wait(rate).is_some())
        {
            self.answer = Answer::Refused(Refusal::Throttled);
            return 0;
        }
        let most = rate.map_or(usize::MAX, throttle::portion);
        let expected = self.find_records(from, most.min(PARTITION_BYTES as usize));
        if rate.is_some() {
            throttle.spend(expected, 0);
            self.throttled = Some(expected);
        }
        expected
    }

    /// Says about how many bytes they are.
    fn find_records(&mut self, from: Offset, max_bytes: usize) -> usize {
        if let Some(batches) = self.key.log.read_recent(from..Offset(i64::MAX), max_bytes, true) {
            let bytes = batches.iter().map(|batch| batch.header().bytes).sum();
            self.records = Records::Recent(batches);
            return bytes;
        }
        let max_bytes = max_bytes.min(STORED_BYTES);
        self.records = Records::Stored { from, max_bytes };
        usize::try_from(self.key.log.stored_bytes_from(from)).unwrap_or(usize::MAX).min(max_bytes)
    }
}

fn push(topics: &mut Vec<FetchableTopicResponse>, topic: &str, data: FetchPartitionData) {
    match topics.last_mut().filter(|last| last.topic == topic) {
        Some(last) => last.partitions.push(data),
        None => topics.push(FetchableTopicResponse {
            topic: topic.to_owned(),
            partitions: vec![data],
            ..Default::default()
        }),
    }
}

/// Without a session, Kafka's protocol answers for every partition, in the order of the request.
fn in_order_asked(
    asked: Vec<FetchTopic>,
    answered: Vec<FetchableTopicResponse>,
) -> Vec<FetchableTopicResponse> {
    let mut by_name = HashMap::<_, HashMap<_, _>>::new();
    for FetchableTopicResponse { topic, partitions, .. } in answered {
        let answers = partitions.into_iter().map(|data| (data.partition_index, data));
        by_name.entry(topic).or_default().extend(answers);
    }
    let answer = |FetchTopic { topic, partitions, .. }| {
        let answers = by_name.entry(topic.clone()).or_default();
        // No error, on which a follower would back off and lose its turn to the one that filled this.
        let left_out = |index| protocol::blank_answer(index, ErrorCode::NONE);
        let partitions = partitions.iter().map(|asked| asked.partition);
        let partitions = partitions.map(|it| answers.remove(&it).unwrap_or_else(|| left_out(it)));
        FetchableTopicResponse { partitions: partitions.collect(), topic, ..Default::default() }
    };
    asked.into_iter().map(answer).collect()
}
