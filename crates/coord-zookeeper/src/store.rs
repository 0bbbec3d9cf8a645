//! Naming an ensemble, and opening sessions with it.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coord_api::{Security, SecurityError, Session, Store, StoreError, ZPath};

use crate::chroot::Chroot;
use crate::ensemble::Ensemble;
use crate::link::Link;
use crate::session::ZooKeeperSession;

/// A ZooKeeper ensemble, or one subtree of it. Its sessions need a tokio runtime with timers.
#[derive(Clone, Debug)]
pub struct ZooKeeperStore {
    ensemble: Ensemble,
    chroot: Chroot,
}

/// Why a [`ZooKeeperStore`] cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The list of servers is empty.
    #[error("no ZooKeeper server is named; give at least one HOST:PORT")]
    NoServers,
    /// A server's address is malformed.
    #[error("{0:?} is no ZooKeeper address; write it like zk1:2181 or [::1]:2181")]
    Address(String),
    /// The chroot is too long, or belongs to the server.
    #[error(
        "{0} cannot be a chroot; choose a path of up to {max} bytes outside /zookeeper",
        max = Chroot::MAX_BYTES
    )]
    Chroot(ZPath),
}

impl ZooKeeperStore {
    /// Names the `servers`, each as `HOST:PORT`, without contacting them.
    ///
    /// Sessions see `chroot` as `/`, and create it if it is missing.
    ///
    /// ```
    /// use coord_api::ZPath;
    /// use coord_zookeeper::{ConfigError, ZooKeeperStore};
    ///
    /// assert!(ZooKeeperStore::new(vec!["zk1:2181".into()], ZPath::root()).is_ok());
    /// let portless = ZooKeeperStore::new(vec!["zk1".into()], ZPath::root());
    /// assert_eq!(portless.unwrap_err(), ConfigError::Address("zk1".into()));
    /// ```
    pub fn new(servers: Vec<String>, chroot: ZPath) -> Result<Self, ConfigError> {
        let servers: Vec<_> = servers.into_iter().map(checked_address).collect::<Result<_, _>>()?;
        if servers.is_empty() {
            return Err(ConfigError::NoServers);
        }
        let chroot = Chroot::new(chroot.clone()).ok_or(ConfigError::Chroot(chroot))?;
        Ok(Self {
            ensemble: Ensemble { addresses: servers, security: Security::default() },
            chroot,
        })
    }

    /// Has its sessions speak TLS, log in and set ACLs as `security` says. This does no I/O.
    pub fn secured(self, security: Security) -> Result<Self, SecurityError> {
        Ok(Self { ensemble: self.ensemble.secured(security)?, ..self })
    }
}

#[async_trait]
impl Store for ZooKeeperStore {
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        // The client derives its own deadlines from this, and sends it as 32-bit milliseconds.
        let timeout = timeout.clamp(Duration::from_secs(1), Duration::from_hours(24));
        let Self { ensemble, chroot } = self;
        match (Link::open(ensemble, chroot, timeout).await, &ensemble.security.tls) {
            (Ok(link), _) => Ok(Arc::new(ZooKeeperSession::start(link))),
            #[cfg(feature = "tls")]
            (Err(error), Some(tls)) => Err(tls.explain(&ensemble.addresses, error).await),
            (Err(error), _) => Err(error),
        }
    }
}

fn checked_address(address: String) -> Result<String, ConfigError> {
    let is_host = |host: &str| {
        let (name, punctuation) = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(ipv6) => (ipv6, ":.%"),
            None => (host, "-._"),
        };
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c))
    };
    match address.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<NonZeroU16>().is_ok() => Ok(address),
        _ => Err(ConfigError::Address(address)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_one_host_and_one_port() {
        for good in ["zk-1.local:2181", "127.0.0.1:1", "[::1]:2181"] {
            assert!(checked_address(good.into()).is_ok(), "{good}");
        }
        for bad in ["", ":1", "a:", "a:0", "a:65536", "::1:2", "[]:1", "a:1,b:2", "a:1/b", "a b:1"]
        {
            assert_eq!(checked_address(bad.into()), Err(ConfigError::Address(bad.into())));
        }
    }

    #[test]
    fn a_store_needs_a_server_and_a_usable_chroot() {
        let no_servers = ZooKeeperStore::new(Vec::new(), ZPath::root());
        assert_eq!(no_servers.unwrap_err(), ConfigError::NoServers);
        for chroot in ["/zookeeper".into(), "/zookeeper/a".into(), "/a".repeat(128)] {
            let chroot = ZPath::new(chroot).unwrap();
            let store = ZooKeeperStore::new(vec!["a:1".into()], chroot.clone());
            assert_eq!(store.unwrap_err(), ConfigError::Chroot(chroot));
        }
    }
}
