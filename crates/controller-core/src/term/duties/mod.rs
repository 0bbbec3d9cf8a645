//! What a controller does, one module a duty.
//!
//! Each takes in its znodes (`absorb_…`), serves its requests, and adds to a round's plan
//! (`plan_…`). What a duty holds in [`Duties`] is a copy of the store or a to-do list that the
//! next controller's first read would rebuild.

mod answers;
mod balancing;
mod brake;
mod brokers;
mod config;
mod crashes;
mod creation;
mod deletion;
mod drains;
mod election_requests;
mod elections;
mod flapping;
mod growth;
mod holds;
mod inspect;
mod isr;
mod leaders;
mod move_requests;
mod notices;
mod reassignment;
mod rebalance;
mod reclaims;
mod replicas;
mod shutdown;
mod states;
mod topics;

use std::collections::{BTreeMap, BTreeSet};

use replica_fsm::{BrokerId, Moment, TopicName};
use znodes::Spelling;

pub(super) use self::elections::Elections;
pub use self::inspect::WhatIf;
pub(super) use self::states::StateWrite;
pub(super) use self::topics::{TopicDraft, TopicWrite};
use super::Term;
use super::shared::Shared;

#[derive(Clone, Debug, Default)]
pub(super) struct Duties {
    pub(super) crashes: crashes::Crashes,
    pub(super) leaving: BTreeMap<BrokerId, shutdown::Mark>,
    pub(super) configs: Shared<BTreeMap<TopicName, config::Config>>,
    pub(super) topics: topics::Topics,
    pub(super) deletion: deletion::Deletion,
    pub(super) elections: Elections,
    pub(super) move_requests: move_requests::MoveRequests,
    plans: balancing::Plans,
    pub(super) drained: BTreeSet<BrokerId>,
    election_requests: BTreeMap<Spelling, election_requests::ElectionRequest>,
    pub(super) notices: notices::Notices,
    pub(super) holds: holds::Holds,
    reasons: inspect::Reasons,
    brake: brake::Brake,
    flapping: flapping::Flapping,
    rebalance: rebalance::Rebalance,
    reclaims: reclaims::Reclaims,
}

impl Duties {
    pub(super) fn deadline(&self) -> Option<Moment> {
        let deadlines = [
            self.elections.deadline(),
            self.move_requests.deadline(),
            self.plans.deadline(),
            self.notices.deadline(),
            self.holds.deadline(),
            self.rebalance.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}

impl Term {
    pub(super) fn start_timers(&mut self) {
        self.hold_back_for_absent_brokers();
        self.schedule_first_rebalance();
    }

    /// A timer only leaves a note for the next round, as any other input does.
    pub(super) fn fire_timers(&mut self) {
        self.fire_election_timers();
        self.end_holds();
        self.duties.move_requests.fire_timer(self.now);
        self.duties.plans.fire_timer(self.now);
        self.duties.notices.fire_timer(self.now);
        self.rebalance_if_due();
    }
}
