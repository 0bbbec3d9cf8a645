//! One accepted connection, as two stages that run side by side: start requests, and answer them.
//!
//! A request holds its slots through both, and the queue between them has room for every slot. A
//! deferred reply runs only once the last response is written, so a peer that does not read cannot
//! have many large ones made.
//!
//! Both stages are one task, and the second is polled after the first. Neither wakes the other in
//! the usual case, as a task that wakes itself makes the runtime wake a second thread.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::task;
use tokio::time::{self, Instant};
use tracing::{debug, warn};

use super::Server;
use super::reply::{Action, Reply};
use super::service::States;
use super::table::{Account, Charge, lock};
use crate::header::HeaderError;
use crate::messages::ApiVersionsRequest;
use crate::{
    ApiKey, CodecError, ErrorCode, FrameError, Identity, Incoming, RequestHeader, Responder,
    Service, Socket, Stream, frame,
};

/// A request takes one slot, and one more for each of these that it holds.
const BYTES_PER_SLOT: usize = 1 << 20;

type Started<'a> = (Reply, Arc<Charge>, SemaphorePermit<'a>);

/// What a connection's two stages share.
struct Slots {
    free: Semaphore,
    answered_at: Mutex<Instant>,
}

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum End {
    #[error("the peer hung up")]
    HungUp,
    #[error("no request came for {0:?}")]
    Idle(Duration),
    #[error("the peer did not take a response within {0:?}; check its health")]
    Stalled(Duration),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error("cannot decode {api} v{version}: {cause}")]
    Body { api: ApiKey, version: i16, cause: CodecError },
    #[error("{0}")]
    Handler(String),
}

pub(super) async fn run(
    server: Arc<Server<impl Service>>,
    stream: impl Stream,
    peer: SocketAddr,
    account: Arc<Account>,
) {
    if let Some(socket) = server.transport.accept(stream, peer).await {
        server.serve_connection(socket, peer, &account).await.log(peer);
    }
}

impl End {
    pub(super) fn log(self, peer: SocketAddr) {
        match self {
            reason @ (Self::HungUp | Self::Idle(_) | Self::Frame(FrameError::Io(_))) => {
                debug!(%peer, %reason, "a connection ended");
            }
            reason => warn!(%peer, %reason, "closed a connection"),
        }
    }
}

impl<S: Service> Server<S> {
    async fn serve_connection(
        &self,
        stream: Socket,
        peer: SocketAddr,
        account: &Arc<Account>,
    ) -> End {
        let identity = stream.identity().clone();
        let capacity = usize::from(self.limits.max_in_flight.get());
        let slots = Slots { free: Semaphore::new(capacity), answered_at: Instant::now().into() };
        let (input, output) = tokio::io::split(stream);
        let (started, to_answer) = mpsc::channel(capacity);

        let mut answering = pin!(self.answer_in_turn(to_answer, output, &slots));
        // The order matters: nothing else wakes the second stage when a request has started.
        let end = tokio::select! {
            biased;
            Err(end) = self.start_requests(input, peer, &identity, account, &slots, started) => end,
            Err(end) = &mut answering => return end,
        };
        // Requests already started are still owed their answers.
        match time::timeout(self.limits.write_timeout, answering).await {
            Ok(Err(earlier @ End::Handler(_))) => earlier,
            _ => end,
        }
    }

    async fn start_requests<'a>(
        &self,
        input: impl AsyncRead + Unpin,
        peer: SocketAddr,
        identity: &Identity,
        account: &Arc<Account>,
        slots: &'a Slots,
        started: mpsc::Sender<Started<'a>>,
    ) -> Result<Infallible, End> {
        let (mut input, states) = (BufReader::new(input), Arc::default());
        let take = |count: u16| slots.free.acquire_many(count.into()).map_err(|_| End::HungUp);
        loop {
            let mut held = take(1).await?;
            let (frame, charge) = tokio::select! {
                biased;
                request = read_request(&mut input, account, self.limits.max_frame_bytes) => request?,
                end = self.idle(slots) => return Err(end),
            };
            let reply = match self.start(frame, peer, identity, charge.clone(), &states).await? {
                Reply(Action::Close(reason)) => return Err(End::Handler(reason)),
                reply => reply,
            };
            if let Action::Send(response) = &reply.0 {
                charge.replace(response.len());
            }
            // A request that is owed nothing must not wait behind one that is.
            if !matches!(reply.0, Action::Nothing) {
                let more = u16::try_from(charge.bytes() / BYTES_PER_SLOT).unwrap_or(u16::MAX);
                held.merge(take(more.min(self.limits.max_in_flight.get() - 1)).await?);
                drop(started.send((reply, charge, held)).await);
            }
            if !input.buffer().is_empty() {
                // A peer with many requests waiting gets no more of the thread than any other.
                task::yield_now().await;
            }
        }
    }

    /// Ends once nothing has been owed for the idle timeout. The caller holds one slot.
    async fn idle(&self, slots: &Slots) -> End {
        let (timeout, mut quiet_since) = (self.limits.idle_timeout, Instant::now());
        loop {
            time::sleep(timeout.saturating_sub(quiet_since.elapsed())).await;
            drop(slots.free.acquire_many(u32::from(self.limits.max_in_flight.get()) - 1).await);
            quiet_since = quiet_since.max(*lock(&slots.answered_at));
            if quiet_since.elapsed() >= timeout {
                return End::Idle(timeout);
            }
        }
    }

    async fn start(
        &self,
        frame: Bytes,
        peer: SocketAddr,
        identity: &Identity,
        charge: Arc<Charge>,
        states: &Arc<States>,
    ) -> Result<Reply, End> {
        let (header, body) = match self.admit(&frame) {
            Err(HeaderError::Unserved {
                api: api @ ApiKey::ApiVersions, correlation_id, ..
            }) => {
                // Version 0 is the one that every client can read.
                let refusal = self.catalog.response(ErrorCode::UNSUPPORTED_VERSION);
                return Ok(Responder { api, version: 0, correlation_id }.reply(&refusal));
            }
            admitted => admitted?,
        };
        let (api, version) = (header.api_key, header.api_version);
        let (identity, states) = (identity.clone(), Arc::clone(states));
        let incoming = Incoming { header, peer, identity, body, charge, states };
        let reply = match api {
            ApiKey::ApiVersions => incoming
                .decode::<ApiVersionsRequest>()
                .map(|_| incoming.reply(&self.catalog.response(ErrorCode::NONE))),
            _ => self.service.handle(incoming).await,
        };
        reply.map_err(|cause| End::Body { api, version, cause })
    }

    fn admit(&self, frame: &Bytes) -> Result<(RequestHeader, Bytes), HeaderError> {
        let (header, body) = RequestHeader::split(frame)?;
        let RequestHeader { api_key: api, api_version: version, correlation_id, .. } = header;
        if !self.catalog.offers(api, version) {
            return Err(HeaderError::Unserved { api, version, correlation_id });
        }
        Ok((header, body))
    }

    async fn answer_in_turn(
        &self,
        mut started: mpsc::Receiver<Started<'_>>,
        mut output: impl AsyncWrite + Unpin,
        slots: &Slots,
    ) -> Result<(), End> {
        let mut next = || match started.try_recv() {
            // It needs no waker, as this is polled whenever the first stage has been.
            Err(TryRecvError::Empty) => Poll::Pending,
            taken => Poll::Ready(taken.ok()),
        };
        while let Some((reply, charge, _held)) = poll_fn(|_| next()).await {
            if let Some(frame) = reply.settle().await.map_err(End::Handler)? {
                write_response(&mut output, &frame, &charge, self.limits.write_timeout).await?;
            }
            *lock(&slots.answered_at) = Instant::now();
        }
        Ok(())
    }
}

pub(super) async fn read_request(
    input: &mut (impl AsyncBufRead + Unpin),
    account: &Arc<Account>,
    max_bytes: usize,
) -> Result<(Bytes, Arc<Charge>), End> {
    // A connection counts as active from the first byte, however long it was idle before.
    input.fill_buf().await.map_err(FrameError::Io)?;
    let charge = account.open_charge();
    let frame = frame::read(input, max_bytes, |bytes| charge.add(bytes)).await?;
    Ok((frame.ok_or(End::HungUp)?, charge))
}

pub(super) async fn write_response(
    output: &mut (impl AsyncWrite + Unpin),
    frame: &[u8],
    charge: &Charge,
    patience: Duration,
) -> Result<(), End> {
    charge.replace(frame.len());
    let written = time::timeout(patience, frame::write(output, frame)).await;
    Ok(written.map_err(|_| End::Stalled(patience))??)
}
