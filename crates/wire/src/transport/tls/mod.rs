//! TLS by rustls, from PEM files that may be replaced while they are in use.

mod credentials;
mod failure;
mod pem;
mod subject;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;
use std::{fmt, thread};

use futures_util::FutureExt;
use rustls::CommonState;
use tokio::io::{self, AsyncWriteExt};
use tokio::time;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tracing::{info, warn};

use self::credentials::{Credentials, server_name};
pub(super) use self::failure::failure;
use self::pem::Files;
use super::{Handshake, Handshakes, Identity, Socket, TlsError, TlsFailure, Transport};

const RELOAD_EVERY: Duration = Duration::from_secs(1);
/// How long a refused peer has to read why.
const LINGER: Duration = Duration::from_secs(1);

/// The PEM files from which a [`Transport`] speaks TLS 1.2 and 1.3.
///
/// ```no_run
/// let tls = wire::Tls::new().trusting("ca.pem").presenting("node.pem", "node.key");
/// let transport = tls.load()?;
/// # Ok::<(), wire::TlsError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is read until `load`"]
pub struct Tls {
    authority: Option<PathBuf>,
    certificate_and_key: Option<(PathBuf, PathBuf)>,
    admits_anonymous: bool,
}

impl Tls {
    /// It trusts no server, has no certificate, and asks clients for none.
    pub fn new() -> Self {
        Self::default()
    }

    /// Accepts the servers and the clients that one of the authorities in this file has certified,
    /// and no others. The system's authorities are never trusted.
    pub fn trusting(self, authority: impl Into<PathBuf>) -> Self {
        Self { authority: Some(authority.into()), ..self }
    }

    /// Shows this certificate, which any intermediate ones follow. A server needs one. The key
    /// must not be encrypted, and may be in the same file.
    pub fn presenting(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { certificate_and_key: Some((certificate.into(), key.into())), ..self }
    }

    /// Also lets in clients that show no certificate, as [`Identity::Anonymous`].
    pub fn admitting_anonymous(self) -> Self {
        Self { admits_anonymous: true, ..self }
    }

    /// Reads the files, and has a thread read them again each second while the transport lives.
    ///
    /// New connections use what was read last. Files that do not fit together, as in the middle of
    /// a renewal, are logged and passed over.
    pub fn load(self) -> Result<Transport, TlsError> {
        let files = Files::read(&self)?;
        let current = Mutex::new(Arc::new(Credentials::new(&files, self.admits_anonymous)?));
        let loaded = Arc::new(Loaded { source: self, current });
        let (watched, seen) = (Arc::downgrade(&loaded), files.fingerprint());
        let builder = thread::Builder::new().name("regent-tls".to_owned());
        if let Err(cause) = builder.spawn(move || follow_renewals(&watched, Ok(seen))) {
            warn!(%cause, "cannot start a thread, so renewed certificates will need a restart");
        }
        Ok(Transport { tls: Some(loaded), network: None })
    }
}

struct Loaded {
    source: Tls,
    current: Mutex<Arc<Credentials>>,
}

/// This has a thread of its own, so that a disk that hangs delays no connection.
fn follow_renewals(watched: &Weak<Loaded>, mut seen: Result<u64, TlsError>) {
    loop {
        thread::sleep(RELOAD_EVERY);
        let Some(loaded) = watched.upgrade() else { return };
        let files = Files::read(&loaded.source);
        let found = files.as_ref().map(Files::fingerprint).map_err(Clone::clone);
        if found == seen {
            continue;
        }
        seen = found;
        match files.and_then(|files| Credentials::new(&files, loaded.source.admits_anonymous)) {
            Ok(renewed) => {
                *loaded.current.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(renewed);
                info!("the files for TLS have changed, and new connections use them");
            }
            Err(error) => warn!("keeping the certificates that were read before: {error}"),
        }
    }
}

impl Loaded {
    fn current(&self) -> Arc<Credentials> {
        Arc::clone(&self.current.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Handshakes for Loaded {
    fn connect(&self, host: &str, stream: Socket) -> Handshake {
        let connector = TlsConnector::from(Arc::clone(&self.current().client));
        let host = server_name(host).map_err(TlsFailure::TheirCertificate);
        async move {
            let stream = connector.connect(host?, stream).await.map_err(|cause| failure(&cause))?;
            Ok(Socket { identity: identity(stream.get_ref().1), stream: Box::new(stream) })
        }
        .boxed()
    }

    fn accept(&self, stream: Socket) -> Handshake {
        let config = self.current().server.clone();
        async move {
            let no_certificate = || TlsFailure::Other("this end has no certificate".to_owned());
            let acceptor = TlsAcceptor::from(config.ok_or_else(no_certificate)?);
            match acceptor.accept(stream).into_fallible().await {
                Ok(stream) => {
                    Ok(Socket { identity: identity(stream.get_ref().1), stream: Box::new(stream) })
                }
                Err((cause, stream)) => {
                    let _ = time::timeout(LINGER, drain(stream)).await;
                    Err(failure(&cause))
                }
            }
        }
        .boxed()
    }

    fn own_name(&self, host: &str) -> Result<String, TlsError> {
        self.current().own_name(host).map_err(|cause| {
            let certificate = self.source.certificate_and_key.as_ref().map(|(path, _)| path);
            let path = certificate.or(self.source.authority.as_ref()).cloned().unwrap_or_default();
            TlsError { path, cause }
        })
    }

    fn admits_anonymous(&self) -> bool {
        self.source.admits_anonymous || self.source.authority.is_none()
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

/// To close with bytes unread would reset the connection, and could cost the peer the alert that
/// tells it what is wrong.
async fn drain(mut stream: Socket) -> io::Result<u64> {
    stream.shutdown().await?;
    io::copy(&mut stream, &mut io::sink()).await
}

fn identity(session: &CommonState) -> Identity {
    match session.peer_certificates() {
        Some([own, ..]) => Identity::Certified(subject::common_name(own).map(Arc::from)),
        _ => Identity::Anonymous,
    }
}
