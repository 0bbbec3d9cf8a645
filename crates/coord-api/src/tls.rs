//! For a store that speaks TLS: finding out what is wrong with it.
//!
//! The stores' own clients report a refused certificate as they do a server that is down. One is
//! worth waiting for and the other is not, so this module makes a handshake of its own.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription, ClientConfig, RootCertStore};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::{SecurityError, StoreError, Tls};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
/// In TLS 1.3 a server judges the client's certificate after the client's side of the handshake.
const REJECTION_TIMEOUT: Duration = Duration::from_secs(2);

impl Tls {
    /// Checks the certificates, the key, and that a certificate could name each `HOST:PORT`.
    pub fn validate(&self, addresses: &[String]) -> Result<(), SecurityError> {
        if let Some(address) = addresses.iter().find(|address| server_name(address).is_none()) {
            let flaw = format!("no certificate can name {address}; give a DNS name or an address");
            return Err(SecurityError::new(flaw));
        }
        self.client_config().map(drop)
    }

    /// Turns a failure to reach `addresses` into [`StoreError::Denied`], if a handshake is refused
    /// with one of them and succeeds with none.
    pub async fn explain(&self, addresses: &[String], error: StoreError) -> StoreError {
        let (StoreError::Unavailable(_), Ok(config)) = (&error, self.client_config()) else {
            return error;
        };
        let connector = TlsConnector::from(Arc::new(config));
        let outcomes = join_all(addresses.iter().map(|it| shake_hands(&connector, it))).await;
        if outcomes.iter().any(Result::is_ok) {
            return error;
        }
        let mut outcomes = addresses.iter().zip(&outcomes);
        outcomes
            .find_map(|(address, it)| Self::denial(address, it.as_ref().err()?))
            .unwrap_or(error)
    }

    /// The denial that rustls's `error` on a connection to `address` amounts to, if any.
    pub fn denial(address: &str, error: &io::Error) -> Option<StoreError> {
        let cause = error.get_ref()?.downcast_ref()?;
        Some(StoreError::Denied(format!("TLS with {address} failed: {cause}; {}", remedy(cause)?)))
    }

    /// The settings for a client that is built on rustls.
    pub fn client_config(&self) -> Result<ClientConfig, SecurityError> {
        let provider = CryptoProvider::get_default().cloned();
        let provider = provider.unwrap_or_else(|| Arc::new(aws_lc_rs::default_provider()));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&self.authorities));
        if roots.is_empty() {
            return Err(not_pem("the authority's certificate"));
        }
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| SecurityError::new(cause.to_string()))?
            .with_root_certificates(roots);
        let Some((chain, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let chain = certificates(chain);
        if chain.is_empty() {
            return Err(not_pem("the client's certificate"));
        }
        // The parser's own error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes())
            .map_err(|_| not_pem("the client's key"))?;
        builder.with_client_auth_cert(chain, key).map_err(|cause| {
            SecurityError::new(format!("{cause}; give the client's certificate with its own key"))
        })
    }
}

/// Nothing if any of them is damaged.
fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().unwrap_or_default()
}

fn not_pem(what: &str) -> SecurityError {
    SecurityError::new(format!("{what} is unreadable; give it as PEM, not encrypted"))
}

fn server_name(address: &str) -> Option<ServerName<'static>> {
    let (host, _port) = address.rsplit_once(':')?;
    host.trim_matches(['[', ']']).to_owned().try_into().ok()
}

async fn shake_hands(connector: &TlsConnector, address: &str) -> io::Result<()> {
    let name = server_name(address).ok_or(io::ErrorKind::InvalidInput)?;
    let handshake = async { connector.connect(name, TcpStream::connect(address).await?).await };
    let mut stream = timeout(HANDSHAKE_LIMIT, handshake).await??;
    timeout(REJECTION_TIMEOUT, stream.read_u8()).await.map_or(Ok(()), |read| read.map(drop))
}

/// `None` if the failure may pass by itself.
fn remedy(error: &rustls::Error) -> Option<&'static str> {
    use rustls::Error as E;
    match error {
        E::InvalidCertificate(_) => {
            Some("trust the authority of the store's certificate, and use a name that it bears")
        }
        E::AlertReceived(alert) if *alert != AlertDescription::InternalError => {
            Some("give a client certificate that is valid, from an authority that the store trusts")
        }
        E::InvalidMessage(_) | E::PeerIncompatible(_) => {
            Some("use a port where the store speaks TLS 1.2 or later")
        }
        _ => None,
    }
}
