//! Connections in memory, which behave as TCP does when an end is killed, paused or cut off.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf, duplex};
use tokio::sync::mpsc;
use wire::{Listener, Network, Stream};

use super::Process;
use super::faults::{FaultWatch, Faults, Party, State};
use crate::{BrokerId, Endpoint};

/// As a socket's buffers do, this lets a sender get somewhat ahead of a peer that does not read.
const BUFFER_BYTES: usize = 256 << 10;
const BACKLOG: usize = 4096;

pub(super) fn endpoint_of(id: BrokerId) -> Endpoint {
    Endpoint { host: format!("node-{id}.test"), port: 9092 }
}

/// Who listened last at each address, and its backlog.
#[derive(Clone, Debug, Default)]
pub(super) struct Ports(Arc<Mutex<PortTable>>);

type PortTable = BTreeMap<String, (Party, mpsc::Sender<Pipe>)>;

/// A node's listener. Dropping it ends the process, also one that has failed to start.
pub(crate) struct Port {
    process: Process,
    backlog: mpsc::Receiver<Pipe>,
}

/// Makes one party's connections.
#[derive(Debug)]
pub(super) struct Dialer {
    ports: Ports,
    faults: Faults,
    party: Party,
}

/// One end of a connection.
#[derive(Debug)]
pub(crate) struct Pipe {
    bytes: DuplexStream,
    near: Party,
    far: Party,
    /// Two tasks may share the pipe, so each direction has its own.
    reader: FaultWatch,
    writer: FaultWatch,
}

enum Flow {
    Open,
    /// This end is paused.
    Frozen,
    /// The far end is paused or cut off.
    Held,
    /// This end is dead.
    Aborted,
    /// The far end is dead.
    Reset,
}

impl Ports {
    pub(super) fn open(&self, endpoint: &Endpoint, process: Process) -> Port {
        let (sender, backlog) = mpsc::channel(BACKLOG);
        self.lock().insert(endpoint.to_string(), (process.party(), sender));
        Port { process, backlog }
    }

    fn find(&self, address: &str) -> io::Result<(Party, mpsc::Sender<Pipe>)> {
        let unknown =
            || io::Error::new(ErrorKind::NotFound, "no node of the test has that address");
        self.lock().get(address).cloned().ok_or_else(unknown)
    }

    fn lock(&self) -> MutexGuard<'_, PortTable> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener for Port {
    type Stream = Pipe;

    async fn accept(&mut self) -> io::Result<(Pipe, SocketAddr)> {
        match self.backlog.recv().await {
            Some(pipe) => Ok((pipe, (Ipv4Addr::LOCALHOST, 0).into())),
            // The node's next life has the address, and this one is about to be dropped.
            None => std::future::pending().await,
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.process.kill();
    }
}

impl Dialer {
    pub(super) fn new(ports: Ports, faults: Faults, party: Party) -> Self {
        Self { ports, faults, party }
    }

    async fn connect(&self, address: &str) -> io::Result<Box<dyn Stream>> {
        // A caller that retries at once must not keep the runtime to itself.
        tokio::task::yield_now().await;
        let (near, (far, _)) = (self.party, self.ports.find(address)?);
        // A paused server's kernel still takes connections.
        self.faults
            .until(|it| it.is_dead(near) || !(it.is_paused(near) || it.is_cut(near, far)))
            .await;
        // It may have been restarted meanwhile.
        let (far, backlog) = self.ports.find(address)?;
        match flow(&self.faults.now(), near, far) {
            Flow::Aborted => return Err(ErrorKind::ConnectionAborted.into()),
            Flow::Reset => return Err(ErrorKind::ConnectionRefused.into()),
            Flow::Open | Flow::Frozen | Flow::Held => {}
        }
        let (ours, theirs) = duplex(BUFFER_BYTES);
        let accepted = backlog.send(Pipe::new(theirs, &self.faults, far, near)).await;
        accepted.map_err(|_| ErrorKind::ConnectionRefused)?;
        Ok(Box::new(Pipe::new(ours, &self.faults, near, far)))
    }
}

impl Network for Dialer {
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        self.connect(address).boxed()
    }
}

impl Pipe {
    fn new(bytes: DuplexStream, faults: &Faults, near: Party, far: Party) -> Self {
        Self { bytes, near, far, reader: faults.watch(), writer: faults.watch() }
    }
}

fn flow(state: &State, near: Party, far: Party) -> Flow {
    if state.is_dead(near) {
        Flow::Aborted
    } else if state.is_paused(near) {
        Flow::Frozen
    } else if state.is_held(near, far) {
        Flow::Held
    } else if state.is_dead(far) {
        Flow::Reset
    } else {
        Flow::Open
    }
}

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { bytes, near, far, reader, .. } = self.get_mut();
        match reader.look(cx, |state| flow(state, *near, *far)) {
            Flow::Open => Pin::new(bytes).poll_read(cx, buffer),
            Flow::Frozen | Flow::Held => Poll::Pending,
            Flow::Aborted => Poll::Ready(Err(ErrorKind::ConnectionAborted.into())),
            // What was sent arrives, and then the stream ends, even if a task still holds the far end.
            Flow::Reset => {
                let read = std::future::poll_fn(|cx| Pin::new(&mut *bytes).poll_read(cx, buffer));
                Poll::Ready(tokio::task::unconstrained(read).now_or_never().unwrap_or(Ok(())))
            }
        }
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { bytes, near, far, writer, .. } = self.get_mut();
        match writer.look(cx, |state| flow(state, *near, *far)) {
            Flow::Open => Pin::new(bytes).poll_write(cx, data),
            Flow::Frozen => Poll::Pending,
            Flow::Held => match Pin::new(bytes).poll_write(cx, data) {
                // The news that the far end has closed is held up too.
                Poll::Ready(Err(_)) => Poll::Pending,
                buffered => buffered,
            },
            Flow::Aborted => Poll::Ready(Err(ErrorKind::ConnectionAborted.into())),
            Flow::Reset => Poll::Ready(Err(ErrorKind::BrokenPipe.into())),
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.bytes).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.bytes).poll_shutdown(cx)
    }
}
