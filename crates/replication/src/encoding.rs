//! How commands, replies and snapshots are turned into bytes: bincode's standard form.

use std::io::{self, ErrorKind, Read, Write};

use bincode::config::standard;
use bincode::de::read::Reader;
use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bincode allocates what a string's length claims, up to a limit that must be a constant. It counts
/// a number at its full width, which is up to 16 times what it takes.
const SMALL: usize = 1 << 20;
const LARGE: usize = 1 << 29;

const MOST_STACK_BYTES: usize = 256 << 10;
const LEFT_OVER: DecodeError = DecodeError::Other("it has bytes left over");

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, EncodeError> {
    let mut bytes = Vec::with_capacity(64);
    bincode::serde::encode_into_std_write(value, &mut bytes, standard()).map(|_| bytes)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let (value, used) = if bytes.len() <= SMALL / 16 {
        bincode::serde::decode_from_slice(bytes, standard().with_limit::<SMALL>())?
    } else {
        bincode::serde::decode_from_slice(bytes, standard().with_limit::<LARGE>())?
    };
    if used == bytes.len() { Ok(value) } else { Err(LEFT_OVER) }
}

/// As [`decode`], for bytes that anyone may have sent. Bincode has no limit on nesting, so a value of a
/// recursive type could otherwise overflow the stack.
pub(crate) fn decode_shallow<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let mut input = Shallow { bytes, stack_base: stack_position() };
    let value = if bytes.len() <= SMALL / 16 {
        bincode::serde::decode_from_reader(&mut input, standard().with_limit::<SMALL>())?
    } else {
        bincode::serde::decode_from_reader(&mut input, standard().with_limit::<LARGE>())?
    };
    if input.bytes.is_empty() { Ok(value) } else { Err(LEFT_OVER) }
}

/// Each level of nesting reads at least a byte, so that is where its depth is checked.
struct Shallow<'a> {
    bytes: &'a [u8],
    stack_base: usize,
}

impl Reader for Shallow<'_> {
    fn read(&mut self, output: &mut [u8]) -> Result<(), DecodeError> {
        if stack_position().abs_diff(self.stack_base) > MOST_STACK_BYTES {
            return Err(DecodeError::Other("it is nested too deeply"));
        }
        let next = self.bytes.split_off(..output.len());
        output
            .copy_from_slice(next.ok_or(DecodeError::UnexpectedEnd { additional: output.len() })?);
        Ok(())
    }
}

fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&local)).addr()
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

/// Whether [`read_state`] would take all of `bytes`.
pub(crate) fn check_state<T: DeserializeOwned>(bytes: &[u8]) -> Result<(), DecodeError> {
    let (_, used) = bincode::serde::decode_from_slice::<T, _>(bytes, standard())?;
    if used == bytes.len() { Ok(()) } else { Err(LEFT_OVER) }
}

fn unreadable(cause: DecodeError) -> io::Error {
    match cause {
        DecodeError::Io { inner, .. } if inner.kind() != ErrorKind::UnexpectedEof => inner,
        other => {
            io::Error::new(ErrorKind::InvalidData, format!("cannot decode the snapshot: {other}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Deserialize)]
    enum Nested {
        End,
        Within(#[expect(dead_code, reason = "only its depth matters")] Box<Nested>),
    }

    #[test]
    fn nesting_is_refused_before_it_overflows_the_stack() {
        let nested = |depth| decode_shallow::<Nested>(&[vec![1; depth], vec![0]].concat());
        assert!(nested(50).is_ok());
        assert!(nested(1_000_000).unwrap_err().to_string().contains("nested too deeply"));
    }
}
