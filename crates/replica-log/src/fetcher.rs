//! One connection to each leader, which carries the fetches of every replica that follows it.
//!
//! Fetching goes in rounds of one request each. The next round begins once every replica that was
//! answered has synced and asked again, or has skipped it. A replica that takes too long misses the
//! round, and queues again as a newcomer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use cluster::wire::messages::{FetchPartition, FetchPartitionData, FetchRequest, FetchTopic};
use cluster::wire::{ClientError, Connection, MAX_REQUEST_ITEMS};
use cluster::{BrokerId, Endpoint, Follow, FollowerToken, ReplicaId, Transport};
use tokio::sync::mpsc::error::SendError;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time;
use tracing::{Instrument, debug};

use crate::storage::Tip;
use crate::tags;

/// The first with `last_fetched_epoch` and tagged fields.
const VERSION: i16 = 12;
const LONG_POLL_MS: i32 = 500;
/// A fetch that has been out for this long is taken to be idle, and gives way to a newcomer.
const IDLE_AFTER: Duration = Duration::from_millis(20);
/// How long a round waits for the last round's writes, so that one slow disk stalls no others.
const ROUND_TIMEOUT: Duration = Duration::from_millis(100);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PARTITION_BYTES: i32 = 8 << 20;
/// A replica has one fetch out at a time, so a full queue only makes it wait its turn.
const QUEUED_FETCHES: usize = 1024;
/// Each is a topic and a partition. Those beyond this go unanswered, and are asked again.
const PARTITIONS_PER_REQUEST: usize = MAX_REQUEST_ITEMS / 2;

/// A node's fetchers. Each lasts while a replica holds a [`FetchHandle`] to it.
#[derive(Default)]
pub(crate) struct Fetchers(Mutex<HashMap<Endpoint, Weak<Fetcher>>>);

impl Fetchers {
    pub(crate) fn handle_for(&self, follow: &Follow, transport: &Transport) -> FetchHandle {
        let mut fetchers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (leader, token) = (follow.endpoint(), follow.token());
        let fetcher = fetchers.get(leader).and_then(Weak::upgrade).unwrap_or_else(|| {
            let fetcher = Fetcher::start(leader, token.follower, transport.clone());
            fetchers.retain(|_, fetcher| fetcher.strong_count() > 0);
            fetchers.insert(leader.clone(), Arc::downgrade(&fetcher));
            fetcher
        });
        FetchHandle { replica: follow.replica().clone(), token, fetcher, next_round: None }
    }
}

struct Fetcher {
    /// Dropping the set aborts its one task.
    _task: JoinSet<()>,
    newcomers: mpsc::Sender<PendingFetch>,
}

impl Fetcher {
    fn start(leader: &Endpoint, me: BrokerId, transport: Transport) -> Arc<Self> {
        let (newcomers, queue) = mpsc::channel(QUEUED_FETCHES);
        let link = Link { leader: leader.to_string(), me, transport, connection: None };
        let mut task = JoinSet::new();
        task.spawn(fetch_in_rounds(link, queue).in_current_span());
        Arc::new(Self { _task: task, newcomers })
    }
}

/// One replica's use of a fetcher, under one change.
pub(crate) struct FetchHandle {
    replica: ReplicaId,
    token: FollowerToken,
    fetcher: Arc<Fetcher>,
    next_round: Option<mpsc::Sender<PendingFetch>>,
}

impl FetchHandle {
    /// Tells the leader that the log is synced up to `tip`, and waits for what follows.
    pub(crate) async fn fetch(&mut self, tip: Tip) -> Option<FetchPartitionData> {
        let partition = FetchPartition {
            partition: self.replica.partition.partition.0,
            fetch_offset: tip.end.0,
            last_fetched_epoch: tip.last_epoch.map_or(-1, |epoch| epoch.0),
            partition_max_bytes: PARTITION_BYTES,
            tags: tags::write(self.replica.topic_id, self.token),
            ..Default::default()
        };
        let topic = FetchTopic {
            topic: self.replica.partition.topic.to_string(),
            partitions: vec![partition],
            ..Default::default()
        };
        let (reply, answer) = oneshot::channel();
        self.ask(PendingFetch { topic, reply }).await.ok()?;
        let (answer, next_round) = answer.await.ok()?;
        self.next_round = Some(next_round);
        Some(answer)
    }

    async fn ask(&mut self, pending: PendingFetch) -> Result<(), SendError<PendingFetch>> {
        let pending = match self.next_round.take() {
            Some(round) => match round.send(pending).await {
                Ok(()) => return Ok(()),
                Err(SendError(too_late)) => too_late,
            },
            None => pending,
        };
        self.fetcher.newcomers.send(pending).await
    }

    /// Lets the others go on without this replica, until it next fetches.
    pub(crate) fn skip_round(&mut self) {
        self.next_round = None;
    }
}

struct PendingFetch {
    topic: FetchTopic,
    reply: oneshot::Sender<(FetchPartitionData, mpsc::Sender<PendingFetch>)>,
}

async fn fetch_in_rounds(mut link: Link, mut newcomers: mpsc::Receiver<PendingFetch>) {
    // Those that got records ask again last, so under the byte limit each has its turn.
    let mut fetches: Vec<PendingFetch> = Vec::new();
    loop {
        fetches.retain(|pending| !pending.reply.is_closed());
        if fetches.is_empty() {
            let Some(first) = newcomers.recv().await else { return };
            fetches.push(first);
        }
        admit(&mut newcomers, &mut fetches);

        let newcomer = async {
            time::sleep(IDLE_AFTER).await;
            newcomers.recv().await
        };
        let answers = tokio::select! {
            biased;
            answers = link.fetch(&fetches, LONG_POLL_MS) => answers,
            Some(newcomer) = newcomer => {
                fetches.push(newcomer);
                admit(&mut newcomers, &mut fetches);
                // This one gives way to nobody, so a stream of newcomers cannot stop all copying.
                link.fetch(&fetches, 0).await
            }
        };
        let answers = answers.unwrap_or_else(|cause| {
            debug!(%cause, "a fetch failed");
            Vec::new()
        });

        let (round, mut next_round) = mpsc::channel(QUEUED_FETCHES);
        for (pending, answer) in fetches.drain(..).zip(answers) {
            let _ = pending.reply.send((answer, round.clone()));
        }
        drop(round);
        if time::timeout(ROUND_TIMEOUT, gather(&mut next_round, &mut fetches)).await.is_err() {
            next_round.close();
            gather(&mut next_round, &mut fetches).await;
        }
    }
}

fn admit(newcomers: &mut mpsc::Receiver<PendingFetch>, fetches: &mut Vec<PendingFetch>) {
    fetches.extend(std::iter::from_fn(|| newcomers.try_recv().ok()));
    // A newcomer may replace a fetch that was given up, and a leader refuses repeats.
    fetches.retain(|pending| !pending.reply.is_closed());
}

async fn gather(round: &mut mpsc::Receiver<PendingFetch>, fetches: &mut Vec<PendingFetch>) {
    while let Some(pending) = round.recv().await {
        fetches.push(pending);
    }
}

struct Link {
    leader: String,
    me: BrokerId,
    transport: Transport,
    connection: Option<Connection>,
}

impl Link {
    /// The answers, for as long as they match the fetches. Cancelling closes the connection.
    async fn fetch(
        &mut self,
        fetches: &[PendingFetch],
        max_wait_ms: i32,
    ) -> Result<Vec<FetchPartitionData>, ClientError> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.transport.connect(&self.leader, "regent-follower", CALL_TIMEOUT).await?,
        };
        let asked = fetches.iter().take(PARTITIONS_PER_REQUEST);
        let request = FetchRequest {
            replica_id: self.me.0,
            max_wait_ms,
            min_bytes: 1,
            topics: asked.map(|it| it.topic.clone()).collect(),
            ..Default::default()
        };
        let response = connection.call(&request, VERSION).await?;
        self.connection = Some(connection);
        let pairs = request.topics.into_iter().zip(response.responses);
        let answers = pairs.map_while(|(asked, mut answered)| {
            let (partition, answer) = (asked.partitions.first()?, answered.partitions.pop()?);
            (asked.topic == answered.topic && partition.partition == answer.partition_index)
                .then_some(answer)
        });
        Ok(answers.collect())
    }
}

#[cfg(test)]
mod tests {
    use cluster::{BrokerEpoch, Cluster, LeaderEpoch, TopicId, TopicPartition};
    use test_servers::PATIENCE;

    use super::*;
    use crate::service::LogService;

    #[tokio::test]
    async fn a_slow_replica_holds_up_no_other_and_is_served_when_it_returns() {
        let cluster = Cluster::connect("memory://").await.unwrap();
        let leader = cluster.node(1).serve(LogService::new(Arc::default())).join().await.unwrap();
        let fetcher = Fetcher::start(leader.handle().endpoint(), BrokerId(2), Transport::default());
        let [mut slow, mut brisk] = [0, 1].map(|index| FetchHandle {
            replica: ReplicaId {
                topic_id: TopicId([7; 16]),
                partition: TopicPartition::new("orders".parse().unwrap(), index),
            },
            token: FollowerToken {
                follower: BrokerId(2),
                registration: BrokerEpoch(1),
                leader_epoch: LeaderEpoch(0),
            },
            fetcher: Arc::clone(&fetcher),
            next_round: None,
        });

        let rounds = async {
            slow.fetch(Tip::default()).await?;
            brisk.fetch(Tip::default()).await?;
            slow.fetch(Tip::default()).await
        };
        assert!(time::timeout(PATIENCE, rounds).await.unwrap().is_some());
    }
}
