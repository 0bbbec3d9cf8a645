use std::fmt;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use crate::{ApiKey, CodecError, Fault, Message, header};

/// What a handler wants done about a request. Replies take effect in the order of their requests.
#[must_use]
pub struct Reply(pub(super) Action);

pub(super) enum Action {
    Send(Bytes),
    Nothing,
    Close(String),
    Await(BoxFuture<'static, Reply>),
}

impl Reply {
    /// Sends nothing, as for a Produce with `acks` of 0.
    pub fn nothing() -> Self {
        Self(Action::Nothing)
    }

    /// Closes the connection once earlier requests are answered, and logs `reason`.
    pub fn close(reason: impl Into<String>) -> Self {
        Self(Action::Close(reason.into()))
    }

    /// Lets later requests start before `reply` is ready.
    ///
    /// It runs once the connection's earlier responses are written, and is dropped if that ends.
    /// It holds back the responses after it, so it needs a deadline of its own.
    pub fn deferred(reply: impl Future<Output = Reply> + Send + 'static) -> Self {
        Self(Action::Await(Box::pin(reply)))
    }

    /// The frame to send if there is one, or else the reason to close.
    pub(super) async fn settle(mut self) -> Result<Option<Bytes>, String> {
        loop {
            match self.0 {
                Action::Send(frame) => return Ok(Some(frame)),
                Action::Nothing => return Ok(None),
                Action::Close(reason) => return Err(reason),
                Action::Await(reply) => self = reply.await,
            }
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Action::Send(frame) => write!(f, "Reply({} bytes)", frame.len()),
            Action::Nothing => f.write_str("Reply(nothing)"),
            Action::Close(reason) => write!(f, "Reply(close: {reason})"),
            Action::Await(_) => f.write_str("Reply(deferred)"),
        }
    }
}

/// Builds the reply to one request.
#[derive(Clone, Copy, Debug)]
pub struct Responder {
    pub(super) api: ApiKey,
    pub(super) version: i16,
    pub(super) correlation_id: i32,
}

impl Responder {
    /// Answers with `response`, in the request's version. If it has no form in that version, the
    /// reply closes the connection and logs why.
    pub fn reply<M: Message>(self, response: &M) -> Reply {
        let Self { api, version, correlation_id } = self;
        let frame = || header::response_frame(correlation_id, response, version);
        match self.check_api::<M>().and_then(|()| frame()) {
            Ok(frame) => Reply(Action::Send(frame)),
            Err(cause) => Reply::close(format!("cannot answer {api} v{version}: {cause}")),
        }
    }

    pub(super) fn check_api<M: Message>(self) -> Result<(), CodecError> {
        if M::KEY != self.api {
            return Err(Fault::WrongApi { actual: self.api, assumed: M::KEY }.into());
        }
        Ok(())
    }
}
