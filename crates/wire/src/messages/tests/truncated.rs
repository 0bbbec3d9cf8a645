//! A message that is cut short is never taken for a shorter one.

use crate::fuzzing::{Sample, sample};
use crate::{Fault, Message};

pub(super) fn check<M: Message + Sample>() {
    for version in M::VERSIONS {
        let whole = sample::<M>(version, 0).encode(version).unwrap();
        for length in 0..whole.len() {
            let outcome = M::decode(&whole.slice(..length), version);
            assert_eq!(outcome.unwrap_err().fault, Fault::Truncated, "v{version} at {length}");
        }
    }
}
