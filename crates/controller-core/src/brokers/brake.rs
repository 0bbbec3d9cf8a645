//! The brake. When most brokers vanish together, the likelier cause is the network or the store,
//! and they will be back with their records. Acting on what is left would only do harm.

use std::collections::BTreeMap;
use std::time::Duration;

use controller_proto::Event;
use replica_fsm::{BrokerId, Brokers, Moment};

use super::holds::{HoldCause, Holds};
use super::sessions::Sessions;
use crate::env::Env;

const FEWEST_VANISHED: usize = 3;

#[derive(Clone, Debug, Default)]
pub(super) struct Brake {
    /// When each broker last went without a controlled shutdown, whether or not it is back.
    vanished: BTreeMap<BrokerId, Moment>,
    is_check_due: bool,
}

impl Brake {
    pub(super) fn count_departure(&mut self, broker: BrokerId, now: Moment) {
        self.vanished.insert(broker, now);
        self.is_check_due = true;
    }

    /// A silent broker goes when its session ends, so one that was noticed early counts from then too.
    pub(super) fn session_ended(&mut self, broker: BrokerId, now: Moment) {
        self.vanished.entry(broker).and_modify(|at| *at = now);
    }

    /// Puts the brake on, or prolongs it, if most brokers have vanished within one session timeout.
    pub(super) fn check(
        &mut self,
        env: &Env,
        brokers: &Brokers,
        sessions: &Sessions,
        holds: &mut Holds,
    ) -> Option<Event> {
        if !env.is_loaded || !std::mem::take(&mut self.is_check_due) {
            return None;
        }
        let (now, timeout) = (env.now, env.session.timeout);
        self.vanished.retain(|&id, at| now.since(*at) <= timeout || sessions.lingers(id));
        let vanished = self.vanished.len();
        let stayed = brokers.keys().filter(|id| !self.vanished.contains_key(id)).count();
        let span = env.settings.brake_hold.unwrap_or(timeout);
        if vanished < FEWEST_VANISHED || vanished <= stayed || span.is_zero() {
            return None;
        }
        // Noticing a crash early must not bring an unclean election forward.
        let is_early = self.vanished.keys().any(|&id| sessions.is_only_suspected(id, brokers));
        let start = now + if is_early { timeout } else { Duration::ZERO };
        let hold = holds.extend(HoldCause::Brake, start + span).since(now);
        Some(Event::Braked { vanished, brokers: vanished + stayed, hold })
    }
}
