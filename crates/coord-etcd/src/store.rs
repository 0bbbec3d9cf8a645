//! The store traits, implemented.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coord_api::{
    CommitError, Committed, Limits, Op, Security, SecurityError, Select, Session, SessionId,
    SessionState, Space, Store, StoreError, Watch, ZPath, Znode,
};
use tokio::sync::{Mutex, watch};

use crate::client::Client;
use crate::keys::Keys;
use crate::lease::Lease;
use crate::link::Link;
use crate::member::Member;
use crate::plan::LIMITS;
use crate::read_only::ReadOnlySession;
use crate::space;

/// Keeps a transaction within etcd's request size, though the prefix is on each of its keys.
const MAX_PREFIX_BYTES: usize = 1024;

/// An etcd cluster, seen as a tree of znodes below a prefix. Each session has its own connections.
#[derive(Clone, Debug)]
pub struct EtcdStore {
    members: Arc<[Member]>,
    keys: Keys,
    security: Security,
}

/// Why an [`EtcdStore`] cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The list of endpoints is empty.
    #[error("no etcd endpoint is given; name at least one, like 127.0.0.1:2379")]
    NoEndpoints,
    /// This endpoint is malformed.
    #[error("the etcd endpoint {0:?} is not HOST:PORT; write it like 127.0.0.1:2379")]
    Endpoint(String),
    /// The prefix has this many bytes, which is too many.
    #[error("the etcd prefix has {0} bytes; shorten it to {MAX_PREFIX_BYTES} or fewer")]
    LongPrefix(usize),
}

#[derive(Debug)]
struct EtcdSession(Arc<Client>);

impl EtcdStore {
    /// Names a cluster by the `HOST:PORT` of some of its members. This does no I/O.
    ///
    /// The root as `prefix` means none: the znode `/controller` is then the key `/controller`.
    #[expect(clippy::needless_pass_by_value, reason = "a constructor owns its settings")]
    pub fn new(endpoints: Vec<String>, prefix: ZPath) -> Result<Self, ConfigError> {
        if endpoints.is_empty() {
            return Err(ConfigError::NoEndpoints);
        }
        if prefix.as_str().len() > MAX_PREFIX_BYTES {
            return Err(ConfigError::LongPrefix(prefix.as_str().len()));
        }
        let members = endpoints
            .into_iter()
            .map(|address| Member::parse(&address).ok_or(ConfigError::Endpoint(address)))
            .collect::<Result<_, _>>()?;
        Ok(Self { members, keys: Keys::new(&prefix), security: Security::default() })
    }

    /// Has its sessions speak TLS and log in as `security` says. This does no I/O.
    pub fn secured(self, security: Security) -> Result<Self, SecurityError> {
        if security.sets_acls {
            return Err(SecurityError::new("etcd has no ACLs; limit the prefix to a role instead"));
        }
        if security.login.as_ref().is_some_and(|login| login.is_digest) {
            return Err(SecurityError::new("etcd has no digest scheme; use a plain login"));
        }
        let members = match &security.tls {
            Some(tls) => {
                self.members.iter().map(|it| it.with_tls(tls)).collect::<Result<_, _>>()?
            }
            None => self.members,
        };
        Ok(Self { members, keys: self.keys, security })
    }

    fn link(&self) -> Link {
        let (login, scope) = (self.security.login.clone(), self.keys.below(&ZPath::root()));
        Link::new(Arc::clone(&self.members), login, scope)
    }

    /// Adds to a failure what a look at each member's certificate shows.
    #[cfg_attr(
        not(feature = "tls"),
        expect(clippy::unused_async, reason = "with the feature it waits")
    )]
    async fn explain<T>(&self, outcome: Result<T, StoreError>) -> Result<T, StoreError> {
        match (outcome, &self.security.tls) {
            #[cfg(feature = "tls")]
            (Err(error), Some(tls)) => {
                let addresses: Vec<_> =
                    self.members.iter().map(|member| member.address.to_string()).collect();
                Err(tls.explain(&addresses, error).await)
            }
            (outcome, _) => outcome,
        }
    }

    async fn open(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        let link = self.link();
        let (lease, feed) = Lease::grant(&link, &self.keys, timeout).await?;
        let client =
            Arc::new(Client { link, keys: self.keys.clone(), lease, numbering: Mutex::new(()) });
        let session = EtcdSession(Arc::clone(&client));
        tokio::spawn(async move { client.lease.keep_alive(&client.link, feed).await });
        Ok(Arc::new(session))
    }
}

#[async_trait]
impl Store for EtcdStore {
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        self.explain(self.open(timeout).await).await
    }

    async fn connect_read_only(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        let opened = ReadOnlySession::open(self.link(), self.keys.clone(), timeout).await;
        Ok(Arc::new(self.explain(opened).await?))
    }
}

#[async_trait]
impl Session for EtcdSession {
    fn id(&self) -> SessionId {
        self.0.lease.id
    }

    fn timeout(&self) -> Duration {
        self.0.lease.timeout
    }

    fn limits(&self) -> Limits {
        LIMITS
    }

    fn state(&self) -> watch::Receiver<SessionState> {
        self.0.lease.life.state()
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        self.0.lease.life.during(self.0.reader().read(selects)).await?
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        self.0.lease.life.during(self.0.reader().children(parent)).await?
    }

    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        self.0.commit(ops).await
    }

    async fn watch(&self, select: Select) -> Result<Watch, StoreError> {
        self.0.lease.life.during(self.0.watch(select)).await?
    }

    async fn space(&self) -> Result<Option<Space>, StoreError> {
        self.0.lease.life.during(space::read(&self.0.link)).await?
    }

    async fn recount_space(&self) -> Result<(), StoreError> {
        self.0.lease.life.during(space::recount(&self.0.link)).await?
    }

    async fn close(&self) {
        self.0.lease.revoke(&self.0.link).await;
    }
}

impl Drop for EtcdSession {
    fn drop(&mut self) {
        self.0.lease.life.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new(endpoints: &[&str], prefix: &str) -> Option<ConfigError> {
        let endpoints = endpoints.iter().map(ToString::to_string).collect();
        EtcdStore::new(endpoints, ZPath::new(prefix).unwrap()).err()
    }

    #[test]
    fn settings_are_checked_without_a_runtime() {
        assert_eq!(new(&["127.0.0.1:2379", "[::1]:2379", "etcd-0.example:1"], "/"), None);
        assert_eq!(new(&[], "/"), Some(ConfigError::NoEndpoints));
        assert_eq!(new(&["a:1"], &"/x".repeat(513)), Some(ConfigError::LongPrefix(1026)));
        for bad in ["", "a", "a:", ":1", "a:65536", "a:1/b", "http://a:1", "me@a:1", "a b:1"] {
            assert_eq!(new(&["a:1", bad], "/"), Some(ConfigError::Endpoint(bad.to_owned())));
        }
    }
}
