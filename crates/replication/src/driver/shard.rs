//! What the driver keeps for one replica.

use std::cmp::Ordering;
use std::ops::Deref;
use std::sync::atomic::{self, AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, Mutex};

use cluster::{FollowerRefused, Leadership, Offset, ReplicaId};
use replication_core::{LogState, Refusal, Report, Step};
use tokio::sync::Notify;

use crate::lock;
use crate::storage::Log;

#[derive(Debug)]
pub(crate) struct Shard {
    serial: u64,
    pub(crate) log: Log,
    /// Where the log ended when it was opened.
    pub(crate) recovered_end: Offset,
    /// A copy of the engine's, for those who do not hold its lock.
    committed: AtomicI64,
    /// The same of how far it is synced.
    synced: AtomicI64,
    has_failed: AtomicBool,
    /// Notified when `synced` or `has_failed` changes.
    sync_ended: Notify,
    /// Its leader's high watermark, as last heard.
    leaders_committed: AtomicI64,
    /// It is ready to lead while no more than this is committed.
    within_reach: AtomicI64,
    /// The size that it has last reported as leader.
    pub(super) reported_bytes: AtomicU64,
    pub(super) lead: Mutex<Option<Lead>>,
    pub(super) chores: Mailbox<Chore>,
    /// Whether it is listed for the next housekeeping.
    pub(super) is_touched: AtomicBool,
}

/// A [`Shard`], as the engine's name for it.
#[derive(Clone, Debug)]
pub(crate) struct Key(Arc<Shard>);

#[derive(Clone, Debug)]
pub(crate) struct Lead {
    pub(crate) leadership: Leadership,
    /// The log's end at the election. An earlier leader may have committed up to here.
    pub(crate) start: Offset,
}

/// What a follower must do before it asks again.
#[derive(Clone, Copy, Debug)]
pub(super) enum Chore {
    Step(Step),
    AwaitThrottle,
}

/// Holds one value. A later one replaces it, so a slow taker skips to the present.
#[derive(Debug)]
pub(crate) struct Mailbox<T> {
    value: Mutex<Option<T>>,
    filled: Notify,
}

impl Key {
    pub(super) fn new(serial: u64, log: Log, state: &LogState) -> Self {
        Self(Arc::new(Shard {
            serial,
            log,
            recovered_end: state.end(),
            committed: state.committed.0.into(),
            synced: state.synced.0.into(),
            has_failed: false.into(),
            sync_ended: Notify::new(),
            leaders_committed: 0.into(),
            within_reach: i64::MAX.into(),
            reported_bytes: 0.into(),
            lead: Mutex::default(),
            chores: Mailbox::default(),
            is_touched: false.into(),
        }))
    }
}

impl Shard {
    pub(crate) fn id(&self) -> &ReplicaId {
        self.log.id()
    }

    pub(crate) fn committed(&self) -> Offset {
        Offset(self.committed.load(atomic::Ordering::Acquire))
    }

    pub(super) fn set_committed(&self, committed: Offset) {
        self.committed.store(committed.0, atomic::Ordering::Release);
    }

    pub(super) fn set_synced(&self, end: Offset) {
        self.synced.store(end.0, atomic::Ordering::SeqCst);
        self.sync_ended.notify_waiters();
    }

    pub(super) fn set_failed(&self) {
        self.has_failed.store(true, atomic::Ordering::SeqCst);
        self.sync_ended.notify_waiters();
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed.load(atomic::Ordering::SeqCst)
    }

    /// Waits until everything before `end` is on disk. Says no if the replica has failed.
    pub(crate) async fn wait_for_sync(&self, end: Offset) -> bool {
        loop {
            let sync_ended = self.sync_ended.notified();
            if self.has_failed() || self.synced.load(atomic::Ordering::SeqCst) >= end.0 {
                return !self.has_failed();
            }
            sync_ended.await;
        }
    }

    pub(super) fn set_leaders_committed(&self, high_watermark: i64) {
        self.leaders_committed.store(high_watermark, atomic::Ordering::Relaxed);
    }

    /// How many committed records it is known to lack.
    pub(crate) fn lag(&self) -> i64 {
        let leaders = self.leaders_committed.load(atomic::Ordering::Relaxed);
        leaders.saturating_sub(self.committed().0).max(0)
    }

    /// Says how far its machine could apply in a moment, or with `None` that it is not open.
    pub(crate) fn set_within_reach(&self, end: Option<Offset>) {
        self.within_reach.store(end.map_or(-1, |end| end.0), atomic::Ordering::Relaxed);
    }

    /// Whether it would answer clients promptly, if it were to lead.
    pub(super) fn is_ready(&self) -> bool {
        self.committed().0 <= self.within_reach.load(atomic::Ordering::Relaxed)
    }

    pub(crate) fn lead(&self) -> Option<Lead> {
        lock(&self.lead).clone()
    }

    pub(crate) fn with_leadership<T>(&self, act: impl FnOnce(&Leadership) -> T) -> Option<T> {
        lock(&self.lead).as_ref().map(|lead| act(&lead.leadership))
    }

    /// Passes on the engine's report of a follower, and gives the high watermark.
    pub(super) fn report(
        &self,
        Report { token, offset, round }: Report,
    ) -> Result<Offset, Refusal> {
        let reported = self.with_leadership(|leadership| {
            match offset {
                Some(offset) => leadership.follower_at(token, offset)?,
                None => leadership.check_follower(token)?,
            }
            if let Some(round) = round {
                leadership.confirm(token, round)?;
            }
            Ok(leadership.high_watermark())
        });
        reported.unwrap_or(Err(FollowerRefused::NotLeader)).map_err(|refused| match refused {
            FollowerRefused::Stale(stale) => Refusal::Stale(stale),
            _ => Refusal::NotLeader,
        })
    }
}

impl Deref for Key {
    type Target = Shard;

    fn deref(&self) -> &Shard {
        &self.0
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        self.serial.cmp(&other.serial)
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl Eq for Key {}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self { value: Mutex::new(None), filled: Notify::new() }
    }
}

impl<T> Mailbox<T> {
    pub(crate) fn put(&self, value: T) {
        let _overtaken = lock(&self.value).replace(value);
        self.filled.notify_one();
    }

    pub(super) fn try_take(&self) -> Option<T> {
        lock(&self.value).take()
    }

    /// Cancelling this loses nothing.
    pub(super) async fn take(&self) -> T {
        loop {
            match self.try_take() {
                Some(value) => return value,
                None => self.filled.notified().await,
            }
        }
    }
}
