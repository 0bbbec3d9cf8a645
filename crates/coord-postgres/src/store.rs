//! The store's settings, and opening its sessions.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coord_api::{Security, SecurityError, Session, Store, StoreError, ZPath};

use crate::dial::Dialer;
use crate::server::Server;
use crate::session::PostgresSession;

/// Leaves most of an index entry, which PostgreSQL limits to 2,704 bytes, for the path.
const MAX_PREFIX_BYTES: usize = 1024;

/// One tree of znodes in a PostgreSQL database. Each session has two connections of its own.
#[derive(Clone, Debug)]
pub struct PostgresStore(Dialer);

/// Why a [`PostgresStore`] cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The list of servers is empty.
    #[error("no PostgreSQL server is given; name at least one, like 127.0.0.1:5432")]
    NoServers,
    /// This address is malformed.
    #[error("the PostgreSQL address {0:?} is not HOST:PORT; write it like 127.0.0.1:5432")]
    Address(String),
    /// The database's name is empty.
    #[error("no database is given; name it like postgres://127.0.0.1:5432/DATABASE")]
    NoDatabase,
    /// The prefix has this many bytes, which is too many.
    #[error("the prefix has {0} bytes; shorten it to {MAX_PREFIX_BYTES} or fewer")]
    LongPrefix(usize),
}

impl PostgresStore {
    /// Names a database by the `HOST:PORT` of its primary and of any standbys that may take over.
    /// This does no I/O.
    ///
    /// Each `prefix` is a tree of its own, even one that lies below another. With no
    /// [login](Self::secured), the role is named as the user who runs the process.
    pub fn new(addresses: Vec<String>, database: &str, prefix: ZPath) -> Result<Self, ConfigError> {
        if addresses.is_empty() {
            return Err(ConfigError::NoServers);
        }
        if database.is_empty() {
            return Err(ConfigError::NoDatabase);
        }
        if prefix.as_str().len() > MAX_PREFIX_BYTES {
            return Err(ConfigError::LongPrefix(prefix.as_str().len()));
        }
        let servers = addresses
            .into_iter()
            .map(|address| Server::parse(&address, database).ok_or(ConfigError::Address(address)))
            .collect::<Result<_, _>>()?;
        Ok(Self(Dialer { servers, prefix, history: Arc::default() }))
    }

    /// Has its sessions speak TLS and log in as `security` says. This does no I/O.
    #[expect(clippy::needless_pass_by_value, reason = "every store takes its settings so")]
    pub fn secured(self, security: Security) -> Result<Self, SecurityError> {
        if security.sets_acls {
            return Err(SecurityError::new(
                "PostgreSQL has no ACLs on znodes; grant roles instead",
            ));
        }
        if security.login.as_ref().is_some_and(|login| login.is_digest) {
            return Err(SecurityError::new("PostgreSQL has no digest scheme; use a plain login"));
        }
        let servers = self.0.servers.iter().map(|server| server.secured(&security));
        Ok(Self(Dialer { servers: servers.collect::<Result<_, _>>()?, ..self.0 }))
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        Ok(Arc::new(PostgresSession::open(self.0.clone(), timeout).await?))
    }

    async fn connect_read_only(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        Ok(Arc::new(PostgresSession::open_read_only(self.0.clone(), timeout).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new(addresses: &[&str], database: &str, prefix: &str) -> Option<ConfigError> {
        let addresses = addresses.iter().map(ToString::to_string).collect();
        PostgresStore::new(addresses, database, ZPath::new(prefix).unwrap()).err()
    }

    #[test]
    fn settings_are_checked_without_a_runtime() {
        assert_eq!(new(&["127.0.0.1:5432", "[::1]:5432", "db-0.example:1"], "d", "/"), None);
        assert_eq!(new(&[], "d", "/"), Some(ConfigError::NoServers));
        assert_eq!(new(&["a:1"], "", "/"), Some(ConfigError::NoDatabase));
        assert_eq!(new(&["a:1"], "d", &"/x".repeat(513)), Some(ConfigError::LongPrefix(1026)));
        for bad in ["", "a", "a:", ":1", "a:65536", "a:1/b", "/tmp:1", "me@a:1", "a b:1"] {
            assert_eq!(new(&["a:1", bad], "d", "/"), Some(ConfigError::Address(bad.to_owned())));
        }
    }

    #[test]
    fn debug_shows_no_password() {
        let store = PostgresStore::new(vec!["a:1".to_owned()], "d", ZPath::root()).unwrap();
        let store = store.secured(Security::default().login("me", "hunter2")).unwrap();
        assert!(!format!("{store:?}").contains("hunter2"));
    }
}
