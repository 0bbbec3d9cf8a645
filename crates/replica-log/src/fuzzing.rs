//! What must hold for any bytes, and inputs to start from. A check panics where it does not hold.
//!
//! No mutation keeps a checksum true, so each check also tries its input with the checksums fixed.

use crate::batch::{self, Batch, HEAD_BYTES, Produced};
use crate::record;
pub use crate::storage::fuzzing::{check_meta, check_segment, metas, segments};

/// Record batches, as a producer or a leader sends them.
pub fn check_batches(data: &[u8]) {
    let mut fixed = data.to_vec();
    let mut rest = &mut fixed[..];
    while let Some(after) = fix_batch_crc(rest) {
        rest = after;
    }
    for bytes in [data, &fixed] {
        if let Ok(produced) = Produced::check(bytes) {
            let batch = produced.batch();
            let written = [batch.parts().0, batch.parts().1].concat();
            assert_eq!(written.len(), bytes.len());
            assert_eq!(Batch::take(&mut &written[..]).map(|it| it.summary()), Ok(batch.summary()));
        }
        let mut rest = bytes;
        for batch in Batch::all(bytes).unwrap_or_default() {
            let (head, body) = batch.parts();
            let taken = rest.split_off(..batch.summary().bytes);
            assert_eq!(taken, Some(&[head, body].concat()[..]));
            check_records(&batch);
        }
    }
}

/// The values that were read come back from a batch of our own.
fn check_records(batch: &Batch<'_>) {
    let Some(found) = values(batch) else { return };
    assert_eq!(i32::try_from(found.len()), Ok(batch.count()));
    if let Ok(again) = batch::encode(&found, 0) {
        assert_eq!(values(&Produced::check(&again).expect("our own batch").batch()), Some(found));
    }
}

fn values<'a>(batch: &Batch<'a>) -> Option<Vec<&'a [u8]>> {
    let mut values = Vec::new();
    let keep = |_, value: Option<_>| values.push(value.unwrap_or_default());
    record::walk(batch.plain_records()?, batch.count(), keep).map(|_| values)
}

/// Fixes the CRC of the batch that `bytes` begin with, and returns what follows it.
pub(crate) fn fix_batch_crc(bytes: &mut [u8]) -> Option<&mut [u8]> {
    let (head, after) = bytes.split_first_chunk_mut()?;
    let (body, after) = after.split_at_mut_checked(Batch::size(head).ok()? - HEAD_BYTES)?;
    *head.last_chunk_mut()? = crc32c::crc32c(body).to_be_bytes();
    Some(after)
}

/// Batches, alone and in a row.
pub fn batches() -> Vec<Vec<u8>> {
    let [short, long] = [&["a", ""], &["b", &"c".repeat(70)]]
        .map(|values| batch::encode(values, 7).expect("they are small"));
    vec![[&short[..], &long].concat(), short, long]
}
