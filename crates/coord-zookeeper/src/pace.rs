//! How many znodes to ask for at once. No I/O.
//!
//! A session has one connection, whose replies come in order. So a renewal waits behind every read
//! that is in flight, and on a slow link those must be small.

use std::time::Duration;

use coord_api::SNAPSHOT_NODES;

use crate::chroot::REQUEST_OPS;

const IN_FLIGHT: usize = 4;
const GROWTH: usize = 8;
/// The server builds each reply whole, in memory.
const MOST_REPLY_BYTES: usize = 4 << 20;
/// Smaller replies would only add round trips on a link that is long rather than slow.
const LEAST_REPLY_BYTES: usize = 16 << 10;
/// A renewal's three round trips then take a small part of the timeout, even if each meets
/// [`IN_FLIGHT`] replies that were sized for an empty link.
const REPLIES_PER_TIMEOUT: u32 = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    pub(crate) batch_size: usize,
    pub(crate) in_flight: usize,
    /// How long a reply should take, its wait behind others included.
    aim: Duration,
}

impl Pace {
    /// Nothing is known yet of the znodes' sizes, or of the link.
    pub(crate) fn new(session_timeout: Duration) -> Self {
        Self {
            batch_size: SNAPSHOT_NODES,
            in_flight: 1,
            aim: session_timeout / REPLIES_PER_TIMEOUT,
        }
    }

    /// Neighbours tend to be alike. So batches grow by steps, while replies stay small and prompt.
    pub(crate) fn note_reply(&mut self, znodes: usize, bytes: usize, took: Duration) {
        let prompt = bytes as u128 * self.aim.as_micros() / took.as_micros().max(1);
        let allowed = usize::try_from(prompt).unwrap_or(usize::MAX);
        let allowed = allowed.clamp(LEAST_REPLY_BYTES, MOST_REPLY_BYTES);
        let fitting = allowed.saturating_mul(znodes) / bytes.max(1);
        self.batch_size = fitting.clamp(1, REQUEST_OPS).min(znodes * GROWTH);
        // One znode may be more than is allowed.
        self.in_flight = if fitting == 0 { 1 } else { IN_FLIGHT };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(znodes: usize, bytes: usize, millis: u64) -> (usize, usize) {
        let mut pace = Pace::new(Duration::from_secs(64));
        pace.note_reply(znodes, bytes, Duration::from_millis(millis));
        (pace.batch_size, pace.in_flight)
    }

    #[test]
    fn batches_grow_on_small_znodes_and_shrink_on_large_ones() {
        assert_eq!(after(16, 0, 0), (128, IN_FLIGHT));
        assert_eq!(after(128, 128 * 100, 1), (REQUEST_OPS, IN_FLIGHT));
        assert_eq!(after(16, 16 << 20, 1), (4, IN_FLIGHT));
        assert_eq!(after(1, 50 << 20, 1), (1, 1));
    }

    #[test]
    fn batches_shrink_on_a_slow_link_but_not_to_nothing_on_a_long_one() {
        assert_eq!(after(1_000, 1_000_000, 4_000), (250, IN_FLIGHT));
        assert_eq!(after(16, 16 * 256, 4_000), (64, IN_FLIGHT));
    }
}
