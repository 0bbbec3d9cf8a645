//! One node's link to the store, which carries nothing while the node is paused or cut off.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use coord_api::{
    CommitError, Committed, Limits, Notice, Notifier, Op, Select, Session, SessionId, SessionState,
    Store, StoreError, Watch, ZPath, Znode,
};
use coord_memory::MemoryStore;
use tokio::sync::watch;
use tokio::time::{self, Instant};

use super::Process;
use super::faults::{Party, State};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The link ends each session itself, as only it knows which renewals get through.
const STORES_OWN_TIMEOUT: Duration = Duration::from_hours(24);

#[derive(Clone, Debug)]
pub(super) struct StoreLink {
    store: MemoryStore,
    process: Process,
}

#[derive(Debug)]
struct LinkSession {
    link: StoreLink,
    inner: Arc<dyn Session>,
    timeout: Duration,
    state: watch::Sender<SessionState>,
}

impl StoreLink {
    pub(super) fn new(store: MemoryStore, process: Process) -> Self {
        Self { store, process }
    }

    fn is_open(&self, state: &State) -> bool {
        let node = self.process.party();
        !state.is_dead(node) && !state.is_held(node, Party::Store)
    }

    async fn opened(&self) {
        self.process.faults.until(|state| self.is_open(state)).await;
    }

    fn lease(&self, timeout: Duration) -> SessionState {
        SessionState::Live { until: self.process.lease_clock() + timeout }
    }

    /// Renews a session while it is held and the link is open, and then lets it run out.
    async fn renew(self, session: Weak<LinkSession>, id: SessionId, timeout: Duration) {
        // Each deadline is taken after its lease, so the store never ends a session before its node does.
        let mut deadline = Instant::now() + timeout;
        loop {
            let is_due = async {
                time::sleep(timeout / 3).await;
                self.opened().await;
            };
            let is_in_time = time::timeout_at(deadline, is_due).await.is_ok();
            let is_renewed = is_in_time
                && Instant::now() < deadline
                && session.upgrade().is_some_and(|it| it.set_state(self.lease(timeout)));
            if !is_renewed {
                break;
            }
            deadline = Instant::now() + timeout;
        }
        time::sleep_until(deadline).await;
        if let Some(session) = session.upgrade() {
            session.set_state(SessionState::Ended);
        }
        self.store.expire(id);
    }

    async fn forward(self, mut from: Watch, to: Notifier) {
        let forward = async {
            while let Some(notice) = from.next().await {
                self.opened().await;
                match notice {
                    Notice::Changed(paths) => paths.into_iter().for_each(|path| to.changed(path)),
                    Notice::Missed => to.missed(),
                }
            }
        };
        tokio::select! {
            biased;
            () = to.closed() => {}
            () = forward => {}
        }
    }
}

#[async_trait]
impl Store for StoreLink {
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        let opened = time::timeout(CONNECT_TIMEOUT, self.opened()).await;
        opened.map_err(|_| StoreError::Unavailable("the test holds up its traffic".to_owned()))?;
        let inner = self.store.connect(STORES_OWN_TIMEOUT).await?;
        let state = watch::Sender::new(self.lease(timeout));
        let session = Arc::new(LinkSession { link: self.clone(), inner, timeout, state });
        tokio::spawn(self.clone().renew(Arc::downgrade(&session), session.id(), timeout));
        Ok(session)
    }
}

impl LinkSession {
    /// Says whether the session was still live, as one that has ended stays so.
    fn set_state(&self, next: SessionState) -> bool {
        self.state.send_if_modified(|state| {
            let is_live = *state != SessionState::Ended;
            if is_live {
                *state = next;
            }
            is_live
        })
    }

    /// The store's end of the session, once the link is open.
    async fn reach(&self) -> Result<&dyn Session, StoreError> {
        let mut state = self.state();
        tokio::select! {
            biased;
            _ = state.wait_for(|state| *state == SessionState::Ended) => Err(StoreError::SessionEnded),
            () = self.link.opened() => Ok(&*self.inner),
        }
    }
}

#[async_trait]
impl Session for LinkSession {
    fn id(&self) -> SessionId {
        self.inner.id()
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn limits(&self) -> Limits {
        self.inner.limits()
    }

    fn state(&self) -> watch::Receiver<SessionState> {
        self.state.subscribe()
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        self.reach().await?.read(selects).await
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        self.reach().await?.children(parent).await
    }

    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        self.reach().await.map_err(CommitError::NotApplied)?.commit(ops).await
    }

    async fn watch(&self, select: Select) -> Result<Watch, StoreError> {
        let from = self.reach().await?.watch(select).await?;
        let (to, watch) = Watch::channel();
        tokio::spawn(self.link.clone().forward(from, to));
        Ok(watch)
    }

    async fn close(&self) {
        self.set_state(SessionState::Ended);
        let is_open = self.link.is_open(&self.link.process.faults.now());
        if is_open {
            self.inner.close().await;
        }
    }
}
