//! Sessions, their timeouts and their watches over one shared [`Tree`].

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use coord_api::{
    BootInstant, CommitError, Committed, Limits, Notifier, Op, Select, Session, SessionId,
    SessionState, Store, StoreError, Watch, ZPath, Znode,
};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Tree;

const MIN_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_TIMEOUT: Duration = Duration::from_hours(24);

/// A [`Store`] that lives in this process. Its clones share one tree.
///
/// It keeps time by tokio's clock, so a test may pause it.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<Shared>>);

#[derive(Debug, Default)]
struct Shared {
    tree: Tree,
    /// The sessions that someone still holds. A dropped one stays open in the tree alone.
    clients: BTreeMap<SessionId, Client>,
}

#[derive(Debug)]
struct Client {
    state: watch::Sender<SessionState>,
    watches: Vec<(Select, Notifier)>,
}

#[derive(Debug)]
struct MemorySession {
    store: MemoryStore,
    id: SessionId,
    timeout: Duration,
    state: watch::Receiver<SessionState>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends a session now, as if it had timed out. One that is over already is left alone.
    pub fn expire(&self, session: SessionId) {
        let mut shared = self.lock();
        shared.clients.remove(&session);
        let deleted = shared.tree.end_session(session);
        shared.notify(&deleted);
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Renews a session for as long as someone holds it, and then lets it run out.
    async fn renew(self, session: SessionId, timeout: Duration, mut until: Instant) {
        loop {
            sleep(timeout / 3).await;
            let live = SessionState::Live { until: BootInstant::now() + timeout };
            let now = Instant::now();
            let shared = self.lock();
            let Some(client) = shared.clients.get(&session).filter(|_| now < until) else { break };
            until = now + timeout;
            client.state.send_replace(live);
        }
        sleep_until(until).await;
        self.expire(session);
    }
}

impl Shared {
    fn notify(&mut self, changed: &[ZPath]) {
        for client in self.clients.values_mut() {
            client.watches.retain(|(_, notifier)| !notifier.is_closed());
            for (select, notifier) in &client.watches {
                for path in changed.iter().filter(|path| select.covers(path)) {
                    notifier.changed(path.clone());
                }
            }
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.state.send_replace(SessionState::Ended);
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        let timeout = timeout.clamp(MIN_TIMEOUT, MAX_TIMEOUT);
        let live = SessionState::Live { until: BootInstant::now() + timeout };
        let until = Instant::now() + timeout;
        let (sender, state) = watch::channel(live);
        let mut shared = self.lock();
        let id = shared.tree.open_session();
        shared.clients.insert(id, Client { state: sender, watches: Vec::new() });
        tokio::spawn(self.clone().renew(id, timeout, until));
        Ok(Arc::new(MemorySession { store: self.clone(), id, timeout, state }))
    }
}

impl MemorySession {
    fn view<T>(&self, look: impl FnOnce(&Tree) -> T) -> Result<T, StoreError> {
        let tree = &self.store.lock().tree;
        tree.is_open(self.id).then(|| look(tree)).ok_or(StoreError::SessionEnded)
    }
}

#[async_trait]
impl Session for MemorySession {
    fn id(&self) -> SessionId {
        self.id
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn limits(&self) -> Limits {
        self.store.lock().tree.limits()
    }

    fn state(&self) -> watch::Receiver<SessionState> {
        self.state.clone()
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        self.view(|tree| tree.read(selects))
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        self.view(|tree| tree.children(parent))
    }

    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        let mut shared = self.store.lock();
        let applied = shared.tree.commit(self.id, ops)?;
        shared.notify(&applied.changed);
        Ok(applied.committed)
    }

    async fn watch(&self, select: Select) -> Result<Watch, StoreError> {
        let mut shared = self.store.lock();
        let client = shared.clients.get_mut(&self.id).ok_or(StoreError::SessionEnded)?;
        let (notifier, watch) = Watch::channel();
        client.watches.push((select, notifier));
        Ok(watch)
    }

    async fn close(&self) {
        self.store.expire(self.id);
    }
}

impl Drop for MemorySession {
    fn drop(&mut self) {
        self.store.lock().clients.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use coord_api::Notice;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(6);

    #[tokio::test(start_paused = true)]
    async fn expiring_a_session_tells_its_holder_and_its_watchers() {
        let store = MemoryStore::new();
        let owner = store.connect(TIMEOUT).await.unwrap();
        let observer = store.connect(TIMEOUT).await.unwrap();
        let path = ZPath::new("/controller").unwrap();
        owner.commit(&[Op::create_ephemeral(path.clone(), "")]).await.unwrap();
        let mut watch = observer.watch(Select::Node(path.clone())).await.unwrap();

        store.expire(owner.id());
        assert_eq!(*owner.state().borrow(), SessionState::Ended);
        assert_eq!(watch.next().await, Some(Notice::Changed([path].into())));
    }
}
