//! What precedes a message in its frame.

use bytes::Bytes;

use crate::codec::{Codec, Format, Reader};
use crate::{ApiKey, CodecError, Fault, Message, Tags, frame};

/// What a request says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestHeader {
    /// The API that the body belongs to.
    pub api_key: ApiKey,
    /// The version of the body, and of the response.
    pub api_version: i16,
    /// The number that the response will repeat.
    pub correlation_id: i32,
    /// What the client calls itself. Nothing vouches for it.
    pub client_id: Option<String>,
}

/// Why a frame has no usable header.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HeaderError {
    #[error("API key {0} is unknown; check that the peer speaks Kafka's protocol, without TLS")]
    UnknownKey(i16),
    #[error("{api} v{version} is not served; the peer should ask ApiVersions first")]
    Unserved { api: ApiKey, version: i16, correlation_id: i32 },
    #[error("a request header is malformed: {0}")]
    Malformed(#[from] CodecError),
}

impl RequestHeader {
    /// The whole frame of a request: size, this header and `body`.
    pub(crate) fn frame(&self, body: &impl Message) -> Result<Bytes, CodecError> {
        let format = self.api_key.format(self.api_version)?;
        frame::build(|writer| {
            self.api_key.code().write(writer)?;
            self.api_version.write(writer)?;
            self.correlation_id.write(writer)?;
            if has_client_id(self.api_key, self.api_version) {
                self.client_id.write(writer).map_err(|error| error.within("the client id"))?;
            }
            writer.format = format;
            Tags::default().write(writer)?;
            body.write(writer)?;
            // The server could only close the connection, which would not say why.
            if writer.items > self.api_key.max_items() {
                return Err(Fault::TooManyItems.into());
            }
            Ok(())
        })
    }

    /// Parts a request's frame, less its size, into header and body.
    pub(crate) fn split(frame: &Bytes) -> Result<(Self, Bytes), HeaderError> {
        // The client id keeps its classic length even in flexible versions.
        let mut reader = Reader::for_request(frame, Format::CLASSIC, 0);
        let code = i16::read(&mut reader)?;
        let version = i16::read(&mut reader)?;
        let correlation_id = i32::read(&mut reader)?;

        let api = ApiKey::from_code(code).ok_or(HeaderError::UnknownKey(code))?;
        let unserved = HeaderError::Unserved { api, version, correlation_id };
        let format = api.format(version).or(Err(unserved))?;
        let client_id = if has_client_id(api, version) { Codec::read(&mut reader)? } else { None };
        reader.format = format;
        Tags::read(&mut reader)?;

        let header = Self { api_key: api, api_version: version, correlation_id, client_id };
        Ok((header, reader.into_rest()))
    }
}

/// The whole frame of a response: size, header and `body`.
pub(crate) fn response_frame<M: Message>(
    correlation_id: i32,
    body: &M,
    version: i16,
) -> Result<Bytes, CodecError> {
    frame::build(|writer| {
        writer.format = response_header_format(M::KEY, version)?;
        correlation_id.write(writer)?;
        Tags::default().write(writer)?;
        writer.format = M::KEY.format(version)?;
        body.write(writer)
    })
}

/// Parts a response's frame, less its size, into correlation id and body.
pub(crate) fn split_response(
    frame: &Bytes,
    api: ApiKey,
    version: i16,
) -> Result<(i32, Bytes), CodecError> {
    let mut reader = Reader::new(frame, response_header_format(api, version)?);
    let correlation_id = i32::read(&mut reader)?;
    Tags::read(&mut reader)?;
    Ok((correlation_id, reader.into_rest()))
}

/// The first ControlledShutdown is older than client ids.
fn has_client_id(api: ApiKey, version: i16) -> bool {
    (api, version) != (ApiKey::ControlledShutdown, 0)
}

fn response_header_format(api: ApiKey, version: i16) -> Result<Format, CodecError> {
    match api {
        // The client reads this header before it knows which version the server answered in.
        ApiKey::ApiVersions => Ok(Format::CLASSIC),
        _ => Ok(api.format(version)?),
    }
}
