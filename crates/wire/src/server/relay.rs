//! A server that answers a few requests itself, and passes the rest on unread.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::time;

use super::connection::End;
use super::{Incoming, Limits, Listener, Reply, accept};
use crate::{ApiKey, CodecError, Connection, RequestHeader, frame};

/// What a [`relay`] does with requests.
pub trait Relay: Send + Sync + 'static {
    /// The reply to a request that this crate can read, or `None` to have it passed on.
    fn answer(
        &self,
        incoming: Incoming,
    ) -> impl Future<Output = Result<Option<Reply>, CodecError>> + Send;

    /// A connection over which to pass on one client's requests, or the reason that there is none.
    fn connect(&self) -> impl Future<Output = Result<Connection, String>> + Send;
}

/// As [`serve`](crate::serve), for a server that stands in for another.
///
/// A connection has one request under way at a time, as in Kafka. It is closed if one cannot be
/// passed on, which clients take as a cue to try elsewhere. That is also the fate of a Produce,
/// which may get no response.
pub async fn relay(listener: impl Listener, relay: impl Relay, limits: Limits) -> Infallible {
    let relay = Arc::new(relay);
    let run = move |stream, peer| {
        let relay = Arc::clone(&relay);
        async move {
            let Err(end) = converse(&*relay, stream, peer, limits).await;
            end.log(peer);
        }
    };
    accept(listener, limits, run).await
}

async fn converse(
    relay: &impl Relay,
    stream: impl AsyncRead + AsyncWrite,
    peer: SocketAddr,
    limits: Limits,
) -> Result<Infallible, End> {
    let Limits { idle_timeout, write_timeout, max_frame_bytes, .. } = limits;
    let mut stream = pin!(BufReader::new(stream));
    let mut upstream = None;
    loop {
        let request = time::timeout(idle_timeout, frame::read(&mut stream, max_frame_bytes)).await;
        let request = request.map_err(|_| End::Idle(idle_timeout))??.ok_or(End::HungUp)?;
        let response = match answer(relay, &request, peer).await? {
            Some(reply) => reply.settle().await,
            None => pass_on(relay, &mut upstream, &request).await.map(Some),
        };
        if let Some(response) = response.map_err(End::Handler)? {
            let written = time::timeout(write_timeout, frame::write(&mut stream, &response)).await;
            written.map_err(|_| End::Stalled(write_timeout))??;
        }
    }
}

async fn answer(
    relay: &impl Relay,
    request: &Bytes,
    peer: SocketAddr,
) -> Result<Option<Reply>, End> {
    if request.starts_with(&ApiKey::Produce.code().to_be_bytes()) {
        return Ok(Some(Reply::close("no partition is led here; the client's metadata is wrong")));
    }
    let Ok((header, body)) = RequestHeader::split(request) else { return Ok(None) };
    let (api, version) = (header.api_key, header.api_version);
    let reply = relay.answer(Incoming { header, peer, body }).await;
    reply.map_err(|cause| End::Body { api, version, cause })
}

async fn pass_on(
    relay: &impl Relay,
    upstream: &mut Option<Connection>,
    request: &[u8],
) -> Result<Bytes, String> {
    let open = upstream.take().and_then(Connection::if_open);
    let connection = upstream.insert(match open {
        Some(connection) => connection,
        None => relay.connect().await?,
    });
    connection.forward(request).await.map_err(|error| format!("cannot pass a request on: {error}"))
}
