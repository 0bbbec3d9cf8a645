//! What the admin client and the router share: which nodes there are, and how to ask one.

mod directory;
mod lookup;
mod peer;

use std::time::Duration;

use tokio::time::Instant;

pub(crate) use self::directory::{Directory, controller_address};
pub(crate) use self::lookup::Lookup;
pub(crate) use self::peer::{Peer, PeerError, Question, View};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const DEFAULT_PATIENCE: Duration = Duration::from_secs(2);
/// Longer timeouts are cut to this, which every clock can add to the present.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24 * 365);

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(crate) fn deadline_after(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(LONGEST_TIMEOUT)
}

/// Pauses between tries, which double up to a limit.
#[derive(Debug, Default)]
pub(crate) struct Backoff(Duration);

impl Backoff {
    pub(crate) fn next_delay(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.0
    }
}
