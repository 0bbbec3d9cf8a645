//! One node's line to the store, whose renewals a test can count and cut.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cluster::Cluster;
use coord_api::{
    BootInstant, CommitError, Committed, Limits, Op, Revision, Select, Session, SessionId,
    SessionState, Store, StoreError, Watch, ZPath, Znode,
};
use coord_memory::MemoryStore;
use tokio::sync::watch;

const RENEW_EVERY: Duration = Duration::from_millis(10);
/// What is left of a lease at a cut. Until then it is long, so that no slow machine loses it.
const LAST_LEASE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub(crate) struct Line {
    store: MemoryStore,
    pub(crate) is_cut: watch::Sender<bool>,
    /// Whether a renewal leaves as little of the lease as an outage that it only just outlasts.
    pub(crate) is_weak: watch::Sender<bool>,
    pub(crate) renewed: watch::Sender<()>,
    /// The session that has most recently read the store.
    pub(crate) reader: watch::Sender<Option<SessionId>>,
    /// What its sessions report.
    pub(crate) last_rollback: Option<Revision>,
}

#[derive(Debug)]
struct LineSession {
    inner: Arc<dyn Session>,
    state: watch::Sender<SessionState>,
    reader: watch::Sender<Option<SessionId>>,
    last_rollback: Option<Revision>,
}

impl Line {
    pub(crate) fn to(store: &MemoryStore) -> Self {
        let (is_cut, is_weak, renewed, reader) = Default::default();
        Self { store: store.clone(), is_cut, is_weak, renewed, reader, last_rollback: None }
    }

    pub(crate) fn cluster(&self) -> Cluster {
        Cluster::over(Arc::new(self.clone()))
    }

    /// After a cut it reports nothing more, not even the session's end.
    async fn renew(self, state: watch::Sender<SessionState>, timeout: Duration) {
        let renew_for =
            |span| state.send_replace(SessionState::Live { until: BootInstant::now() + span });
        while !*self.is_cut.borrow() && state.sender_count() > 1 {
            renew_for(if *self.is_weak.borrow() { timeout / 10 } else { timeout });
            self.renewed.send_replace(());
            tokio::time::sleep(RENEW_EVERY).await;
        }
        renew_for(LAST_LEASE);
    }
}

#[async_trait]
impl Store for Line {
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        if *self.is_cut.borrow() {
            return Err(StoreError::Unavailable("the line is cut".to_owned()));
        }
        let inner = self.store.connect(timeout).await?;
        let state = watch::Sender::new(*inner.state().borrow());
        // Like a real client's, the renewals run on the runtime that connects.
        tokio::spawn(self.clone().renew(state.clone(), timeout));
        Ok(Arc::new(LineSession {
            inner,
            state,
            reader: self.reader.clone(),
            last_rollback: self.last_rollback,
        }))
    }
}

#[async_trait]
impl Session for LineSession {
    fn id(&self) -> SessionId {
        self.inner.id()
    }

    fn timeout(&self) -> Duration {
        self.inner.timeout()
    }

    fn limits(&self) -> Limits {
        self.inner.limits()
    }

    fn state(&self) -> watch::Receiver<SessionState> {
        self.state.subscribe()
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        let znodes = self.inner.read(selects).await;
        self.reader.send_replace(Some(self.id()));
        znodes
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        self.inner.children(parent).await
    }

    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        self.inner.commit(ops).await
    }

    async fn watch(&self, select: Select) -> Result<Watch, StoreError> {
        self.inner.watch(select).await
    }

    fn last_rollback(&self) -> Option<Revision> {
        self.last_rollback
    }

    async fn close(&self) {
        self.inner.close().await;
    }
}
