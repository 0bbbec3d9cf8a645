use std::ops::Add;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

#[cfg(any(target_os = "linux", target_os = "android"))]
const CLOCK: ClockId = ClockId::Boottime;
/// On macOS this is the clock that counts a suspend.
#[cfg(not(any(target_os = "linux", target_os = "android")))]
const CLOCK: ClockId = ClockId::Monotonic;

/// A time on the clock of leases, which goes on while the machine is suspended.
///
/// [`Instant`](std::time::Instant) and tokio's timers stand still then, while the store expires
/// the session. So a timer may wake late, and only this clock says whether a lease still holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BootInstant(Duration);

impl BootInstant {
    /// Reads the clock, at about the cost of `Instant::now`.
    pub fn now() -> Self {
        // The clock is never negative. If it were, every lease would read as over.
        Self(clock_gettime(CLOCK).try_into().unwrap_or(Duration::MAX))
    }

    /// The clock's reading, for those who keep it in an atomic.
    pub fn since_boot(self) -> Duration {
        self.0
    }

    /// How long it is until then, or zero if it has passed.
    pub fn time_left(self) -> Duration {
        self.0.saturating_sub(Self::now().0)
    }
}

impl Add<Duration> for BootInstant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}
