//! Readying a session's connections.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use coord_api::{BootInstant, Revision, StoreError, ZPath};
use futures_util::future::try_join;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_postgres::types::Type;

use crate::connection::{CALL_TIMEOUT, Connection, Param, column, only};
use crate::failure::Failure;
use crate::history::History;
use crate::primary::{self, Access, Primary};
use crate::schema;
use crate::server::Server;

/// These replace what the database or the role has set for other work.
///
/// A statement timeout would cut a commit's wait for its standby short, and a stricter isolation
/// would fail each writer that has waited for another. A backend whose client has stopped reading
/// would hold up vacuum for good.
const SETTINGS: &str = "
    SET statement_timeout = 0; SET lock_timeout = '5s'; SET idle_session_timeout = 0;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning;
    SET jit = off; SET tcp_keepalives_idle = 60; SET tcp_user_timeout = '60s';
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'";

#[derive(Clone, Debug)]
pub(crate) struct Dialer {
    pub(crate) servers: Arc<[Server]>,
    pub(crate) prefix: ZPath,
    /// Shared by all sessions, so that it outlasts an outage.
    pub(crate) history: Arc<Mutex<History>>,
}

/// A session's connections. They lead to one server, and are given up together.
#[derive(Debug)]
pub(crate) struct Connections {
    pub(crate) calls: Connection,
    /// For renewals, which must not wait behind a large read. `None` if the session only reads.
    pub(crate) express: Option<Connection>,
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
        let known = self.history().timeline;
        let Primary { server, connection: calls, timeline, started_at } =
            primary::find(&self.servers, access, known, limit, wake).await?;
        self.history().timeline = timeline;
        if access == Access::Read {
            schema::ensure(&calls, false).await?;
            return Ok(Connections { calls, express: None });
        }
        let ready = async {
            let express = server.connect(wake).await?;
            check_notifications(&express, &calls).await?;
            try_join(calls.script(SETTINGS), express.script(SETTINGS)).await?;
            // A schema that has gone from a running server is being restored, or was meant to go.
            let may_make = self.history().had_schema != Some(started_at);
            schema::ensure(&calls, may_make).await?;
            self.history().had_schema = Some(started_at);
            try_join(self.attach(&calls, false), self.attach(&express, true)).await?;
            Ok(express)
        };
        let silent = |_| Failure::silence(&server.address, CALL_TIMEOUT);
        let express: Result<_, StoreError> = timeout(CALL_TIMEOUT, ready).await.map_err(silent)?;
        Ok(Connections { calls, express: Some(express?) })
    }

    async fn attach(&self, connection: &Connection, listens: bool) -> Result<(), StoreError> {
        let seen = self.history().latest().map_or(0, |it| it.0);
        let sql = "CALL regent.attach($1, $2, $3, NULL, NULL, NULL)";
        let params: [Param<'_>; 3] =
            [(&self.prefix.as_str(), Type::TEXT), (&seen, Type::INT8), (&listens, Type::BOOL)];
        let rows = connection.query(sql, &params, CALL_TIMEOUT).await?;
        let row = only(&rows)?;
        let (starts, ends): (Vec<i64>, Vec<i64>) = (column(row, 1)?, column(row, 2)?);
        let leaps = starts.into_iter().zip(ends).map(|(start, end)| Revision(start)..Revision(end));
        self.history().attach(Revision(column(row, 0)?), leaps.collect());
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
