//! Brokers that keep going away. Leadership handed back to one would soon fail over again.

use std::collections::BTreeMap;

use replica_fsm::{BrokerId, Moment};

use crate::catalog::Catalog;

/// A restart, and another to correct it, are routine.
const DEPARTURES_WHEN_FLAPPING: u8 = 3;

#[derive(Clone, Debug, Default)]
pub(super) struct Flapping(BTreeMap<BrokerId, Streak>);

/// Departures of one broker, with no long stay between any two.
#[derive(Clone, Copy, Debug, Default)]
struct Streak {
    departures: u8,
    /// When the present stay, if there is one, becomes a long one.
    ends: Option<Moment>,
}

impl Flapping {
    pub(super) fn count_departure(&mut self, broker: BrokerId, now: Moment, catalog: &Catalog) {
        self.0.retain(|&id, streak| {
            streak.ends.is_none_or(|ends| ends > now) && catalog.hosted_by(id).next().is_some()
        });
        let streak = self.0.entry(broker).or_default();
        *streak = Streak { departures: streak.departures.saturating_add(1), ends: None };
    }

    /// The broker's streak ends if it stays up until `ends`.
    pub(super) fn count_return(&mut self, broker: BrokerId, ends: Moment) {
        if let Some(streak) = self.0.get_mut(&broker) {
            streak.ends = Some(ends);
        }
    }

    /// Until when the broker counts as flapping, if it does and is back.
    pub(super) fn ends(&self, broker: BrokerId) -> Option<Moment> {
        self.0.get(&broker).filter(|streak| streak.departures >= DEPARTURES_WHEN_FLAPPING)?.ends
    }
}
