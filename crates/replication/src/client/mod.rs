//! Calls to replicated state machines.

mod error;
mod link;
mod shard;

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use cluster::wire::messages::{Call, CallAnswer};
use cluster::{Cluster, Endpoint, ErrorCode, Offset, PartitionIndex, Routes};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{self, Instant};

pub use self::error::CallError;
use self::link::{LinkError, Links};
use self::shard::{Sequence, ShardState};
use crate::{Error, StateMachine, calls, encoding, lock};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// How long a follower has to answer, before the leader is asked.
const FOLLOWER_TIMEOUT: Duration = Duration::from_millis(250);

/// Sends commands and queries to the shards of one topic, and follows their failovers.
///
/// A key only chooses the shard. Clones share their connections, one to each node, and up to 4,096
/// calls may be under way on them at once. Others wait.
pub struct Client<M> {
    inner: Arc<Inner>,
    timeout: Duration,
    machine: PhantomData<fn() -> M>,
}

struct Inner {
    routes: Routes,
    links: Links,
    shards: Box<[Mutex<ShardState>]>,
    room: Semaphore,
}

/// One call, over all its tries.
struct Attempts<'a> {
    client: &'a Inner,
    shard: &'a Mutex<ShardState>,
    call: Call,
    deadline: Instant,
    /// Whether a try may have been applied.
    is_in_doubt: bool,
    pause: Duration,
}

impl<M: StateMachine> Client<M> {
    /// A client of `topic`, which must exist. It connects to each node on first use.
    pub async fn connect(cluster: &Cluster, topic: &str) -> Result<Self, Error> {
        let mut routes = cluster.router().await?.topic(topic).await?;
        // A node that is still hearing of a new topic shows only some of its partitions.
        let stored = cluster.stored_topic(routes.topic()).await?;
        let unknown = || cluster::RouterError::UnknownTopic(routes.topic().clone());
        let (topic_id, count) = stored.ok_or_else(unknown)?;
        let (topic, after) = (routes.topic().clone(), DEFAULT_TIMEOUT);
        let is_whole = async {
            while (routes.topic_id(), routes.partitions()) != (Some(topic_id), count) {
                routes.changed().await;
            }
        };
        time::timeout(after, is_whole).await.map_err(|_| {
            let cause =
                "no node knows all of its partitions; check that there is a controller".into();
            cluster::RouterError::TimedOut { topic, after, cause }
        })?;
        let inner = Inner {
            links: Links::new(routes.clone(), topic_id)?,
            routes,
            shards: (0..count).map(|_| Mutex::default()).collect(),
            room: Semaphore::new(calls::WINDOW.into()),
        };
        Ok(Self { inner: Arc::new(inner), timeout: DEFAULT_TIMEOUT, machine: PhantomData })
    }

    /// Sets for how long each call keeps trying. The default is 30 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(LONGEST_TIMEOUT), ..self }
    }

    /// The shard that `key` belongs to.
    pub fn shard_for(&self, key: impl AsRef<[u8]>) -> PartitionIndex {
        self.inner.routes.partition_for(key.as_ref())
    }

    /// Has the shard of `key` apply `command`, and gives its reply.
    ///
    /// However often it has to try, the command is applied once at most, and exactly once if this
    /// succeeds. If the wait is cancelled, it may or may not be.
    pub fn propose(
        &self,
        key: impl AsRef<[u8]>,
        command: &M::Command,
    ) -> impl Future<Output = Result<M::Reply, CallError>> + Send {
        let attempts = self.prepare(key.as_ref(), calls::COMMAND, command);
        async move {
            let reply = attempts?.propose().await?;
            decode(&reply).map_err(CallError::ReplyLost)
        }
    }

    /// Asks the leader of the shard of `key`. The answer reflects every command that had been
    /// acknowledged to anyone when this was called. Nothing is written to the log.
    pub fn read(
        &self,
        key: impl AsRef<[u8]>,
        query: &M::Query,
    ) -> impl Future<Output = Result<M::Answer, CallError>> + Send {
        self.read_within(key, query, Duration::ZERO)
    }

    /// Asks a follower, which spares the leader. The answer reflects every command that had been
    /// acknowledged to anyone `staleness` ago, and all that this client has seen.
    ///
    /// If this client has not heard from the shard's leader for that long, or no follower answers,
    /// it asks the leader.
    pub fn read_within(
        &self,
        key: impl AsRef<[u8]>,
        query: &M::Query,
        staleness: Duration,
    ) -> impl Future<Output = Result<M::Answer, CallError>> + Send {
        let attempts = self.prepare(key.as_ref(), calls::QUERY, query);
        async move { decode(&attempts?.read(staleness).await?).map_err(CallError::Refused) }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn routes(&self) -> Routes {
        self.inner.routes.clone()
    }

    fn prepare(
        &self,
        key: &[u8],
        kind: i8,
        body: &impl Serialize,
    ) -> Result<Attempts<'_>, CallError> {
        let body = encoding::encode(body)
            .map_err(|cause| CallError::Refused(format!("it cannot be encoded: {cause}")))?;
        if body.len() > calls::MOST_BYTES {
            let why =
                format!("it has {} bytes, and 16 MiB is the most; send less at a time", body.len());
            return Err(CallError::Refused(why));
        }
        let (client, partition) = (&*self.inner, self.shard_for(key).0);
        let shard = usize::try_from(partition).ok().and_then(|index| client.shards.get(index));
        let shard = shard.filter(|_| client.routes.partitions() == client.shards.len());
        Ok(Attempts {
            client,
            shard: shard.ok_or_else(topic_changed)?,
            call: Call { partition, kind, body: body.into(), ..Default::default() },
            deadline: Instant::now() + self.timeout,
            is_in_doubt: false,
            pause: Duration::ZERO,
        })
    }
}

impl<'a> Attempts<'a> {
    async fn propose(mut self) -> Result<Bytes, CallError> {
        let _room = self.room().await?;
        let sequence = loop {
            match Sequence::take(self.shard) {
                Some(sequence) => break sequence,
                None => {
                    self.pause("an earlier command to the shard is still under way".into()).await?;
                }
            }
        };
        (self.call.sequence, self.call.oldest_sequence) = (sequence.number, sequence.oldest);
        self.ask_leader().await
    }

    async fn read(mut self, staleness: Duration) -> Result<Bytes, CallError> {
        let _room = self.room().await?;
        let turn = lock(self.shard).follower_turn(staleness);
        if let Some((turn, seen)) = turn
            && let Some(route) = self.client.routes.route(self.call.partition)
            && let Some(follower) = turn.checked_rem(route.followers().len())
        {
            let call = Call { kind: calls::FOLLOWER_QUERY, seen: seen.0, ..self.call.clone() };
            let deadline = self.deadline.min(Instant::now() + FOLLOWER_TIMEOUT);
            if let Ok(answer) = self.send(&route.followers()[follower], call, deadline).await
                && answer.error_code == ErrorCode::NONE
            {
                lock(self.shard).note_applied(Offset(answer.applied));
                return Ok(answer.body);
            }
        }
        self.ask_leader().await
    }

    async fn room(&self) -> Result<SemaphorePermit<'a>, CallError> {
        let room = time::timeout_at(self.deadline, self.client.room.acquire()).await;
        let full = || CallError::Unavailable("the client has too many calls under way".into());
        room.ok().and_then(Result::ok).ok_or_else(full)
    }

    async fn ask_leader(&mut self) -> Result<Bytes, CallError> {
        let is_command = self.call.kind == calls::COMMAND;
        loop {
            if !self.is_in_doubt {
                self.call.seen = lock(self.shard).seen().0;
            }
            if self.client.routes.topic_id().is_some_and(|id| id != self.client.links.topic_id) {
                return Err(self.failure(topic_changed()));
            }
            let Some(route) = self.client.routes.route(self.call.partition) else {
                self.pause("the shard has no leader; `regent explain` says why".into()).await?;
                continue;
            };
            let sent_at = Instant::now();
            let answer = match self.send(route.endpoint(), self.call.clone(), self.deadline).await {
                Ok(answer) => answer,
                Err(LinkError { cause, was_sent }) => {
                    self.is_in_doubt |= is_command && was_sent;
                    self.pause(cause).await?;
                    continue;
                }
            };
            if answer.error_code == ErrorCode::NONE {
                lock(self.shard).note_fresh(sent_at, Offset(answer.applied));
                return Ok(answer.body);
            }
            lock(self.shard).note_applied(Offset(answer.applied));
            let why = String::from_utf8_lossy(&answer.body).into_owned();
            match answer.error_code {
                calls::NOT_LEADER | calls::UNDER_MIN_ISR | calls::OVERLOADED => {}
                calls::FORGOTTEN if !self.is_in_doubt => {}
                calls::FORGOTTEN | calls::REFUSED => {
                    return Err(self.failure(CallError::Refused(why)));
                }
                calls::REPLY_LOST => return Err(CallError::ReplyLost(why)),
                _ => self.is_in_doubt |= is_command,
            }
            self.pause(why).await?;
        }
    }

    async fn send(
        &self,
        to: &Endpoint,
        call: Call,
        deadline: Instant,
    ) -> Result<CallAnswer, LinkError> {
        let silent = |_| LinkError { cause: format!("{to} has not answered"), was_sent: true };
        time::timeout_at(deadline, self.client.links.send(to, call)).await.map_err(silent)?
    }

    /// Waits before the next try, unless time has run out. News of the shard's leader ends the wait.
    async fn pause(&mut self, cause: String) -> Result<(), CallError> {
        let (mut routes, partition) = (self.client.routes.clone(), self.call.partition);
        let until = self.deadline.min(Instant::now() + self.pause);
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let before = routes.route(partition);
        let rerouted = async {
            while routes.route(partition) == before {
                routes.changed().await;
            }
        };
        let _ = time::timeout_at(until, rerouted).await;
        if Instant::now() >= self.deadline {
            let cause = format!("{}-{partition}: {cause}", self.client.routes.topic());
            return Err(self.failure(CallError::Unavailable(cause)));
        }
        Ok(())
    }

    /// What the last try has said holds of the call only if no earlier one is in doubt.
    fn failure(&self, last: CallError) -> CallError {
        match last {
            CallError::Refused(why) | CallError::Unavailable(why) if self.is_in_doubt => {
                CallError::OutcomeUnknown(why)
            }
            last => last,
        }
    }
}

fn topic_changed() -> CallError {
    CallError::Refused("the topic has grown, or been created anew; connect again".into())
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    encoding::decode(bytes).map_err(|cause| {
        format!(
            "the node's answer cannot be decoded: {cause}; give client and nodes the same types"
        )
    })
}

impl<M> Clone for Client<M> {
    fn clone(&self) -> Self {
        Self { inner: Arc::clone(&self.inner), ..*self }
    }
}

impl<M> fmt::Debug for Client<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.inner.routes.topic())
    }
}
