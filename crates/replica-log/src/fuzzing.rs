//! What must hold for any bytes that a producer sends. A check panics where it does not hold.

use replication::fuzzing::with_batch_crcs_fixed;
use replication::log::Batch;

use crate::produced;

/// What is taken keeps its size and its records, and still matches its CRC.
pub fn check_produced(data: &[u8]) {
    for bytes in [data.to_vec(), with_batch_crcs_fixed(data)] {
        let taken = produced::take(bytes.clone().into(), Batch::MOST_BYTES);
        if let Ok(batch) = taken.and_then(produced::check_records) {
            assert_eq!(batch.bytes().len(), bytes.len());
            assert!(bytes.ends_with(batch.records()));
            assert_eq!(Batch::take(&mut batch.bytes().clone()), Ok(batch));
        }
    }
}
