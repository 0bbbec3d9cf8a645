use coord_api::Version;
use replica_fsm::{BrokerId, ControllerEpoch, Moment};

use crate::candidate::{Candidate, Mandate, Verdict};
use crate::outbox::Outbox;
use crate::term::Term;
use crate::{Event, Input, Output, RequestError, Resignation, Settings, StoreAnswer, Ticket};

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
            term: None,
        }
    }

    /// For a driver that has itself claimed `/controller` in the first session, storing `epoch` as
    /// version `fence` of `/controller_epoch`. The term begins once a read bears that out.
    #[must_use]
    pub fn having_claimed(self, epoch: ControllerEpoch, fence: Version) -> Self {
        Self { claim: Some(Mandate { epoch, fence }), ..self }
    }

    /// The node that `/controller` was last seen to name.
    pub fn active_controller(&self) -> Option<BrokerId> {
        self.candidate.as_ref()?.active()
    }

    /// This node's epoch, while it believes that it is the controller.
    pub fn epoch(&self) -> Option<ControllerEpoch> {
        self.term.as_ref().map(Term::epoch)
    }

    /// When an [`Input::Tick`] is next due. It may be now: long work is done in slices.
    pub fn deadline(&self) -> Option<Moment> {
        let candidate = self.candidate.as_ref().and_then(Candidate::deadline);
        candidate.into_iter().chain(self.term.as_ref().and_then(Term::deadline)).min()
    }

    /// Takes in one input, and says what to do, in order. `now` must never fall.
    pub fn step(&mut self, now: Moment, input: Input) -> Vec<Output> {
        let mut outputs = Vec::new();
        if let Some(term) = &mut self.term {
            term.set_time(now);
        }
        match input {
            Input::SessionBegan(session) => {
                self.end_session(&mut outputs);
                let (stands, out) = (self.settings.candidate, self.new_outbox());
                let highest = self.highest_epoch_seen;
                let mut candidate = Candidate::new(now, self.id, stands, session, highest, out);
                self.claim.take().into_iter().for_each(|claim| candidate.has_claimed(claim));
                self.candidate = Some(candidate);
            }
            Input::SessionEnded => self.end_session(&mut outputs),
            Input::Store { ticket, answer } => {
                self.store_answered(now, ticket, answer, &mut outputs);
            }
            Input::Answered { ticket, answer } => {
                if let Some(term) = &mut self.term {
                    term.broker_answered(ticket, answer);
                }
            }
            Input::Call { id, requests } => {
                if let Some(term) = &mut self.term {
                    term.called(id, requests);
                } else {
                    let outcomes = vec![Err(RequestError::NotController); requests.len()];
                    outputs.push(Output::Reply { id, outcomes });
                }
            }
            Input::AllowUnclean(allowed) => {
                self.settings.unclean_election = allowed;
                self.term.iter_mut().for_each(|term| term.allow_unclean(allowed));
            }
            Input::Tick => {}
        }
        if let Some(why) = self.term.as_mut().and_then(|term| term.advance(&mut outputs).err()) {
            self.resign(why, &mut outputs);
            self.candidate.iter_mut().for_each(Candidate::step_down);
        }
        if let Some(candidate) = &mut self.candidate {
            candidate.advance(now);
            candidate.out.drain_into(&mut outputs);
        }
        outputs
    }

    fn store_answered(
        &mut self,
        now: Moment,
        ticket: Ticket,
        answer: StoreAnswer,
        outputs: &mut Vec<Output>,
    ) {
        let Some(candidate) = self.candidate.as_mut().filter(|it| it.owns(ticket)) else {
            if let Some(term) = &mut self.term {
                term.store_answered(ticket, answer);
            }
            return;
        };
        let session = candidate.session;
        match candidate.answered(now, ticket, answer) {
            Some(Verdict::Won(mandate)) => {
                outputs.push(Output::Event(Event::Elected(mandate.epoch)));
                let (settings, random) = (self.settings.clone(), self.random.fork());
                let out = self.new_outbox();
                self.term =
                    Some(Term::begin(now, self.id, mandate, session, settings, random, out));
            }
            Some(Verdict::Unseated) => self.resign(Resignation::Unseated, outputs),
            None => {}
        }
    }

    fn end_session(&mut self, outputs: &mut Vec<Output>) {
        self.resign(Resignation::SessionEnded, outputs);
        if let Some(candidate) = self.candidate.take() {
            self.highest_epoch_seen = candidate.highest_seen;
            if candidate.active().is_some() {
                outputs.push(Output::Event(Event::ActiveController(None)));
            }
        }
    }

    fn resign(&mut self, why: Resignation, outputs: &mut Vec<Output>) {
        if let Some(term) = self.term.take() {
            term.end(outputs);
            outputs.push(Output::Event(Event::Resigned(why)));
        }
    }

    fn new_outbox(&mut self) -> Outbox {
        self.owners += 1;
        Outbox::new(self.owners)
    }
}
