//! A server that answers a few requests itself, and passes the rest on unread.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::BufReader;
use tokio::time;

use super::connection::{End, read_request, write_response};
use super::table::{Account, Charge};
use super::{Incoming, Listener, Reply, accept};
use crate::{ApiKey, CodecError, Connection, Identity, Limits, RequestHeader, Socket};

/// What a [`relay`] does with requests.
pub trait Relay: Send + Sync + 'static {
    /// The reply to a request that this crate can read, or `None` to have it passed on.
    fn answer(
        &self,
        incoming: Incoming,
    ) -> impl Future<Output = Result<Option<Reply>, CodecError>> + Send;

    /// Whether to pass on a request whose API or version this crate cannot read. The other server
    /// will take it for the relay's own.
    fn trusts(&self, sender: &Identity, api_key: i16) -> bool;

    /// A connection over which to pass on one client's requests, or the reason that there is none.
    fn connect(&self) -> impl Future<Output = Result<Connection, String>> + Send;
}

/// As [`serve`](crate::serve), for a server that stands in for another.
///
/// A connection has one request under way at a time, as in Kafka. It is closed if one cannot be
/// passed on, which clients take as a cue to try elsewhere. That is also the fate of a Produce,
/// which may get no response. A connection that has passed one on takes two file descriptors.
pub async fn relay(listener: impl Listener, relay: impl Relay, limits: Limits) -> Infallible {
    let (relay, transport) = (Arc::new(relay), listener.transport());
    let run = move |stream, peer, account| {
        let (relay, transport) = (Arc::clone(&relay), transport.clone());
        async move {
            let Some(socket) = transport.accept(stream, peer).await else { return };
            let Err(end) = serve_connection(&*relay, socket, peer, &account, limits).await;
            end.log(peer);
        }
    };
    accept(listener, limits, run).await
}

async fn serve_connection(
    relay: &impl Relay,
    stream: Socket,
    peer: SocketAddr,
    account: &Arc<Account>,
    limits: Limits,
) -> Result<Infallible, End> {
    let Limits { idle_timeout, write_timeout, max_frame_bytes, .. } = limits;
    let mut stream = BufReader::new(stream);
    let mut upstream = None;
    loop {
        let request = read_request(&mut stream, account, max_frame_bytes);
        let request = time::timeout(idle_timeout, request).await;
        let (request, charge) = request.map_err(|_| End::Idle(idle_timeout))??;
        let identity = stream.get_ref().identity();
        let response = match answer(relay, &request, peer, identity, charge.clone()).await? {
            Some(reply) => reply.settle().await,
            None => pass_on(relay, &mut upstream, &request, &charge).await.map(Some),
        };
        drop(request);
        if let Some(response) = response.map_err(End::Handler)? {
            write_response(&mut stream, &response, &charge, write_timeout).await?;
        }
    }
}

async fn answer(
    relay: &impl Relay,
    request: &Bytes,
    peer: SocketAddr,
    identity: &Identity,
    charge: Arc<Charge>,
) -> Result<Option<Reply>, End> {
    if request.starts_with(&ApiKey::Produce.code().to_be_bytes()) {
        return Ok(Some(Reply::close("no partition is led here; the client's metadata is wrong")));
    }
    let Ok((header, body)) = RequestHeader::split(request) else {
        let key = request.first_chunk().copied().map_or(-1, i16::from_be_bytes);
        let refusal = || Reply::close(format!("{identity} may not use API key {key} here"));
        return Ok((!relay.trusts(identity, key)).then(refusal));
    };
    let (api, version) = (header.api_key, header.api_version);
    let identity = identity.clone();
    let states = Arc::default();
    let reply = relay.answer(Incoming { header, peer, identity, body, charge, states }).await;
    reply.map_err(|cause| End::Body { api, version, cause })
}

async fn pass_on(
    relay: &impl Relay,
    upstream: &mut Option<Connection>,
    request: &[u8],
    charge: &Charge,
) -> Result<Bytes, String> {
    let open = upstream.take().and_then(Connection::if_open);
    let connection = upstream.insert(match open {
        Some(connection) => connection,
        None => relay.connect().await?,
    });
    let response = connection.forward(request, |bytes| charge.add(bytes)).await;
    response.map_err(|error| format!("cannot pass a request on: {error}"))
}
