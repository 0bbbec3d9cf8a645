//! Sums up each burst of decisions, so that one large event makes one line in the log.

use std::time::Duration;

use controller_proto::{Decided, Summary, Trigger};
use replica_fsm::Moment;

/// Leaders answer a broker's return with ISR changes, which come in several requests.
const QUIET: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub(crate) struct Summarizer(Option<Burst>);

/// The summary that is being gathered.
#[derive(Clone, Debug)]
struct Burst {
    summary: Summary,
    began: Moment,
    quiet_at: Moment,
}

impl Summarizer {
    /// What comes while the controller `is_busy` shares the summary of that work. Otherwise it ends
    /// the last summary, which is given.
    pub(crate) fn handle_trigger(
        &mut self,
        now: Moment,
        trigger: Trigger,
        is_busy: bool,
    ) -> Option<Summary> {
        let ended = self.0.take_if(|burst| !is_busy && burst.summary.tally.decisions() > 0);
        let burst = self.burst(now);
        if !is_busy || burst.summary.triggers.is_empty() {
            burst.began = now;
        }
        burst.quiet_at = now + QUIET;
        if !burst.summary.triggers.contains(&trigger) {
            burst.summary.triggers.push(trigger);
        }
        ended.map(|burst| burst.summary)
    }

    pub(crate) fn count(&mut self, now: Moment, decided: &Decided) {
        let Burst { summary, began, quiet_at } = self.burst(now);
        let replaced = summary.tally.elected + summary.tally.unclean;
        summary.tally.count(decided);
        (summary.took, *quiet_at) = (now.since(*began), now + QUIET);
        if summary.tally.elected + summary.tally.unclean > replaced && !summary.triggers.is_empty()
        {
            summary.elections_took = Some(summary.took);
        }
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.0.as_ref().map(|burst| burst.quiet_at.min(burst.began + LONGEST))
    }

    /// Gives the summary once things are quiet. While leadership `is_returning` in steps, those
    /// count as one burst.
    pub(crate) fn handle_timeout(
        &mut self,
        now: Moment,
        is_busy: bool,
        is_returning: bool,
    ) -> Option<Summary> {
        self.deadline().filter(|&due| due <= now)?;
        let burst = self.0.as_mut()?;
        let goes_on = is_busy || (is_returning && burst.summary.tally.returned > 0);
        if goes_on && now < burst.began + LONGEST {
            burst.quiet_at = now + QUIET;
            return None;
        }
        self.take()
    }

    pub(crate) fn take(&mut self) -> Option<Summary> {
        self.0.take().map(|burst| burst.summary).filter(|summary| summary.tally.decisions() > 0)
    }

    fn burst(&mut self, now: Moment) -> &mut Burst {
        self.0.get_or_insert_with(|| Burst {
            summary: Summary::default(),
            began: now,
            quiet_at: now + QUIET,
        })
    }
}
