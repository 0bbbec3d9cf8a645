//! What a controller does, one module a duty.
//!
//! Each takes in its znodes (`absorb_…`), serves its requests, and adds to a round's plan
//! (`plan_…`). What a duty holds in [`Duties`] is a copy of the store or a to-do list that the
//! next controller's first read would rebuild.

mod brokers;
mod config;
mod crashes;
mod creation;
mod deletion;
mod election_requests;
mod elections;
mod growth;
mod isr;
mod leaders;
mod move_requests;
mod notices;
mod reassignment;
mod rebalance;
mod replicas;
mod shutdown;
mod states;
mod topics;

use std::collections::BTreeMap;

use replica_fsm::{BrokerId, Moment, TopicName};
use znodes::Spelling;

pub(super) use self::elections::Elections;
pub(super) use self::states::StateWrite;
pub(super) use self::topics::{TopicDraft, TopicWrite};
use super::Term;

#[derive(Clone, Debug, Default)]
pub(super) struct Duties {
    pub(super) crashes: crashes::Crashes,
    pub(super) leaving: BTreeMap<BrokerId, shutdown::Mark>,
    pub(super) configs: BTreeMap<TopicName, config::Config>,
    pub(super) topics: topics::Topics,
    pub(super) deletion: deletion::Deletion,
    pub(super) elections: Elections,
    pub(super) move_requests: move_requests::MoveRequests,
    election_requests: BTreeMap<Spelling, election_requests::ElectionRequest>,
    pub(super) notices: notices::Notices,
    next_rebalance: Option<Moment>,
}

impl Duties {
    pub(super) fn deadline(&self) -> Option<Moment> {
        let deadlines = [
            self.elections.deadline(),
            self.move_requests.deadline(),
            self.notices.deadline(),
            self.next_rebalance,
        ];
        deadlines.into_iter().flatten().min()
    }
}

impl Term {
    pub(super) fn start_timers(&mut self) {
        self.hold_back_unclean_elections();
        self.schedule_first_rebalance();
    }

    /// A timer only leaves a note for the next round, as any other input does.
    pub(super) fn fire_timers(&mut self) {
        self.fire_election_timers();
        self.duties.move_requests.fire_timer(self.now);
        self.duties.notices.fire_timer(self.now);
        self.rebalance_if_due();
    }
}
