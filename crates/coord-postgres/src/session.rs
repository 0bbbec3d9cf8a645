//! The session trait, implemented.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coord_api::{
    CommitError, Committed, Limits, Op, Revision, Select, Session, SessionId, SessionState,
    StoreError, Watch, ZPath, Znode,
};
use tokio::sync::mpsc;

use crate::dial::Dialer;
use crate::lease::{self, Lease};
use crate::link::Link;
use crate::primary::Access;
use crate::watch::{self, Watcher};
use crate::{commit, read};

const MAX_ARRIVING_WATCHERS: usize = 64;

#[derive(Debug)]
pub(crate) struct PostgresSession {
    link: Arc<Link>,
    lease: Arc<Lease>,
    /// `None` if the session only reads.
    watchers: Option<mpsc::Sender<Watcher>>,
}

impl PostgresSession {
    pub(crate) async fn open(dialer: Dialer, timeout: Duration) -> Result<Self, StoreError> {
        let link = Arc::new(Link::open(dialer, Access::Write, timeout).await?);
        let lease = Arc::new(Lease::grant(&link, timeout).await?);
        let (watchers, arrivals) = mpsc::channel(MAX_ARRIVING_WATCHERS);
        tokio::spawn(keep(Arc::clone(&link), Arc::clone(&lease), arrivals));
        Ok(Self { link, lease, watchers: Some(watchers) })
    }

    pub(crate) async fn open_read_only(
        dialer: Dialer,
        timeout: Duration,
    ) -> Result<Self, StoreError> {
        let link = Arc::new(Link::open(dialer, Access::Read, timeout).await?);
        // If every node has died, nobody else has done this. A server that is full can still be read.
        if let Err(error) = lease::expire(&link, None).await {
            tracing::debug!("expired sessions are left in place: {error}");
        }
        Ok(Self { link, lease: Arc::new(Lease::unrecorded(timeout)), watchers: None })
    }

    fn watchers(&self) -> Result<&mpsc::Sender<Watcher>, StoreError> {
        let cause = "this session only reads; open one with `Store::connect`";
        self.watchers.as_ref().ok_or_else(|| StoreError::Rejected(cause.to_owned()))
    }

    async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.lease.life.during(call).await?.inspect_err(|error| self.handle_error(error))
    }

    fn handle_error(&self, error: &StoreError) {
        if *error == StoreError::SessionEnded {
            self.lease.life.end();
        }
    }
}

/// Does all that a session needs until it ends, and ends it if it is lost.
async fn keep(link: Arc<Link>, lease: Arc<Lease>, arrivals: mpsc::Receiver<Watcher>) {
    let lost = async {
        tokio::select! {
            error = lease.renew_until_lost(&link) => error,
            () = watch::feed(&link, &lease, arrivals) => StoreError::SessionEnded,
            never = lease.expire_others(&link) => match never {},
        }
    };
    let Ok(error) = lease.life.during(Box::pin(lost)).await else { return };
    lease.life.end();
    let cause = match error {
        StoreError::SessionEnded => {
            "the server has removed it, or has gone back in time".to_owned()
        }
        error => error.to_string(),
    };
    tracing::warn!(session = lease.id.0, "PostgreSQL session lost: {cause}");
}

#[async_trait]
impl Session for PostgresSession {
    fn id(&self) -> SessionId {
        self.lease.id
    }

    fn timeout(&self) -> Duration {
        self.lease.timeout
    }

    fn limits(&self) -> Limits {
        commit::LIMITS
    }

    fn state(&self) -> tokio::sync::watch::Receiver<SessionState> {
        self.lease.life.state()
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        self.call(read::read(&self.link, selects)).await
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        self.call(read::children(&self.link, parent)).await
    }

    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        self.lease
            .life
            .deadline()
            .and_then(|_| self.watchers())
            .map_err(CommitError::NotApplied)?;
        let sent = self.lease.life.during(commit::commit(&self.link, self.lease.id, ops)).await;
        let outcome = sent.map_err(CommitError::Unknown)?;
        if let Err(CommitError::NotApplied(error)) = &outcome {
            self.handle_error(error);
        }
        outcome
    }

    async fn watch(&self, select: Select) -> Result<Watch, StoreError> {
        self.call(async {
            let (watchers, (notifier, watch)) = (self.watchers()?, Watch::channel());
            let watcher = Watcher::new(&self.link, &self.lease, select, notifier).await?;
            watchers.send(watcher).await.map_err(|_| StoreError::SessionEnded)?;
            Ok(watch)
        })
        .await
    }

    fn last_rollback(&self) -> Option<Revision> {
        self.link.last_rollback
    }

    async fn close(&self) {
        self.lease.life.end();
        if self.watchers.is_some() {
            self.lease.revoke(&self.link).await;
        }
        self.link.close().await;
    }
}

impl Drop for PostgresSession {
    fn drop(&mut self) {
        self.lease.life.end();
    }
}
