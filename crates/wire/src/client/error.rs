use std::io;
use std::time::Duration;

use crate::{ApiKey, CodecError, ErrorCode, FrameError, TlsFailure};

/// Why a [`Connection`](crate::Connection) gave no answer.
#[derive(Debug, thiserror::Error)]
#[error("no answer from {peer}: {failure}")]
#[non_exhaustive]
pub struct ClientError {
    /// The server's address.
    pub peer: String,
    /// What went wrong.
    pub failure: ConnectionError,
}

/// What went wrong on a [`Connection`](crate::Connection).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectionError {
    /// No connection was made.
    #[error("cannot connect: {0}; check the address, and that the server is running")]
    Connect(io::Error),
    /// The two ends did not get through a TLS handshake.
    #[error(transparent)]
    Tls(TlsFailure),
    /// An earlier call failed or was cancelled, or the server has closed the connection.
    #[error("the connection has ended; open a new one")]
    Unusable,
    /// The request has no wire form. The connection is still usable.
    #[error("cannot encode the request: {0}")]
    Encode(CodecError),
    /// The server offers no version of this API that we speak. The connection is still usable.
    #[error("it offers no version of {0} in {ours:?}; upgrade the older side", ours = .0.versions())]
    NoCommonVersion(ApiKey),
    /// The server would not list its versions.
    #[error("it refused to list its versions with {0}; see its log")]
    Negotiation(ErrorCode),
    /// The call ran out of time.
    #[error("the call took more than {0:?}; check the server's health, or allow longer")]
    TimedOut(Duration),
    /// The server closed the connection in place of answering.
    #[error("it closed the connection; it may be stopping, or may not serve this API version")]
    Closed,
    /// The request or the response did not get across.
    #[error(transparent)]
    Frame(#[from] FrameError),
    /// The response belongs to another request.
    #[error("it answered request {received} in place of {sent}; open a new connection")]
    OutOfStep {
        /// The request's correlation id.
        sent: i32,
        /// The response's.
        received: i32,
    },
    /// The response is malformed.
    #[error("cannot decode the response: {0}")]
    Decode(CodecError),
}

impl ConnectionError {
    /// Whether the server may have acted on the request. If not, it was never sent.
    pub fn outcome_unknown(&self) -> bool {
        match self {
            Self::Connect(_)
            | Self::Tls(_)
            | Self::Unusable
            | Self::Encode(_)
            | Self::NoCommonVersion(_)
            | Self::Negotiation(_) => false,
            Self::TimedOut(_)
            | Self::Closed
            | Self::Frame(_)
            | Self::OutOfStep { .. }
            | Self::Decode(_) => true,
        }
    }
}
