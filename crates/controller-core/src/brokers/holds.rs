//! What the controller puts off, why, and until when. Every timed hold is an entry of one table.

use std::collections::BTreeMap;

use derive_more::Display;
use replica_fsm::{BrokerId, Moment};

use crate::env::Env;

/// Why the controller puts off something that it would otherwise do by itself.
///
/// No hold delays a clean election, or what an operator asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hold {
    pub(crate) cause: HoldCause,
    /// `None` if it takes more than time to end.
    pub(crate) until: Option<Moment>,
}

/// What a [`Hold`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub(crate) enum HoldCause {
    /// The term began with assigned brokers absent. It holds unclean elections back.
    #[display("the controller is new, and found brokers absent")]
    NewTerm,
    /// Most brokers have vanished together. It holds unclean elections and automatic moves back.
    #[display("the brake is on, as most brokers vanished together")]
    Brake,
    /// This broker is only suspected of a crash. It holds its partitions' unclean elections back.
    #[display("broker {_0} seems to have crashed, but its session has yet to end")]
    Suspected(BrokerId),
    /// This broker has just come back without its records, and does not win by being first.
    #[display("broker {_0} has just come back without its records")]
    Emptied(BrokerId),
    /// This broker has every committed record, and has shut down in order, so it is meant to return.
    #[display("broker {_0} has shut down in order, with the records")]
    Left(BrokerId),
    /// This broker is alive, and its failed replica has every committed record.
    #[display("broker {_0} has the records, on a replica that has failed")]
    Failed(BrokerId),
    /// Only replicas that a move is adding are alive, and a move is no permission to lose records.
    #[display("only replicas that a move is still adding are alive")]
    Newcomers,
    /// After a restore, brokers may still come that hold replicas which the store has forgotten.
    #[display("the store was restored, and brokers are still coming back")]
    Reclaims,
    /// This broker keeps going away, and gets no leadership back until it has stayed.
    #[display("broker {_0} keeps going away, and has yet to stay up")]
    Flapping(BrokerId),
    /// This broker has permission to stop, and gets no leadership back meanwhile.
    #[display("broker {_0} is in maintenance")]
    Maintenance(BrokerId),
    /// Leadership returns in steps, and this partition's has yet to come.
    #[display("leadership returns in steps, and its turn is to come")]
    NextStep,
    /// Leadership starts to return only at a check for imbalance.
    #[display(
        "leadership returns once a check finds an imbalance over \
         leader.imbalance.per.broker.percentage"
    )]
    NextCheck,
}

/// When each hold that is in force ends.
#[derive(Clone, Debug, Default)]
pub(crate) struct Holds(BTreeMap<HoldCause, Moment>);

impl Holds {
    pub(crate) fn get(&self, cause: HoldCause) -> Option<Hold> {
        self.0.get(&cause).map(|&until| Hold { cause, until: Some(until) })
    }

    pub(crate) fn has(&self, cause: HoldCause) -> bool {
        self.0.contains_key(&cause)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn flapping_brokers(&self) -> usize {
        let flapping = |id| HoldCause::Flapping(BrokerId(id));
        self.0.range(flapping(i32::MIN)..=flapping(i32::MAX)).count()
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.0.values().copied().min()
    }

    /// Never shortens a hold. Says when it now ends.
    pub(super) fn extend(&mut self, cause: HoldCause, until: Moment) -> Moment {
        *self.0.entry(cause).and_modify(|known| *known = until.max(*known)).or_insert(until)
    }

    pub(super) fn hold_unclean_elections(&mut self, env: &Env, cause: HoldCause) {
        let span = env.settings.unclean_hold.unwrap_or(env.session.timeout);
        if !span.is_zero() {
            self.extend(cause, env.now + span);
        }
    }

    pub(super) fn lift(&mut self, cause: HoldCause) {
        self.0.remove(&cause);
    }

    pub(super) fn take_ended(&mut self, now: Moment) -> Vec<HoldCause> {
        self.0.extract_if(.., |_, until| *until <= now).map(|(cause, _)| cause).collect()
    }
}
