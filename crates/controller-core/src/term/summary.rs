//! Sums up each burst of decisions, so that one large event makes one line.

use std::time::Duration;

use replica_fsm::Moment;

use super::Term;
use crate::{Decided, Event, Summary, Trigger};

/// Leaders answer a broker's return with ISR changes, which come in several requests.
const QUIET: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);

/// The summary that is being gathered.
#[derive(Clone, Debug)]
pub(super) struct Burst {
    summary: Summary,
    began: Moment,
    quiet_at: Moment,
}

impl Burst {
    fn new(now: Moment) -> Self {
        Self { summary: Summary::default(), began: now, quiet_at: now + QUIET }
    }

    pub(super) fn deadline(&self) -> Moment {
        self.quiet_at.min(self.began + LONGEST)
    }
}

impl Term {
    /// To be called before the work that it causes is put on the agenda.
    pub(super) fn triggered(&mut self, trigger: Trigger) {
        if !self.is_loaded() {
            return;
        }
        // What comes in the middle of another's work shares its summary.
        let is_fresh = !self.is_at_work();
        if is_fresh && self.burst.as_ref().is_some_and(|burst| burst.summary.tally.decisions() > 0)
        {
            self.close_summary();
        }
        let burst = self.burst.get_or_insert_with(|| Burst::new(self.now));
        if is_fresh || burst.summary.triggers.is_empty() {
            burst.began = self.now;
        }
        burst.quiet_at = self.now + QUIET;
        if !burst.summary.triggers.contains(&trigger) {
            burst.summary.triggers.push(trigger);
        }
    }

    pub(super) fn sum_up(&mut self, decided: &Decided) {
        let Burst { summary, began, quiet_at } =
            self.burst.get_or_insert_with(|| Burst::new(self.now));
        let replaced = summary.tally.elected + summary.tally.unclean;
        summary.tally.count(decided);
        (summary.took, *quiet_at) = (self.now.since(*began), self.now + QUIET);
        if summary.tally.elected + summary.tally.unclean > replaced && !summary.triggers.is_empty()
        {
            summary.elections_took = Some(summary.took);
        }
    }

    pub(super) fn fire_summary_timer(&mut self) {
        // The steps of a return are one event.
        let is_returning = |burst: &Burst| burst.summary.tally.returned > 0 && self.is_returning();
        let is_at_work = self.is_at_work() || self.burst.as_ref().is_some_and(is_returning);
        let Some(burst) = self.burst.as_mut().filter(|burst| burst.deadline() <= self.now) else {
            return;
        };
        if is_at_work && self.now < burst.began + LONGEST {
            burst.quiet_at = self.now + QUIET;
        } else {
            self.close_summary();
        }
    }

    pub(super) fn close_summary(&mut self) {
        if let Some(Burst { mut summary, .. }) = self.burst.take()
            && summary.tally.decisions() > 0
        {
            summary.offline = self.context.counts.offline;
            self.out.event(Event::Summary(summary));
        }
    }

    fn is_at_work(&self) -> bool {
        !self.agenda.is_empty() || self.rounds.is_writing()
    }
}
