//! Finding the primary, and readying connections to it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use coord_api::{BootInstant, Revision, StoreError, ZPath};
use futures_util::StreamExt;
use futures_util::future::try_join;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::types::Type;

use crate::connection::{CALL_TIMEOUT, Connection, column, only};
use crate::failure::Failure;
use crate::history::History;
use crate::schema;
use crate::server::Server;

/// The first with `OUT` parameters of procedures.
const OLDEST_VERSION: i32 = 14;
/// How long the other addresses may still answer once a primary has.
const RIVAL_WAIT: Duration = Duration::from_millis(500);

/// These replace what the database or the role has set for other work.
///
/// A statement timeout would cut a commit's wait for its standby short, and a stricter isolation
/// would fail each writer that has waited for another.
const SETTINGS: &str = "
    SET statement_timeout = 0; SET lock_timeout = '5s'; SET idle_session_timeout = 0;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning;
    SET jit = off; SET tcp_keepalives_idle = 60";

#[derive(Clone, Debug)]
pub(crate) struct Dialer {
    pub(crate) servers: Arc<[Server]>,
    pub(crate) prefix: ZPath,
    /// Shared by all sessions, so that it outlasts an outage.
    pub(crate) history: Arc<Mutex<History>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// A session's connections. They lead to one server, and are given up together.
#[derive(Debug)]
pub(crate) struct Connections {
    pub(crate) calls: Connection,
    /// For renewals, which must not wait behind a large read. `None` if the session only reads.
    pub(crate) express: Option<Connection>,
}

struct Primary<'a> {
    server: &'a Server,
    connection: Connection,
    /// Tells two servers from two addresses of one.
    started_at: SystemTime,
}

impl Dialer {
    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each address has `limit` to answer.
    pub(crate) async fn dial(
        &self,
        access: Access,
        limit: Duration,
        wake: &Arc<Notify>,
    ) -> Result<Connections, StoreError> {
        let Primary { server, connection: calls, .. } =
            self.find_primary(access, limit, wake).await?;
        if access == Access::Read {
            schema::ensure(&calls).await?;
            return Ok(Connections { calls, express: None });
        }
        let ready = async {
            let express = server.connect(wake).await?;
            check_notifications(&express, &calls).await?;
            try_join(calls.script(SETTINGS), express.script(SETTINGS)).await?;
            schema::ensure(&calls).await?;
            self.attach(&express).await?;
            Ok(express)
        };
        let silent = |_| Failure::silence(&server.address, CALL_TIMEOUT);
        let express: Result<_, StoreError> = timeout(CALL_TIMEOUT, ready).await.map_err(silent)?;
        Ok(Connections { calls, express: Some(express?) })
    }

    /// Asks all addresses at once, so that one which is silent hides no other.
    async fn find_primary(
        &self,
        access: Access,
        limit: Duration,
        wake: &Arc<Notify>,
    ) -> Result<Primary<'_>, StoreError> {
        let ask = async |server| {
            let answer = timeout(limit, greet(server, access, wake)).await;
            answer.map_err(|_| Failure::silence(&server.address, limit))?
        };
        let mut answers: FuturesUnordered<_> = self.servers.iter().map(ask).collect();
        let mut errors = Vec::new();
        let primary = loop {
            match answers.next().await {
                Some(Ok(primary)) => break primary,
                Some(Err(error)) => errors.push(error),
                None => return Err(merge(errors)),
            }
        };
        let deadline = Instant::now() + RIVAL_WAIT;
        while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
            if let Ok(rival) = answer
                && rival.started_at != primary.started_at
            {
                return Err(StoreError::Unavailable(format!(
                    "both {} and {} are PostgreSQL primaries; stop the one that was replaced",
                    primary.server.address, rival.server.address
                )));
            }
        }
        Ok(primary)
    }

    async fn attach(&self, connection: &Connection) -> Result<(), StoreError> {
        let before = self.history().latest();
        let sql = "CALL regent.attach($1, NULL, NULL, NULL)";
        let rows =
            connection.query(sql, &[(&self.prefix.as_str(), Type::TEXT)], CALL_TIMEOUT).await?;
        let row = only(&rows)?;
        let (starts, ends): (Vec<i64>, Vec<i64>) = (column(row, 1)?, column(row, 2)?);
        let leaps = starts.into_iter().zip(ends).map(|(start, end)| Revision(start)..Revision(end));
        self.history().attach(before, Revision(column(row, 0)?), leaps.collect());
        Ok(())
    }
}

impl Connections {
    pub(crate) fn express(&self) -> &Connection {
        self.express.as_ref().unwrap_or(&self.calls)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.calls.is_closed() || self.express().is_closed()
    }

    pub(crate) fn close(&self) {
        self.calls.close();
        self.express().close();
    }
}

async fn greet<'a>(
    server: &'a Server,
    access: Access,
    wake: &Arc<Notify>,
) -> Result<Primary<'a>, StoreError> {
    let sql = "SELECT current_setting('server_version_num')::integer / 10000, pg_is_in_recovery(),
        current_setting('transaction_read_only')::boolean, pg_postmaster_start_time()";
    let connection = server.connect(wake).await?;
    let rows = connection.query(sql, &[], CALL_TIMEOUT).await?;
    let (row, address) = (only(&rows)?, &server.address);
    let version: i32 = column(row, 0)?;
    if version < OLDEST_VERSION {
        return Err(StoreError::Denied(format!(
            "PostgreSQL at {address} has version {version}; use {OLDEST_VERSION} or later"
        )));
    }
    // A standby lags, so it may not even be read.
    if column(row, 1)? {
        return Err(StoreError::Unavailable(format!(
            "PostgreSQL at {address} is a standby; name the primary in the URL too, or promote one"
        )));
    }
    if access == Access::Write && column(row, 2)? {
        return Err(StoreError::Unavailable(format!(
            "PostgreSQL at {address} is read-only; turn `default_transaction_read_only` off"
        )));
    }
    Ok(Primary { server, connection, started_at: column(row, 3)? })
}

/// Shows that `listener` keeps one backend of the server to itself. This comes before the
/// [`SETTINGS`], which a pooler would hand on to its other clients.
///
/// The sender's commit signals the listener's backend, which passes the notification on before it
/// answers another statement. So there is nothing to wait for.
async fn check_notifications(listener: &Connection, sender: &Connection) -> Result<(), StoreError> {
    let channel = format!("regent_probe_{}", BootInstant::now().since_boot().as_nanos());
    listener.script(&format!("LISTEN {channel}")).await?;
    sender.script(&format!("SET LOCAL lock_timeout = '5s'; NOTIFY {channel}")).await?;
    listener.script(&format!("UNLISTEN {channel}")).await?;
    if listener.was_notified() {
        return Ok(());
    }
    Err(StoreError::Denied(format!(
        "{} passes no notifications on, as with PgBouncer in transaction mode; use \
         `pool_mode = session` for this database, or connect to PostgreSQL itself",
        listener.address
    )))
}

/// A denial counts most, as the other addresses may be standbys or down for good.
fn merge(errors: Vec<StoreError>) -> StoreError {
    let mut causes = Vec::new();
    for error in errors {
        match error {
            StoreError::Unavailable(cause) => causes.push(cause),
            other => return other,
        }
    }
    causes.sort_unstable();
    StoreError::Unavailable(causes.join("; "))
}
