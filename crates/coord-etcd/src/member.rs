//! Where one member of the cluster listens, and how to connect to it.

use std::sync::Arc;
use std::time::Duration;

use coord_api::{SecurityError, StoreError, Tls};
use http::Uri;
use http::uri::Authority;
use tokio::time::timeout;
use tonic::transport::Endpoint;

use crate::connection::{CALL_TIMEOUT, Connection, Probe};
use crate::failure::{root_cause, unavailable};
use crate::token::Tokens;

const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// etcd hangs up on a client that pings more often than every 5 s.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// The most that etcd may have in flight on a socket, and so the most that a reply waits behind.
const WINDOW_BYTES: u32 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) address: Arc<str>,
    endpoint: Endpoint,
}

impl Member {
    /// `None` unless `address` is `HOST:PORT`.
    pub(crate) fn parse(address: &str) -> Option<Self> {
        let authority: Authority = address.parse().ok()?;
        if authority.host().is_empty() || authority.port_u16().is_none() || address.contains('@') {
            return None;
        }
        Some(Self { address: address.into(), endpoint: endpoint("http", address).ok()? })
    }

    #[cfg(feature = "tls")]
    pub(crate) fn with_tls(&self, tls: &Tls) -> Result<Self, SecurityError> {
        use tonic::transport::{Certificate, ClientTlsConfig, Identity};

        tls.validate(&[self.address.to_string()])?;
        let mut config =
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&tls.authorities));
        if let Some((chain, key)) = &tls.identity {
            config = config.identity(Identity::from_pem(chain, key.expose()));
        }
        let flaw =
            |error: &(dyn std::error::Error + 'static)| SecurityError::new(root_cause(error));
        let endpoint = endpoint("https", &self.address).map_err(|error| flaw(&error))?;
        let endpoint = endpoint.tls_config(config).map_err(|error| flaw(&error))?;
        Ok(Self { address: Arc::clone(&self.address), endpoint })
    }

    #[cfg(not(feature = "tls"))]
    #[expect(clippy::unused_self, reason = "with the feature it is used")]
    pub(crate) fn with_tls(&self, _: &Tls) -> Result<Self, SecurityError> {
        Err(SecurityError::new("this build has no TLS towards etcd; turn on the `tls` feature"))
    }

    /// Resolves the name anew, connects, and sends `probe`: an open socket alone does not show that
    /// the member serves this client and has a leader.
    pub(crate) async fn dial(
        &self,
        tokens: Arc<Tokens>,
        probe: Probe,
    ) -> Result<Connection, StoreError> {
        let channel = match timeout(DIAL_TIMEOUT, Box::pin(self.endpoint.connect())).await {
            Ok(connected) => connected.map_err(|error| root_cause(&error)),
            Err(_) => Err(format!("no connection within {DIAL_TIMEOUT:?}")),
        };
        let channel = channel.map_err(|cause| unavailable(&self.address, &cause))?;
        // A session that ends before its first renewal never opens the second.
        let channels = [channel, self.endpoint.connect_lazy()];
        let connection = Connection::new(Arc::clone(&self.address), channels, tokens);
        connection.check(&probe, DIAL_TIMEOUT).await?;
        Ok(connection)
    }
}

fn endpoint(scheme: &str, address: &str) -> Result<Endpoint, http::Error> {
    let uri = Uri::builder().scheme(scheme).authority(address).path_and_query("/").build()?;
    Ok(Endpoint::from(uri)
        .tcp_nodelay(true)
        .initial_connection_window_size(WINDOW_BYTES)
        .connect_timeout(DIAL_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(CALL_TIMEOUT))
}
