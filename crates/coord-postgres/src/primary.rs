//! Finding the one primary among the addresses.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coord_api::StoreError;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use crate::connection::{CALL_TIMEOUT, Connection, column, only};
use crate::failure::Failure;
use crate::server::Server;

/// The first with `OUT` parameters of procedures.
const OLDEST_VERSION: i32 = 14;
/// How long the other addresses may still answer once a primary has.
const RIVAL_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// Each promotion within one system of primary and standbys gives a higher number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeline {
    system: i64,
    number: i64,
}

#[derive(Debug)]
pub(crate) struct Primary<'a, C> {
    pub(crate) server: &'a Server,
    pub(crate) connection: C,
    pub(crate) timeline: Option<Timeline>,
    /// Tells two servers from two addresses of one.
    pub(crate) started_at: SystemTime,
}

/// Asks all addresses at once, so that one which is silent hides no other. Each has `limit`.
/// A primary from before the `known` timeline is passed over.
pub(crate) async fn find<'a>(
    servers: &'a [Server],
    access: Access,
    known: Option<Timeline>,
    limit: Duration,
    wake: &Arc<Notify>,
) -> Result<Primary<'a, Connection>, StoreError> {
    let ask = async |server| {
        let answer = timeout(limit, greet(server, access, known, wake)).await;
        answer.map_err(|_| Failure::silence(&server.address, limit))?
    };
    choose(servers.iter().map(ask).collect()).await
}

async fn choose<'a, C>(
    mut answers: FuturesUnordered<impl Future<Output = Result<Primary<'a, C>, StoreError>>>,
) -> Result<Primary<'a, C>, StoreError> {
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

async fn greet<'a>(
    server: &'a Server,
    access: Access,
    known: Option<Timeline>,
    wake: &Arc<Notify>,
) -> Result<Primary<'a, Connection>, StoreError> {
    let sql = "SELECT current_setting('server_version_num')::integer / 10000, pg_is_in_recovery(),
        current_setting('transaction_read_only')::boolean, current_setting('fsync')::boolean,
        pg_postmaster_start_time()";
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
    if access == Access::Write && !column::<bool>(row, 3)? {
        tracing::warn!("a power cut may destroy PostgreSQL's data at {address}; turn `fsync` on");
    }
    let timeline = timeline(&connection).await?;
    if let (Some(found), Some(known)) = (timeline, known)
        && found.system == known.system
        && found.number < known.number
    {
        return Err(StoreError::Unavailable(format!(
            "PostgreSQL at {address} is a primary that has since been replaced; make it a standby, \
             or restart this process to go back to it"
        )));
    }
    Ok(Primary { server, connection, timeline, started_at: column(row, 4)? })
}

/// `None` from a server that keeps this to itself, as a hosted one may.
async fn timeline(connection: &Connection) -> Result<Option<Timeline>, StoreError> {
    // A log file's name starts with the timeline. The control file has it only after a checkpoint.
    let sql = "SELECT system_identifier,
        ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint
        FROM pg_control_system()";
    match connection.query(sql, &[], CALL_TIMEOUT).await {
        Ok(rows) => {
            let row = only(&rows)?;
            Ok(Some(Timeline { system: column(row, 0)?, number: column(row, 1)? }))
        }
        Err(failure) if connection.is_closed() => Err(failure.error),
        Err(_) => Ok(None),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Chooses among primaries that answer after so many milliseconds, and started at such a second.
    async fn choice(answers: [(u64, u64); 2]) -> Result<usize, StoreError> {
        let server = &Server::parse("db:5432", "shop").unwrap();
        let answer = async |(index, (delay, started))| {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            let started_at = SystemTime::UNIX_EPOCH + Duration::from_secs(started);
            Ok(Primary { server, connection: index, timeline: None, started_at })
        };
        Ok(choose(answers.into_iter().enumerate().map(answer).collect()).await?.connection)
    }

    #[tokio::test(start_paused = true)]
    async fn two_primaries_are_refused_unless_one_is_as_good_as_silent() {
        assert_eq!(choice([(400, 7), (1, 7)]).await, Ok(1));
        assert_eq!(choice([(1, 7), (600, 8)]).await, Ok(0));
        let refusal = choice([(1, 7), (400, 8)]).await.unwrap_err().to_string();
        assert!(refusal.contains("stop the one that was replaced"), "{refusal}");
    }
}
