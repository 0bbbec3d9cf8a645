//! A session's row: renewing it, and removing the rows of others that have expired.

use std::convert::Infallible;
use std::time::Duration;

use coord_api::{BootInstant, Revision, SessionDeadline, SessionId, StoreError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::connection::{CALL_TIMEOUT, column, only};
use crate::link::{Link, pause_after};

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_hours(24);
/// Keeps a session that cannot be removed from causing a storm of attempts.
const EXPIRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) id: SessionId,
    pub(crate) timeout: Duration,
    pub(crate) life: SessionDeadline,
    status: watch::Sender<Status>,
}

/// What the latest answer said of the tree.
#[derive(Clone, Copy, Debug, Default)]
struct Status {
    last_change: i64,
    /// When the next of the other sessions expires, unless it is renewed.
    next_expiry: Option<Instant>,
}

impl Lease {
    pub(crate) async fn grant(link: &Link, wanted: Duration) -> Result<Self, StoreError> {
        let millis = wanted.clamp(SHORTEST, LONGEST).as_millis().try_into().unwrap_or(u32::MAX);
        let timeout = Duration::from_millis(millis.into());
        let sent = BootInstant::now();
        // A repeat may leave a session behind, but one that owns nothing.
        let sql = "CALL regent.open_session($1, $2, NULL)";
        let rows = link.ask(sql, &[(&i64::from(millis), Type::INT8)]).await?;
        Ok(Self::new(SessionId(column(only(&rows)?, 0)?), timeout, sent + timeout))
    }

    /// For a session that only reads. The server knows nothing of it, and no row has its id.
    pub(crate) fn unrecorded(timeout: Duration) -> Self {
        Self::new(SessionId(0), timeout, BootInstant::now() + LONGEST)
    }

    fn new(id: SessionId, timeout: Duration, until: BootInstant) -> Self {
        Self { id, timeout, life: SessionDeadline::new(until), status: watch::Sender::default() }
    }

    /// Takes an answer that starts with the columns of `regent.status`, and returns the last change.
    pub(crate) fn handle_status(&self, link: &Link, rows: &[Row]) -> Result<i64, StoreError> {
        let row = rows.first().ok_or(StoreError::SessionEnded)?;
        link.observe(Revision(column::<Option<i64>>(row, 0)?.ok_or(StoreError::SessionEnded)?));
        let last_change = column(row, 1)?;
        let next_expiry = column::<Option<i64>>(row, 2)?.map(|millis| {
            Instant::now() + Duration::from_millis(millis.try_into().unwrap_or(0)).min(LONGEST)
        });
        self.status.send_replace(Status { last_change, next_expiry });
        Ok(last_change)
    }

    /// Renews the session for as long as it can, and says why it no longer does.
    pub(crate) async fn renew_until_lost(&self, link: &Link) -> StoreError {
        let mut last_error = StoreError::Unavailable("no renewal was answered in time".to_owned());
        while let Ok(deadline) = self.life.deadline() {
            sleep(deadline.time_left().saturating_sub(self.timeout * 2 / 3)).await;
            match timeout(deadline.time_left(), self.renew(link)).await {
                Ok(Ok(until)) => self.life.extend(until),
                Ok(Err(StoreError::SessionEnded)) => return StoreError::SessionEnded,
                Ok(Err(error)) => {
                    let _ = timeout(deadline.time_left(), pause_after(&error)).await;
                    last_error = error;
                }
                Err(_) => break,
            }
        }
        last_error
    }

    /// Returns the new deadline. The server counts the timeout from a later moment than this does.
    async fn renew(&self, link: &Link) -> Result<BootInstant, StoreError> {
        // Short enough to leave time for another connection.
        let limit = (self.timeout / 3).min(CALL_TIMEOUT);
        let (sent, known) = (BootInstant::now(), self.status.borrow().last_change);
        let sql = "CALL regent.renew($1, $2, NULL, NULL, NULL)";
        let rows = link.express(sql, &[(&self.id.0, Type::INT8)], limit).await?;
        // A notification is only a hint, and may not have come.
        if self.handle_status(link, &rows)? != known {
            link.wake.notify_one();
        }
        Ok(sent + self.timeout)
    }

    /// Removes each other session once it is due. While all renew in time, none ever is.
    pub(crate) async fn expire_others(&self, link: &Link) -> Infallible {
        let mut status = self.status.subscribe();
        loop {
            let due = status.borrow_and_update().next_expiry;
            tokio::select! {
                _ = status.changed() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    match expire(link, None).await {
                        Ok(()) => link.wake.notify_one(),
                        Err(error) => pause_after(&error).await,
                    }
                    sleep(EXPIRY_PAUSE).await;
                }
            }
        }
    }

    /// Tries to delete the session's ephemerals, for no longer than they would last.
    pub(crate) async fn revoke(&self, link: &Link) {
        let revoked = timeout(self.timeout.min(CALL_TIMEOUT), expire(link, Some(self.id))).await;
        if !matches!(revoked, Ok(Ok(()))) {
            tracing::debug!(session = self.id.0, "session left to expire");
        }
    }
}

/// Ends the sessions that have expired by the server's clock, and `closing`.
pub(crate) async fn expire(link: &Link, closing: Option<SessionId>) -> Result<(), StoreError> {
    let sql = "CALL regent.expire_sessions($1, $2)";
    link.ask(sql, &[(&closing.map(|id| id.0), Type::INT8)]).await.map(drop)
}
