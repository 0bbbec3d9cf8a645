//! A session's way to the primary, which it finds again after a break.

use std::sync::Arc;
use std::time::Duration;

use coord_api::{CommitError, Revision, StoreError};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::connection::{CALL_TIMEOUT, Connection, Param};
use crate::dial::{Connections, Dialer};
use crate::failure::{Failure, Kind};
use crate::primary::Access;

const READ_ATTEMPTS: usize = 3;
/// Each login costs the server a process.
const REDIAL_EVERY: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const DENIAL_PAUSE: Duration = Duration::from_secs(1);

/// Every statement gets the tree's prefix as `$1`, and its own parameters from `$2` on.
#[derive(Debug)]
pub(crate) struct Link {
    dialer: Dialer,
    access: Access,
    redial_limit: Duration,
    current: Mutex<Current>,
    /// Notified whenever the tree may have changed: by the server, and when a connection ends.
    pub(crate) wake: Arc<Notify>,
    /// The last rollback before the session began. It does not outlive another.
    pub(crate) last_rollback: Option<Revision>,
}

#[derive(Debug)]
struct Current {
    connections: Arc<Connections>,
    /// When the last dial that failed began, and what came of it.
    failure: Option<(Instant, StoreError)>,
}

impl Link {
    pub(crate) async fn open(
        dialer: Dialer,
        access: Access,
        session_timeout: Duration,
    ) -> Result<Self, StoreError> {
        let wake = Arc::new(Notify::new());
        let connections = dialer.dial(access, CALL_TIMEOUT, &wake).await?;
        let last_rollback = dialer.history().last_rollback();
        // Short enough to look again for a standby that is being promoted.
        let redial_limit = (session_timeout / 3).clamp(Duration::from_secs(1), CALL_TIMEOUT);
        let current = Mutex::new(Current { connections: Arc::new(connections), failure: None });
        Ok(Self { dialer, access, redial_limit, current, wake, last_rollback })
    }

    /// Runs a statement that may be repeated.
    pub(crate) async fn ask(
        &self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<Row>, StoreError> {
        let mut attempt = 1;
        loop {
            let both = self.connections().await?;
            match self.run(&both, &both.calls, sql, params, CALL_TIMEOUT).await {
                Err(it) if it.kind != Kind::RolledBack && attempt < READ_ATTEMPTS => attempt += 1,
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Runs a statement at most once.
    pub(crate) async fn submit(
        &self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<Row>, CommitError> {
        let both = self.connections().await.map_err(CommitError::NotApplied)?;
        Ok(self.run(&both, &both.calls, sql, params, CALL_TIMEOUT).await?)
    }

    /// Runs a statement once, ahead of all others.
    pub(crate) async fn express(
        &self,
        sql: &str,
        params: &[Param<'_>],
        limit: Duration,
    ) -> Result<Vec<Row>, StoreError> {
        let both = self.connections().await?;
        Ok(self.run(&both, both.express(), sql, params, limit).await?)
    }

    /// Notes a revision that an answer has shown.
    pub(crate) fn observe(&self, revision: Revision) {
        // One that only reads has not learnt of the leaps, and would hide a lost revision.
        if self.access == Access::Write {
            self.dialer.history().observe(revision);
        }
    }

    /// Frees the server's backends, without waiting for the session to be dropped.
    pub(crate) async fn close(&self) {
        self.current.lock().await.connections.close();
    }

    async fn run(
        &self,
        both: &Connections,
        connection: &Connection,
        sql: &str,
        params: &[Param<'_>],
        limit: Duration,
    ) -> Result<Vec<Row>, Failure> {
        let prefix = self.dialer.prefix.as_str();
        let params = [&[(&prefix as _, Type::TEXT)], params].concat();
        let outcome = connection.query(sql, &params, limit).await;
        if let Err(failure) = &outcome
            && failure.kind != Kind::RolledBack
        {
            tracing::debug!("leaving the connection: {}", failure.error);
            both.close();
        }
        outcome
    }

    async fn connections(&self) -> Result<Arc<Connections>, StoreError> {
        let busy = |_| StoreError::Unavailable("no PostgreSQL primary answers".to_owned());
        let asked_at = Instant::now();
        let mut current = timeout(CALL_TIMEOUT, self.current.lock()).await.map_err(busy)?;
        if current.connections.is_closed() {
            Box::pin(self.redial(&mut current, asked_at)).await?;
        }
        if self.dialer.history().last_rollback() != self.last_rollback {
            return Err(StoreError::SessionEnded);
        }
        Ok(Arc::clone(&current.connections))
    }

    /// All who asked before a dial began share its outcome.
    async fn redial(&self, current: &mut Current, asked_at: Instant) -> Result<(), StoreError> {
        current.connections.close();
        match &current.failure {
            Some((began, error)) if *began >= asked_at => return Err(error.clone()),
            Some((began, _)) => sleep_until(*began + REDIAL_EVERY).await,
            None => {}
        }
        let began = Instant::now();
        match self.dialer.dial(self.access, self.redial_limit, &self.wake).await {
            Ok(new) => {
                let (from, to) = (&current.connections.calls.address, &new.calls.address);
                tracing::warn!("lost the connection to PostgreSQL at {from}, and made one to {to}");
                *current = Current { connections: Arc::new(new), failure: None };
                self.wake.notify_one();
                Ok(())
            }
            Err(error) => {
                // While the primary restarts, a standby's denial must not stop every node.
                let error = match error {
                    StoreError::Denied(cause) => StoreError::Unavailable(cause),
                    other => other,
                };
                current.failure = Some((began, error.clone()));
                Err(error)
            }
        }
    }
}

/// Waits before the next attempt of a task that keeps trying.
pub(crate) async fn pause_after(error: &StoreError) {
    if let StoreError::Denied(_) = error {
        // An operator may be halfway through changing a role.
        tracing::warn!("cannot keep the session, and keep trying: {error}");
        tokio::time::sleep(DENIAL_PAUSE).await;
    } else {
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
