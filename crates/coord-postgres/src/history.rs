//! Noticing that the store has lost a write which this process saw.
//!
//! After each restart or promotion the revision leaps, so one that was lost lies in a leap.

use std::ops::Range;

use coord_api::Revision;

#[derive(Debug, Default)]
pub(crate) struct History {
    latest: Option<Revision>,
    leaps: Vec<Range<Revision>>,
    last_rollback: Option<Revision>,
}

impl History {
    /// The highest revision that any session has seen.
    pub(crate) fn latest(&self) -> Option<Revision> {
        self.latest
    }

    /// The first revision after the latest loss.
    pub(crate) fn last_rollback(&self) -> Option<Revision> {
        self.last_rollback
    }

    /// Takes a revision from any answer, which may be a late one from a server that has since died.
    pub(crate) fn observe(&mut self, revision: Revision) {
        let leap = self.leaps.iter().find(|leap| leap.contains(&revision));
        self.last_rollback = self.last_rollback.max(leap.map(|leap| leap.end));
        self.latest = self.latest.max(Some(revision));
    }

    /// Takes what a new connection found. `before` was the [`latest`](Self::latest) when it asked.
    pub(crate) fn attach(
        &mut self,
        before: Option<Revision>,
        revision: Revision,
        leaps: Vec<Range<Revision>>,
    ) {
        self.leaps = leaps;
        if before > Some(revision) {
            // It went back with no leap past what was lost, as when a virtual machine is put back.
            self.last_rollback = Some(Revision(revision.0.saturating_add(1)));
            self.latest = None;
        }
        for seen in self.latest.into_iter().chain([revision]) {
            self.observe(seen);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last rollback once a history that saw `seen` has found `revision`, and a leap from 10 to 20.
    fn rollback(seen: i64, revision: i64) -> Option<i64> {
        let mut history = History::default();
        history.observe(Revision(seen));
        history.attach(history.latest(), Revision(revision), vec![Revision(11)..Revision(20)]);
        assert_eq!(history.latest(), Some(Revision(revision)));
        history.last_rollback().map(|it| it.0)
    }

    #[test]
    fn only_a_revision_that_the_store_lacks_shows_a_rollback() {
        assert_eq!([3, 10, 20, 25].map(|seen| rollback(seen, 25)), [None; 4]);
        assert_eq!([11, 19, 26].map(|seen| rollback(seen, 25)), [Some(20), Some(20), Some(26)]);
    }

    #[test]
    fn a_late_answer_from_the_old_server_shows_it_too() {
        let mut history = History::default();
        history.observe(Revision(10));
        history.attach(history.latest(), Revision(20), vec![Revision(11)..Revision(20)]);
        assert_eq!(history.last_rollback(), None);
        history.observe(Revision(11));
        assert_eq!(history.last_rollback(), Some(Revision(20)));
    }

    #[test]
    fn a_write_that_overtakes_the_new_connection_shows_none() {
        let mut history = History::default();
        history.observe(Revision(10));
        let before = history.latest();
        history.observe(Revision(12));
        history.attach(before, Revision(11), Vec::new());
        assert_eq!((history.latest(), history.last_rollback()), (Some(Revision(12)), None));
    }
}
