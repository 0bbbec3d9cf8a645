//! What must hold for any bytes, and inputs to start from. A check panics where it does not hold.
//!
//! No mutation keeps a checksum true, so each check also tries its input with the checksums fixed.

use cluster::Offset;

use crate::batch::{Batch, HEAD_BYTES, Header};
use crate::encoding;
use crate::machine::sessions::{Admission, CommandId, Sessions};
use crate::record::walk_records;
pub use crate::storage::fuzzing::{
    check_journal, check_meta, check_segment, check_snapshot, journals, metas, segments, snapshots,
};

/// Record batches, as a leader sends them.
pub fn check_batches(data: &[u8]) {
    for bytes in [data.to_vec(), with_batch_crcs_fixed(data)] {
        let mut rest = &bytes[..];
        for batch in Batch::all(bytes.clone().into()).unwrap_or_default() {
            assert_eq!(rest.split_off(..batch.header().bytes), Some(&batch.bytes()[..]));
            check_records(&batch);
        }
    }
}

/// The values that were read come back from a batch of our own.
fn check_records(batch: &Batch) {
    let Some(found) = values(batch) else { return };
    assert_eq!(i32::try_from(found.len()), Ok(batch.header().count));
    if let Ok(again) = Batch::of(&found, 0) {
        assert_eq!(values(&again), Some(found));
    }
}

fn values(batch: &Batch) -> Option<Vec<&[u8]>> {
    let mut values = Vec::new();
    let keep = |_, value: Option<_>| values.push(value.unwrap_or_default());
    walk_records(batch.records(), batch.header().count, keep).map(|_| values)
}

/// `data`, with the CRC of each batch in it made right.
pub fn with_batch_crcs_fixed(data: &[u8]) -> Vec<u8> {
    let mut fixed = data.to_vec();
    let mut rest = &mut fixed[..];
    while let Some(after) = fix_batch_crc(rest) {
        rest = after;
    }
    fixed
}

/// Fixes the CRC of the batch that `bytes` begin with, and returns what follows it.
pub(crate) fn fix_batch_crc(bytes: &mut [u8]) -> Option<&mut [u8]> {
    let (head, after) = bytes.split_first_chunk_mut()?;
    let (body, after) = after.split_at_mut_checked(Header::size(head).ok()? - HEAD_BYTES)?;
    *head.last_chunk_mut()? = crc32c::crc32c(body).to_be_bytes();
    Some(after)
}

/// Batches, alone and in a row.
pub fn batches() -> Vec<Vec<u8>> {
    let [short, long] = [&["a", ""], &["b", &"c".repeat(70)]]
        .map(|values| Batch::of(values, 7).expect("they are small").bytes().to_vec());
    vec![[&short[..], &long].concat(), short, long]
}

/// The ids of some commands in a row. None is applied twice, also not across a snapshot.
pub fn check_commands(data: &[u8]) {
    drop(encoding::decode::<Sessions>(data));
    let (mut sessions, mut applied) = (Sessions::default(), Vec::new());
    for ((id, _), at) in data.chunks(CommandId::BYTES).filter_map(CommandId::split).zip(0..) {
        if sessions.admit(id, Offset(at)) == Admission::New {
            assert!(!applied.contains(&(id.client, id.sequence)));
            applied.push((id.client, id.sequence));
            sessions.record(id, None);
        }
        let stored = encoding::encode(&sessions).expect("plain data");
        sessions = encoding::decode(&stored).expect("what was written can be read");
    }
}

/// Commands of two clients, with a retry.
pub fn commands() -> Vec<Vec<u8>> {
    let id = |(client, sequence)| CommandId { client, sequence, still_open: 1, seen: Offset(0) };
    vec![[(1, 1), (2, 1), (1, 2), (1, 1)].map(id).map(CommandId::encode).concat()]
}
