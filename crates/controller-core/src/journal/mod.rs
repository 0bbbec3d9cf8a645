//! A bounded memory of a controller's events. It stands beside the controller, so that nothing is
//! ever decided by it.

pub(crate) mod clock;
pub(crate) mod history;
mod ring;
mod timeline;

use controller_proto::Event;
use controller_proto::inspect::{Cursor, Timeline};
use replica_fsm::{BrokerId, ControllerEpoch, Moment};

use self::clock::{Millis, WallClock};
use self::history::History;
use self::timeline::TimelineLog;

/// What one node has done as controller since its election, to [explain](crate::Controller::explain)
/// from. A driver shows it every [`Event`].
#[derive(Clone, Debug)]
pub struct Journal {
    id: BrokerId,
    clock: WallClock,
    term: Option<TermJournal>,
}

#[derive(Clone, Debug)]
struct TermJournal {
    epoch: ControllerEpoch,
    began: Millis,
    history: History,
    timeline: TimelineLog,
}

impl Journal {
    /// The journal of node `id`.
    pub fn new(id: BrokerId) -> Self {
        Self { id, clock: WallClock::default(), term: None }
    }

    /// Takes in an event. `now` is that of the step which gave it.
    pub fn note(&mut self, now: Moment, event: &Event) {
        let now = Millis::from(now);
        match *event {
            Event::Elected(epoch) => {
                let (history, timeline) = (History::new(now), TimelineLog::new(self.id, epoch));
                self.term = Some(TermJournal { epoch, began: now, history, timeline });
            }
            Event::Resigned(_) => self.term = None,
            _ => {}
        }
        let Some(term) = &mut self.term else { return };
        if let Event::Decided(decided) = event {
            term.history.note(now, decided);
        }
        term.timeline.note(now, event);
    }

    /// Tells it the time, as a driver does before each question.
    pub fn set_time(&mut self, now: Moment, unix_millis: u64) {
        self.clock.set(now, unix_millis);
        if let Some(term) = &mut self.term {
            term.timeline.sum_up_floods(now.into());
        }
    }

    /// What has happened `after` a cursor. `None` unless the node is the controller.
    pub fn timeline(&self, now: Moment, after: Option<Cursor>) -> Option<Timeline> {
        let TermJournal { epoch, began, timeline, .. } = self.term.as_ref()?;
        let (mut entries, has_gap) = timeline.after(after);
        for entry in &mut entries {
            entry.at_ms = self.clock.unix_millis(Millis(entry.at_ms));
        }
        Some(Timeline {
            controller: self.id,
            controller_epoch: *epoch,
            now_ms: self.clock.unix_millis(now),
            since_ms: self.clock.unix_millis(*began),
            entries,
            has_gap,
            cursor: timeline.latest(),
        })
    }

    pub(crate) fn clock(&self) -> WallClock {
        self.clock
    }

    pub(crate) fn history(&self) -> Option<&History> {
        self.term.as_ref().map(|term| &term.history)
    }
}

#[cfg(test)]
mod tests;
