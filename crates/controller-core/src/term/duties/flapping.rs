//! Brokers that keep going away. Leadership handed back to one would soon fail over again.

use std::collections::BTreeMap;

use replica_fsm::{BrokerId, Moment};

use crate::Event;
use crate::term::Term;
use crate::term::hold::HoldCause;

/// A restart, and another to correct it, are routine.
const DEPARTURES_OF_A_FLAPPER: u8 = 3;

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Flapping(BTreeMap<BrokerId, Streak>);

/// Departures of one broker, with no long stay between any two.
#[derive(Clone, Copy, Debug, Default)]
struct Streak {
    departures: u8,
    /// When the present stay, if there is one, becomes a long one.
    ends: Option<Moment>,
}

impl Term {
    pub(super) fn count_departure(&mut self, broker: BrokerId) {
        self.duties.holds.lift(HoldCause::Flapping(broker));
        let streaks = &mut self.duties.flapping.0;
        streaks.retain(|&id, streak| {
            streak.ends.is_none_or(|ends| ends > self.now)
                && self.context.hosted_by(id).next().is_some()
        });
        let streak = streaks.entry(broker).or_default();
        *streak = Streak { departures: streak.departures.saturating_add(1), ends: None };
    }

    pub(super) fn count_return(&mut self, broker: BrokerId) {
        if let Some(streak) = self.duties.flapping.0.get_mut(&broker) {
            streak.ends = Some(self.now + self.settings.flap_hold);
        }
    }

    pub(super) fn hold_back_flapping(&mut self, broker: BrokerId) {
        if let Some(&Streak { departures: DEPARTURES_OF_A_FLAPPER.., ends: Some(ends) }) =
            self.duties.flapping.0.get(&broker)
            && ends > self.now
        {
            self.duties.holds.extend(HoldCause::Flapping(broker), ends);
            self.out.event(Event::Flapping { broker, hold: ends.since(self.now) });
        }
    }
}
