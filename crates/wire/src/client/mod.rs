//! The calling end of a connection.

mod error;
mod pipeline;

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::time;

pub use self::error::{ClientError, ConnectionError};
pub use self::pipeline::{Requests, Responses};
use crate::limits::MAX_RESPONSE_BYTES;
use crate::messages::{ApiVersion, ApiVersionsRequest};
use crate::{
    ApiKey, CodecError, ErrorCode, Identity, Message, Request, RequestHeader, Socket, Transport,
    frame, header, transport,
};

/// A connection to one server, with one request in flight at a time.
///
/// A call that fails or is cancelled after it began to send closes the connection, so a late
/// response is never taken for the answer to another request. Nothing is retried.
#[derive(Debug)]
pub struct Connection<S = Socket> {
    /// A call takes the stream, and puts it back only once it has succeeded.
    stream: Option<BufReader<S>>,
    peer: String,
    framer: Framer,
    timeout: Duration,
    offered: Option<Vec<ApiVersion>>,
}

/// Numbers a connection's requests, and puts each behind its header.
#[derive(Debug)]
struct Framer {
    client_id: String,
    /// That of the latest request.
    correlation_id: i32,
}

impl Connection {
    /// [Connects](Transport::connect) in plaintext.
    pub async fn open(
        address: &str,
        client_id: &str,
        timeout: Duration,
    ) -> Result<Self, ClientError> {
        Transport::default().connect(address, client_id, timeout).await
    }

    /// Who the server is, while the connection is usable.
    pub fn identity(&self) -> Option<&Identity> {
        self.stream.as_ref().map(|stream| stream.get_ref().identity())
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    /// Speaks over a stream that is already open. `peer` names the server in errors.
    pub fn over(stream: S, peer: &str, client_id: &str, timeout: Duration) -> Self {
        Self {
            stream: Some(BufReader::new(stream)),
            peer: peer.to_owned(),
            framer: Framer { client_id: client_id.to_owned(), correlation_id: 0 },
            timeout,
            offered: None,
        }
    }

    /// Sets how long each later call may take, from sending to the end of the response.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Sends `request` in `version`, and waits for the response.
    pub async fn call<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, ClientError> {
        let (mut stream, frame) = self.begin(request, version)?;
        let sent = self.framer.correlation_id;
        let exchange = async move {
            frame::write(&mut stream, &frame).await?;
            let frame = frame::read(&mut stream, MAX_RESPONSE_BYTES, drop).await?;
            let frame = frame.ok_or(ConnectionError::Closed)?;
            let (received, body) =
                header::split_response(&frame, R::KEY, version).map_err(ConnectionError::Decode)?;
            if received != sent {
                return Err(ConnectionError::OutOfStep { sent, received });
            }
            Ok((stream, decode_response(&body, version).map_err(ConnectionError::Decode)?))
        };
        self.finish(exchange).await
    }

    /// Sends a request that gets no response, which is to say a Produce with `acks` of 0.
    pub async fn send<R: Request>(&mut self, request: &R, version: i16) -> Result<(), ClientError> {
        let (mut stream, frame) = self.begin(request, version)?;
        let exchange = async move {
            frame::write(&mut stream, &frame).await?;
            Ok((stream, ()))
        };
        self.finish(exchange).await
    }

    /// The highest version of `R` that both sides speak. Only the first use asks the server.
    pub async fn best_version<R: Request>(&mut self) -> Result<i16, ClientError> {
        if self.offered.is_none() {
            self.offered = Some(self.negotiate().await?);
        }
        let offered = self.offered.as_deref().unwrap_or_default();
        highest_common(R::KEY, offered)
            .ok_or_else(|| self.error(ConnectionError::NoCommonVersion(R::KEY)))
    }

    /// Waits until the server closes the connection, or speaks unasked, which ends it too.
    ///
    /// Cancelling this is harmless, so it can be raced against the next thing to send.
    pub async fn closed(&mut self) {
        if let Some(stream) = &mut self.stream {
            // Bytes, the end of the stream and an error all mean the same here.
            let _ = stream.fill_buf().await;
            self.stream = None;
        }
    }

    /// The connection, unless it is known to have ended. Ask this of one that has been idle.
    pub fn if_open(mut self) -> Option<Self> {
        self.closed().now_or_never().is_none().then_some(self)
    }

    /// Sends another client's request, less its size, and gives the response's whole frame.
    /// `on_growth` is told of the memory that this takes as it arrives.
    pub(crate) async fn forward(
        &mut self,
        request: &[u8],
        on_growth: impl Fn(usize),
    ) -> Result<Bytes, ClientError> {
        let mut stream = self.stream.take().ok_or_else(|| self.error(ConnectionError::Unusable))?;
        let exchange = async move {
            frame::write(&mut stream, &frame::around(request).map_err(ConnectionError::Encode)?)
                .await?;
            let response = frame::read(&mut stream, MAX_RESPONSE_BYTES, on_growth).await?;
            let response = response.ok_or(ConnectionError::Closed)?;
            Ok((stream, frame::around(&response).map_err(ConnectionError::Decode)?))
        };
        self.finish(exchange).await
    }

    async fn negotiate(&mut self) -> Result<Vec<ApiVersion>, ClientError> {
        let request = ApiVersionsRequest {
            client_software_name: "regent".to_owned(),
            client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
            ..Default::default()
        };
        let mut response = self.call(&request, *ApiVersionsRequest::VERSIONS.end()).await?;
        if response.error_code == ErrorCode::UNSUPPORTED_VERSION {
            // Servers before Kafka 2.4 refuse without naming their range.
            let version = highest_common(ApiKey::ApiVersions, &response.api_keys).unwrap_or(0);
            response = self.call(&request, version).await?;
        }
        if response.error_code.is_error() {
            self.stream = None;
            return Err(self.error(ConnectionError::Negotiation(response.error_code)));
        }
        Ok(response.api_keys)
    }

    fn begin<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<(BufReader<S>, Bytes), ClientError> {
        let frame = self.framer.frame(request, version).map_err(|failure| self.error(failure))?;
        let stream = self.stream.take().ok_or_else(|| self.error(ConnectionError::Unusable))?;
        Ok((stream, frame))
    }

    async fn finish<T>(
        &mut self,
        exchange: impl Future<Output = Result<(BufReader<S>, T), ConnectionError>>,
    ) -> Result<T, ClientError> {
        let outcome = time::timeout(self.timeout, exchange).await;
        let outcome = outcome.unwrap_or(Err(ConnectionError::TimedOut(self.timeout)));
        let (stream, answer) = outcome.map_err(|it| self.error(transport::diagnose(it)))?;
        self.stream = Some(stream);
        Ok(answer)
    }

    fn error(&self, failure: ConnectionError) -> ClientError {
        ClientError { peer: self.peer.clone(), failure }
    }
}

impl Framer {
    fn frame<R: Request>(&mut self, request: &R, version: i16) -> Result<Bytes, ConnectionError> {
        self.correlation_id = self.correlation_id.checked_add(1).unwrap_or(0);
        let header = RequestHeader {
            api_key: R::KEY,
            api_version: version,
            correlation_id: self.correlation_id,
            client_id: Some(self.client_id.clone()),
        };
        header.frame(request).map_err(ConnectionError::Encode)
    }
}

/// A server refuses too new an `ApiVersions` in version 0, whichever was asked for.
fn decode_response<M: Message>(body: &Bytes, version: i16) -> Result<M, CodecError> {
    let refusal = ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes();
    let refused = M::KEY == ApiKey::ApiVersions && body.starts_with(&refusal);
    M::decode(body, if refused { 0 } else { version })
}

fn highest_common(key: ApiKey, offered: &[ApiVersion]) -> Option<i16> {
    let offer = offered.iter().find(|offer| offer.api_key == key.code())?;
    key.common_versions(&(offer.min_version..=offer.max_version)).next_back()
}
