//! What a node knows of each of its logs, whatever the replica's role.

use std::collections::BTreeMap;

use replica_fsm::{LeaderEpoch, Offset};

use crate::follower::{Following, Link};
use crate::leader::{Leading, Session};
use crate::{History, LinkId, SessionId};

/// Replicates the logs of one node. `K` names a replica.
///
/// A call about a replica that is unknown, or has another role, does nothing. After each call, take
/// the [signals](Self::take_signals).
#[derive(Clone, Debug)]
pub struct Engine<K> {
    pub(crate) replicas: BTreeMap<K, Replica>,
    pub(crate) sessions: BTreeMap<SessionId, Session<K>>,
    pub(crate) links: BTreeMap<LinkId, Link<K>>,
    pub(crate) signals: Vec<Signal<K>>,
}

/// Something that the driver should look at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal<K> {
    /// The session has [answers that should not wait](Engine::has_urgent_answers).
    Answer(SessionId),
    /// The link [has something to ask](Engine::has_asks), or [no more syncs](Engine::is_syncing) to wait for.
    Fetch(LinkId),
    /// More of the replica is committed, or reads of it may have been confirmed.
    Advanced(K),
}

/// The offsets of one log. `start <= snapshot_end <= committed <= synced <= history.tip().end`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogState {
    /// Its epochs, and its end.
    pub history: History,
    /// Its first record that is still in the log.
    pub start: Offset,
    /// What lies before this is in its snapshot.
    pub snapshot_end: Offset,
    /// The highest high watermark that it has heard of.
    pub committed: Offset,
    /// What lies before this would outlast a power cut.
    pub synced: Offset,
    /// The latest epoch in which it has led, or has agreed with its leader's log.
    pub agreed_in: Option<LeaderEpoch>,
}

#[derive(Clone, Debug)]
pub(crate) struct Replica {
    pub(crate) log: LogState,
    pub(crate) role: Role,
}

#[derive(Clone, Debug)]
pub(crate) enum Role {
    Paused,
    Leader(Leading),
    Follower(Following),
}

impl LogState {
    /// A log that is all on disk, and is known to be `committed` up to some offset.
    pub fn recovered(
        history: History,
        start: Offset,
        snapshot_end: Offset,
        committed: Offset,
    ) -> Self {
        let synced = history.tip().end;
        let committed = committed.max(snapshot_end).min(synced);
        Self { history, start, snapshot_end, committed, synced, agreed_in: None }
    }

    /// The offset after its last record, synced or not.
    pub fn end(&self) -> Offset {
        self.history.tip().end
    }

    /// Says whether that is news.
    pub(crate) fn commit(&mut self, high_watermark: Offset) -> bool {
        let before = self.committed;
        self.committed = before.max(high_watermark.min(self.synced));
        self.committed > before
    }
}

impl<K> Default for Engine<K> {
    fn default() -> Self {
        let (replicas, sessions, links, signals) = Default::default();
        Self { replicas, sessions, links, signals }
    }
}

impl<K: Clone + Ord> Engine<K> {
    /// Adds a replica, which is paused.
    pub fn add(&mut self, key: K, log: LogState) {
        self.pause(&key);
        self.replicas.insert(key, Replica { log, role: Role::Paused });
    }

    /// Forgets a replica.
    pub fn remove(&mut self, key: &K) {
        self.pause(key);
        self.replicas.remove(key);
    }

    /// A replica's offsets.
    pub fn log(&self, key: &K) -> Option<&LogState> {
        self.replicas.get(key).map(|replica| &replica.log)
    }

    /// Ends a replica's role. Its log may still have records on their way to the disk: wait for
    /// those before giving it another role, or reporting it.
    pub fn pause(&mut self, key: &K) {
        let Some(replica) = self.replicas.get_mut(key) else { return };
        match std::mem::replace(&mut replica.role, Role::Paused) {
            Role::Paused => {}
            Role::Leader(leading) => self.stop_leading(key, &leading),
            Role::Follower(following) => self.stop_following(key, &following),
        }
    }

    /// Everything before `end` is now on disk.
    pub fn synced(&mut self, key: &K, end: Offset) {
        let Some(Replica { log, .. }) = self.replicas.get_mut(key) else { return };
        debug_assert!(end <= log.end(), "only what was appended is synced");
        log.synced = log.synced.max(end);
        self.handle_follower_synced(key);
    }

    /// Everything before `high_watermark` is committed.
    pub fn commit(&mut self, key: &K, high_watermark: Offset) {
        let Some(Replica { log, role }) = self.replicas.get_mut(key) else { return };
        if log.commit(high_watermark) {
            self.signals.push(Signal::Advanced(key.clone()));
            if let Role::Leader(leading) = role {
                leading.queue_news(key, log, &mut self.sessions, &mut self.signals);
            }
        }
    }

    /// The replica has stored a snapshot of its committed records up to `snapshot_end`, and its log
    /// now begins at `start`.
    pub fn trimmed(&mut self, key: &K, start: Offset, snapshot_end: Offset) {
        let Some(Replica { log, .. }) = self.replicas.get_mut(key) else { return };
        debug_assert!(start <= snapshot_end && snapshot_end <= log.committed);
        (log.start, log.snapshot_end) = (start, snapshot_end);
    }

    /// What has come up since this was last called.
    pub fn take_signals(&mut self) -> impl Iterator<Item = Signal<K>> {
        self.signals.drain(..)
    }
}
