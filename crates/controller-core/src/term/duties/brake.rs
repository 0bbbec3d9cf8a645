//! The brake. When most brokers vanish together, the likelier cause is the network or the store,
//! and they will be back with their records. Acting on what is left would only do harm.

use std::collections::BTreeMap;
use std::time::Duration;

use replica_fsm::{BrokerId, Moment};

use crate::Event;
use crate::term::Term;
use crate::term::hold::HoldCause;

const FEWEST_VANISHED: usize = 3;

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Brake {
    /// When each broker last went without a controlled shutdown, whether or not it is back.
    vanished: BTreeMap<BrokerId, Moment>,
    has_news: bool,
}

impl Brake {
    pub(super) fn vanished(&mut self, broker: BrokerId, now: Moment) {
        self.vanished.insert(broker, now);
        self.has_news = true;
    }

    /// A silent broker goes when its session ends, so one that was noticed early counts from then too.
    pub(super) fn session_ended(&mut self, broker: BrokerId, now: Moment) {
        self.vanished.entry(broker).and_modify(|at| *at = now);
    }
}

impl Term {
    /// Runs after a whole read, so that brokers which went together are counted together, and
    /// before anything is planned from it.
    pub(in crate::term) fn check_brake(&mut self) {
        if !self.is_loaded() || !std::mem::take(&mut self.duties.brake.has_news) {
            return;
        }
        let timeout = self.session.timeout;
        let crashes = &self.duties.crashes;
        let counts = |&id: &_, at: &mut _| self.now.since(*at) <= timeout || crashes.lingers(id);
        self.duties.brake.vanished.retain(counts);
        let gone = &self.duties.brake.vanished;
        let stayed = self.context.brokers.keys().filter(|id| !gone.contains_key(id)).count();
        let span = self.settings.brake_hold.unwrap_or(timeout);
        if gone.len() < FEWEST_VANISHED || gone.len() <= stayed || span.is_zero() {
            return;
        }
        // Noticing a crash early must not bring an unclean election forward.
        let is_early = gone.keys().any(|&id| self.is_only_suspected(id));
        let start = self.now + if is_early { timeout } else { Duration::ZERO };
        let (vanished, brokers) = (gone.len(), gone.len() + stayed);
        let hold = self.duties.holds.extend(HoldCause::Brake, start + span).since(self.now);
        self.out.event(Event::Braked { vanished, brokers, hold });
    }
}
