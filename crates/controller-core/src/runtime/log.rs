//! The controller's log. What comes by the thousand is loud at first, and then at debug level.

use std::time::Duration;

use controller_proto::{AutopilotEvent, Decided, Event, Summary};
use replica_fsm::{Moment, Reason};

/// For each summary, which then gives their number.
const LOUD_UNCLEAN_ELECTIONS: usize = 10;
const LOUD_WARNINGS: usize = 100;
const WARNINGS_PERIOD: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Log {
    unclean_elections: usize,
    warnings: usize,
    period_ends: Moment,
}

impl Log {
    pub(super) fn write(&mut self, now: Moment, event: &Event) {
        match event {
            Event::Decided(Decided { reason: Reason::Unclean { .. }, .. })
                if self.unclean_elections < LOUD_UNCLEAN_ELECTIONS =>
            {
                self.unclean_elections += 1;
                tracing::warn!(target: "state_change", "{event}");
            }
            Event::Decided(_) => tracing::debug!(target: "state_change", "{event}"),
            Event::Summary(summary) => {
                self.unclean_elections = 0;
                write_summary(summary);
            }
            Event::Warning(text) => self.warn(now, text),
            Event::Braked { .. }
            | Event::Flapping { .. }
            | Event::Hung(..)
            | Event::Deposing(..)
            | Event::OutOfReach(_) => {
                tracing::warn!(target: "controller", "{event}");
            }
            Event::Autopilot(it) if matches!(**it, AutopilotEvent::Abandoned(..)) => {
                self.warn(now, &event.to_string());
            }
            Event::Autopilot(it) if it.is_warning() => {
                tracing::warn!(target: "controller", "{event}");
            }
            _ => tracing::info!(target: "controller", "{event}"),
        }
    }

    fn warn(&mut self, now: Moment, text: &str) {
        if self.period_ends <= now {
            (self.warnings, self.period_ends) = (0, now + WARNINGS_PERIOD);
        }
        self.warnings += 1;
        if self.warnings == LOUD_WARNINGS + 1 {
            let rest = self.period_ends.since(now);
            tracing::warn!(target: "controller", "more warnings follow, for {rest:.1?} at debug level");
        }
        if self.warnings <= LOUD_WARNINGS {
            tracing::warn!(target: "controller", "{text}");
        } else {
            tracing::debug!(target: "controller", "{text}");
        }
    }
}

/// The counts are fields, so that a log in JSON has them as numbers. Zeros are left out.
fn write_summary(summary: &Summary) {
    let any = |count: usize| (count > 0).then_some(count);
    // A level must be a constant.
    macro_rules! line {
        ($level:ident, $ending:literal) => {
            tracing::$level!(
                target: "controller",
                unclean = any(summary.tally.unclean),
                elected = any(summary.tally.elected),
                returned = any(summary.tally.returned),
                created = any(summary.tally.created),
                leaderless = any(summary.tally.leaderless),
                isr_changes = any(summary.tally.isr_changes),
                others = any(summary.tally.others),
                offline = any(summary.offline),
                millis = u64::try_from(summary.took.as_millis()).ok(),
                "{}{}", summary.headline(), $ending,
            )
        };
    }
    if summary.tally.unclean > 0 {
        line!(warn, ", with unclean elections: committed records may be lost");
    } else {
        line!(info, "");
    }
}
