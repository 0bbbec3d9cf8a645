//! Putting off reads after an outage of the store that this node's session has only just outlasted.
//!
//! The same outage may have ended other nodes' sessions. Those nodes have kept their roles, and register
//! again as soon as the store is back. A read before that would take them for dead.

use std::time::Duration;

use controller_proto::{Output, SessionInfo, StoreCall};
use replica_fsm::Moment;

#[derive(Clone, Debug)]
pub(crate) struct DeferredReads {
    settled_at: Moment,
    /// A session that lasts beyond this is only slow to be renewed, which must not stop reads for good.
    latest: Moment,
    /// Each owner of tickets has one read under way at a time, which bounds these.
    reads: Vec<Output>,
}

impl DeferredReads {
    pub(crate) fn new(now: Moment, lease_left: Duration) -> Self {
        let latest = now + lease_left + SessionInfo::TIME_TO_RETURN;
        Self { settled_at: latest, latest, reads: Vec::new() }
    }

    pub(crate) fn handle_lease_low(&mut self) {
        self.settled_at = self.latest;
    }

    pub(crate) fn handle_lease_renewed(&mut self, now: Moment) {
        self.settled_at = self.latest.min(now + SessionInfo::TIME_TO_RETURN);
    }

    pub(crate) fn deadline(&self) -> Moment {
        self.settled_at
    }

    pub(crate) fn hold_reads(&mut self, outputs: &mut Vec<Output>) {
        let is_read =
            |it: &mut Output| matches!(it, Output::Store { call: StoreCall::Read(_), .. });
        self.reads.extend(outputs.extract_if(.., is_read));
    }

    pub(crate) fn into_reads(self) -> Vec<Output> {
        self.reads
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_that_is_low_time_and_again_puts_no_read_off_for_longer() {
        let at = |seconds| Moment::START + Duration::from_secs(seconds);
        let mut deferred = DeferredReads::new(at(0), Duration::from_secs(7));
        deferred.handle_lease_renewed(at(3));
        assert_eq!(deferred.deadline(), at(4));
        for second in 3..8 {
            deferred.handle_lease_low();
            assert_eq!(deferred.deadline(), at(8));
            deferred.handle_lease_renewed(at(second + 1));
        }
        assert_eq!(deferred.deadline(), at(8));
    }
}
