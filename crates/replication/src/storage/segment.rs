//! A segment file: batches, each behind a seal.
//!
//! The seal is a CRC-32C of the batch's head, which Kafka's own CRC leaves out. Without it a
//! flipped bit could change an offset or an epoch, or make a length look like a torn tail.

use std::fs;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use cluster::Offset;
use replication_core::OutOfSequence;

use crate::batch::{Batch, Defect, HEAD_BYTES, Header};

pub(super) const SEAL_BYTES: usize = 4;

pub(super) fn path(replica: &Path, base: Offset) -> PathBuf {
    replica.join(format!("{:020}.log", base.0))
}

/// The first offsets of a replica's segments, in order.
pub(super) fn list(replica: &Path) -> io::Result<Vec<Offset>> {
    let mut bases = Vec::new();
    for entry in fs::read_dir(replica)? {
        let file = entry?.path();
        let base = file.file_stem().and_then(|stem| stem.to_str()?.parse().ok()).map(Offset);
        bases.extend(base.filter(|&base| base >= Offset(0) && path(replica, base) == file));
    }
    bases.sort_unstable();
    Ok(bases)
}

pub(super) fn entry_bytes(batch: &Header) -> u64 {
    (SEAL_BYTES + batch.bytes) as u64
}

pub(super) fn write_entry(output: &mut impl Write, batch: &Batch) -> io::Result<()> {
    output.write_all(&batch.header().extent.fingerprint.0.to_be_bytes())?;
    output.write_all(batch.bytes())
}

/// Why no batch could be read.
#[derive(Debug, thiserror::Error)]
pub(super) enum Stop {
    /// What an interrupted write leaves: part of an entry, or room that was never filled.
    #[error("the file is cut short")]
    Torn,
    #[error(transparent)]
    Damaged(#[from] Defect),
    #[error(transparent)]
    Io(io::Error),
}

impl From<OutOfSequence> for Stop {
    fn from(cause: OutOfSequence) -> Self {
        Self::Damaged(cause.into())
    }
}

impl From<Stop> for io::Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Io(cause) => cause,
            damage => Self::new(ErrorKind::InvalidData, damage),
        }
    }
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == ErrorKind::UnexpectedEof { Self::Torn } else { Self::Io(cause) }
    }
}

/// Checks the next batch, and appends it to `output`. `None` at the end of the input.
pub(super) fn read_entry(
    input: &mut impl BufRead,
    output: &mut Vec<u8>,
) -> Result<Option<Header>, Stop> {
    read_sealed(input)?.map(|head| read_rest(input, &head, output)).transpose()
}

/// Checks the next seal, and gives the head behind it. `None` at the end of the input.
pub(super) fn read_sealed<const N: usize>(
    input: &mut impl BufRead,
) -> Result<Option<[u8; N]>, Stop> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut found_seal, mut head) = ([0; SEAL_BYTES], [0; N]);
    input.read_exact(&mut found_seal)?;
    input.read_exact(&mut head)?;
    if found_seal != seal(&head) {
        let is_blank = is_all_zeros(found_seal.chain(&head[..]).chain(input))?;
        return Err(if is_blank { Stop::Torn } else { Defect::Checksum.into() });
    }
    Ok(Some(head))
}

/// Checks the batch that `head` begins, and appends all of it to `output`.
pub(super) fn read_rest(
    input: &mut impl BufRead,
    head: &[u8; HEAD_BYTES],
    output: &mut Vec<u8>,
) -> Result<Header, Stop> {
    let (start, size) = (output.len(), Header::size(head)?);
    // Beyond that, memory follows the bytes that are there.
    output.reserve(size.min(Batch::DEFAULT_MOST_BYTES));
    output.extend(head);
    input.take((size - HEAD_BYTES) as u64).read_to_end(output)?;
    match Header::check(&output[start..]) {
        Ok(batch) => Ok(batch),
        Err(Defect::Incomplete) => Err(Stop::Torn),
        Err(defect) => Err(defect.into()),
    }
}

pub(super) fn seal(head: &[u8]) -> [u8; SEAL_BYTES] {
    crc32c::crc32c(head).to_be_bytes()
}

fn is_all_zeros(input: impl BufRead) -> io::Result<bool> {
    let first_other = input.bytes().find(|byte| !matches!(byte, Ok(0)));
    Ok(first_other.transpose()?.is_none())
}
