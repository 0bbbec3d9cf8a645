//! Bounded gRPC calls to one member of the cluster.

use std::sync::Arc;
use std::time::Duration;

use coord_api::StoreError;
use http::uri::{Authority, PathAndQuery};
use tokio::sync::watch;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::failure::{Failure, root_cause};
use crate::proto::{Call, Range};

/// Outlasts the 7 s after which a default etcd gives up on a request and says why.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// etcd hangs up on a client that pings more often than every 5 s.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// The most that etcd sends. Reads bound their replies by a count of keys.
const MAX_REPLY_BYTES: usize = i32::MAX as usize;

/// Where one member listens.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    address: Arc<str>,
    endpoint: Endpoint,
}

/// Its clones share one socket and one fate: a transient failure of any call gives it up for all.
#[derive(Clone, Debug)]
pub(crate) struct Connection {
    address: Arc<str>,
    grpc: Grpc<Channel>,
    given_up: watch::Sender<bool>,
}

impl Member {
    /// `None` unless `address` is `HOST:PORT`.
    pub(crate) fn parse(address: &str) -> Option<Self> {
        let authority: Authority = address.parse().ok()?;
        if authority.host().is_empty() || authority.port_u16().is_none() || address.contains('@') {
            return None;
        }
        let endpoint = Endpoint::from_shared(format!("http://{authority}"))
            .ok()?
            .tcp_nodelay(true)
            .connect_timeout(DIAL_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(CALL_TIMEOUT);
        Some(Self { address: address.into(), endpoint })
    }

    /// Resolves the name, connects, and reads `probe`: an open socket alone does not show that the
    /// member answers and has a leader.
    pub(crate) async fn dial(&self, probe: Vec<u8>) -> Result<Connection, StoreError> {
        let channel = match timeout(DIAL_TIMEOUT, Box::pin(self.endpoint.connect())).await {
            Ok(connected) => connected.map_err(|error| root_cause(&error)),
            Err(_) => Err(format!("no connection within {DIAL_TIMEOUT:?}")),
        };
        let channel = channel.map_err(|cause| unavailable(&self.address, &cause))?;
        let connection = Connection {
            address: Arc::clone(&self.address),
            grpc: Grpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES),
            given_up: watch::Sender::new(false),
        };
        let probe = Range { key: probe, serializable: true, keys_only: true, ..Range::default() };
        connection.call(probe, DIAL_TIMEOUT).await?;
        Ok(connection)
    }
}

impl Connection {
    pub(crate) fn is_given_up(&self) -> bool {
        *self.given_up.borrow()
    }

    /// Sends one message and takes one reply.
    pub(crate) async fn call<C: Call>(
        &self,
        message: C,
        patience: Duration,
    ) -> Result<C::Reply, Failure> {
        let exchange = async {
            let method = PathAndQuery::from_static(C::METHOD);
            self.ready().await?.unary(request(message), method, ProstCodec::default()).await
        };
        Ok(self.within(patience, Box::pin(exchange)).await?.into_inner())
    }

    /// Sends one message and takes the first reply, leaving the rest to [`next`](Self::next).
    pub(crate) async fn subscribe<C: Call>(
        &self,
        message: C,
    ) -> Result<(C::Reply, Streaming<C::Reply>), Failure> {
        let exchange = async {
            let method = PathAndQuery::from_static(C::METHOD);
            let mut grpc = self.ready().await?;
            let reply = grpc.server_streaming(request(message), method, ProstCodec::default());
            let mut replies = reply.await?.into_inner();
            Ok((receive(&mut replies).await?, replies))
        };
        self.within(CALL_TIMEOUT, Box::pin(exchange)).await
    }

    /// Waits for a stream's next reply, for as long as the connection is trusted.
    pub(crate) async fn next<T>(&self, replies: &mut Streaming<T>) -> Result<T, Failure> {
        self.unless_given_up(receive(replies)).await
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Status> {
        let mut grpc = self.grpc.clone();
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        Ok(grpc)
    }

    async fn within<T>(
        &self,
        patience: Duration,
        exchange: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Failure> {
        let late = |_| Err(Status::deadline_exceeded(format!("no answer within {patience:?}")));
        self.unless_given_up(async { timeout(patience, exchange).await.unwrap_or_else(late) }).await
    }

    async fn unless_given_up<T>(
        &self,
        exchange: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Failure> {
        let mut given_up = self.given_up.subscribe();
        tokio::select! {
            biased;
            outcome = exchange => outcome.map_err(|status| self.judge(&status)),
            _ = given_up.wait_for(|given_up| *given_up) => {
                Err(Failure::doubtful(unavailable(&self.address, "the connection has failed")))
            }
        }
    }

    fn judge(&self, status: &Status) -> Failure {
        let failure = Failure::from_status(&self.address, status);
        if failure.is_transient() && !self.given_up.send_replace(true) {
            tracing::debug!(cause = %failure.cause, "giving up a connection");
        }
        failure
    }
}

/// Asks a member that has lost its leader to fail the call, and to end its streams, rather than
/// wait in silence.
fn request<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
    request
}

async fn receive<T>(replies: &mut Streaming<T>) -> Result<T, Status> {
    replies.message().await?.ok_or_else(|| Status::unavailable("the stream has ended"))
}

fn unavailable(address: &str, cause: &str) -> StoreError {
    StoreError::Unavailable(format!("etcd at {address}: {cause}"))
}
