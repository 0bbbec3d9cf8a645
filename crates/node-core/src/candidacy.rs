//! When a node stands for controller in a new session.
//!
//! After an outage of the store the others register again too. A controller that was elected before
//! they have would take them for dead.

use std::time::Duration;

use controller_proto::SessionInfo;
use replica_fsm::Moment;

/// A peer that still cannot reach the store may be cut off from it for good.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const RECHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidacy {
    due: Moment,
    latest: Moment,
}

impl Candidacy {
    pub(crate) fn at_once(now: Moment) -> Self {
        Self { due: now, latest: now }
    }

    pub(crate) fn after_outage(now: Moment) -> Self {
        Self { due: now + SessionInfo::TIME_TO_RETURN, latest: now + LONGEST_WAIT }
    }

    pub(crate) fn deadline(self) -> Moment {
        self.due
    }

    /// Says whether it is time to stand.
    pub(crate) fn advance(&mut self, now: Moment, awaits_peer: bool) -> bool {
        if self.due <= now && awaits_peer {
            self.due = self.latest.min(now + RECHECK_INTERVAL);
        }
        self.due <= now
    }
}
