//! What a node's tasks, threads and connections share.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use cluster::{NodeHandle, Offset, PartitionIndex, PermitRefused, TopicName};
use foldhash::HashMap;
use replication_core::{Engine, LinkId, LogState, SessionId, Signal};
use tokio::sync::Notify;

use super::fetcher::Fetchers;
use super::syncer::{self, Journals, Unsynced};
use super::throttle::Throttle;
use super::{Disk, Key, take_offline};
use crate::batch::Batch;
use crate::log::AppendError;
use crate::storage::Log;
use crate::{ShardId, lock};

/// What is built on the logs and must keep in step with them: the state machines.
pub(crate) trait Application: Send + Sync {
    /// More of these replicas is committed, or their reads may have been confirmed.
    fn advanced(&self, driver: &Arc<Driver>, shards: &[Key]);

    fn role_began(&self, driver: &Arc<Driver>, shard: &Key);

    /// Whoever waits for the replica is to be sent away.
    fn role_ended(&self, shard: &Key);

    /// Runs `job` while nothing is applied, after dropping any state that it makes wrong. This blocks.
    fn change_log(
        &self,
        driver: &Arc<Driver>,
        shard: &Key,
        change: LogChange,
        job: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()>;

    /// Called once in each [`TICK`](super::TICK).
    fn tick(&self, driver: &Arc<Driver>);

    /// The node has stopped, and no job runs any more.
    fn close(&self);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogChange {
    CutTo(Offset),
    Replace,
    Remove,
}

pub(crate) struct Driver {
    pub(crate) node: NodeHandle,
    pub(crate) disk: Disk,
    pub(crate) application: Option<Arc<dyn Application>>,
    pub(crate) segment_bytes: u64,
    pub(super) journals: Journals,
    pub(super) fetchers: Fetchers,
    pub(super) as_leader: Throttle,
    pub(super) as_follower: Throttle,
    serials: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) engine: Engine<Key>,
    pub(crate) by_id: HashMap<ShardId, Key>,
    /// The replica that last had a role under each name.
    by_name: HashMap<TopicName, HashMap<PartitionIndex, Key>>,
    pub(crate) unsynced: Unsynced,
    pub(super) sessions: HashMap<SessionId, Arc<Notify>>,
    pub(super) links: HashMap<LinkId, Arc<Notify>>,
    /// Those that have a high watermark to store, a size to report, or memory to free.
    pub(super) touched: Vec<Key>,
    /// The followers that have said that they are not ready, and ask again at the next tick.
    pub(super) unready: BTreeSet<Key>,
    signals: Vec<Signal<Key>>,
}

impl Driver {
    pub(crate) fn new(
        node: NodeHandle,
        disk: Disk,
        application: Option<Arc<dyn Application>>,
        segment_bytes: u64,
    ) -> Self {
        Self {
            node,
            disk,
            application,
            segment_bytes,
            journals: Journals::default(),
            fetchers: Fetchers::default(),
            as_leader: Throttle::default(),
            as_follower: Throttle::default(),
            serials: AtomicU64::new(0),
            state: Mutex::default(),
        }
    }

    /// A number that nothing else of this node has had.
    pub(super) fn next_serial(&self) -> u64 {
        self.serials.fetch_add(1, Ordering::Relaxed)
    }

    /// Reads the state.
    pub(crate) fn look<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&lock(&self.state))
    }

    /// Changes the state, and then wakes whoever that concerns.
    pub(crate) fn with<T>(self: &Arc<Self>, act: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = act(&mut state);
        let (waiters, advanced) = state.take_signals();
        let needs_syncer = state.unsynced.needs_syncer();
        drop(state);
        for waiter in waiters {
            waiter.notify_one();
        }
        if needs_syncer {
            syncer::start(self);
        }
        if let Some(application) = self.application.as_ref().filter(|_| !advanced.is_empty()) {
            application.advanced(self, &advanced);
        }
        result
    }

    pub(crate) fn add(self: &Arc<Self>, log: Log, found: LogState) -> Key {
        let key = Key::new(self.next_serial(), log, &found);
        if self.application.is_some() {
            key.set_within_reach(None);
        }
        self.with(|state| {
            state.by_id.insert(key.id().into(), key.clone());
            state.engine.add(key.clone(), found);
        });
        key
    }

    /// Ends a replica's role. Gives the end of its log, which may not be synced yet.
    pub(super) fn pause(self: &Arc<Self>, key: &Key) -> Offset {
        let (end, lead) = self.with(|state| {
            if let Some(high_watermark) = key.with_leadership(cluster::Leadership::high_watermark) {
                state.engine.commit(key, high_watermark);
            }
            state.engine.pause(key);
            key.chores.try_take();
            (state.engine.log(key).map(LogState::end), lock(&key.lead).take())
        });
        drop(lead);
        if let Some(application) = &self.application {
            application.role_ended(key);
        }
        end.unwrap_or_default()
    }

    pub(super) fn role_began(self: &Arc<Self>, key: &Key) {
        if let Some(application) = &self.application {
            application.role_began(self, key);
        }
    }

    /// Takes a replica offline, as its disk has failed.
    pub(crate) fn fail(self: &Arc<Self>, key: &Key, cause: &io::Error) {
        take_offline(&self.node, key.id(), cause);
        self.stop_failed(key);
    }

    /// Lets nothing more be written for a replica that has been taken offline.
    pub(crate) fn stop_failed(self: &Arc<Self>, key: &Key) {
        key.set_failed();
        self.pause(key);
    }

    /// Runs `job`, which changes more of a log than its end. This blocks.
    pub(super) fn change_log(
        self: &Arc<Self>,
        key: &Key,
        change: LogChange,
        mut job: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        match &self.application {
            Some(application) => application.change_log(self, key, change, &mut job),
            None => job(),
        }
    }
}

impl State {
    pub(crate) fn named(&self, topic: &str) -> Option<&HashMap<PartitionIndex, Key>> {
        self.by_name.get(topic)
    }

    /// Has requests that give its name reach `key`. A replica that had the name is of a deleted topic.
    pub(super) fn claim_name(&mut self, key: &Key) {
        let name = &key.id().partition;
        let partitions = self.by_name.entry(name.topic.clone()).or_default();
        if let Some(earlier) = partitions.insert(name.partition, key.clone()) {
            self.engine.pause(&earlier);
        }
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.engine.remove(key);
        self.by_id.remove(&key.id().into());
        let name = &key.id().partition;
        let Some(partitions) = self.by_name.get_mut(&name.topic) else { return };
        if partitions.get(&name.partition) == Some(key) {
            partitions.remove(&name.partition);
        }
        if partitions.is_empty() {
            self.by_name.remove(&name.topic);
        }
    }

    /// Adds a batch to a log that this node leads, and gives its offsets. A producer's retry is not
    /// added again, and gets those that it had.
    pub(crate) fn append(&mut self, key: &Key, batch: Batch) -> Result<Range<Offset>, AppendError> {
        let permit = key.with_leadership(|leadership| leadership.permit().map(|it| it.epoch()));
        let epoch = permit.unwrap_or(Err(PermitRefused::NotLeader))?;
        if let Some(sequenced) = batch.header().producer
            && let Some(offsets) = key.log.find_retry(sequenced)?
        {
            return Ok(offsets);
        }
        let end = self.engine.log(key).ok_or(PermitRefused::NotLeader)?.end();
        let batch = batch.stamp(end, epoch);
        self.engine.append(key, &batch.header().extent).or(Err(PermitRefused::NotLeader))?;
        let offsets = batch.header().offsets();
        self.write(key, batch);
        Ok(offsets)
    }

    /// Has a batch that the engine has taken written and synced.
    pub(super) fn write(&mut self, key: &Key, batch: Batch) {
        key.log.append(batch.clone());
        self.unsynced.batches.push((key.clone(), batch));
    }

    /// Copies the engine's offsets of a log that has been cut or replaced.
    pub(super) fn publish(&self, key: &Key) {
        if let Some(log) = self.engine.log(key) {
            key.set_committed(log.committed);
            key.set_synced(log.synced);
        }
    }

    pub(super) fn touch(&mut self, key: &Key) {
        if !key.is_touched.swap(true, Ordering::Relaxed) {
            self.touched.push(key.clone());
        }
    }

    /// Whom to wake, and which replicas have advanced.
    fn take_signals(&mut self) -> (Vec<Arc<Notify>>, Vec<Key>) {
        let (mut waiters, mut advanced) = (Vec::new(), Vec::new());
        let mut signals = std::mem::take(&mut self.signals);
        signals.extend(self.engine.take_signals());
        for signal in signals.drain(..) {
            match signal {
                Signal::Answer(session) => waiters.extend(self.sessions.get(&session).cloned()),
                Signal::Fetch(link) => waiters.extend(self.links.get(&link).cloned()),
                Signal::Advanced(key) => {
                    let Some(log) = self.engine.log(&key) else { continue };
                    if log.committed != key.committed() {
                        key.set_committed(log.committed);
                        self.touch(&key);
                    }
                    advanced.push(key);
                }
            }
        }
        self.signals = signals;
        (waiters, advanced)
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the replicas in {}", self.disk.folder.path().display())
    }
}
