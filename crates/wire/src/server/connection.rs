//! One accepted connection, as three stages: start requests, settle replies, write responses.
//!
//! The stages run concurrently, so a slow reader never stops a deferred reply from being polled.
//! A request holds a slot through all three, and each queue has room for every slot.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{FuturesOrdered, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time;
use tracing::{debug, warn};

use super::Server;
use super::reply::{Action, Reply};
use crate::header::HeaderError;
use crate::messages::ApiVersionsRequest;
use crate::{
    ApiKey, CodecError, ErrorCode, FrameError, Incoming, RequestHeader, Responder, Service, frame,
};

type Started<'a> = (Reply, SemaphorePermit<'a>);
type Settled<'a> = (Result<Option<Bytes>, String>, SemaphorePermit<'a>);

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
    stream: impl AsyncRead + AsyncWrite,
    peer: SocketAddr,
) {
    server.converse(stream, peer).await.log(peer);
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
    async fn converse(&self, stream: impl AsyncRead + AsyncWrite, peer: SocketAddr) -> End {
        let capacity = usize::from(self.limits.max_in_flight.get());
        let slots = Semaphore::new(capacity);
        let (input, output) = tokio::io::split(stream);
        let (started, to_settle) = mpsc::channel(capacity);
        let (settled, to_write) = mpsc::channel(capacity);

        let mut answering = pin!(async {
            tokio::try_join!(
                settle_replies(to_settle, settled),
                self.write_responses(to_write, output)
            )
        });
        let end = tokio::select! {
            biased;
            end = self.start_requests(input, peer, &slots, started) => end,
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
        slots: &'a Semaphore,
        started: mpsc::Sender<Started<'a>>,
    ) -> End {
        let mut input = BufReader::new(input);
        while let Ok(slot) = slots.acquire().await {
            let frame = tokio::select! {
                biased;
                frame = frame::read(&mut input, self.limits.max_frame_bytes) => frame,
                end = self.idle(slots) => return end,
            };
            let reply = match frame {
                Ok(Some(frame)) => self.start(&frame, peer).await,
                Ok(None) => break,
                Err(cause) => Err(cause.into()),
            };
            match reply {
                Ok(Reply(Action::Close(reason))) => return End::Handler(reason),
                Ok(reply) => drop(started.send((reply, slot)).await),
                Err(end) => return end,
            }
        }
        End::HungUp
    }

    /// Waits until nothing is owed, which frees every slot but the caller's, and then times out.
    async fn idle(&self, slots: &Semaphore) -> End {
        drop(slots.acquire_many(u32::from(self.limits.max_in_flight.get()) - 1).await);
        time::sleep(self.limits.idle_timeout).await;
        End::Idle(self.limits.idle_timeout)
    }

    async fn start(&self, frame: &Bytes, peer: SocketAddr) -> Result<Reply, End> {
        let (header, body) = match self.admit(frame) {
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
        let incoming = Incoming { header, peer, body };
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

    async fn write_responses(
        &self,
        mut settled: mpsc::Receiver<Settled<'_>>,
        mut output: impl AsyncWrite + Unpin,
    ) -> Result<(), End> {
        let patience = self.limits.write_timeout;
        while let Some((outcome, _slot)) = settled.recv().await {
            if let Some(frame) = outcome.map_err(End::Handler)? {
                let written = time::timeout(patience, frame::write(&mut output, &frame)).await;
                written.map_err(|_| End::Stalled(patience))??;
            }
        }
        Ok(())
    }
}

/// Runs replies concurrently, and passes them on in order.
async fn settle_replies<'a>(
    mut started: mpsc::Receiver<Started<'a>>,
    settled: mpsc::Sender<Settled<'a>>,
) -> Result<(), End> {
    let mut running = FuturesOrdered::new();
    loop {
        tokio::select! {
            biased;
            Some(outcome) = running.next() => drop(settled.send(outcome).await),
            Some((reply, slot)) = started.recv() => {
                running.push_back(async move { (reply.settle().await, slot) });
            }
            else => return Ok(()),
        }
    }
}
