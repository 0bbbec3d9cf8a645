//! Kafka's version 2 record batch, which is the unit of writing, copying and checking.

mod codec;
mod produced;

use bytes::{Buf, BufMut};
use cluster::{ErrorCode, LeaderEpoch, Offset};

pub(crate) use self::produced::Produced;
use crate::record;

/// The base offset, length, leader epoch, version and CRC: all that the CRC does not cover.
pub(crate) const HEAD_BYTES: usize = 21;
/// Kafka's default `message.max.bytes`.
pub(crate) const MAX_BYTES: usize = (1 << 20) + UNCOUNTED_BYTES;

/// The length counts neither itself nor the base offset.
const UNCOUNTED_BYTES: usize = 12;
/// The fields between the head and the records.
const FIELD_BYTES: usize = 40;
const VERSION: u8 = 2;
const NO_PRODUCER: i64 = -1;
const CODEC_BITS: u16 = 0b111;
const LAST_CODEC: u16 = 4;

/// Why some bytes are no batch that the log takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Defect {
    #[error("the batch is cut short")]
    Incomplete,
    #[error("the batch is larger than {MAX_BYTES} bytes; send fewer or smaller records at a time")]
    TooLarge,
    #[error("the batch is not in format 2; use a client made for Kafka 0.11 or later")]
    OldFormat,
    #[error("the batch does not match its checksum")]
    Checksum,
    #[error("the batch's fields and records do not agree")]
    Malformed,
    #[error(
        "the batch gives no greatest timestamp, and is damaged or too large once decompressed; \
         upgrade the client, or send smaller batches"
    )]
    Undecodable,
    #[error("the batch's offset or leader epoch does not continue the log")]
    OutOfSequence,
    #[error("more than one batch came for the partition; send one in each request")]
    NotAlone,
    #[error(
        "this log has no idempotent producers or transactions; set enable.idempotence=false, and \
         no transactional.id"
    )]
    HasProducer,
}

impl Defect {
    pub(crate) fn code(self) -> ErrorCode {
        match self {
            Self::Incomplete | Self::Checksum => ErrorCode::CORRUPT_MESSAGE,
            Self::TooLarge => ErrorCode::MESSAGE_TOO_LARGE,
            Self::OldFormat | Self::HasProducer => ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT,
            Self::Malformed | Self::Undecodable | Self::OutOfSequence | Self::NotAlone => {
                ErrorCode::INVALID_RECORD
            }
        }
    }
}

/// Where a batch lies in its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) base: Offset,
    pub(crate) end: Offset,
    pub(crate) epoch: LeaderEpoch,
    pub(crate) latest_timestamp: i64,
    pub(crate) bytes: usize,
}

/// A whole batch that matches its CRC. The head is a copy, so stamping leaves the rest in place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Batch<'a> {
    head: [u8; HEAD_BYTES],
    rest: &'a [u8],
    attributes: u16,
    count: i32,
    first_timestamp: i64,
    latest_timestamp: i64,
    producer: i64,
}

impl<'a> Batch<'a> {
    /// The size of the batch that begins with `head`.
    pub(crate) fn size(head: &[u8; HEAD_BYTES]) -> Result<usize, Defect> {
        if head[16] != VERSION {
            return Err(Defect::OldFormat);
        }
        match ((&head[8..]).get_u32() as usize).saturating_add(UNCOUNTED_BYTES) {
            size if size < HEAD_BYTES + FIELD_BYTES => Err(Defect::Malformed),
            size if size > MAX_BYTES => Err(Defect::TooLarge),
            size => Ok(size),
        }
    }

    /// Takes the first batch off `bytes`.
    pub(crate) fn take(bytes: &mut &'a [u8]) -> Result<Self, Defect> {
        let (head, after) = bytes.split_first_chunk().ok_or(Defect::Incomplete)?;
        let (rest, after) =
            after.split_at_checked(Self::size(head)? - HEAD_BYTES).ok_or(Defect::Incomplete)?;
        if crc32c::crc32c(rest) != (&head[17..]).get_u32() {
            return Err(Defect::Checksum);
        }
        let mut fields = rest;
        let (attributes, last_delta) = (fields.get_u16(), fields.get_i32());
        let (first_timestamp, latest_timestamp) = (fields.get_i64(), fields.get_i64());
        let (producer, _epoch, _sequence) = (fields.get_i64(), fields.get_i16(), fields.get_i32());
        let count = fields.get_i32();
        if count < 1 || last_delta != count - 1 || attributes & CODEC_BITS > LAST_CODEC {
            return Err(Defect::Malformed);
        }
        *bytes = after;
        Ok(Self {
            head: *head,
            rest,
            attributes,
            count,
            first_timestamp,
            latest_timestamp,
            producer,
        })
    }

    /// The whole batches in a fetched answer, which may end in part of one.
    pub(crate) fn all(mut bytes: &'a [u8]) -> Result<Vec<Self>, Defect> {
        let mut batches = Vec::new();
        loop {
            match Self::take(&mut bytes) {
                Ok(batch) => batches.push(batch),
                Err(Defect::Incomplete) => return Ok(batches),
                Err(defect) => return Err(defect),
            }
        }
    }

    /// Gives the batch its place in a log.
    pub(crate) fn stamp(&mut self, base: Offset, epoch: LeaderEpoch) {
        (&mut self.head[..]).put_i64(base.0);
        (&mut self.head[UNCOUNTED_BYTES..]).put_i32(epoch.0);
    }

    pub(crate) fn summary(&self) -> Summary {
        let base = (&self.head[..]).get_i64();
        Summary {
            base: Offset(base),
            end: Offset(base.saturating_add(self.count.into())),
            epoch: LeaderEpoch((&self.head[UNCOUNTED_BYTES..]).get_i32()),
            latest_timestamp: self.latest_timestamp,
            bytes: HEAD_BYTES + self.rest.len(),
        }
    }

    pub(crate) fn parts(&self) -> (&[u8; HEAD_BYTES], &'a [u8]) {
        (&self.head, self.rest)
    }

    pub(crate) fn count(&self) -> i32 {
        self.count
    }

    /// The encoded records, unless they are compressed.
    pub(crate) fn plain_records(&self) -> Option<&'a [u8]> {
        (self.attributes & CODEC_BITS == 0).then(|| &self.rest[FIELD_BYTES..])
    }
}

/// An uncompressed batch of records with these values, and no keys.
pub(crate) fn encode(values: &[impl AsRef<[u8]>], timestamp: i64) -> Result<Vec<u8>, Defect> {
    let too_large = |_| Defect::TooLarge;
    let count = i32::try_from(values.len()).map_err(too_large)?;
    let content: usize = values.iter().map(|it| it.as_ref().len() + record::MOST_OVERHEAD).sum();
    let mut bytes = Vec::with_capacity(HEAD_BYTES + FIELD_BYTES + content);
    bytes.resize(HEAD_BYTES, 0);
    bytes.put_u16(0); // attributes
    bytes.put_i32(count - 1);
    bytes.put_i64(timestamp);
    bytes.put_i64(timestamp);
    bytes.put_i64(NO_PRODUCER);
    bytes.put_i16(-1); // the producer's epoch
    bytes.put_i32(-1); // its sequence number
    bytes.put_i32(count);
    for (delta, value) in (0..).zip(values) {
        record::put(&mut bytes, delta, value.as_ref());
    }
    if bytes.len() > MAX_BYTES {
        return Err(Defect::TooLarge);
    }

    let length = i32::try_from(bytes.len() - UNCOUNTED_BYTES).map_err(too_large)?;
    let (mut head, rest) = bytes.split_at_mut(HEAD_BYTES);
    head.put_i64(0); // the base offset
    head.put_i32(length);
    head.put_i32(-1); // the leader epoch
    head.put_u8(VERSION);
    head.put_u32(crc32c::crc32c(rest));
    Ok(bytes)
}

#[cfg(test)]
mod tests;
