//! How commands, replies and snapshots are turned into bytes: bincode's standard form.

use std::io::{self, ErrorKind, Read, Write};

use bincode::config::standard;
use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bincode allocates what a string's length claims, up to a limit that must be a constant. It counts
/// a number at its full width, which is up to 16 times what it takes.
const SMALL: usize = 1 << 20;
const LARGE: usize = 1 << 29;

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, EncodeError> {
    let mut bytes = Vec::with_capacity(64);
    bincode::serde::encode_into_std_write(value, &mut bytes, standard()).map(|_| bytes)
}

/// Decodes bytes that anyone may have sent.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let (value, used) = if bytes.len() <= SMALL / 16 {
        bincode::serde::decode_from_slice(bytes, standard().with_limit::<SMALL>())?
    } else {
        bincode::serde::decode_from_slice(bytes, standard().with_limit::<LARGE>())?
    };
    if used == bytes.len() { Ok(value) } else { Err(DecodeError::Other("it has bytes left over")) }
}

pub(crate) fn write(value: &impl Serialize, mut output: &mut dyn Write) -> io::Result<()> {
    match bincode::serde::encode_into_std_write(value, &mut output, standard()) {
        Ok(_) => Ok(()),
        Err(EncodeError::Io { inner, .. }) => Err(inner),
        Err(other) => Err(io::Error::other(other)),
    }
}

/// Reads one of the library's own values from a snapshot.
pub(crate) fn read<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    bincode::serde::decode_from_std_read(input, standard().with_limit::<LARGE>())
        .map_err(unreadable)
}

/// Reads a service's state from a snapshot, which may be of any size.
pub(crate) fn read_state<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    bincode::serde::decode_from_std_read(input, standard()).map_err(unreadable)
}

fn unreadable(cause: DecodeError) -> io::Error {
    match cause {
        DecodeError::Io { inner, .. } if inner.kind() != ErrorKind::UnexpectedEof => inner,
        other => {
            io::Error::new(ErrorKind::InvalidData, format!("cannot decode the snapshot: {other}"))
        }
    }
}
