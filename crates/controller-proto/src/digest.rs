use std::hash::{BuildHasher, Hash};
use std::iter::Sum;

use serde::{Deserialize, Serialize};

/// The fingerprint of a set, which is kept up to date one member at a time.
///
/// Builds that hash differently find that nothing matches, which costs only time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(pub u64);

impl Digest {
    /// Of the set with this one member.
    pub fn of(member: impl Hash) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(member))
    }

    /// Takes the subset `old` out, and puts `new` in.
    pub fn replace(&mut self, old: Self, new: Self) {
        self.0 = self.0.wrapping_sub(old.0).wrapping_add(new.0);
    }
}

impl Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(subsets: I) -> Self {
        Self(subsets.fold(0, |sum, subset| sum.wrapping_add(subset.0)))
    }
}
