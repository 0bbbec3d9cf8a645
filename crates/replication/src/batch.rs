//! Kafka's version 2 record batch, which is the unit of writing, copying and checking.

use std::ops::Range;
use std::time::SystemTime;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use cluster::{LeaderEpoch, LogSettings, Offset};
use replication_core::{Extent, Fingerprint, OutOfSequence, Sequenced};
use smallvec::SmallVec;

use crate::record;

/// The base offset, length, leader epoch, version and CRC: all that the CRC does not cover.
pub(crate) const HEAD_BYTES: usize = 21;
/// The length counts neither itself nor the base offset.
const UNCOUNTED_BYTES: usize = 12;
const RECORDS_AT: usize = 61;
const LATEST_TIMESTAMP_AT: usize = 35;
const VERSION: u8 = 2;
const NO_PRODUCER: i64 = -1;
const CODEC_BITS: u16 = 0b111;
const LAST_CODEC: u16 = 4;

/// Why some bytes are no batch that a log takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum Defect {
    #[error("the batch is cut short")]
    Incomplete,
    #[error("the batch is larger than any log takes; send fewer or smaller records at a time")]
    TooLarge,
    #[error("the batch is not in format 2; use a client made for Kafka 0.11 or later")]
    OldFormat,
    #[error("the batch does not match its checksum")]
    Checksum,
    #[error("the batch's fields and records do not agree")]
    Malformed,
    #[error(transparent)]
    OutOfSequence(#[from] OutOfSequence),
}

/// The fields before a batch's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// Where it lies in its log.
    pub extent: Extent,
    /// Its size, with these fields.
    pub bytes: usize,
    /// Kafka's flags, whose lowest three bits name the codec.
    pub attributes: u16,
    /// The timestamp that those of its records count from.
    pub first_timestamp: i64,
    /// The greatest timestamp of its records.
    pub latest_timestamp: i64,
    /// Its idempotent producer, if it has one.
    pub producer: Option<Sequenced>,
    /// How many records it has.
    pub count: i32,
}

/// A whole batch that matches its CRC. Clones share the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    header: Header,
    bytes: Bytes,
}

/// A few batches of one log. With many shards, there is mostly one.
pub(crate) type Batches = SmallVec<[Batch; 1]>;

/// Gathers values into an uncompressed batch of records without keys.
#[derive(Debug)]
pub struct BatchBuilder {
    bytes: Vec<u8>,
    count: usize,
}

impl Header {
    /// The size of the batch that begins with `head`.
    pub(crate) fn size(head: &[u8; HEAD_BYTES]) -> Result<usize, Defect> {
        if head[16] != VERSION {
            return Err(Defect::OldFormat);
        }
        match ((&head[8..]).get_u32() as usize).saturating_add(UNCOUNTED_BYTES) {
            size if size < RECORDS_AT => Err(Defect::Malformed),
            size if size > Batch::MOST_BYTES => Err(Defect::TooLarge),
            size => Ok(size),
        }
    }

    /// Checks the batch that `bytes` begin with.
    pub(crate) fn check(bytes: &[u8]) -> Result<Self, Defect> {
        let head = bytes.first_chunk().ok_or(Defect::Incomplete)?;
        let size = Self::size(head)?;
        let mut fields = bytes.get(HEAD_BYTES..size).ok_or(Defect::Incomplete)?;
        if crc32c::crc32c(fields) != (&head[17..]).get_u32() {
            return Err(Defect::Checksum);
        }
        let (attributes, last_delta) = (fields.get_u16(), fields.get_i32());
        let (first_timestamp, latest_timestamp) = (fields.get_i64(), fields.get_i64());
        let (producer, epoch, first) = (fields.get_i64(), fields.get_i16(), fields.get_i32());
        let count = fields.get_i32();
        if count < 1 || last_delta != count - 1 || attributes & CODEC_BITS > LAST_CODEC {
            return Err(Defect::Malformed);
        }
        let producer =
            (producer != NO_PRODUCER).then_some(Sequenced { producer, epoch, first, count });
        let extent = extent(head, count);
        Ok(Self {
            extent,
            bytes: size,
            attributes,
            first_timestamp,
            latest_timestamp,
            producer,
            count,
        })
    }

    /// The offsets of its records.
    pub fn offsets(&self) -> Range<Offset> {
        self.extent.base..self.extent.end
    }

    /// Kafka's number for how its records are compressed. 0 says that they are not.
    pub fn codec(&self) -> u16 {
        self.attributes & CODEC_BITS
    }
}

fn extent(head: &[u8], count: i32) -> Extent {
    let base = (&head[..]).get_i64();
    Extent {
        base: Offset(base),
        end: Offset(base.saturating_add(count.into())),
        epoch: LeaderEpoch((&head[UNCOUNTED_BYTES..]).get_i32()),
        fingerprint: Fingerprint(crc32c::crc32c(&head[..HEAD_BYTES])),
    }
}

impl Batch {
    /// The largest that a log takes.
    pub const MOST_BYTES: usize = (16 << 20) + UNCOUNTED_BYTES;
    /// The largest that a topic takes unless it sets `max.message.bytes`, as in Kafka.
    pub const DEFAULT_MOST_BYTES: usize = (1 << 20) + UNCOUNTED_BYTES;

    /// The largest that a topic with these settings takes.
    pub fn most_bytes_under(settings: LogSettings) -> usize {
        settings.max_message_bytes.map_or(Self::DEFAULT_MOST_BYTES, |most| most as usize)
    }

    /// Takes the first batch off `bytes`.
    pub fn take(bytes: &mut Bytes) -> Result<Self, Defect> {
        let header = Header::check(bytes)?;
        Ok(Self { header, bytes: bytes.split_to(header.bytes) })
    }

    /// The whole batches in a fetched answer, which may end in part of one.
    pub fn all(bytes: Bytes) -> Result<Vec<Self>, Defect> {
        Self::few(bytes).map(Batches::into_vec)
    }

    /// As [`all`](Self::all), with no allocation for one.
    pub(crate) fn few(mut bytes: Bytes) -> Result<Batches, Defect> {
        let mut batches = Batches::new();
        loop {
            match Self::take(&mut bytes) {
                Ok(batch) => batches.push(batch),
                Err(Defect::Incomplete) => return Ok(batches),
                Err(defect) => return Err(defect),
            }
        }
    }

    /// `bytes` are what `header` was checked against.
    pub(crate) fn checked(header: Header, bytes: Vec<u8>) -> Self {
        Self { header, bytes: bytes.into() }
    }

    /// A batch of records with these values.
    pub fn of(values: &[impl AsRef<[u8]>], timestamp: i64) -> Result<Self, Defect> {
        let mut builder = BatchBuilder::default();
        for value in values {
            builder.push(&[value.as_ref()]);
        }
        builder.finish(timestamp)
    }

    /// The fields before its records.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// All of it, as it is sent and stored.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Its records, compressed as the header says.
    pub fn records(&self) -> &[u8] {
        &self.bytes[RECORDS_AT..]
    }

    /// The same batch with another greatest timestamp, and a CRC to match.
    #[must_use]
    pub fn with_latest_timestamp(self, latest_timestamp: i64) -> Self {
        self.edit(|bytes, header| {
            (&mut bytes[LATEST_TIMESTAMP_AT..]).put_i64(latest_timestamp);
            write_crc(bytes);
            header.latest_timestamp = latest_timestamp;
        })
    }

    /// Gives the batch its place in a log.
    pub(crate) fn stamp(self, base: Offset, epoch: LeaderEpoch) -> Self {
        self.edit(|bytes, _| {
            (&mut bytes[..]).put_i64(base.0);
            (&mut bytes[UNCOUNTED_BYTES..]).put_i32(epoch.0);
        })
    }

    /// The same batch in memory of its own, so that it can be edited in place and keeps no request alive.
    pub(crate) fn unshared(self) -> Self {
        Self { bytes: BytesMut::from(self.bytes).freeze(), ..self }
    }

    fn edit(self, edit: impl FnOnce(&mut [u8], &mut Header)) -> Self {
        let (mut bytes, mut header) = (BytesMut::from(self.bytes), self.header);
        edit(&mut bytes, &mut header);
        header.extent = extent(&bytes, header.count);
        Self { header, bytes: bytes.freeze() }
    }
}

/// The present as a record's timestamp: milliseconds since 1970.
pub fn timestamp_now() -> i64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_millis().try_into().unwrap_or(i64::MAX)
}

fn write_crc(batch: &mut [u8]) {
    let crc = crc32c::crc32c(&batch[HEAD_BYTES..]);
    (&mut batch[HEAD_BYTES - size_of::<u32>()..]).put_u32(crc);
}

impl Default for BatchBuilder {
    fn default() -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.resize(RECORDS_AT, 0);
        Self { bytes, count: 0 }
    }
}

impl BatchBuilder {
    /// No less than the size of a batch with one value of so many bytes.
    pub(crate) fn size_of_one(value_bytes: usize) -> usize {
        RECORDS_AT + record::MOST_OVERHEAD + value_bytes
    }

    /// No less than the batch's size once a value of so many bytes is added.
    pub fn size_with(&self, value_bytes: usize) -> usize {
        self.bytes.len() + record::MOST_OVERHEAD + value_bytes
    }

    /// Adds a record whose value is these parts in a row.
    pub fn push(&mut self, parts: &[&[u8]]) {
        record::put(&mut self.bytes, self.count, parts);
        self.count += 1;
    }

    /// The batch, if it has a record and is not too large.
    pub fn finish(mut self, timestamp: i64) -> Result<Batch, Defect> {
        let too_large = |_| Defect::TooLarge;
        let count = i32::try_from(self.count).map_err(too_large)?;
        let length = i32::try_from(self.bytes.len() - UNCOUNTED_BYTES).map_err(too_large)?;
        let mut fields = &mut self.bytes[..];
        fields.put_i64(0); // the base offset
        fields.put_i32(length);
        fields.put_i32(-1); // the leader epoch
        fields.put_u8(VERSION);
        fields.put_u32(0); // the CRC
        fields.put_u16(0); // attributes
        fields.put_i32(count - 1);
        fields.put_i64(timestamp);
        fields.put_i64(timestamp);
        fields.put_i64(NO_PRODUCER);
        fields.put_i16(-1); // the producer's epoch
        fields.put_i32(-1); // its sequence number
        fields.put_i32(count);
        write_crc(&mut self.bytes);
        Ok(Batch::checked(Header::check(&self.bytes)?, self.bytes))
    }
}
