//! A batch as a producer sends it, which is checked further than one from a leader.

mod codec;

use bytes::Bytes;
use cluster::ErrorCode;
use replication::log::{Batch, Defect, SequenceError, walk_records};

/// With it, consumers give every record the greatest timestamp, and ignore its own.
const APPEND_TIME_BIT: u16 = 0b1000;
const TRANSACTION_BITS: u16 = 0b11_0000;

/// Why a producer's batch is not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unfit {
    #[error(transparent)]
    Defect(#[from] Defect),
    #[error(transparent)]
    Sequence(#[from] SequenceError),
    #[error(
        "the batch is larger than {0} bytes; send fewer or smaller records at a time, or raise the \
         topic's max.message.bytes"
    )]
    TooLarge(usize),
    #[error(
        "the batch gives no greatest timestamp, and is damaged or too large once decompressed; \
         upgrade the client, or send smaller batches"
    )]
    Undecodable,
    #[error("more than one batch came for the partition; send one in each request")]
    NotAlone,
    #[error("this log has no transactions; produce without a transactional.id")]
    Transactional,
}

impl Unfit {
    pub(crate) fn code(self) -> ErrorCode {
        match self {
            Self::Defect(Defect::Incomplete | Defect::Checksum) => ErrorCode::CORRUPT_MESSAGE,
            Self::Defect(Defect::TooLarge) | Self::TooLarge(_) => ErrorCode::MESSAGE_TOO_LARGE,
            Self::Defect(Defect::OldFormat) | Self::Transactional => {
                ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT
            }
            Self::Defect(Defect::Malformed | Defect::OutOfSequence(_))
            | Self::Undecodable
            | Self::NotAlone => ErrorCode::INVALID_RECORD,
            Self::Sequence(SequenceError::Fenced) => ErrorCode::INVALID_PRODUCER_EPOCH,
            Self::Sequence(SequenceError::OutOfOrder) => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        }
    }
}

/// The one batch that a producer may send for a partition. Its records are yet to be checked.
pub(crate) fn take(mut bytes: Bytes, most_bytes: usize) -> Result<Batch, Unfit> {
    if bytes.len() > most_bytes {
        return Err(Unfit::TooLarge(most_bytes));
    }
    let batch = Batch::take(&mut bytes)?;
    let header = batch.header();
    if !bytes.is_empty() {
        Err(Unfit::NotAlone)
    } else if header.attributes & TRANSACTION_BITS != 0 {
        Err(Unfit::Transactional)
    } else if header.producer.is_some_and(|it| it.producer < 0 || it.epoch < 0 || it.first < 0) {
        Err(Defect::Malformed.into())
    } else {
        Ok(batch)
    }
}

/// Decompressing costs too much to be done for a greatest timestamp that is plausible.
pub(crate) fn must_be_decompressed(batch: &Batch) -> bool {
    let header = batch.header();
    header.codec() != 0 && header.latest_timestamp < header.first_timestamp
}

/// The search by time goes by a batch's greatest timestamp. Some clients leave that at -1, so it is
/// worked out again, as Kafka does.
pub(crate) fn check_records(batch: Batch) -> Result<Batch, Unfit> {
    let header = *batch.header();
    let delta = match header.codec() {
        // One unreadable record would stop every consumer for good.
        0 => walk_records(batch.records(), header.count, |_, _| ()),
        codec if must_be_decompressed(&batch) => {
            let records = codec::decompress(codec, batch.records()).ok_or(Unfit::Undecodable)?;
            walk_records(&records, header.count, |_, _| ())
        }
        _ => return Ok(batch),
    };
    let latest = header.first_timestamp.saturating_add(delta.ok_or(Defect::Malformed)?);
    if latest == header.latest_timestamp || header.attributes & APPEND_TIME_BIT != 0 {
        return Ok(batch);
    }
    Ok(batch.with_latest_timestamp(latest))
}

#[cfg(test)]
mod tests;
