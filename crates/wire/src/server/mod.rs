//! The answering end: accepting connections, and owning them.

mod catalog;
mod connection;
mod relay;
mod reply;
mod service;
mod table;

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinError, JoinSet};
use tokio::time;
use tracing::{debug, error};

use self::catalog::Catalog;
pub use self::relay::{Relay, relay};
pub use self::reply::{Reply, Responder};
pub use self::service::{Incoming, Service};
use self::table::{Account, Table};
use crate::transport::tcp;
use crate::{Limits, Stream, Transport};

/// Out of file descriptors, `accept` fails at once until some are freed.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A source of connections.
pub trait Listener: Send {
    /// One connection's bytes.
    type Stream: Stream;

    /// The next connection and its peer. Cancelling this must not lose one.
    fn accept(&mut self) -> impl Future<Output = io::Result<(Self::Stream, SocketAddr)>> + Send;

    /// How its connections are to be [secured](Transport::secure).
    fn transport(&self) -> Transport {
        Transport::default()
    }
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    async fn accept(&mut self) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = TcpListener::accept(self).await?;
        // This fails only on a socket that is already dead, which the first read will report.
        let _ = tcp::configure(&stream);
        Ok((stream, peer))
    }
}

/// What all of a server's connections share.
struct Server<S> {
    service: S,
    catalog: Catalog,
    limits: Limits,
    transport: Transport,
}

/// Serves `service` on `listener`, with a task for each connection.
///
/// This never ends. Dropping it closes the listener and every connection, and cancels their
/// handlers.
pub async fn serve(listener: impl Listener, service: impl Service, limits: Limits) -> Infallible {
    let (catalog, transport) = (Catalog::new(service.apis()), listener.transport());
    let server = Arc::new(Server { service, catalog, limits, transport });
    let run = |stream, peer, account| connection::run(Arc::clone(&server), stream, peer, account);
    accept(listener, limits, run).await
}

async fn accept<L: Listener, F: Future<Output = ()> + Send + 'static>(
    mut listener: L,
    limits: Limits,
    serve_connection: impl Fn(L::Stream, SocketAddr, Arc<Account>) -> F,
) -> Infallible {
    let (table, mut connections) = (Table::new(limits), JoinSet::new());
    loop {
        // An evicted connection keeps its descriptor until its task has ended.
        let has_room = connections.len() <= limits.max_connections.max(1);
        let accepted = tokio::select! {
            biased;
            Some(ended) = connections.join_next() => {
                report(ended);
                continue;
            }
            accepted = listener.accept(), if has_room => accepted,
        };
        match accepted {
            Ok((stream, peer)) => {
                let guard = table.register();
                let serving = serve_connection(stream, peer, Arc::clone(&guard.account));
                connections.spawn(async move {
                    tokio::select! {
                        biased;
                        () = guard.evicted() => debug!(%peer, "closed a connection to make room"),
                        () = serving => {}
                    }
                });
            }
            Err(cause) if cause.kind() == ErrorKind::ConnectionAborted => {}
            Err(cause) if !is_out_of_descriptors(&cause) => {
                table.warn_throttled(format_args!("cannot accept a connection for now: {cause}"));
                time::sleep(ACCEPT_PAUSE).await;
            }
            Err(cause) => {
                table.warn_throttled(format_args!(
                    "cannot accept a connection, so the quietest are being closed: {cause}; raise \
                     the limit on open files"
                ));
                if !table.evict_quietest() {
                    time::sleep(ACCEPT_PAUSE).await;
                } else if let Some(ended) = connections.join_next().await {
                    report(ended);
                }
            }
        }
    }
}

fn is_out_of_descriptors(cause: &io::Error) -> bool {
    matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE))
}

fn report(ended: Result<(), JoinError>) {
    if let Err(cause) = ended {
        error!(%cause, "a request handler failed, which closed its connection");
    }
}
