use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A reading of a driver's monotonic clock. Readings of different clocks do not compare.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Moment(Duration);

impl Moment {
    /// When the clock was started.
    pub const START: Self = Self(Duration::ZERO);

    /// The time from `earlier` to this moment; zero if it is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    /// Saturates, so that a huge timeout means never.
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}
