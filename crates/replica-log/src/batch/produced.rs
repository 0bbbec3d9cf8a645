//! A batch as a producer sends it, which is checked further than one from a leader.

use bytes::BufMut;

use super::{Batch, CODEC_BITS, Defect, FIELD_BYTES, HEAD_BYTES, NO_PRODUCER, codec};
use crate::record;

/// With it, consumers give every record the greatest timestamp, and ignore its own.
const APPEND_TIME_BIT: u16 = 0b1000;
const TRANSACTION_BITS: u16 = 0b11_0000;
/// Where the greatest timestamp stands, after the head.
const LATEST_TIMESTAMP_AT: usize = 14;

/// The one batch that a producer may send for a partition.
#[derive(Debug)]
pub(crate) struct Produced<'a> {
    sent: Batch<'a>,
    /// A copy of all but the head, if the greatest timestamp had to be put right.
    mended: Option<Vec<u8>>,
}

impl<'a> Produced<'a> {
    /// The search by time goes by a batch's greatest timestamp. Some clients leave that at -1, so it is
    /// worked out again, as Kafka does.
    pub(crate) fn check(mut bytes: &'a [u8]) -> Result<Self, Defect> {
        let mut sent = Batch::take(&mut bytes)?;
        if !bytes.is_empty() {
            return Err(Defect::NotAlone);
        }
        if sent.producer != NO_PRODUCER || sent.attributes & TRANSACTION_BITS != 0 {
            return Err(Defect::HasProducer);
        }
        let latest = match sent.plain_records() {
            // One unreadable record would stop every consumer for good.
            Some(records) => latest_timestamp(&sent, records)?,
            // Decompressing costs too much to be done for a field that is plausible.
            None if sent.latest_timestamp >= sent.first_timestamp => sent.latest_timestamp,
            None => {
                let records =
                    codec::decompress(sent.attributes & CODEC_BITS, &sent.rest[FIELD_BYTES..]);
                latest_timestamp(&sent, &records.ok_or(Defect::Undecodable)?)?
            }
        };
        if latest == sent.latest_timestamp || sent.attributes & APPEND_TIME_BIT != 0 {
            return Ok(Self { sent, mended: None });
        }
        let mut rest = sent.rest.to_vec();
        (&mut rest[LATEST_TIMESTAMP_AT..]).put_i64(latest);
        (&mut sent.head[HEAD_BYTES - size_of::<u32>()..]).put_u32(crc32c::crc32c(&rest));
        sent.latest_timestamp = latest;
        Ok(Self { sent, mended: Some(rest) })
    }

    /// What is to be written.
    pub(crate) fn batch(&self) -> Batch<'_> {
        Batch { rest: self.mended.as_deref().unwrap_or(self.sent.rest), ..self.sent }
    }
}

fn latest_timestamp(batch: &Batch<'_>, records: &[u8]) -> Result<i64, Defect> {
    let delta = record::walk(records, batch.count, |_, _| ()).ok_or(Defect::Malformed)?;
    Ok(batch.first_timestamp.saturating_add(delta))
}
