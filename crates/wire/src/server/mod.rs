//! The answering end: accepting connections, and owning them.

mod catalog;
mod connection;
mod relay;
mod reply;
mod service;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time;
use tracing::{error, warn};

use self::catalog::Catalog;
pub use self::relay::{Relay, relay};
pub use self::reply::{Reply, Responder};
pub use self::service::{Incoming, Service};
use crate::DEFAULT_MAX_FRAME_BYTES;

/// Out of file descriptors, `accept` fails at once until some are freed.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What a server allows its peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Connections open at once, 4,096 by default. Further ones are closed on arrival.
    pub max_connections: usize,
    /// The largest request, by default [`DEFAULT_MAX_FRAME_BYTES`].
    pub max_frame_bytes: usize,
    /// Requests started and not yet answered on one connection, 32 by default. At this number, the
    /// connection is not read.
    pub max_in_flight: NonZeroU16,
    /// How long a peer that is owed nothing has to deliver a whole request, 10 minutes by default.
    pub idle_timeout: Duration,
    /// How long a peer has to take in a response, 30 seconds by default. A connection that is
    /// closing also waits this long for the responses that it still owes.
    pub write_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_connections: 4096,
            max_frame_bytes: DEFAULT_MAX_FRAME_BYTES,
            max_in_flight: const { NonZeroU16::new(32).unwrap() },
            idle_timeout: Duration::from_mins(10),
            write_timeout: Duration::from_secs(30),
        }
    }
}

/// A source of connections.
pub trait Listener: Send {
    /// One connection's bytes. A handshake belongs in here, where it delays no other peer.
    type Stream: AsyncRead + AsyncWrite + Send + 'static;

    /// The next connection and its peer. Cancelling this must not lose one.
    fn accept(&mut self) -> impl Future<Output = io::Result<(Self::Stream, SocketAddr)>> + Send;
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    async fn accept(&mut self) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = TcpListener::accept(self).await?;
        // This fails only on a socket that is already dead, which the first read will report.
        let _ = stream.set_nodelay(true);
        Ok((stream, peer))
    }
}

/// What all of a server's connections share.
struct Server<S> {
    service: S,
    catalog: Catalog,
    limits: Limits,
}

/// Serves `service` on `listener`, with a task for each connection.
///
/// This never ends. Dropping it closes the listener and every connection, and cancels their
/// handlers.
pub async fn serve(listener: impl Listener, service: impl Service, limits: Limits) -> Infallible {
    let server = Arc::new(Server { catalog: Catalog::new(service.apis()), service, limits });
    accept(listener, limits, |stream, peer| connection::run(Arc::clone(&server), stream, peer))
        .await
}

async fn accept<L: Listener, F: Future<Output = ()> + Send + 'static>(
    mut listener: L,
    limits: Limits,
    converse: impl Fn(L::Stream, SocketAddr) -> F,
) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            // Reaping comes first, so that closed connections do not count against the limit.
            biased;
            Some(ended) = connections.join_next() => {
                if let Err(cause) = ended {
                    error!(%cause, "a request handler failed, which closed its connection");
                }
            }
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) if connections.len() < limits.max_connections => {
                    connections.spawn(converse(stream, peer));
                }
                Ok((_, peer)) => {
                    let limit = limits.max_connections;
                    warn!(%peer, limit, "refused a connection; close others or raise the limit");
                }
                Err(cause) => {
                    warn!(%cause, "cannot accept connections for now; check the open file limit");
                    time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
}
