//! A follower's one connection to each leader, which carries the fetches of all that it follows there.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use cluster::wire::messages::{FetchRequest, FetchResponse, FetchTopic, ForgottenTopic};
use cluster::wire::{ClientError, MAX_REQUEST_ITEMS, Requests, Responses};
use cluster::{BrokerId, Endpoint, ErrorCode, Follow, PartitionIndex};
use replication_core::{Answer, Ask, Fetch, LinkId, Refusal, Step};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time;
use tracing::{Instrument, debug, warn};

use super::protocol::{self, FETCH_VERSION, NEW_SESSION, NO_SESSION, SAME_SESSION};
use super::shard::Chore;
use super::{Driver, Key, throttle};
use crate::batch::{Batch, Batches};
use crate::lock;

const LONG_POLL_MS: i32 = 500;
/// How long a request waits for the last one's writes, so that a slow disk holds up no reads.
const SYNC_TIMEOUT: Duration = Duration::from_millis(100);
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Each may be a topic and a partition.
const ASKS_PER_REQUEST: usize = MAX_REQUEST_ITEMS / 8;
const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);

/// A node's fetchers. Each lasts while a replica holds it.
#[derive(Default)]
pub(super) struct Fetchers(Mutex<HashMap<Endpoint, Weak<Fetcher>>>);

pub(super) struct Fetcher {
    pub(super) id: LinkId,
    driver: Arc<Driver>,
    /// Dropping the set aborts its one task.
    _task: JoinSet<()>,
}

/// Pauses between tries, which double.
#[derive(Default)]
pub(super) struct Retries(Duration);

struct Link {
    id: LinkId,
    driver: Arc<Driver>,
    leader: BrokerId,
    address: String,
    wake: Arc<Notify>,
    retries: Retries,
}

#[derive(Debug, thiserror::Error)]
enum LinkError {
    #[error(transparent)]
    Connection(#[from] ClientError),
    #[error("the leader did not answer")]
    TimedOut(#[from] time::error::Elapsed),
    #[error("the leader answered {0}")]
    Refused(ErrorCode),
}

impl Fetchers {
    pub(super) fn to_leader_of(&self, follow: &Follow, driver: &Arc<Driver>) -> Arc<Fetcher> {
        let mut fetchers = lock(&self.0);
        fetchers.get(follow.endpoint()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let fetcher = Fetcher::start(follow, driver);
            fetchers.retain(|_, fetcher| fetcher.strong_count() > 0);
            fetchers.insert(follow.endpoint().clone(), Arc::downgrade(&fetcher));
            fetcher
        })
    }
}

impl Fetcher {
    fn start(follow: &Follow, driver: &Arc<Driver>) -> Arc<Self> {
        let (id, wake) = (LinkId(driver.next_serial()), Arc::new(Notify::new()));
        driver.with(|state| state.links.insert(id, Arc::clone(&wake)));
        let (leader, address) = (follow.leader(), follow.endpoint().to_string());
        let retries = Retries::default();
        let link = Link { id, driver: Arc::clone(driver), leader, address, wake, retries };
        let mut task = JoinSet::new();
        task.spawn_on(link.run().instrument(driver.disk.span()), driver.node.runtime());
        Arc::new(Self { id, driver: Arc::clone(driver), _task: task })
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.driver.with(|state| {
            state.links.remove(&self.id);
            state.engine.close_link(self.id);
        });
    }
}

impl Retries {
    /// The next pause. Also says whether the failures have just begun to last, which is worth a
    /// warning: brief ones are part of every election.
    pub(super) fn next(&mut self) -> (Duration, bool) {
        let last = self.0;
        self.0 = (last * 2).clamp(FIRST_RETRY, SLOWEST_RETRY);
        (self.0, self.0 == SLOWEST_RETRY && last < SLOWEST_RETRY)
    }
}

impl Link {
    async fn run(mut self) {
        loop {
            let Err(cause) = self.fetch_on_one_connection().await;
            self.driver.with(|state| state.engine.finish_fetch(self.id, false));
            let (pause, has_lasted) = self.retries.next();
            if has_lasted {
                warn!("this node cannot copy from node {}, and keeps trying: {cause}", self.leader);
            } else {
                debug!(%cause, "a fetch failed");
            }
            time::sleep(pause).await;
        }
    }

    async fn fetch_on_one_connection(&mut self) -> Result<std::convert::Infallible, LinkError> {
        let transport = self.driver.node.transport();
        let connection = transport.connect(&self.address, "regent-follower", CALL_TIMEOUT).await?;
        let (mut requests, mut responses) = connection.into_pipeline()?;
        loop {
            let synced = self.until(|engine, id| !engine.is_syncing(id));
            let _ = time::timeout(SYNC_TIMEOUT, synced).await;
            let next = self.driver.with(|state| state.engine.next_fetch(self.id, ASKS_PER_REQUEST));
            // Without a session, a request for nothing would be answered at once.
            let Some(fetch) = next.filter(|it| !it.opens_session || !it.asks.is_empty()) else {
                self.until(replication_core::Engine::has_asks).await;
                continue;
            };
            let request = self.request(&fetch);
            let exchange = self.exchange(&request, &mut requests, &mut responses);
            let response = time::timeout(CALL_TIMEOUT, exchange).await??;
            if response.error_code.is_error() {
                return Err(LinkError::Refused(response.error_code));
            }
            self.retries = Retries::default();
            self.handle_response(response);
        }
    }

    async fn until(&self, test: impl Fn(&replication_core::Engine<Key>, LinkId) -> bool) {
        while !self.driver.look(|state| test(&state.engine, self.id)) {
            self.wake.notified().await;
        }
    }

    async fn exchange(
        &self,
        request: &FetchRequest,
        requests: &mut Requests,
        responses: &mut Responses,
    ) -> Result<FetchResponse, ClientError> {
        requests.send(request, FETCH_VERSION).await?;
        let response = {
            let mut response = pin!(responses.receive::<FetchRequest>(FETCH_VERSION));
            tokio::select! {
                biased;
                response = &mut response => return response,
                () = self.until(replication_core::Engine::has_asks), if request.max_wait_ms > 0 => {}
            }
            // Any later request makes the leader answer this one now.
            let (replica_id, session_epoch) = (request.replica_id, NO_SESSION);
            let nudge = FetchRequest { replica_id, session_epoch, ..Default::default() };
            requests.send(&nudge, FETCH_VERSION).await?;
            response.await?
        };
        responses.receive::<FetchRequest>(FETCH_VERSION).await.map(|_| response)
    }

    fn request(&self, fetch: &Fetch<Key>) -> FetchRequest {
        let is_same_topic = |a: &Key, b: &Key| a.id().topic_id == b.id().topic_id;
        let name = |key: &Key| key.id().partition.topic.to_string();
        let mut unready = Vec::new();
        let mut write_ask = |(key, ask): &(Key, Ask)| {
            let is_unready = !key.is_ready();
            if is_unready {
                unready.push(key.clone());
            }
            protocol::write_ask(key.id(), *ask, is_unready)
        };
        let topics =
            fetch.asks.chunk_by(|(a, _), (b, _)| is_same_topic(a, b)).map(|asks| FetchTopic {
                topic: name(&asks[0].0),
                partitions: asks.iter().map(&mut write_ask).collect(),
                ..Default::default()
            });
        let topics = topics.collect();
        if !unready.is_empty() {
            self.driver.with(|state| state.unready.extend(unready));
        }
        let forgotten = fetch.forgotten.chunk_by(is_same_topic).map(|keys| ForgottenTopic {
            topic: name(&keys[0]),
            partitions: keys.iter().map(|key| key.id().partition.partition.0).collect(),
            ..Default::default()
        });
        FetchRequest {
            replica_id: self.driver.node.id().0,
            max_wait_ms: if fetch.may_wait { LONG_POLL_MS } else { 0 },
            min_bytes: 1,
            session_id: (!fetch.opens_session).into(),
            session_epoch: if fetch.opens_session { NEW_SESSION } else { SAME_SESSION },
            topics,
            forgotten_topics_data: forgotten.collect(),
            ..Default::default()
        }
    }

    fn handle_response(&self, response: FetchResponse) {
        // The checksums are worked out before the lock is taken.
        let topics = response.responses.into_iter().map(|topic| {
            let answers = topic.partitions.into_iter().map(|mut data| {
                let Ok(batches) = Batch::few(data.records.take().unwrap_or_default()) else {
                    let unsound = Answer::Refused(Refusal::Other(ErrorCode::CORRUPT_MESSAGE.0));
                    return (PartitionIndex(data.partition_index), unsound, Batches::new());
                };
                let first = batches.first().map(|batch| batch.header().extent.base);
                (PartitionIndex(data.partition_index), protocol::read_answer(&data, first), batches)
            });
            (topic.topic, answers.collect::<Vec<_>>())
        });
        let topics: Vec<_> = topics.collect();
        let (me, metadata) = (self.driver.node.id(), self.driver.node.metadata());
        let has_throttle = metadata.copy_rates(me).follower.is_some();
        self.driver.with(|state| {
            for (topic, answers) in topics {
                for (partition, answer, batches) in answers {
                    let key = state.named(&topic).and_then(|named| named.get(&partition));
                    let Some(key) = key.cloned() else { continue };
                    if let Answer::Records { committed, .. } = answer {
                        key.set_leaders_committed(committed.0);
                    }
                    let extents = batches.iter().map(|batch| batch.header().extent);
                    match state.engine.handle_answer(self.id, &key, answer, extents) {
                        None => {}
                        Some(Step::Append) => {
                            if has_throttle && throttle::is_throttled(&metadata, key.id(), me) {
                                let bytes = batches.iter().map(|it| it.header().bytes).sum();
                                self.driver.as_follower.spend(bytes, 0);
                                state.engine.hold(&key);
                                key.chores.put(Chore::AwaitThrottle);
                            }
                            for batch in batches {
                                state.write(&key, batch);
                            }
                        }
                        Some(step) => key.chores.put(Chore::Step(step)),
                    }
                }
            }
            state.engine.finish_fetch(self.id, response.session_id != 0);
        });
    }
}
