//! A bounded memory of a controller's events. It stands beside the controller, so that nothing is
//! ever decided by it.

mod history;
mod ring;
mod timeline;

use replica_fsm::{BrokerId, ControllerEpoch, Moment};

pub(crate) use self::history::{History, Past, Since};
use self::timeline::Happenings;
use crate::Event;
use crate::inspect::{Cursor, Timeline};

/// A wall clock that is off by less is not followed, so that a time reads the same each time.
const TOLERATED_SKEW_MILLIS: u64 = 1000;

/// What one node has done as controller since its election, to [explain](crate::Controller::explain)
/// from. A driver shows it every [`Event`].
#[derive(Clone, Debug)]
pub struct Journal {
    id: BrokerId,
    /// The wall clock at [`Moment::START`].
    origin_ms: u64,
    term: Option<Pages>,
}

#[derive(Clone, Debug)]
struct Pages {
    epoch: ControllerEpoch,
    began: Millis,
    history: History,
    happenings: Happenings,
}

/// A [`Moment`] in half the room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Millis(u64);

impl From<Moment> for Millis {
    fn from(moment: Moment) -> Self {
        Self(moment.since(Moment::START).as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl Journal {
    /// The journal of node `id`.
    pub fn new(id: BrokerId) -> Self {
        Self { id, origin_ms: 0, term: None }
    }

    /// Takes in an event. `now` is that of the step which gave it.
    pub fn note(&mut self, now: Moment, event: &Event) {
        let now = Millis::from(now);
        match *event {
            Event::Elected(epoch) => {
                let (history, happenings) = (History::new(now), Happenings::new(self.id, epoch));
                self.term = Some(Pages { epoch, began: now, history, happenings });
            }
            Event::Resigned(_) => self.term = None,
            _ => {}
        }
        let Some(pages) = &mut self.term else { return };
        if let Event::Decided(decided) = event {
            pages.history.note(now, decided);
        }
        pages.happenings.note(now, event);
    }

    /// Tells it the time, as a driver does before each question.
    pub fn set_time(&mut self, now: Moment, unix_millis: u64) {
        let now = Millis::from(now);
        let origin_ms = unix_millis.saturating_sub(now.0);
        if origin_ms.abs_diff(self.origin_ms) > TOLERATED_SKEW_MILLIS {
            self.origin_ms = origin_ms;
        }
        self.term.iter_mut().for_each(|pages| pages.happenings.sum_up_floods(now));
    }

    /// What has happened `after` a cursor. `None` unless the node is the controller.
    pub fn timeline(&self, now: Moment, after: Option<Cursor>) -> Option<Timeline> {
        let Pages { epoch, began, happenings, .. } = self.term.as_ref()?;
        let (mut entries, has_gap) = happenings.after(after);
        for entry in &mut entries {
            entry.at_ms = self.unix_millis(Millis(entry.at_ms));
        }
        Some(Timeline {
            controller: self.id,
            controller_epoch: *epoch,
            now_ms: self.unix_millis(now),
            since_ms: self.unix_millis(*began),
            entries,
            has_gap,
            cursor: happenings.latest(),
        })
    }

    pub(crate) fn history(&self) -> Option<&History> {
        self.term.as_ref().map(|pages| &pages.history)
    }

    pub(crate) fn unix_millis(&self, at: impl Into<Millis>) -> u64 {
        self.origin_ms.saturating_add(at.into().0)
    }
}

#[cfg(test)]
mod tests;
