//! Recordings. Any bytes give an error, or inputs that the core takes without a panic.

use controller_core::{Replay, ReplayError};

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    vec![include_bytes!("../../../crates/controller-core/tests/format-1.rec").to_vec()]
}

pub(crate) fn check(data: &[u8]) {
    let mut mended = data.to_vec();
    frame_file::mend_checksums(&mut mended);
    for step in Replay::new(&mended[..]).into_iter().flatten() {
        assert!(!matches!(step, Err(ReplayError::Panicked)));
    }
}
