//! Messages on a socket: each is a length, and then bincode.

use std::io;
use std::marker::PhantomData;

use anyhow::Result;
use bincode::config::standard;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

const READ_BUFFER_BYTES: usize = 256 << 10;
const MOST_IN_ONE_WRITE: usize = 1024;

pub(super) struct Inbox<T> {
    socket: BufReader<OwnedReadHalf>,
    frame: Vec<u8>,
    message: PhantomData<T>,
}

/// Messages that are queued while a write is under way go out together in the next.
pub(super) fn split<In, Out: Serialize + Send + 'static>(
    socket: TcpStream,
) -> io::Result<(Inbox<In>, UnboundedSender<Out>)> {
    socket.set_nodelay(true)?;
    let ((reading, writing), (outbox, queue)) = (socket.into_split(), mpsc::unbounded_channel());
    // If it fails, the reading half does too.
    tokio::spawn(write_queued(writing, queue));
    let socket = BufReader::with_capacity(READ_BUFFER_BYTES, reading);
    Ok((Inbox { socket, frame: Vec::new(), message: PhantomData }, outbox))
}

async fn write_queued<T: Serialize>(
    mut socket: OwnedWriteHalf,
    mut queue: UnboundedReceiver<T>,
) -> Result<()> {
    let (mut messages, mut bytes) = (Vec::new(), Vec::new());
    while queue.recv_many(&mut messages, MOST_IN_ONE_WRITE).await > 0 {
        bytes.clear();
        for message in messages.drain(..) {
            encode(&message, &mut bytes)?;
        }
        socket.write_all(&bytes).await?;
    }
    Ok(())
}

/// Appends a frame to `bytes`.
pub(super) fn encode(message: &impl Serialize, bytes: &mut Vec<u8>) -> io::Result<()> {
    let start = bytes.len();
    bytes.extend([0; 4]);
    let length = bincode::serde::encode_into_std_write(message, bytes, standard());
    let length = u32::try_from(length.map_err(io::Error::other)?).map_err(io::Error::other)?;
    bytes[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

impl<T: DeserializeOwned> Inbox<T> {
    pub(super) async fn next(&mut self) -> Result<T> {
        let length = self.socket.read_u32().await?;
        self.frame.resize(length.try_into()?, 0);
        self.socket.read_exact(&mut self.frame).await?;
        Ok(bincode::serde::decode_from_slice(&self.frame, standard())?.0)
    }
}
