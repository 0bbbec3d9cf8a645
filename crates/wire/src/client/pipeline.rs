//! A connection whose requests need not wait for the responses to earlier ones.

use tokio::io::{BufReader, ReadHalf, WriteHalf};

use super::{ClientError, Connection, ConnectionError, Framer};
use crate::limits::MAX_RESPONSE_BYTES;
use crate::{Message, Request, Socket, frame, header, transport};

/// The sending half of a connection.
///
/// Neither half has a timeout. Once a call on either has failed or was cancelled, drop both.
#[derive(Debug)]
pub struct Requests {
    output: WriteHalf<Socket>,
    peer: String,
    framer: Framer,
}

/// The receiving half of a connection. Responses come in the order of their requests.
#[derive(Debug)]
pub struct Responses {
    input: BufReader<ReadHalf<Socket>>,
    peer: String,
}

impl Connection {
    /// Parts a connection that is between calls.
    pub fn into_pipeline(mut self) -> Result<(Requests, Responses), ClientError> {
        let stream = self.stream.take().ok_or_else(|| self.error(ConnectionError::Unusable))?;
        let (input, output) = tokio::io::split(stream.into_inner());
        let Self { peer, framer, .. } = self;
        let responses = Responses { input: BufReader::new(input), peer: peer.clone() };
        Ok((Requests { output, peer, framer }, responses))
    }
}

impl Requests {
    /// Sends `request` in `version`.
    pub async fn send<R: Request>(&mut self, request: &R, version: i16) -> Result<(), ClientError> {
        let sent = async {
            let frame = self.framer.frame(request, version)?;
            Ok(frame::write(&mut self.output, &frame).await?)
        };
        sent.await.map_err(|failure| error(&self.peer, failure))
    }
}

impl Responses {
    /// The next response, which must be to an `R` that was sent in `version`.
    pub async fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response, ClientError> {
        let received = async {
            let frame = frame::read(&mut self.input, MAX_RESPONSE_BYTES, drop).await?;
            header::split_response(&frame.ok_or(ConnectionError::Closed)?, R::KEY, version)
                .and_then(|(_, body)| R::Response::decode(&body, version))
                .map_err(ConnectionError::Decode)
        };
        received.await.map_err(|failure| error(&self.peer, failure))
    }
}

fn error(peer: &str, failure: ConnectionError) -> ClientError {
    ClientError { peer: peer.to_owned(), failure: transport::diagnose(failure) }
}
