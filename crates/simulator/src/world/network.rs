//! What becomes of a message on its way.

use std::collections::BTreeSet;
use std::time::Duration;

use replica_fsm::BrokerId;

use super::{Happening, World};

/// How long a driver waits for any answer.
pub(super) const TIMEOUT: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    Store,
    Host(BrokerId),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Network {
    /// Each is cut in one direction.
    pub(super) cuts: BTreeSet<(Party, Party)>,
    /// In thousandths, the share of messages that is lost, and again of those late or doubled.
    pub(super) trouble: u32,
    /// The most that a healthy message takes beyond its millisecond.
    pub(super) jitter: Duration,
}

impl World {
    /// How long one message takes, or `None` if it is lost.
    pub(super) fn travel(&mut self, from: Party, to: Party) -> Option<Duration> {
        let is_local = from == to;
        if self.network.cuts.contains(&(from, to)) || (!is_local && self.is_unlucky()) {
            return None;
        }
        let most = if self.is_unlucky() { 4 * TIMEOUT } else { self.network.jitter };
        Some(Duration::from_millis(1) + self.up_to(most))
    }

    /// Sends a request or its answer. If it is lost or late, the caller gets its `timeout`, and a
    /// late one still arrives.
    pub(super) fn transmit(
        &mut self,
        from: Party,
        to: Party,
        message: Happening,
        timeout: Option<Happening>,
    ) {
        let delay = self.travel(from, to);
        if let Some(timeout) = timeout.filter(|_| delay.is_none_or(|delay| delay > TIMEOUT)) {
            self.after(TIMEOUT, timeout);
        }
        if let Some(delay) = delay {
            // A store's client never sends a call twice. Between nodes, anything goes.
            if to != Party::Store && from != Party::Store && self.is_unlucky() {
                let later = delay + self.up_to(4 * TIMEOUT);
                self.after(later, message.clone());
            }
            self.after(delay, message);
        }
    }

    pub(super) fn up_to(&mut self, most: Duration) -> Duration {
        if most.is_zero() {
            return most;
        }
        Duration::from_micros(
            self.random.u64(..=u64::try_from(most.as_micros()).unwrap_or(u64::MAX)),
        )
    }

    fn is_unlucky(&mut self) -> bool {
        let unlucky = self.network.trouble > 0 && self.random.u32(..1000) < self.network.trouble;
        self.coverage.faults += u64::from(unlucky);
        unlucky
    }
}
