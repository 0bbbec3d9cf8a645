//! What PostgreSQL's errors mean for the caller, and for the connection.

use std::error::Error as _;
use std::time::Duration;

use coord_api::{CommitError, StoreError};
use tokio_postgres::Error;
use tokio_postgres::error::{DbError, Severity, SqlState};

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) error: StoreError,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The statement was rolled back, and the connection is as good as before.
    RolledBack,
    /// The statement had no effect, and the connection is of no use.
    Unfit,
    /// The statement may have committed. Only a new connection is known to work.
    Unknown,
}

impl Failure {
    /// A procedure goes on after its commit, so an error alone does not show a rollback. Only those
    /// count that nothing after the commit can raise.
    pub(crate) fn of_call(address: &str, error: &Error) -> Self {
        let cause = describe(address, error);
        let is_plain = |it: &&DbError| it.parsed_severity() == Some(Severity::Error);
        let code = error.as_db_error().filter(is_plain).map(DbError::code);
        let (kind, error) = match code {
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => (
                Kind::RolledBack,
                StoreError::Denied(format!(
                    "{cause}; run `CREATE SCHEMA regent AUTHORIZATION role` for this role, or if \
                     that schema exists, `GRANT owner TO role` with the role that owns it"
                )),
            ),
            Some(&SqlState::DISK_FULL) => (
                Kind::RolledBack,
                StoreError::Rejected(format!("{cause}; free some space on the server's disk")),
            ),
            Some(&SqlState::PROGRAM_LIMIT_EXCEEDED) => (
                Kind::RolledBack,
                StoreError::Rejected(format!("{cause}; if a path is too long, shorten it")),
            ),
            Some(&SqlState::UNTRANSLATABLE_CHARACTER) => (
                Kind::RolledBack,
                StoreError::Rejected(format!("{cause}; use a database with the encoding UTF8")),
            ),
            Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED) => (
                Kind::RolledBack,
                StoreError::Unavailable(format!(
                    "{cause}; look in `pg_stat_activity` for a transaction that was left open, or \
                     that waits for a synchronous standby"
                )),
            ),
            Some(&SqlState::DUPLICATE_TABLE | &SqlState::DUPLICATE_FUNCTION) => (
                Kind::RolledBack,
                StoreError::Unavailable(format!(
                    "{cause}; let any restore finish, and leave the schema `regent` to Regent alone"
                )),
            ),
            // The server has turned read-only, or the tree has been restored.
            Some(
                &SqlState::READ_ONLY_SQL_TRANSACTION | &SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
            ) => (Kind::Unfit, StoreError::Unavailable(cause)),
            Some(
                &SqlState::INVALID_SCHEMA_NAME
                | &SqlState::UNDEFINED_TABLE
                | &SqlState::UNDEFINED_FUNCTION,
            ) => (
                Kind::Unfit,
                StoreError::Unavailable(format!("{cause}; undo any change to the schema `regent`")),
            ),
            _ => (Kind::Unknown, StoreError::Unavailable(cause)),
        };
        Self { error, kind }
    }

    pub(crate) fn silence(address: &str, limit: Duration) -> Self {
        let cause = format!("PostgreSQL at {address} did not answer within {limit:?}");
        Self { error: StoreError::Unavailable(cause), kind: Kind::Unknown }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<Failure> for CommitError {
    fn from(Failure { error, kind }: Failure) -> Self {
        match kind {
            Kind::RolledBack | Kind::Unfit => Self::NotApplied(error),
            Kind::Unknown => Self::Unknown(error),
        }
    }
}

/// Why a connection could not be made.
pub(crate) fn of_login(address: &str, error: &Error) -> StoreError {
    #[cfg(feature = "tls")]
    if let Some(io) = error.source().and_then(|it| it.downcast_ref())
        && let Some(denial) = coord_api::Tls::denial(address, io)
    {
        return denial;
    }
    let cause = describe(address, error);
    // The client gives its own errors no code, and PgBouncer gives all of its the same one.
    let says = |words| cause.contains(words);
    let remedy = match error.code() {
        Some(&SqlState::INVALID_PASSWORD) => "check the store's user and password",
        Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) => {
            "give the store's user, and check that the role exists and that pg_hba.conf admits it \
             from this host, with or without TLS"
        }
        Some(&SqlState::INVALID_CATALOG_NAME) => "create the database, or correct the URL",
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => "grant the role CONNECT on the database",
        Some(&SqlState::TOO_MANY_CONNECTIONS) => {
            let remedy =
                "each session takes two, so raise `max_connections` or the CONNECTION LIMIT";
            return StoreError::Unavailable(format!("{cause}; {remedy}"));
        }
        _ if says("authentication failed") => "check the store's user and password",
        _ if says("password missing") => "give the store's user and password",
        _ if says("does not support TLS") => "set `ssl = on` there, or connect without TLS",
        _ => return StoreError::Unavailable(cause),
    };
    StoreError::Denied(format!("{cause}; {remedy}"))
}

fn describe(address: &str, error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(db), _) => format!("PostgreSQL at {address} says: {}", db.message()),
        (None, Some(source)) => format!("PostgreSQL at {address}: {error}: {source}"),
        (None, None) => format!("PostgreSQL at {address}: {error}"),
    }
}
