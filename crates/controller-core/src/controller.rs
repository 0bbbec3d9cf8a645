//! The controller as a whole: the election, and the term that it leads to.

use controller_proto::inspect::{AutopilotStatus, Concerns, Explanation, Failure};
use controller_proto::{
    ClusterStats, Event, Input, Output, RequestError, Resignation, SessionInfo, StoreAnswer, Ticket,
};
use coord_api::Version;
use replica_fsm::{BrokerId, ControllerEpoch, Moment, TopicPartition};

use crate::deferred_reads::DeferredReads;
use crate::duties::autopilot::planning::Planning;
use crate::election::candidate::{Candidate, ElectionResult};
use crate::election::fence::ControllerFence;
use crate::election::monitor::ControllerMonitor;
use crate::election::standby::{SlotHolders, StandbySlot};
use crate::env::Env;
use crate::explain::explain;
use crate::journal::Journal;
use crate::outbox::Outbox;
use crate::settings::Settings;
use crate::snapshot::Snapshot;
use crate::term::Term;
use crate::term::what_if::WhatIf;

/// One node's controller: it stands for election, and while it holds a term it runs the cluster.
#[derive(Clone, Debug)]
pub struct Controller {
    id: BrokerId,
    settings: Settings,
    random: fastrand::Rng,
    /// Counts sessions and terms, to tag their tickets.
    owners: u64,
    session_began: Moment,
    highest_epoch_seen: ControllerEpoch,
    /// The last other node that `/controller` was seen to name, since this one's own last term.
    predecessor: Option<BrokerId>,
    /// A claim that the driver has made in the session to come.
    claim: Option<ControllerFence>,
    candidate: Option<Candidate>,
    monitor: Option<ControllerMonitor>,
    slot: Option<StandbySlot>,
    /// A standby has one that has yet to be elected.
    term: Option<Term>,
    deferred: Option<DeferredReads>,
}

impl Controller {
    /// A controller for node `id`. `seed` decides topic ids and placement, so make it random.
    pub fn new(id: BrokerId, settings: Settings, seed: u64) -> Self {
        Self {
            id,
            settings,
            random: fastrand::Rng::with_seed(seed),
            owners: 0,
            session_began: Moment::START,
            highest_epoch_seen: ControllerEpoch(0),
            predecessor: None,
            claim: None,
            candidate: None,
            monitor: None,
            slot: None,
            term: None,
            deferred: None,
        }
    }

    /// For a driver that has itself claimed `/controller` in the first session, storing `epoch` as
    /// version `fence` of `/controller_epoch` and creating the term's znode. The term begins once a
    /// read confirms that.
    #[must_use]
    pub fn having_claimed(self, epoch: ControllerEpoch, fence: Version) -> Self {
        Self { claim: Some(ControllerFence { epoch, version: fence }), ..self }
    }

    /// Until its first step, all that it takes to make the same again.
    #[cfg(feature = "runtime")]
    pub(crate) fn origin(&self) -> (&Settings, u64, Option<ControllerFence>) {
        (&self.settings, self.random.get_seed(), self.claim)
    }

    /// The node that `/controller` was last seen to name.
    pub fn active_controller(&self) -> Option<BrokerId> {
        self.candidate.as_ref()?.active()
    }

    /// This node's epoch, while it believes that it is the controller.
    pub fn epoch(&self) -> Option<ControllerEpoch> {
        self.term.as_ref()?.epoch()
    }

    /// The cluster in numbers. They are kept up to date, so this costs next to nothing.
    pub fn stats(&self) -> ClusterStats {
        self.term.as_ref().map(Term::stats).unwrap_or_default()
    }

    /// Why a partition is as it is. `journal` must have seen all of this controller's events.
    pub fn explain(
        &self,
        now: Moment,
        journal: &Journal,
        partition: &TopicPartition,
    ) -> Result<Explanation, RequestError> {
        explain(self.term()?, now, journal, partition)
    }

    /// A copy on which to find out what `failure` would do.
    pub fn what_if(&self, now: Moment, failure: &Failure) -> Result<WhatIf, RequestError> {
        WhatIf::new(self.term()?, now, failure)
    }

    /// What is wrong that no node's metadata shows. A driver adds what only the store can say:
    /// whether it [takes writes](controller_proto::inspect::StoreWrites::trial), and the
    /// [strays](controller_proto::inspect::Strays::read).
    pub fn concerns(&self) -> Result<Concerns, RequestError> {
        self.term()?.concerns()
    }

    /// What repair and balancing are doing, and who is in maintenance.
    pub fn autopilot(&self, now: Moment) -> Result<AutopilotStatus, RequestError> {
        self.term()?.autopilot(now)
    }

    /// The planning that the controller waits for, unless it has the ticket of one that was `taken`
    /// already. Ask after each step, [run](Planning::run) it on any thread, and give the result as
    /// [`Input::Planned`]. A driver that never does gets no repair and no balancing.
    pub fn planning(&self, taken: Option<Ticket>) -> Option<Planning> {
        self.term.as_ref()?.planning(taken)
    }

    /// A copy on which to [find out](Planning::preview) what repair and balancing would move.
    pub fn preview(&self) -> Result<Planning, RequestError> {
        self.term()?.preview()
    }

    /// The whole cluster as it is now.
    pub fn snapshot(&self) -> Result<Snapshot, RequestError> {
        self.term()?.snapshot()
    }

    fn term(&self) -> Result<&Term, RequestError> {
        self.term.as_ref().ok_or(RequestError::NotController)
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn id(&self) -> BrokerId {
        self.id
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn is_store_half_full(&self) -> bool {
        self.term.as_ref().is_some_and(Term::is_store_half_full)
    }

    /// When an [`Input::Tick`] is next due. It may be now: long work is done in slices.
    pub fn deadline(&self) -> Option<Moment> {
        let deadlines = [
            self.candidate.as_ref().and_then(Candidate::deadline),
            self.monitor.as_ref().and_then(ControllerMonitor::deadline),
            self.slot.as_ref().and_then(StandbySlot::deadline),
            self.term.as_ref().and_then(Term::deadline),
            self.deferred.as_ref().map(DeferredReads::deadline),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Takes in one input, and says what to do, in order. `now` must never fall.
    pub fn step(&mut self, now: Moment, input: Input) -> Vec<Output> {
        let mut outputs = Vec::new();
        if let Some(term) = &mut self.term {
            term.set_time(now);
        }
        match input {
            Input::SessionBegan(session) => self.begin_session(now, session, &mut outputs),
            Input::SessionEnded => {
                self.deferred = None;
                self.end_session(&mut outputs);
            }
            Input::Store { ticket, answer } => {
                self.handle_store_answer(now, ticket, answer, &mut outputs);
            }
            Input::Answered { ticket, answer } => {
                if let Some(term) = &mut self.term {
                    term.handle_broker_answer(ticket, answer);
                }
            }
            Input::Vanished(ticket) => {
                if let Some(monitor) = &mut self.monitor {
                    monitor.handle_vanished(now, ticket);
                }
                if let Some(term) = &mut self.term {
                    term.handle_vanished(ticket);
                }
            }
            Input::Call { id, requests } => {
                if let Some(term) = self.term.as_mut().filter(|term| term.epoch().is_some()) {
                    term.handle_call(id, requests);
                } else {
                    let outcomes = vec![Err(RequestError::NotController); requests.len()];
                    outputs.push(Output::Reply { id, outcomes });
                }
            }
            Input::AllowUnclean(allowed) => {
                self.settings.unclean_election = Some(allowed);
                if let Some(term) = &mut self.term {
                    term.allow_unclean(allowed);
                }
            }
            Input::DefaultMinIsr(least) => {
                self.settings.min_isr = Some(least);
                if let Some(term) = &mut self.term {
                    term.set_default_min_isr(least);
                }
            }
            Input::StoreSpace(space) => {
                if let Some(term) = &mut self.term {
                    term.handle_space(space);
                }
            }
            Input::Planned(plan) => {
                if let Some(term) = &mut self.term {
                    term.handle_planned(*plan);
                }
            }
            // Without hang detection no node keeps its roles, so there is none to wait for.
            Input::LeaseLow(left) if self.settings.detect_hangs => {
                self.deferred
                    .get_or_insert_with(|| DeferredReads::new(now, left))
                    .handle_lease_low();
            }
            Input::LeaseRenewed => {
                if let Some(deferred) = &mut self.deferred {
                    deferred.handle_lease_renewed(now);
                }
            }
            Input::LeaseLow(_) | Input::Tick => {}
        }
        self.advance(now, &mut outputs);
        self.defer_or_release_reads(now, &mut outputs);
        outputs
    }

    fn defer_or_release_reads(&mut self, now: Moment, outputs: &mut Vec<Output>) {
        if let Some(deferred) = self.deferred.take_if(|deferred| deferred.deadline() <= now) {
            outputs.extend(deferred.into_reads());
        } else if let Some(deferred) = &mut self.deferred {
            deferred.hold_reads(outputs);
        }
    }

    fn advance(&mut self, now: Moment, outputs: &mut Vec<Output>) {
        if let Some(why) = self.term.as_mut().and_then(|term| term.advance(outputs).err()) {
            self.end_term(why, outputs);
            if let Some(candidate) = &mut self.candidate {
                candidate.step_down();
            }
        }
        let Some(candidate) = &mut self.candidate else { return };
        candidate.yields =
            self.slot.as_ref().is_some_and(|it| it.holders == SlotHolders::OnlyOthers);
        candidate.advance(now);
        candidate.out.drain_into(outputs);
        self.predecessor = candidate.active().filter(|&id| id != self.id).or(self.predecessor);
        let (session, incumbent) = (candidate.session, candidate.incumbent);

        let Settings { detect_crashes, detect_hangs, .. } = self.settings;
        let incumbent = incumbent.filter(|_| detect_crashes || detect_hangs);
        if self.monitor.as_ref().map(|monitor| monitor.incumbent) != incumbent {
            let next = incumbent.map(|incumbent| {
                let out = self.new_outbox();
                ControllerMonitor::new(now, self.id, incumbent, &self.settings, session, out)
            });
            if let Some(last) = std::mem::replace(&mut self.monitor, next) {
                last.end(outputs);
            }
        }
        if let Some(monitor) = &mut self.monitor {
            monitor.advance(now);
            monitor.out.drain_into(outputs);
        }
        self.advance_standby(now, session, outputs);
    }

    fn advance_standby(&mut self, now: Moment, session: SessionInfo, outputs: &mut Vec<Output>) {
        let is_controller = self.epoch().is_some();
        let Some(slot) = &mut self.slot else { return };
        slot.advance(now, is_controller);
        slot.out.drain_into(outputs);
        let is_held = slot.holders == SlotHolders::ThisNode;
        if is_held && self.term.is_none() {
            self.term = Some(self.new_term(now, session, None, outputs));
        } else if !(is_held || is_controller) {
            self.end_term(Resignation::Unseated, outputs);
        }
    }

    fn handle_store_answer(
        &mut self,
        now: Moment,
        ticket: Ticket,
        answer: StoreAnswer,
        outputs: &mut Vec<Output>,
    ) {
        if let Some(candidate) = self.candidate.as_mut().filter(|it| it.out.owns(ticket)) {
            let session = candidate.session;
            match candidate.handle_store_answer(now, ticket, answer) {
                Some(ElectionResult::Won(fence)) => {
                    outputs.push(Output::Event(Event::Elected(fence.epoch)));
                    let mut term = match self.term.take() {
                        Some(mut standby) => {
                            standby.take_over(fence);
                            standby
                        }
                        None => self.new_term(now, session, Some(fence), outputs),
                    };
                    term.set_predecessor(self.predecessor.take());
                    self.term = Some(term);
                }
                Some(ElectionResult::Deposed) => self.end_term(Resignation::Unseated, outputs),
                None => {}
            }
        } else if let Some(monitor) = self.monitor.as_mut().filter(|it| it.out.owns(ticket)) {
            monitor.handle_store_answer(now, ticket, answer);
        } else if let Some(slot) = self.slot.as_mut().filter(|it| it.out.owns(ticket)) {
            slot.handle_store_answer(now, ticket, answer);
        } else if let Some(term) = &mut self.term {
            term.handle_store_answer(ticket, answer);
        }
    }

    fn begin_session(&mut self, now: Moment, session: SessionInfo, outputs: &mut Vec<Output>) {
        self.end_session(outputs);
        self.session_began = now;
        let Settings { candidate: stands, standbys, .. } = self.settings;
        let (highest, out) = (self.highest_epoch_seen, self.new_outbox());
        let mut candidate = Candidate::new(now, self.id, stands, session, highest, out);
        if let Some(claim) = self.claim.take() {
            candidate.assume_claim(claim);
        }
        self.candidate = Some(candidate);
        if stands && standbys > 0 {
            self.slot = Some(StandbySlot::new(self.id, session, standbys, self.new_outbox()));
        }
    }

    fn end_session(&mut self, outputs: &mut Vec<Output>) {
        self.end_term(Resignation::SessionEnded, outputs);
        (self.monitor, self.slot) = (None, None);
        if let Some(candidate) = self.candidate.take() {
            self.highest_epoch_seen = candidate.highest_seen;
            if candidate.active().is_some() {
                outputs.push(Output::Event(Event::ActiveController(None)));
            }
        }
    }

    fn new_term(
        &mut self,
        now: Moment,
        session: SessionInfo,
        fence: Option<ControllerFence>,
        outputs: &mut Vec<Output>,
    ) -> Term {
        let (random, out) = (self.random.fork(), self.new_outbox());
        let env = Env::new(self.id, now, session, self.session_began, self.settings.clone());
        let mut term = Term::begin(env, fence, random, out);
        term.drain_into(outputs);
        term
    }

    fn end_term(&mut self, why: Resignation, outputs: &mut Vec<Output>) {
        if let Some(term) = self.term.take() {
            let was_elected = term.epoch().is_some();
            term.end(outputs);
            if was_elected {
                outputs.push(Output::Event(Event::Resigned(why)));
            }
        }
    }

    fn new_outbox(&mut self) -> Outbox {
        self.owners += 1;
        Outbox::new(self.owners)
    }
}
