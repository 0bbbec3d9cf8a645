use coord_api::Version;
use replica_fsm::{BrokerId, ControllerEpoch, Moment, TopicPartition};

use crate::candidate::{Candidate, Mandate, Verdict};
use crate::inspect::{Explanation, Failure};
use crate::lookout::Lookout;
use crate::outbox::Outbox;
use crate::slot::{Holders, Slot};
use crate::term::Term;
use crate::{
    ClusterStats, Event, Input, Journal, Output, RequestError, Resignation, SessionInfo, Settings,
    StoreAnswer, Ticket, WhatIf,
};

/// One node's controller: it stands for election, and while it holds a term it runs the cluster.
#[derive(Clone, Debug)]
pub struct Controller {
    id: BrokerId,
    settings: Settings,
    random: fastrand::Rng,
    /// Counts sessions and terms, to tag their tickets.
    owners: u64,
    highest_epoch_seen: ControllerEpoch,
    /// A claim that the driver has made in the session to come.
    claim: Option<Mandate>,
    candidate: Option<Candidate>,
    lookout: Option<Lookout>,
    slot: Option<Slot>,
    /// A standby has one that has yet to be elected.
    term: Option<Term>,
}

impl Controller {
    /// A controller for node `id`. `seed` decides topic ids and placement, so make it random.
    pub fn new(id: BrokerId, settings: Settings, seed: u64) -> Self {
        Self {
            id,
            settings,
            random: fastrand::Rng::with_seed(seed),
            owners: 0,
            highest_epoch_seen: ControllerEpoch(0),
            claim: None,
            candidate: None,
            lookout: None,
            slot: None,
            term: None,
        }
    }

    /// For a driver that has itself claimed `/controller` in the first session, storing `epoch` as
    /// version `fence` of `/controller_epoch` and creating the term's znode. The term begins once a read bears that out.
    #[must_use]
    pub fn having_claimed(self, epoch: ControllerEpoch, fence: Version) -> Self {
        Self { claim: Some(Mandate { epoch, fence }), ..self }
    }

    /// Until its first step, all that it takes to make the same again.
    pub(crate) fn origin(&self) -> (&Settings, u64, Option<Mandate>) {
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
        self.term.as_ref().ok_or(RequestError::NotController)?.explain(now, journal, partition)
    }

    /// A copy on which to find out what `failure` would do.
    pub fn what_if(&self, now: Moment, failure: &Failure) -> Result<WhatIf, RequestError> {
        self.term.as_ref().ok_or(RequestError::NotController)?.what_if(now, failure)
    }

    pub(crate) fn id(&self) -> BrokerId {
        self.id
    }

    /// When an [`Input::Tick`] is next due. It may be now: long work is done in slices.
    pub fn deadline(&self) -> Option<Moment> {
        let deadlines = [
            self.candidate.as_ref().and_then(Candidate::deadline),
            self.lookout.as_ref().and_then(Lookout::deadline),
            self.slot.as_ref().and_then(Slot::deadline),
            self.term.as_ref().and_then(Term::deadline),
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
            Input::SessionEnded => self.end_session(&mut outputs),
            Input::Store { ticket, answer } => {
                self.store_answered(now, ticket, answer, &mut outputs);
            }
            Input::Answered { ticket, answer } => {
                if let Some(term) = &mut self.term {
                    term.broker_answered(ticket, answer);
                }
            }
            Input::Vanished(ticket) => {
                self.lookout.iter_mut().for_each(|lookout| lookout.vanished(now, ticket));
                self.term.iter_mut().for_each(|term| term.vanished(ticket));
            }
            Input::Call { id, requests } => {
                if let Some(term) = self.term.as_mut().filter(|term| term.epoch().is_some()) {
                    term.called(id, requests);
                } else {
                    let outcomes = vec![Err(RequestError::NotController); requests.len()];
                    outputs.push(Output::Reply { id, outcomes });
                }
            }
            Input::AllowUnclean(allowed) => {
                self.settings.unclean_election = Some(allowed);
                self.term.iter_mut().for_each(|term| term.allow_unclean(allowed));
            }
            Input::Tick => {}
        }
        self.advance(now, &mut outputs);
        outputs
    }

    fn advance(&mut self, now: Moment, outputs: &mut Vec<Output>) {
        if let Some(why) = self.term.as_mut().and_then(|term| term.advance(outputs).err()) {
            self.end_term(why, outputs);
            self.candidate.iter_mut().for_each(Candidate::step_down);
        }
        let Some(candidate) = &mut self.candidate else { return };
        candidate.yields = self.slot.as_ref().is_some_and(|it| it.holders == Holders::OnlyOthers);
        candidate.advance(now);
        candidate.out.drain_into(outputs);
        let (session, incumbent) = (candidate.session, candidate.incumbent);

        let incumbent = incumbent.filter(|_| self.settings.detect_crashes);
        if self.lookout.as_ref().map(|lookout| lookout.incumbent) != incumbent {
            let next =
                incumbent.map(|it| Lookout::new(now, it, session.timeout, self.new_outbox()));
            if let Some(last) = std::mem::replace(&mut self.lookout, next) {
                last.end(outputs);
            }
        }
        if let Some(lookout) = &mut self.lookout {
            lookout.advance(now);
            lookout.out.drain_into(outputs);
        }
        self.advance_standby(now, session, outputs);
    }

    fn advance_standby(&mut self, now: Moment, session: SessionInfo, outputs: &mut Vec<Output>) {
        let is_controller = self.epoch().is_some();
        let Some(slot) = &mut self.slot else { return };
        slot.advance(now, is_controller);
        slot.out.drain_into(outputs);
        let is_held = slot.holders == Holders::ThisNode;
        if is_held && self.term.is_none() {
            self.term = Some(self.new_term(now, session, None, outputs));
        } else if !(is_held || is_controller) {
            self.end_term(Resignation::Unseated, outputs);
        }
    }

    fn store_answered(
        &mut self,
        now: Moment,
        ticket: Ticket,
        answer: StoreAnswer,
        outputs: &mut Vec<Output>,
    ) {
        if let Some(candidate) = self.candidate.as_mut().filter(|it| it.out.owns(ticket)) {
            let session = candidate.session;
            match candidate.answered(now, ticket, answer) {
                Some(Verdict::Won(mandate)) => {
                    outputs.push(Output::Event(Event::Elected(mandate.epoch)));
                    match &mut self.term {
                        Some(standby) => standby.take_over(mandate),
                        None => {
                            self.term = Some(self.new_term(now, session, Some(mandate), outputs));
                        }
                    }
                }
                Some(Verdict::Unseated) => self.end_term(Resignation::Unseated, outputs),
                None => {}
            }
        } else if let Some(lookout) = self.lookout.as_mut().filter(|it| it.out.owns(ticket)) {
            lookout.answered(now, ticket, answer);
        } else if let Some(slot) = self.slot.as_mut().filter(|it| it.out.owns(ticket)) {
            slot.answered(now, ticket, answer);
        } else if let Some(term) = &mut self.term {
            term.store_answered(ticket, answer);
        }
    }

    fn begin_session(&mut self, now: Moment, session: SessionInfo, outputs: &mut Vec<Output>) {
        self.end_session(outputs);
        let Settings { candidate: stands, standbys, .. } = self.settings;
        let (highest, out) = (self.highest_epoch_seen, self.new_outbox());
        let mut candidate = Candidate::new(now, self.id, stands, session, highest, out);
        self.claim.take().into_iter().for_each(|claim| candidate.has_claimed(claim));
        self.candidate = Some(candidate);
        if stands && standbys > 0 {
            self.slot = Some(Slot::new(self.id, session, standbys, self.new_outbox()));
        }
    }

    fn end_session(&mut self, outputs: &mut Vec<Output>) {
        self.end_term(Resignation::SessionEnded, outputs);
        (self.lookout, self.slot) = (None, None);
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
        mandate: Option<Mandate>,
        outputs: &mut Vec<Output>,
    ) -> Term {
        let (settings, random, out) =
            (self.settings.clone(), self.random.fork(), self.new_outbox());
        let mut term = Term::begin(now, self.id, mandate, session, settings, random, out);
        term.drain_into(outputs);
        term
    }

    fn end_term(&mut self, why: Resignation, outputs: &mut Vec<Output>) {
        if let Some(term) = self.term.take() {
            let was_elected = term.epoch().is_some();
            term.end(outputs);
            outputs.extend(was_elected.then_some(Output::Event(Event::Resigned(why))));
        }
    }

    fn new_outbox(&mut self) -> Outbox {
        self.owners += 1;
        Outbox::new(self.owners)
    }
}
