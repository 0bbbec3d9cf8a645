//! What this process has seen of the store, by which it notices that a write was lost.
//!
//! After each restart, promotion or restore the revision leaps, so one that was lost lies in a leap.

use std::ops::Range;
use std::time::SystemTime;

use coord_api::Revision;

use crate::primary::Timeline;

#[derive(Debug, Default)]
pub(crate) struct History {
    /// That of the primary which was last used.
    pub(crate) timeline: Option<Timeline>,
    /// When the server had started on which the schema was last found.
    pub(crate) had_schema: Option<SystemTime>,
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

    /// Takes what a new connection found.
    pub(crate) fn attach(&mut self, revision: Revision, leaps: Vec<Range<Revision>>) {
        self.leaps = leaps;
        for seen in self.latest.into_iter().chain([revision]) {
            self.observe(seen);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One that saw `seen`, and then found that the revision has leapt from 10 to 20.
    fn after_leap(seen: i64) -> History {
        let mut history = History::default();
        history.observe(Revision(seen));
        history.attach(Revision(25), vec![Revision(11)..Revision(20)]);
        history
    }

    #[test]
    fn only_a_revision_in_a_leap_shows_a_rollback() {
        assert_eq!([3, 10, 20, 25].map(|seen| after_leap(seen).last_rollback()), [None; 4]);
        assert_eq!([11, 19].map(|seen| after_leap(seen).last_rollback()), [Some(Revision(20)); 2]);
    }

    #[test]
    fn a_late_answer_from_the_old_server_shows_it_too() {
        let mut history = after_leap(10);
        history.observe(Revision(11));
        assert_eq!(history.last_rollback(), Some(Revision(20)));
    }
}
