//! A peer that speaks in raw frames, so that it can break the rules.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// A timeout that a passing test never reaches.
pub(crate) const PATIENCE: Duration = Duration::from_mins(1);
/// A timeout for something that can never finish.
pub(crate) const BRIEF: Duration = Duration::from_millis(20);

pub(crate) async fn listen() -> io::Result<(TcpListener, String)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    Ok((listener, address))
}

pub(crate) struct RawPeer(pub(crate) TcpStream);

impl RawPeer {
    pub(crate) async fn send(&mut self, parts: &[&[u8]]) {
        let content = parts.concat();
        let size = i32::try_from(content.len()).expect("a small frame").to_be_bytes();
        self.0.write_all(&[&size, &content[..]].concat()).await.expect("an open connection");
    }

    /// The next frame, or `None` once the other side has closed.
    pub(crate) async fn receive(&mut self) -> Option<Bytes> {
        let read = async {
            let mut frame = vec![0; self.0.read_u32().await.ok()? as usize];
            self.0.read_exact(&mut frame).await.ok()?;
            Some(frame.into())
        };
        tokio::time::timeout(PATIENCE, read).await.expect("a frame, or the end of the stream")
    }
}
