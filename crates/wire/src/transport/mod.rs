//! What lies between TCP and the frames: nothing, or TLS.

mod error;
mod network;
mod socket;
pub(crate) mod tcp;
#[cfg(feature = "tls")]
mod tls;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::future::BoxFuture;
use tokio::time;
use tracing::{debug, warn};

pub use self::error::{BindError, CertificateFlaw, TlsError, TlsFailure};
pub use self::network::Network;
pub use self::socket::{Identity, Socket, Stream};
#[cfg(feature = "tls")]
pub use self::tls::Tls;
use crate::{ClientError, Connection, ConnectionError, FrameError, Listener};

/// How long a peer that has connected may take to say who it is.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How a TLS alert begins, when it is read as a frame's size.
const ALERT: [u8; 2] = [21, 3];

/// How connections are secured, in both directions. Clones share their certificates.
///
/// The default is plaintext. For TLS, turn on the feature `tls` and load a `Tls`.
#[derive(Clone, Default)]
pub struct Transport {
    tls: Option<Arc<dyn Handshakes>>,
    /// `None` for TCP.
    network: Option<Arc<dyn Network>>,
}

/// Where a port without TLS may be opened. Whoever reaches such a port may do anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Plaintext {
    /// Only where no other machine can reach it.
    #[default]
    LoopbackOnly,
    /// On any address, for a network that is protected by other means.
    Anywhere,
}

/// Keeps the TLS library, which is optional, out of all but one module.
trait Handshakes: fmt::Debug + Send + Sync {
    fn connect(&self, host: &str, stream: Socket) -> Handshake;
    fn accept(&self, stream: Socket) -> Handshake;
    fn own_name(&self, host: &str) -> Result<String, TlsError>;
    fn admits_anonymous(&self) -> bool;
}

type Handshake = BoxFuture<'static, Result<Socket, TlsFailure>>;

impl Transport {
    /// Has it [connect](Self::connect) through `network` instead of TCP, secured as before. A server
    /// on that network brings its own [`Listener`].
    #[must_use]
    pub fn with_network(self, network: Arc<dyn Network>) -> Self {
        Self { network: Some(network), ..self }
    }

    /// Whether it is TLS.
    pub fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Whether it lets in a peer that shows no certificate.
    pub fn admits_anonymous(&self) -> bool {
        self.tls.as_ref().is_none_or(|tls| tls.admits_anonymous())
    }

    /// The common name by which peers know this end; `None` in plaintext.
    ///
    /// It fails unless peers that trust what this end trusts would accept its certificate, both
    /// from a client and from a server at `host`.
    pub fn own_name(&self, host: &str) -> Result<Option<String>, TlsError> {
        self.tls.as_ref().map(|tls| tls.own_name(host)).transpose()
    }

    /// Connects to `address`, a `host:port`. `timeout` bounds this, and then each call.
    ///
    /// A name is looked up each time, and its addresses are tried in turn.
    pub async fn connect(
        &self,
        address: &str,
        client_id: &str,
        timeout: Duration,
    ) -> Result<Connection, ClientError> {
        let socket = time::timeout(timeout, self.dial(address, timeout)).await;
        match socket.unwrap_or_else(|elapsed| Err(ConnectionError::Connect(elapsed.into()))) {
            Ok(socket) => Ok(Connection::over(socket, address, client_id, timeout)),
            Err(failure) => Err(ClientError { peer: address.into(), failure }),
        }
    }

    async fn dial(&self, address: &str, timeout: Duration) -> Result<Socket, ConnectionError> {
        let stream = match &self.network {
            Some(network) => network.dial(address).await.map(Socket::plain),
            None => tcp::dial(address, timeout).await.map(Socket::plain),
        };
        let stream = stream.map_err(ConnectionError::Connect)?;
        let Some(tls) = &self.tls else { return Ok(stream) };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        tls.connect(host.trim_matches(['[', ']']), stream).await.map_err(ConnectionError::Tls)
    }

    /// Opens a port, unless it would be in plaintext where that is not allowed. The port is ready
    /// for tokio's `from_std`.
    pub fn bind(
        &self,
        address: impl ToSocketAddrs,
        plaintext: Plaintext,
    ) -> Result<TcpListener, BindError> {
        // A name is resolved once, so that what is checked is what is bound.
        Ok(tcp::bind(&self.listen_addresses(address, plaintext)?[..])?)
    }

    /// The addresses that [`bind`](Self::bind) would try, or its refusal. It opens nothing.
    pub fn listen_addresses(
        &self,
        address: impl ToSocketAddrs,
        plaintext: Plaintext,
    ) -> Result<Vec<SocketAddr>, BindError> {
        let addresses: Vec<_> = address.to_socket_addrs()?.collect();
        let is_local = addresses.iter().all(|it| it.ip().to_canonical().is_loopback());
        if !(is_local || self.is_tls() || plaintext == Plaintext::Anywhere) {
            return Err(BindError::Exposed);
        }
        Ok(addresses)
    }

    /// Has a server secure each of `listener`'s connections in this way.
    pub fn secure<L: Listener>(&self, listener: L) -> impl Listener + use<L> {
        Secured { listener, transport: self.clone() }
    }

    /// Takes a new connection through its handshake, within ten seconds. A failure is logged.
    ///
    /// Call it in the connection's own task, where it delays no other peer.
    pub async fn accept(&self, stream: impl Stream, peer: SocketAddr) -> Option<Socket> {
        let socket = Socket::plain(stream);
        let Some(tls) = &self.tls else { return Some(socket) };
        match time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await {
            Ok(Ok(socket)) => return Some(socket),
            // Load balancers do this to see whether the port is open.
            Ok(Err(TlsFailure::HungUp)) | Err(_) => debug!(%peer, "a handshake was not finished"),
            Ok(Err(reason)) => warn!(%peer, %reason, "a TLS handshake failed"),
        }
        None
    }
}

/// Leaves out the network, which may print a whole test cluster.
impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transport").field(&self.tls).finish()
    }
}

/// What a failed exchange has to do with TLS, if anything.
///
/// A server judges a client's certificate after the client's part of the handshake is over, so a
/// refusal comes in place of the first response.
pub(crate) fn diagnose(failure: ConnectionError) -> ConnectionError {
    match &failure {
        ConnectionError::Frame(FrameError::Size { declared, .. })
            if declared.to_be_bytes().starts_with(&ALERT) =>
        {
            ConnectionError::Tls(TlsFailure::Expected)
        }
        #[cfg(feature = "tls")]
        ConnectionError::Frame(FrameError::Io(cause)) => match tls::failure(cause) {
            refusal @ TlsFailure::OurCertificate(_) => ConnectionError::Tls(refusal),
            _ => failure,
        },
        _ => failure,
    }
}

struct Secured<L> {
    listener: L,
    transport: Transport,
}

impl<L: Listener> Listener for Secured<L> {
    type Stream = L::Stream;

    fn accept(&mut self) -> impl Future<Output = io::Result<(L::Stream, SocketAddr)>> + Send {
        self.listener.accept()
    }

    fn transport(&self) -> Transport {
        self.transport.clone()
    }
}
