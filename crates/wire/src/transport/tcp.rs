//! Opening TCP sockets, with the options that Kafka's have.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::time::Duration;

use socket2::SockRef;
use tokio::net::{self, TcpStream};
use tokio::time::{self, Instant};

/// Every node dials a new controller at once, and one that finds the queue full loses a second.
const BACKLOG: i32 = 4096;

/// A listener that does not block, and on which thousands of peers can wait to be accepted.
pub(super) fn bind(address: impl ToSocketAddrs) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    SockRef::from(&listener).listen(BACKLOG)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Looks `address` up afresh, so that a peer which has moved is found, and connects to it.
pub(super) async fn dial(address: &str, timeout: Duration) -> io::Result<TcpStream> {
    let began = Instant::now();
    let found: Vec<_> = time::timeout(timeout, net::lookup_host(address)).await??.collect();
    let left = timeout.saturating_sub(began.elapsed());
    let stream = first_to_accept(&found, left, TcpStream::connect).await?;
    configure(&stream)?;
    Ok(stream)
}

pub(crate) fn configure(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_keepalive(true)
}

/// Each address gets a share of the time, so that a silent one does not hide the rest.
async fn first_to_accept<S, F: Future<Output = io::Result<S>>>(
    addresses: &[SocketAddr],
    timeout: Duration,
    connect: impl Fn(SocketAddr) -> F,
) -> io::Result<S> {
    let share = timeout / u32::try_from(addresses.len()).unwrap_or(u32::MAX).max(1);
    let mut failure = io::Error::new(ErrorKind::NotFound, "the name has no address");
    for &address in addresses {
        match time::timeout(share, connect(address)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => return Ok(stream),
            // A refusal is taken for a crash, but the server may be alive at the silent address.
            Err(_) if failure.kind() == ErrorKind::TimedOut => {}
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Listener;

    const PATIENCE: Duration = Duration::from_mins(1);
    const SILENT: u16 = 1;
    const CLOSED: u16 = 2;
    const OPEN: u16 = 3;

    async fn outcome(ports: [u16; 2]) -> Result<u16, ErrorKind> {
        let pretend = async |address: SocketAddr| match address.port() {
            SILENT => std::future::pending().await,
            CLOSED => Err(ErrorKind::ConnectionRefused.into()),
            port => Ok(port),
        };
        let addresses = ports.map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        first_to_accept(&addresses, PATIENCE, pretend).await.map_err(|cause| cause.kind())
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_address_hides_no_other_and_is_no_refusal() {
        assert_eq!(outcome([SILENT, OPEN]).await, Ok(OPEN));
        assert_eq!(outcome([CLOSED, OPEN]).await, Ok(OPEN));
        assert_eq!(outcome([SILENT, CLOSED]).await, Err(ErrorKind::TimedOut));
        assert_eq!(outcome([CLOSED, CLOSED]).await, Err(ErrorKind::ConnectionRefused));
    }

    #[tokio::test]
    async fn both_ends_keep_a_connection_alive() {
        let mut listener = net::TcpListener::from_std(bind("127.0.0.1:0").unwrap()).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let near = dial(&address, PATIENCE).await.unwrap();
        let (far, _) = Listener::accept(&mut listener).await.unwrap();
        assert!([near, far].iter().all(|end| SockRef::from(end).keepalive().unwrap()));
    }

    /// Other systems cap the queue at the usual 128.
    #[cfg(target_os = "linux")]
    #[test]
    fn a_thousand_peers_can_wait_to_be_accepted() {
        let listener = bind("127.0.0.1:0").unwrap();
        for _ in 0..1000 {
            std::net::TcpStream::connect_timeout(&listener.local_addr().unwrap(), PATIENCE)
                .unwrap();
        }
    }
}
