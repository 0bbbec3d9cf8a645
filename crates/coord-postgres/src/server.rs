//! One address, and how to log in there.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use coord_api::{Security, SecurityError, StoreError};
use tokio::sync::Notify;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Config, NoTls};
#[cfg(feature = "tls")]
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::connection::Connection;
use crate::failure;

/// Keeps a firewall from forgetting a connection that has nothing to ask.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) address: Arc<str>,
    config: Config,
    #[cfg(feature = "tls")]
    tls: Option<MakeRustlsConnect>,
}

impl Server {
    /// `None` unless `address` is `HOST:PORT`.
    pub(crate) fn parse(address: &str, database: &str) -> Option<Self> {
        let (host, port) = address.rsplit_once(':')?;
        let host = host.trim_matches(['[', ']']);
        if host.is_empty() || host.contains(['/', '@', ' ']) {
            return None;
        }
        let mut config = Config::new();
        config.host(host).port(port.parse().ok()?).dbname(database).application_name("regent");
        config.ssl_mode(SslMode::Disable).keepalives_idle(KEEPALIVE_AFTER);
        Some(Self {
            address: address.into(),
            config,
            #[cfg(feature = "tls")]
            tls: None,
        })
    }

    pub(crate) fn secured(&self, security: &Security) -> Result<Self, SecurityError> {
        let mut server = self.clone();
        if let Some(login) = &security.login {
            server.config.user(&login.user);
            if !login.password.expose().is_empty() {
                server.config.password(login.password.expose());
            }
        }
        #[cfg(feature = "tls")]
        if let Some(tls) = &security.tls {
            tls.validate(&[self.address.to_string()])?;
            server.config.ssl_mode(SslMode::Require);
            server.tls = Some(MakeRustlsConnect::new(tls.client_config()?));
        }
        #[cfg(not(feature = "tls"))]
        if security.tls.is_some() {
            return Err(SecurityError::new("this build has no TLS; enable the feature `tls`"));
        }
        Ok(server)
    }

    /// `wake` is notified of each notification that arrives, and of the connection's end.
    pub(crate) async fn connect(&self, wake: &Arc<Notify>) -> Result<Connection, StoreError> {
        let (address, wake) = (Arc::clone(&self.address), Arc::clone(wake));
        let explain = |error| failure::of_login(&self.address, &error);
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            let (client, socket) = self.config.connect(tls.clone()).await.map_err(explain)?;
            return Ok(Connection::drive(address, client, socket, wake));
        }
        let (client, socket) = self.config.connect(NoTls).await.map_err(explain)?;
        Ok(Connection::drive(address, client, socket, wake))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("config", &self.config).finish_non_exhaustive()
    }
}
