//! Size-prefixed frames on a byte stream.

use std::io;

use bytes::Bytes;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::codec::{Format, Writer};
use crate::{CodecError, Fault};

const SIZE_BYTES: usize = size_of::<i32>();
/// Room given to a frame before any of it has arrived.
const FIRST_READ: usize = 16 << 10;
/// Most frames are small, and fit in this without regrowing.
const FIRST_WRITE: usize = 256;

/// Why a frame could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// The stream failed, or ended within a frame.
    #[error("the connection broke: {0}")]
    Io(#[from] io::Error),
    /// The size is negative or above the limit.
    #[error(
        "a frame declares {declared} bytes and the limit is {limit}; check that the peer speaks \
         Kafka's protocol without TLS, or ask for less at a time"
    )]
    Size {
        /// The size that the frame starts with.
        declared: i32,
        /// The largest size accepted.
        limit: usize,
    },
}

/// What `fill` writes, behind its size.
pub(crate) fn build(
    fill: impl FnOnce(&mut Writer) -> Result<(), CodecError>,
) -> Result<Bytes, CodecError> {
    let mut writer = Writer::new(Format::CLASSIC);
    writer.bytes.reserve(FIRST_WRITE);
    writer.bytes.resize(SIZE_BYTES, 0);
    fill(&mut writer)?;
    let (size, content) = writer.bytes.split_at_mut(SIZE_BYTES);
    size.copy_from_slice(&i32::try_from(content.len()).or(Err(Fault::TooLong))?.to_be_bytes());
    // A frame is accounted for by its length, and may wait long for its reader.
    writer.bytes.shrink_to(FIRST_READ);
    Ok(writer.bytes.into())
}

/// `content`, behind its size.
pub(crate) fn around(content: &[u8]) -> Result<Bytes, CodecError> {
    build(|writer| {
        writer.bytes.extend_from_slice(content);
        Ok(())
    })
}

/// The next frame less its size, or `None` if the stream ended between frames.
///
/// `on_growth` is told of all memory before it is taken. Cancelling this loses the stream's place.
pub(crate) async fn read(
    stream: &mut (impl AsyncBufRead + Unpin),
    limit: usize,
    on_growth: impl Fn(usize),
) -> Result<Option<Bytes>, FrameError> {
    if stream.fill_buf().await?.is_empty() {
        return Ok(None);
    }
    let declared = stream.read_i32().await?;
    let size = usize::try_from(declared).ok().filter(|&size| size <= limit);
    let size = size.ok_or(FrameError::Size { declared, limit })?;

    let mut frame = Vec::new();
    read_into(&mut frame, stream, size, on_growth).await?;
    Ok(Some(frame.into()))
}

/// Grows `frame` to `size`. Room is earned by the bytes that have come: `size` can only cap it.
async fn read_into(
    frame: &mut Vec<u8>,
    stream: &mut (impl AsyncBufRead + Unpin),
    size: usize,
    on_growth: impl Fn(usize),
) -> io::Result<()> {
    let mut content = stream.take(size as u64);
    while frame.len() < size {
        if frame.len() == frame.capacity() {
            let more = frame.len().max(FIRST_READ).min(size - frame.len());
            on_growth(more);
            frame.reserve_exact(more);
        }
        if content.read_buf(frame).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// Sends a frame from [`build`].
pub(crate) async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    frame: &[u8],
) -> Result<(), FrameError> {
    stream.write_all(frame).await?;
    Ok(stream.flush().await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn room_follows_the_bytes_that_arrive() {
        for arrived in [0, 10, 100_000] {
            let (mut frame, bytes) = (Vec::new(), vec![7; arrived]);
            let read = read_into(&mut frame, &mut &bytes[..], usize::MAX, drop).await;
            assert_eq!(read.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
            assert!(frame.capacity() <= FIRST_READ.max(2 * arrived));
        }
    }

    #[tokio::test]
    async fn frames_end_where_their_sizes_say() {
        let mut stream = &b"\0\0\0\x02ab\0\0\0\0\0\0\0\x01c"[..];
        for expected in [Some("ab"), Some(""), Some("c"), None] {
            assert_eq!(read(&mut stream, 2, drop).await.unwrap(), expected.map(Bytes::from));
        }
    }

    #[tokio::test]
    async fn sizes_beyond_the_limit_or_below_zero_are_refused() {
        for size in [3, i32::MAX, -1] {
            let read = read(&mut &size.to_be_bytes()[..], 2, drop).await;
            assert!(matches!(read, Err(FrameError::Size { declared, .. }) if declared == size));
        }
    }
}
