//! Noticing nodes that hang, this one included.
//!
//! On each tick the node [probes] a few others and looks for [stalls] of its own. What
//! has gone on for too long raises an [alarm], and the [reporter] stores that as a suspicion. Whether
//! anything follows is for the controller and its candidates to say.
//!
//! Time is counted in ticks, and a tick that comes late counts for nothing. So a node that is itself
//! paused or starved accuses nobody.

mod alarm;
mod probes;
mod reach;
mod reporter;
mod stalls;

use std::collections::BTreeMap;
use std::time::Duration;

use controller_proto::{StoreAnswer, Symptom, Ticket};
use coord_api::SessionId;
use replica_fsm::Moment;
use znodes::Suspicion;

use self::probes::Prober;
pub use self::probes::{Probe, ProbeAnswer};
use self::reporter::Reporter;
use self::stalls::Stalls;
pub use self::stalls::{Work, WorkId};
use crate::Node;

const TICKS_PER_TIMEOUT: u32 = 5;
/// However long the timeout, as ticks also find stalls, and learn from peers in an outage.
const LONGEST_INTERVAL: Duration = Duration::from_millis(500);

/// How long a node may seem to hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HangTimeouts {
    /// `hang.detection.timeout.ms`
    pub silence: Duration,
    /// `hang.detection.stall.timeout.ms`
    pub stall: Duration,
}

impl Default for HangTimeouts {
    fn default() -> Self {
        Self { silence: Duration::from_millis(500), stall: Duration::from_secs(5) }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct HangDetector {
    /// `None` before the first session, and if hang detection is off.
    next_tick: Option<Moment>,
    pub(crate) prober: Prober,
    stalls: Stalls,
    /// One for each session.
    reporter: Option<Reporter>,
}

impl HangDetector {
    /// It may have been cut off itself, so it judges the others anew.
    pub(crate) fn handle_registered(&mut self) {
        self.prober.start_over();
        if let Some(reporter) = &mut self.reporter {
            reporter.set_wanted(BTreeMap::new());
        }
    }

    /// The gravest that the node finds in itself.
    fn own_symptom(&self) -> Option<Symptom> {
        if self.prober.is_cut_off() { Some(Symptom::CutOff) } else { self.stalls.symptom() }
    }
}

impl Node {
    /// Answers another node's probe.
    pub fn answer_probe(&mut self, probe: Probe) -> ProbeAnswer {
        let known = probe.sender.filter(|&sender| self.metadata.member(sender).is_some());
        if let Some(sender) = known {
            self.hangs.prober.handle_probe(sender.id);
        }
        let is_informed = self.registration().is_some() && self.metadata.is_complete;
        let sender_is_gone = is_informed && probe.sender.is_some() && known.is_none();
        let is_returning = self.outage.is_some();
        ProbeAnswer { node: self.acts_as(), process: self.process(), sender_is_gone, is_returning }
    }

    /// Takes the outcome of an [`Output::Probe`](crate::Output::Probe). `None` stands for any failure.
    pub fn probe_answered(&mut self, ticket: Ticket, answer: Option<ProbeAnswer>) {
        let is_own_answer = answer.is_some_and(|it| it.process == self.process());
        if self.hangs.prober.address_checked(ticket, is_own_answer) {
            self.read_again();
        }
        if self.hangs.prober.handle_answer(ticket, answer)
            && answer.is_some_and(|it| it.sender_is_gone)
        {
            self.handle_left_behind();
        }
    }

    /// Notes the start of some work. The node counts as stalled if that does not end in time.
    pub fn work_began(&mut self, work: Work) -> WorkId {
        self.hangs.stalls.begin(work)
    }

    /// Notes that the work has ended, however it went.
    pub fn work_ended(&mut self, id: WorkId) {
        self.hangs.stalls.end(id);
    }

    /// Notes what the controller's event thread is handling, by a number that is new for each input.
    /// Call it before each [`advance`](Self::advance) that a deadline brings.
    pub fn note_controller_step(&mut self, step: Option<u64>) {
        self.hangs.stalls.controller_step = step;
    }

    /// Whether it finds itself stalled, or others find that it hangs.
    pub(crate) fn seems_to_hang(&self) -> bool {
        self.hangs.own_symptom().is_some() || self.metadata.hangs(self.config.id)
    }

    pub(crate) fn start_reporting(&mut self, now: Moment, session: SessionId) {
        if self.config.hang_timeouts.is_some() {
            self.hangs.next_tick.get_or_insert(now);
            self.hangs.reporter = Some(Reporter::new(self.config.id, session));
        }
    }

    /// Gives the answer back, unless it was for the reporter.
    pub(crate) fn offer_to_reporter(
        &mut self,
        now: Moment,
        ticket: Ticket,
        answer: StoreAnswer,
    ) -> Option<StoreAnswer> {
        let may_write = self.registration().is_some();
        let Some(reporter) = self.hangs.reporter.as_mut().filter(|it| it.owns(ticket)) else {
            return Some(answer);
        };
        reporter.handle_answer(now, answer, may_write, &mut self.out);
        None
    }

    pub(crate) fn hangs_deadline(&self) -> Option<Moment> {
        let reporter = self.hangs.reporter.as_ref().filter(|_| self.registration().is_some());
        self.hangs.next_tick.into_iter().chain(reporter.and_then(Reporter::deadline)).min()
    }

    pub(crate) fn advance_hangs(&mut self, now: Moment) {
        if let Some(timeouts) = self.config.hang_timeouts
            && let Some(due) = self.hangs.next_tick.filter(|&due| due <= now)
        {
            let interval = LONGEST_INTERVAL.min(timeouts.silence / TICKS_PER_TIMEOUT);
            self.hangs.next_tick = Some(now + interval);
            let counted = if now.since(due) > interval { Duration::ZERO } else { interval };
            self.tick(counted, timeouts);
        }
        if self.registration().is_some()
            && let Some(reporter) = &mut self.hangs.reporter
        {
            reporter.advance(now, &mut self.out);
        }
    }

    fn tick(&mut self, counted: Duration, timeouts: HangTimeouts) {
        let (me, sender) = (self.config.id, self.acts_as());
        let was = self.hangs.own_symptom();
        let HangDetector { prober, stalls, .. } = &mut self.hangs;
        prober.tick(counted, timeouts.silence, me, &self.metadata, &mut self.out);
        prober.send(Probe { sender }, &self.config.registration.endpoint, &mut self.out);

        (stalls.untaken_change, stalls.stamp_write) =
            (self.replicas.untaken_change(), self.stamper.write_under_way());
        stalls.tick(counted, timeouts.stall, self.metadata.hangs(me));
        let symptom = self.hangs.own_symptom();
        if let Some(symptom) = symptom.filter(|&it| Some(it) != was) {
            self.out.warn(format!("this node {symptom}, and asks to be demoted until that ends"));
        }

        let HangDetector { prober, reporter, .. } = &mut self.hangs;
        let own = sender.zip(symptom).map(|(it, symptom)| {
            (me, Suspicion { broker_epoch: it.epoch, observer: me, symptom, is_alone: true })
        });
        // A node that no controller has reached since it registered may be the one that is cut off.
        let others = prober.suspicions(me).filter(|_| self.metadata.is_complete);
        if let Some(reporter) = reporter {
            reporter.set_wanted(others.chain(own).filter(|_| !prober.is_suspended).collect());
        }
    }

    /// Tells this process from any other with its id.
    pub(crate) fn process(&self) -> u64 {
        u64::try_from(self.random >> 64).unwrap_or_default()
    }
}
