//! Plays a failure on a copy of the term. The real code plans as ever. Only the world is pretended:
//! every write lands, and every live broker answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use controller_proto::inspect::{Failure, Forecast};
use controller_proto::{Hang, RequestError};
use replica_fsm::{BrokerId, ControllerEpoch, LeaderAndIsr, LogReport, Moment, Wait};
use znodes::Key;

use super::Term;
use super::forecast::{Course, Played, Touched, forecast};
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::duties::Duties;
use crate::duties::autopilot::Autopilot;
use crate::health_view::{HealthView, doubts};
use crate::outbox::Outbox;

/// Each pass answers what the one before asked: a release, the end of a hold, the log reports.
const PASSES: usize = 6;
/// A round reconciles a thousand partitions at least, and each needs that a few times at most.
const PARTITIONS_PER_ROUND: usize = 100;
const LEAST_ROUNDS: usize = 16;

/// A failure, and a copy of the controller to play it on. The copy shares all that is large until
/// either side changes it, so it is quick to take, and can be [run](Self::run) on any thread.
#[derive(Debug)]
pub struct WhatIf {
    term: Term,
    epoch: ControllerEpoch,
    failed: BTreeSet<BrokerId>,
    store_takes_writes: bool,
}

impl WhatIf {
    pub(crate) fn new(term: &Term, now: Moment, failure: &Failure) -> Result<Self, RequestError> {
        let (epoch, cx, _) = term.inspect()?;
        let nodes = cx.brokers.nodes();
        // A takeover is the controller, and yet is not registered.
        let is_known = |id: &BrokerId| nodes.contains_key(id) || *id == cx.env.id;
        if let Some(&unknown) = failure.brokers.iter().find(|id| !is_known(id)) {
            return Err(RequestError::UnknownBroker(unknown));
        }
        let racks: BTreeSet<_> = failure.racks.iter().collect();
        let present: BTreeSet<_> = nodes.values().flat_map(|it| &it.registration.rack).collect();
        if let Some(unknown) = racks.difference(&present).next() {
            return Err(RequestError::UnknownRack(unknown.chars().take(100).collect()));
        }
        let in_racks = nodes.iter().filter(|(_, node)| {
            node.registration.rack.as_ref().is_some_and(|rack| racks.contains(rack))
        });
        let failed: BTreeSet<_> =
            in_racks.map(|(id, _)| id).chain(&failure.brokers).copied().collect();
        if failed.is_empty() {
            return Err(RequestError::NothingFails);
        }
        let store_takes_writes = term.rounds.lasting_rejection(now).is_none();
        Ok(Self { term: copy(term, now), epoch, failed, store_takes_writes })
    }

    /// Has the failure meet a store that takes no writes, so that no leader can move.
    #[must_use]
    pub fn without_store_writes(self) -> Self {
        Self { store_takes_writes: false, ..self }
    }

    /// Plays the failure to its end. That costs about what the failure itself would cost the
    /// controller. It asks the [`Selection`](replica_fsm::Selection) as a real election does.
    pub fn run(mut self) -> Forecast {
        let view = HealthView::new(&self.term.context);
        let (before, mut touched) = (view.counts(), self.touched(&view));
        let brake = self.term.context.brokers.move_hold();
        let (candidates, doubts) = (self.candidates(), doubts(&self.term.context));
        self.fail();
        let course = if candidates.is_empty() {
            Course::NoController
        } else if !self.store_takes_writes {
            Course::NoWrites
        } else if self.term.context.brokers.move_hold() == brake {
            Course::Elections
        } else {
            Course::Braked
        };
        if matches!(course, Course::Elections | Course::Braked) {
            self.play(&mut touched);
        }
        let failed = Vec::from_iter(self.failed);
        forecast(
            &self.term.context,
            self.epoch,
            Played { failed, candidates, doubts, course, before, touched },
        )
    }

    fn touched(&self, view: &HealthView<'_>) -> BTreeMap<PartitionKey, Touched> {
        let cx = &self.term.context;
        let keys = self.failed.iter().flat_map(|&id| cx.catalog().hosted_by(id));
        let before = |key| {
            let (topic, partition) = cx.catalog().get(key).filter(|(topic, _)| !topic.deleting)?;
            let touched = Touched {
                leader: partition.leader(),
                conditions: view.conditions(key, topic, partition),
                last_unclean: partition.state().and_then(LeaderAndIsr::last_unclean),
                after_hold: false,
                contenders: Vec::new(),
            };
            let is_hit = partition.assignment.replicas().iter().any(|id| self.failed.contains(id));
            is_hit.then_some((key, touched))
        };
        keys.filter_map(before).collect()
    }

    /// Of the nodes that will be left.
    fn candidates(&self) -> Vec<BrokerId> {
        let Context { env, brokers, .. } = &self.term.context;
        let fit = brokers.nodes().iter().filter(|(_, node)| {
            node.registration.is_candidate
                && !node.hang.as_ref().is_some_and(Hang::is_unfit_to_control)
        });
        let all: BTreeSet<_> = fit.map(|(&id, _)| id).chain([env.id]).collect();
        all.difference(&self.failed).copied().collect()
    }

    /// As one read of the store would tell it.
    fn fail(&mut self) {
        for &id in &self.failed {
            self.term.handle_znode(Key::Broker(id), None, false);
        }
        end_sessions(&mut self.term, |id| self.failed.contains(&id));
        if self.failed.contains(&self.term.context.env.id) {
            self.term.hold_for_absent_brokers();
        }
    }

    fn play(&mut self, touched: &mut BTreeMap<PartitionKey, Touched>) {
        for _ in 0..PASSES {
            self.work_off();
            self.relocate();
            if !self.answer_waits(touched) {
                break;
            }
        }
    }

    /// Partitions without records follow the live nodes at once, so that is part of the failure.
    fn relocate(&mut self) {
        let cx = &self.term.context;
        if cx.brokers.hold_no_records(&cx.env)
            && let Some(planning) = self.term.planning(None)
        {
            self.term.handle_planned(planning.run());
            self.work_off();
        }
    }

    /// Plans round after round, and applies each as if it had landed.
    fn work_off(&mut self) {
        let term = &mut self.term;
        for _ in 0..LEAST_ROUNDS + term.context.catalog().partition_count() / PARTITIONS_PER_ROUND {
            let plan = term.rounds.new_plan(&term.context.env);
            let has_work = !term.context.dirty.is_empty() || term.must_replan;
            let Some(mut plan) = plan.filter(|_| has_work) else { return };
            term.plan(&mut plan);
            term.apply(plan.into_effects());
            term.drain_into(&mut Vec::new());
        }
    }

    /// Gives the touched partitions what they wait for, if it is sure to come. Says whether it did.
    fn answer_waits(&mut self, touched: &mut BTreeMap<PartitionKey, Touched>) -> bool {
        let term = &mut self.term;
        let (mut has_answered, mut needs_time) = (false, false);
        for (key, (wait, _)) in term.context.elections.waits().clone() {
            let (Some(touched), Some(partition)) =
                (touched.get_mut(&key), term.context.catalog().partition(key))
            else {
                continue;
            };
            match wait {
                Wait::UncleanHeldBack => (touched.after_hold, needs_time) = (true, true),
                Wait::Release(_) => term.partitions().handle_release(key),
                Wait::LogReports => {
                    touched.contenders = term.context.brokers.live_replicas(partition);
                    for &id in &touched.contenders {
                        term.partitions().handle_log_report(key, id, LogReport::default());
                    }
                    needs_time = true;
                }
                _ => continue,
            }
            has_answered = true;
        }
        if needs_time {
            term.context.env.now = term.context.env.now + Duration::MAX;
            term.end_holds();
            term.partitions().handle_timeout();
            end_sessions(term, |_| true);
        }
        has_answered
    }
}

/// What the term knows, without the work in hand or anyone to talk to.
fn copy(term: &Term, now: Moment) -> Term {
    let (env, mut context) = (&term.context.env, term.context.snapshot());
    context.env.now = now;
    let blank = Term::begin(env.clone(), term.rounds.fence(), term.random.clone(), Outbox::new(0));
    // Its queue of moves is work in hand too.
    let duties = Duties { autopilot: Autopilot::default(), ..term.duties.clone() };
    Term { context, duties, ..blank }
}

fn end_sessions(term: &mut Term, ends: impl Fn(BrokerId) -> bool) {
    for key in term.context.brokers.session_keys().collect::<Vec<_>>() {
        if matches!(key, Key::Session(id, _) if ends(id)) {
            term.handle_znode(key, None, false);
        }
    }
    term.finish_broker_changes();
}
