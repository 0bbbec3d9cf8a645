//! One connection, and the task that drives its socket.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use coord_api::StoreError;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Row, Socket};

use crate::failure::Failure;

pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Naming each type spares the round trip that would ask for it.
pub(crate) type Param<'a> = (&'a (dyn ToSql + Sync), Type);

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) address: Arc<str>,
    client: Client,
    driver: AbortHandle,
    was_notified: Arc<AtomicBool>,
}

/// Notifies when it is dropped, so also when its task is aborted.
struct Waker(Arc<Notify>);

impl Connection {
    pub(crate) fn drive<T: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
        address: Arc<str>,
        client: Client,
        socket: tokio_postgres::Connection<Socket, T>,
        wake: Arc<Notify>,
    ) -> Self {
        let was_notified = Arc::new(AtomicBool::new(false));
        let driver = tokio::spawn(run(socket, Waker(wake), Arc::clone(&was_notified)));
        Self { address, client, driver: driver.abort_handle(), was_notified }
    }

    /// Runs one statement, in one round trip.
    pub(crate) async fn query(
        &self,
        sql: &str,
        params: &[Param<'_>],
        limit: Duration,
    ) -> Result<Vec<Row>, Failure> {
        self.call(self.client.query_typed(sql, params), limit).await
    }

    /// Runs several statements as one transaction, which the server ends without the client.
    pub(crate) async fn script(&self, sql: &str) -> Result<(), Failure> {
        self.call(self.client.batch_execute(sql), CALL_TIMEOUT).await
    }

    async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, tokio_postgres::Error>>,
        limit: Duration,
    ) -> Result<T, Failure> {
        match timeout(limit, call).await {
            Ok(outcome) => outcome.map_err(|error| Failure::of_call(&self.address, &error)),
            Err(_) => Err(Failure::silence(&self.address, limit)),
        }
    }

    pub(crate) fn was_notified(&self) -> bool {
        self.was_notified.load(Ordering::Acquire)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.client.is_closed() || self.driver.is_finished()
    }

    /// Fails every call that is under way.
    pub(crate) fn close(&self) {
        self.driver.abort();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

impl Drop for Waker {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

async fn run<T: AsyncRead + AsyncWrite + Unpin>(
    socket: tokio_postgres::Connection<Socket, T>,
    waker: Waker,
    was_notified: Arc<AtomicBool>,
) {
    // Declared after the waker, so that whoever wakes finds the connection closed.
    let mut socket = socket;
    while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
        match message {
            AsyncMessage::Notification(_) => {
                was_notified.store(true, Ordering::Release);
                waker.0.notify_one();
            }
            // Someone cancelled a commit's wait for its standby. The server warns of that, and then
            // reports success. Closing here turns the success into an unknown outcome.
            AsyncMessage::Notice(notice) if notice.routine() == Some("SyncRepWaitForLSN") => break,
            _ => {}
        }
    }
}

/// The one row that a statement gives.
pub(crate) fn only(rows: &[Row]) -> Result<&Row, StoreError> {
    rows.first().ok_or_else(|| altered("a row is missing"))
}

pub(crate) fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T, StoreError> {
    row.try_get(index).map_err(altered)
}

pub(crate) fn altered(flaw: impl std::fmt::Display) -> StoreError {
    StoreError::Rejected(format!(
        "PostgreSQL gave an answer that cannot be right ({flaw}); undo any change to the schema `regent`"
    ))
}
