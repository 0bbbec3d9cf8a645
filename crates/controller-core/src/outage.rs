//! Putting off reads after an outage of the store that this node's session has only just outlasted.
//!
//! The same outage may have ended other nodes' sessions. Those nodes have kept their roles, and register
//! again as soon as the store is back. A read before that would take them for dead.

use controller_proto::{Output, SessionInfo, StoreCall};
use replica_fsm::Moment;

#[derive(Clone, Debug, Default)]
pub(crate) struct Outage {
    /// `None` while it lasts.
    settled_at: Option<Moment>,
    /// Each owner of tickets has one read under way at a time, which bounds these.
    reads: Vec<Output>,
}

impl Outage {
    pub(crate) fn handle_lease_low(&mut self) {
        self.settled_at = None;
    }

    pub(crate) fn handle_lease_renewed(&mut self, now: Moment) {
        self.settled_at = Some(now + SessionInfo::TIME_TO_RETURN);
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.settled_at
    }

    pub(crate) fn is_settled(&self, now: Moment) -> bool {
        self.settled_at.is_some_and(|at| at <= now)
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
