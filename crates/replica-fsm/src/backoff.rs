use std::time::Duration;

use crate::Moment;

const FIRST: Duration = Duration::from_millis(5);
const LONGEST: Duration = Duration::from_millis(500);

/// Pauses between tries that double from 5 ms to half a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Backoff {
    pause: Duration,
}

impl Backoff {
    /// Notes a failure, and says when to try again.
    pub fn retry_at(&mut self, now: Moment) -> Moment {
        self.pause = (self.pause * 2).clamp(FIRST, LONGEST);
        now + self.pause
    }

    /// Whether the last try failed.
    pub fn is_failing(self) -> bool {
        !self.pause.is_zero()
    }

    /// Notes a success.
    pub fn reset(&mut self) {
        *self = Self::default();
    }
}
