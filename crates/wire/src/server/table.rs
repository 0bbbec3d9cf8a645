//! A server's connections, the memory that each holds, and which to close when room runs out.
//!
//! Turning newcomers away would let idle clients lock the controller out, and making them wait for
//! memory would let a slow one stall it. So a connection that has long been quiet goes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::warn;

use crate::Limits;

const WARN_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Table {
    limits: Limits,
    /// Orders the connections' activity, and numbers them.
    ticks: AtomicU64,
    /// It includes what evicted connections have yet to let go of.
    held: AtomicUsize,
    accounts: Mutex<Accounts>,
    last_warning: Mutex<Option<Instant>>,
}

type Accounts = BTreeMap<u64, Arc<Account>>;

/// One connection's entry.
pub(super) struct Account {
    table: Arc<Table>,
    last_active: AtomicU64,
    held: AtomicUsize,
    /// The requests that have begun to arrive, and are not answered yet.
    under_way: AtomicUsize,
    eviction: Notify,
}

/// Keeps a connection in the table until it is dropped.
pub(super) struct ConnectionGuard {
    id: u64,
    pub(super) account: Arc<Account>,
}

/// The memory of one request, and later of its response. It counts until it is dropped.
pub(super) struct Charge {
    account: Arc<Account>,
    bytes: AtomicUsize,
}

impl Table {
    pub(super) fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            ticks: AtomicU64::new(0),
            held: AtomicUsize::new(0),
            accounts: Mutex::default(),
            last_warning: Mutex::default(),
        })
    }

    /// Adds a new connection. If the table is full, the quietest one is evicted.
    pub(super) fn register(self: &Arc<Self>) -> ConnectionGuard {
        let id = self.ticks.fetch_add(1, Relaxed);
        let account = Arc::new(Account {
            table: Arc::clone(self),
            last_active: AtomicU64::new(id),
            held: AtomicUsize::new(0),
            under_way: AtomicUsize::new(0),
            eviction: Notify::new(),
        });
        let limit = self.limits.max_connections;
        let is_full = lock(&self.accounts).len() >= limit;
        lock(&self.accounts).insert(id, Arc::clone(&account));
        if is_full && self.evict_quietest() {
            self.warn_throttled(format_args!(
                "over {limit} connections are open, so the quietest are being closed; look for a \
                 client that leaks them, or raise the limit on open files"
            ));
        }
        ConnectionGuard { id, account }
    }

    /// Closes one connection, unless it is the only one.
    ///
    /// One with no request under way goes first, but only from the quieter half. Otherwise, on a port
    /// full of long polls, each newcomer would close the one before it.
    pub(super) fn evict_quietest(&self) -> bool {
        let mut accounts = lock(&self.accounts);
        if accounts.len() < 2 {
            return false;
        }
        let activity = |(&id, it): (&u64, &Arc<Account>)| {
            (it.last_active.load(Relaxed), id, it.under_way.load(Relaxed) > 0)
        };
        let mut all: Vec<_> = accounts.iter().map(activity).collect();
        let (quieter_half, ..) = all.select_nth_unstable(accounts.len().div_ceil(2));
        let chosen = quieter_half.iter().min_by_key(|&&(at, _, is_busy)| (is_busy, at));
        let Some(&(_, id, _)) = chosen else { return false };
        evict(&mut accounts, id);
        true
    }

    /// Warns, unless it has just done so: a flood must not fill the log as well.
    pub(super) fn warn_throttled(&self, message: fmt::Arguments<'_>) {
        let mut last = lock(&self.last_warning);
        if last.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            *last = Some(Instant::now());
            warn!("{message}");
        }
    }

    fn free_memory(&self) {
        let Limits { max_held_bytes: limit, max_connections, .. } = self.limits;
        let mut accounts = lock(&self.accounts);
        let usage = |(&id, it): (&u64, &Arc<Account>)| {
            (it.last_active.load(Relaxed), id, it.held.load(Relaxed))
        };
        let mut holders: Vec<_> = accounts.iter().map(usage).collect();
        let mut held: usize = holders.iter().map(|&(.., bytes)| bytes).sum();
        // Those within an even share cannot pass the limit, even all together.
        holders.retain(|&(.., bytes)| bytes > limit / max_connections.max(1));
        holders.sort_unstable();
        holders.pop();
        for (_, id, bytes) in holders {
            if held <= limit {
                return;
            }
            held -= bytes;
            evict(&mut accounts, id);
            self.warn_throttled(format_args!(
                "requests and unread responses hold over {limit} bytes, so the slowest connections \
                 are being closed; look for a client that stalls"
            ));
        }
    }
}

impl ConnectionGuard {
    pub(super) async fn evicted(&self) {
        self.account.eviction.notified().await;
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        lock(&self.account.table.accounts).remove(&self.id);
    }
}

impl Account {
    /// Notes that a request has begun to arrive.
    pub(super) fn open_charge(self: &Arc<Self>) -> Arc<Charge> {
        self.note_activity();
        self.under_way.fetch_add(1, Relaxed);
        Arc::new(Charge { account: Arc::clone(self), bytes: AtomicUsize::new(0) })
    }

    fn note_activity(&self) {
        self.last_active.store(self.table.ticks.fetch_add(1, Relaxed), Relaxed);
    }
}

impl Charge {
    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub(super) fn add(&self, bytes: usize) {
        let table = &self.account.table;
        self.account.held.fetch_add(bytes, Relaxed);
        let held = table.held.fetch_add(bytes, Relaxed) + bytes;
        self.bytes.fetch_add(bytes, Relaxed);
        if held > table.limits.max_held_bytes {
            table.free_memory();
        }
    }

    /// Notes that the request has given way to a response of this size.
    pub(super) fn replace(&self, bytes: usize) {
        self.release();
        self.account.note_activity();
        self.add(bytes);
    }

    fn release(&self) {
        let bytes = self.bytes.swap(0, Relaxed);
        self.account.held.fetch_sub(bytes, Relaxed);
        self.account.table.held.fetch_sub(bytes, Relaxed);
    }
}

impl fmt::Debug for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release();
        self.account.under_way.fetch_sub(1, Relaxed);
    }
}

fn evict(accounts: &mut Accounts, id: u64) {
    if let Some(account) = accounts.remove(&id) {
        account.eviction.notify_one();
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
