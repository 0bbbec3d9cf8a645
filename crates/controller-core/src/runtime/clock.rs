//! The clocks that a driver reads on behalf of the pure code.

#![expect(clippy::disallowed_methods, reason = "this is the driver")]

use std::time::{Instant, SystemTime};

use replica_fsm::Moment;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Clock {
    System(Instant),
    /// That of the runtime that reads it, which a test may have paused.
    Tokio(tokio::time::Instant),
}

impl Clock {
    /// A monotonic clock that reads [`Moment::START`] now.
    pub(crate) fn start() -> Self {
        Self::System(Instant::now())
    }

    pub(crate) fn start_on_tokio() -> Self {
        Self::Tokio(tokio::time::Instant::now())
    }

    pub(crate) fn now(self) -> Moment {
        Moment::START
            + match self {
                Self::System(origin) => origin.elapsed(),
                Self::Tokio(origin) => origin.elapsed(),
            }
    }
}

pub(crate) fn unix_millis() -> u64 {
    let elapsed = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    elapsed.as_millis().try_into().unwrap_or(u64::MAX)
}
