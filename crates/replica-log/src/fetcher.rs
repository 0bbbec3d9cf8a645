//! One connection to each leader, which carries the fetches of every replica that follows it.
//!
//! Fetching goes in rounds. Each replica that is answered holds a seat in the next round, which
//! begins once all have synced and asked again, or have stepped out. One that takes too long loses
//! its seat, and returns as a newcomer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use cluster::wire::messages::{FetchPartition, FetchPartitionData, FetchRequest, FetchTopic};
use cluster::wire::{ClientError, Connection, MAX_REQUEST_ITEMS};
use cluster::{BrokerId, Endpoint, Follow, FollowerToken, ReplicaId, Transport};
use tokio::sync::mpsc::error::SendError;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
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
const SEAT_HELD_FOR: Duration = Duration::from_millis(100);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PARTITION_BYTES: i32 = 8 << 20;
/// A replica has one question out at a time, so a full queue only makes it wait its turn.
const QUEUED_QUESTIONS: usize = 1024;
/// Each is a topic and a partition. Those beyond this go unanswered, and are asked again.
const QUESTIONS_PER_FETCH: usize = MAX_REQUEST_ITEMS / 2;

/// A node's fetchers. Each lasts while a replica has a seat with it.
#[derive(Default)]
pub(crate) struct Fetchers(Mutex<HashMap<Endpoint, Weak<Fetcher>>>);

impl Fetchers {
    pub(crate) fn seat(&self, follow: &Follow, transport: &Transport) -> Seat {
        let mut fetchers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (leader, token) = (follow.endpoint(), follow.token());
        let fetcher = fetchers.get(leader).and_then(Weak::upgrade).unwrap_or_else(|| {
            let fetcher = Fetcher::start(leader, token.follower, transport.clone());
            fetchers.retain(|_, fetcher| fetcher.strong_count() > 0);
            fetchers.insert(leader.clone(), Arc::downgrade(&fetcher));
            fetcher
        });
        Seat { replica: follow.replica().clone(), token, fetcher, next_round: None }
    }
}

struct Fetcher {
    newcomers: mpsc::Sender<Question>,
    task: AbortHandle,
}

impl Fetcher {
    fn start(leader: &Endpoint, me: BrokerId, transport: Transport) -> Arc<Self> {
        let (newcomers, queue) = mpsc::channel(QUEUED_QUESTIONS);
        let link = Link { leader: leader.to_string(), me, transport, connection: None };
        let task = tokio::spawn(fetch_in_rounds(link, queue).in_current_span()).abort_handle();
        Arc::new(Self { newcomers, task })
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One replica's use of a fetcher, under one change.
pub(crate) struct Seat {
    replica: ReplicaId,
    token: FollowerToken,
    fetcher: Arc<Fetcher>,
    next_round: Option<mpsc::Sender<Question>>,
}

impl Seat {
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
        self.ask(Question { topic, reply }).await.ok()?;
        let (answer, next_round) = answer.await.ok()?;
        self.next_round = Some(next_round);
        Some(answer)
    }

    async fn ask(&mut self, question: Question) -> Result<(), SendError<Question>> {
        let question = match self.next_round.take() {
            Some(round) => match round.send(question).await {
                Ok(()) => return Ok(()),
                Err(SendError(too_late)) => too_late,
            },
            None => question,
        };
        self.fetcher.newcomers.send(question).await
    }

    /// Lets the others go on without this replica, until it next fetches.
    pub(crate) fn step_out(&mut self) {
        self.next_round = None;
    }
}

struct Question {
    topic: FetchTopic,
    reply: oneshot::Sender<(FetchPartitionData, mpsc::Sender<Question>)>,
}

async fn fetch_in_rounds(mut link: Link, mut newcomers: mpsc::Receiver<Question>) {
    // Those that got records ask again last, so under the byte limit each has its turn.
    let mut questions: Vec<Question> = Vec::new();
    loop {
        questions.retain(|question| !question.reply.is_closed());
        if questions.is_empty() {
            let Some(first) = newcomers.recv().await else { return };
            questions.push(first);
        }
        admit(&mut newcomers, &mut questions);

        let newcomer = async {
            time::sleep(IDLE_AFTER).await;
            newcomers.recv().await
        };
        let answers = tokio::select! {
            biased;
            answers = link.fetch(&questions, LONG_POLL_MS) => answers,
            Some(newcomer) = newcomer => {
                questions.push(newcomer);
                admit(&mut newcomers, &mut questions);
                // This one gives way to nobody, so a stream of newcomers cannot stop all copying.
                link.fetch(&questions, 0).await
            }
        };
        let answers = answers.unwrap_or_else(|cause| {
            debug!(%cause, "a fetch failed");
            Vec::new()
        });

        let (seat, mut next_round) = mpsc::channel(QUEUED_QUESTIONS);
        for (question, answer) in questions.drain(..).zip(answers) {
            let _ = question.reply.send((answer, seat.clone()));
        }
        drop(seat);
        if time::timeout(SEAT_HELD_FOR, gather(&mut next_round, &mut questions)).await.is_err() {
            next_round.close();
            gather(&mut next_round, &mut questions).await;
        }
    }
}

fn admit(newcomers: &mut mpsc::Receiver<Question>, questions: &mut Vec<Question>) {
    questions.extend(std::iter::from_fn(|| newcomers.try_recv().ok()));
    // A newcomer may replace a question that was given up, and a leader refuses repeats.
    questions.retain(|question| !question.reply.is_closed());
}

async fn gather(round: &mut mpsc::Receiver<Question>, questions: &mut Vec<Question>) {
    while let Some(question) = round.recv().await {
        questions.push(question);
    }
}

struct Link {
    leader: String,
    me: BrokerId,
    transport: Transport,
    connection: Option<Connection>,
}

impl Link {
    /// The answers, for as long as they match the questions. Cancelling closes the connection.
    async fn fetch(
        &mut self,
        questions: &[Question],
        max_wait_ms: i32,
    ) -> Result<Vec<FetchPartitionData>, ClientError> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.transport.connect(&self.leader, "regent-follower", CALL_TIMEOUT).await?,
        };
        let request = FetchRequest {
            replica_id: self.me.0,
            max_wait_ms,
            min_bytes: 1,
            topics: questions.iter().take(QUESTIONS_PER_FETCH).map(|it| it.topic.clone()).collect(),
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
        let [mut slow, mut brisk] = [0, 1].map(|index| Seat {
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
