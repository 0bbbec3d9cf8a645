//! Accepting HTTP's connections, and bounding their number and their time.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use cluster::Transport;
use cluster::wire::Socket;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::AbortHandle;
use tokio::time;

/// Out of file descriptors, `accept` fails at once until some are freed.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const MAX_HEAD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    /// A further one closes the oldest. Were it refused, idle ones could fail a liveness probe.
    connections: usize,
    /// For the head of each request, which bounds the idle time before it too.
    timeout: Duration,
    /// After this a connection has `timeout` to finish, even if its peer does not read.
    lifetime: Duration,
}

impl Bounds {
    pub(super) const USUAL: Self = Self {
        connections: 256,
        timeout: Duration::from_secs(30),
        lifetime: Duration::from_mins(5),
    };
}

/// Each request carries its sender's [`Identity`](cluster::wire::Identity) as an extension.
pub(super) async fn serve(
    listener: TcpListener,
    transport: Transport,
    routes: Router,
    bounds: Bounds,
) -> Infallible {
    let mut open = VecDeque::<AbortHandle>::new();
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(cause) => {
                tracing::warn!(%cause, "cannot accept HTTP for now; check the open file limit");
                time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= bounds.connections
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        // This fails only on a socket that is already dead, which the first read will report.
        let _ = stream.set_nodelay(true);
        let (transport, routes) = (transport.clone(), routes.clone());
        let connection = tokio::spawn(async move {
            if let Some(socket) = transport.accept(stream, peer).await {
                serve_connection(socket, routes, bounds).await;
            }
        });
        open.push_back(connection.abort_handle());
    }
}

async fn serve_connection(socket: Socket, routes: Router, bounds: Bounds) {
    let (sender, routes) = (socket.identity().clone(), TowerToHyperService::new(routes));
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(sender.clone());
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(bounds.timeout)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    let mut connection = pin!(connection);
    if time::timeout(bounds.lifetime, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = time::timeout(bounds.timeout, connection).await;
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::net::SocketAddr;

    use axum::routing::get;
    use test_servers::PATIENCE;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    const NEVER: Duration = Duration::from_hours(1);
    const BRIEF: Duration = Duration::from_millis(20);

    async fn start(connections: usize, timeout: Duration, lifetime: Duration) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let routes = Router::new().route("/", get("ok")).route("/stuck", get(pending::<()>));
        let bounds = Bounds { connections, timeout, lifetime };
        tokio::spawn(serve(listener, Transport::default(), routes, bounds));
        address
    }

    async fn send(address: SocketAddr, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    /// What has come by the time that the server closes, with a reset or without.
    async fn rest(mut stream: TcpStream) -> String {
        let mut bytes = Vec::new();
        let _ = time::timeout(PATIENCE, stream.read_to_end(&mut bytes)).await.unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[tokio::test]
    async fn idle_connections_make_way_for_a_probe() {
        let address = start(2, NEVER, NEVER).await;
        let (oldest, mut newer) = (send(address, "").await, send(address, "GET / ").await);
        assert!(rest(send(address, "GET / HTTP/1.0\r\n\r\n").await).await.ends_with("ok"));
        assert_eq!(rest(oldest).await, "");
        newer.write_all(b"HTTP/1.0\r\n\r\n").await.unwrap();
        assert!(rest(newer).await.ends_with("ok"));
    }

    #[tokio::test]
    async fn a_connection_that_is_silent_unfinished_idle_or_stuck_is_closed() {
        let address = start(9, BRIEF, NEVER).await;
        for sent in ["", "GET / HTTP/1.1\r\nHo", "GET / HTTP/1.1\r\n\r\n"] {
            rest(send(address, sent).await).await;
        }
        let address = start(9, BRIEF, BRIEF).await;
        assert_eq!(rest(send(address, "GET /stuck HTTP/1.1\r\n\r\n").await).await, "");
    }
}
