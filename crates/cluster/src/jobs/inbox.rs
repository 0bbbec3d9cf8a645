//! The leaderships that the service has yet to take. There is at most one for each replica.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::{Leadership, ReplicaId, TopicName};

/// How long a shard that was given up is held back. Each new lease costs the store writes, so a job
/// that fails at once must not spin.
const REST: Duration = Duration::from_secs(1);
/// How long a service has to name a topic before its idle shards are warned of.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct State {
    /// The topics that the service has named.
    open: BTreeSet<TopicName>,
    /// The other topics that the node has led a shard of, and when to warn of that, unless it is done.
    unnamed: BTreeMap<TopicName, Option<Instant>>,
    waiting: BTreeMap<ReplicaId, Leadership>,
    resting: BTreeMap<ReplicaId, Instant>,
}

impl Inbox {
    pub(super) fn open(&self, topic: TopicName) {
        let mut state = self.lock();
        state.unnamed.remove(&topic);
        state.open.insert(topic);
        self.changed.notify_one();
    }

    pub(super) fn put(&self, leadership: Leadership) {
        let (mut state, replica) = (self.lock(), leadership.replica().clone());
        let topic = &replica.partition.topic;
        if !state.open.contains(topic) {
            state.unnamed.entry(topic.clone()).or_insert(Some(Instant::now() + GRACE));
        }
        state.waiting.insert(replica, leadership);
        self.changed.notify_one();
    }

    /// Drops a leadership that has ended untaken, which lets the next leader start.
    pub(super) fn withdraw(&self, replica: &ReplicaId) {
        self.lock().waiting.remove(replica);
    }

    /// Holds the replica's next leadership back for a while.
    pub(super) fn rest(&self, replica: ReplicaId) {
        self.lock().resting.insert(replica, Instant::now() + REST);
        self.changed.notify_one();
    }

    /// Only one task may wait here at a time.
    pub(super) async fn take(&self) -> Leadership {
        loop {
            let deadline = {
                let mut state = self.lock();
                state.advance(Instant::now());
                if let Some(leadership) = state.take() {
                    return leadership;
                }
                state.deadline()
            };
            match deadline {
                Some(deadline) => _ = timeout_at(deadline, self.changed.notified()).await,
                None => self.changed.notified().await,
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn advance(&mut self, now: Instant) {
        self.resting.retain(|_, until| *until > now);
        for (topic, warn_at) in &mut self.unnamed {
            if warn_at.take_if(|at| *at <= now).is_some() {
                tracing::warn!(
                    "this node is given shards of topic {topic}, which lie idle as it has not asked \
                     for them; call `Jobs::add_topic`, or give that topic a cluster of its own"
                );
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.resting.values().chain(self.unnamed.values().flatten()).min().copied()
    }

    fn take(&mut self) -> Option<Leadership> {
        let (replica, _) = self.waiting.iter().find(|(replica, leadership)| {
            self.open.contains(&replica.partition.topic)
                && !self.resting.contains_key(replica)
                && leadership.is_current()
        })?;
        self.waiting.remove(&replica.clone())
    }
}
