//! The journal's times: the driver's clock inside, and the wall clock in its answers.

use replica_fsm::Moment;

/// A wall clock that is off by less is not followed, so that a time reads the same each time.
const TOLERATED_SKEW_MILLIS: u64 = 1000;

/// A [`Moment`] in half the room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Millis(pub(super) u64);

impl From<Moment> for Millis {
    fn from(moment: Moment) -> Self {
        Self(moment.since(Moment::START).as_millis().try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WallClock {
    /// What it read at [`Moment::START`].
    origin_ms: u64,
}

impl WallClock {
    pub(super) fn set(&mut self, now: Moment, unix_millis: u64) {
        let origin_ms = unix_millis.saturating_sub(Millis::from(now).0);
        if origin_ms.abs_diff(self.origin_ms) > TOLERATED_SKEW_MILLIS {
            self.origin_ms = origin_ms;
        }
    }

    pub(crate) fn unix_millis(self, at: impl Into<Millis>) -> u64 {
        self.origin_ms.saturating_add(at.into().0)
    }
}
