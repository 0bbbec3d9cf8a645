use std::any::Any;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use super::table::Charge;
use crate::codec::Reader;
use crate::{
    Api, CodecError, Identity, MAX_REQUEST_ITEMS, Message, Reply, Request, RequestHeader, Responder,
};

/// Roughly what a handler takes for one item: its translation, its result and its message.
const BYTES_PER_ITEM: usize = 512;
/// The same in a request that grows with the cluster, whose items are mostly bare ids.
const BYTES_PER_BULK_ITEM: usize = 64;
const MOST_HANDLING_BYTES: usize = MAX_REQUEST_ITEMS * BYTES_PER_ITEM;

/// What a server does with requests.
pub trait Service: Send + Sync + 'static {
    /// The APIs to advertise and admit. Asked once. The server adds and answers `ApiVersions`.
    fn apis(&self) -> Vec<Api>;

    /// Starts one request, whose API and version are among [`apis`](Self::apis).
    ///
    /// The connection's next request starts only once this returns. So do here what must happen in
    /// order, and leave waiting to [`Reply::deferred`]. An error closes the connection.
    ///
    /// The future is dropped if the connection breaks. The server sets it no deadline.
    fn handle(&self, incoming: Incoming) -> impl Future<Output = Result<Reply, CodecError>> + Send;
}

impl<S: Service> Service for Arc<S> {
    fn apis(&self) -> Vec<Api> {
        S::apis(self)
    }

    fn handle(&self, incoming: Incoming) -> impl Future<Output = Result<Reply, CodecError>> + Send {
        S::handle(self, incoming)
    }
}

/// A request whose body is yet to be decoded.
#[derive(Debug)]
pub struct Incoming {
    pub(super) header: RequestHeader,
    pub(super) peer: SocketAddr,
    pub(super) identity: Identity,
    pub(super) body: Bytes,
    pub(super) charge: Arc<Charge>,
    pub(super) states: Arc<States>,
}

/// What a service keeps for one connection: at most one value of each type.
pub(super) type States = Mutex<Vec<Arc<dyn Any + Send + Sync>>>;

impl Incoming {
    /// The request's API, version and client id.
    pub fn header(&self) -> &RequestHeader {
        &self.header
    }

    /// Where the request came from.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// Who sent it, as far as TLS vouches for that.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The `T` of this request's connection. The first to ask makes it, and the connection keeps it
    /// until it ends. A [`Relay`](crate::Relay) keeps none from one request to the next.
    pub fn connection_state<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let mut states = self.states.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = states.iter().find_map(|state| Arc::clone(state).downcast().ok()) {
            return known;
        }
        let fresh = Arc::new(make());
        states.push(fresh.clone());
        fresh
    }

    /// How many bytes the body has.
    pub fn size(&self) -> usize {
        self.body.len()
    }

    /// The body, as the request type of the header's API.
    pub fn decode<R: Request>(&self) -> Result<R, CodecError> {
        self.responder().check_api::<R>()?;
        let format = R::KEY.format(self.header.api_version)?;
        let mut reader = Reader::for_request(&self.body, format, R::KEY.max_items());
        let request = R::read(&mut reader)?;
        let is_bulk = R::KEY.max_items() > MAX_REQUEST_ITEMS;
        let each = if is_bulk { BYTES_PER_BULK_ITEM } else { BYTES_PER_ITEM };
        self.charge.add(reader.spent + reader.items.saturating_mul(each).min(MOST_HANDLING_BYTES));
        Ok(request)
    }

    /// Answers with `response`, in the request's version.
    pub fn reply(&self, response: &impl Message) -> Reply {
        self.responder().reply(response)
    }

    /// The means to answer later, without keeping the request's bytes alive.
    pub fn responder(&self) -> Responder {
        let RequestHeader { api_key, api_version, correlation_id, .. } = self.header;
        Responder { api: api_key, version: api_version, correlation_id }
    }
}
