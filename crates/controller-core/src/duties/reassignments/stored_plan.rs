//! The stored plan of moves, which is carried out a few moves for each broker at a time.
//!
//! The plan says where each partition goes from and to, and the topics' znodes say how far it has
//! come. So no progress is written, and any successor reads it off the assignments. Only a move that
//! is called off is noted in its part, as the partition could be found back where the move begins.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use controller_proto::{Event, Outcome, PlanProgress, Request, RequestError, Response};
use coord_api::{Op, Version, Znode};
use replica_fsm::{Assignment, Moment, PlanStage, PlannedMove, TopicPartition};
use znodes::{Ending, Folder, Key, PlanPart, PlanZnode};

use super::pace::{self, Pacer, QueuedMove};
use super::run::Run;
use super::status::MoveStatus;
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::job::{Job, Progress};
use crate::rounds::plan::RoundPlan;

#[derive(Clone, Debug, Default)]
pub(crate) struct StoredPlan {
    /// Of the head's znode, if there is one.
    version: Option<Version>,
    /// `None` also if it is unreadable.
    head: Option<PlanZnode>,
    /// It begins after the term is loaded, so that a large plan slows no failover.
    run: Option<Run>,
}

/// What changes it.
impl StoredPlan {
    pub(crate) fn handle_head(&mut self, cx: &Context, znode: Option<&Znode>, out: &mut FollowUps) {
        let head = znode.and_then(|it| out.readable(&it.path, PlanZnode::parse(&it.data)));
        let stage = |head: &Option<PlanZnode>| head.as_ref().map(|head| (head.id, head.stage));
        let is_new_stage = stage(&head) != stage(&self.head);
        (self.version, self.head) = (znode.map(|znode| znode.stat.version), head);
        let active = self.active().map(|head| head.id);
        self.run.take_if(|run| Some(run.id) != active);
        if is_new_stage && cx.env.is_loaded {
            self.report(cx, out);
        }
    }

    pub(super) fn report(&self, cx: &Context, out: &mut FollowUps) {
        if let Some(progress) = self.progress(cx) {
            out.report(Event::Plan(Box::new(progress)));
        }
    }

    pub(crate) fn handle_part(&mut self, cx: &Context, number: u32, znode: Option<&Znode>) {
        let Some(run) = &mut self.run else { return };
        let part = znode.and_then(|znode| PlanPart::parse(&znode.data).ok());
        let part = part.filter(|part| part.plan == run.id);
        for index in run.take_in(number, part, znode.map(|znode| znode.stat.version)) {
            pace::enqueue(cx, run, index);
        }
    }

    pub(super) fn handle_timeout(&mut self, now: Moment) {
        if let Some(run) = &mut self.run {
            run.handle_timeout(now);
        }
    }

    /// Only a failure needs handling: all else shows in the context.
    pub(crate) fn handle_outcome(&mut self, job: &Job, outcome: Outcome, out: &mut FollowUps) {
        if let (Request::Reassign { partition, .. }, Err(error)) = (&*job.request, outcome)
            && let Some(run) = &mut self.run
            && let Some(index) = run.find(partition)
        {
            pace::skip(run, index, &error, out);
        }
    }

    /// Any move counts against the cap, whoever asked for it.
    pub(super) fn count_move(&mut self, key: PartitionKey) {
        if let Some(run) = &mut self.run {
            run.moving.insert(key);
        }
    }

    /// Calls off the plan's move of a partition that someone sends elsewhere. Says whether they must
    /// wait for that to be stored, or a successor would make the move after all.
    pub(super) fn overrule(&mut self, name: &TopicPartition, target: Option<&Assignment>) -> bool {
        self.is_loading() || self.run.as_mut().is_some_and(|run| run.overrule(name, target))
    }

    /// Calls off a planned move that has not started.
    pub(super) fn cancel_move(&mut self, name: &TopicPartition) -> Result<Progress, RequestError> {
        if self.overrule(name, None) {
            return Ok(Progress::Blocked);
        }
        match self.run.as_ref().and_then(|run| run.ending(run.find(name)?)) {
            Some(Ending::Skipped) => Ok(Progress::Done(Response::Done)),
            _ => Err(RequestError::NoReassignment(name.clone())),
        }
    }

    /// This runs also in a round that is full, as that may be full of requests that wait for it.
    pub(super) fn advance(&mut self, cx: &Context, plan: &mut RoundPlan, out: &mut FollowUps) {
        if self.version.is_none() || is_head_changing(cx, plan) {
            return;
        }
        match self.head().filter(|head| head.stage != PlanStage::Storing) {
            // Whoever was storing it has gone, or its request would be waiting.
            None if self.head.is_none() || !plan.has_requests_waiting => {
                plan.write(vec![Op::DeleteTree { path: Key::Plan.path() }, remove_parts()], None);
            }
            Some(head) if head.stage.is_active() => self.carry_on(cx, &head.clone(), plan, out),
            // Not with the write that ends it: a store may remove the parts and then refuse that.
            Some(head) if head.parts > 0 => {
                let mut head = head.clone();
                head.parts = 0;
                plan.write(vec![self.put(&head), remove_parts()], None);
            }
            _ => {}
        }
    }

    fn carry_on(
        &mut self,
        cx: &Context,
        head: &PlanZnode,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) {
        let run = self.run.get_or_insert_with(|| {
            let moving = cx.catalog().all().filter(|(.., it)| it.assignment.is_moving());
            Run::new(head.id, cx.env.now, moving.map(|(key, ..)| key).collect())
        });
        let end = if run.is_damaged || (run.parts() >= head.parts && run.len() != head.moves) {
            Some(PlanStage::Damaged)
        } else if run.parts() < head.parts {
            // One a round, so that no failure waits behind them all.
            out.push(FollowUp::Reread(Key::PlanPart(run.parts())));
            None
        } else {
            Pacer { cx, run, plan, out }.advance(head)
        };
        if let Some(stage) = end {
            plan.write(self.put_stage(stage), None);
        }
    }
}

/// What may be asked of it.
impl StoredPlan {
    pub(super) fn head(&self) -> Option<&PlanZnode> {
        self.head.as_ref()
    }

    pub(super) fn active(&self) -> Option<&PlanZnode> {
        self.head().filter(|head| head.stage.is_active())
    }

    /// The throttle of the active plan.
    pub(crate) fn throttle(&self) -> Option<NonZeroU64> {
        self.active()?.throttle
    }

    /// Whether an active plan's parts are still being read.
    pub(super) fn is_loading(&self) -> bool {
        let has_all =
            |head: &PlanZnode| self.run.as_ref().is_some_and(|run| run.parts() >= head.parts);
        self.active().is_some_and(|head| !has_all(head))
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.run.as_ref()?.retry_at
    }

    pub(super) fn started(&self) -> impl Iterator<Item = &PlannedMove> {
        self.run.iter().flat_map(|run| run.started.iter().map(|&index| run.get(index)))
    }

    pub(crate) fn queued_move(
        &self,
        cx: &Context,
        name: &TopicPartition,
    ) -> Option<QueuedMove<'_>> {
        let head = self.head().filter(|head| head.stage == PlanStage::Running)?;
        pace::queued_move(cx, self.run.as_ref()?, head.max_moves_per_broker.get(), name)
    }

    /// Whether a plan is running, or is about to.
    pub(crate) fn is_under_way(&self) -> bool {
        self.head().is_some_and(|head| head.stage.is_active() || head.stage == PlanStage::Storing)
    }

    /// Where the plan sends the partition once its turn comes.
    pub(crate) fn due_target(&self, cx: &Context, name: &TopicPartition) -> Option<&Assignment> {
        self.head().filter(|head| head.stage == PlanStage::Running)?;
        let run = self.run.as_ref()?;
        let planned = run.get(run.find(name).filter(|&index| run.ending(index).is_none())?);
        (MoveStatus::of(cx, planned) == MoveStatus::Due).then_some(&planned.to)
    }

    pub(super) fn progress(&self, cx: &Context) -> Option<PlanProgress> {
        let head = self.head().filter(|head| head.stage != PlanStage::Storing)?;
        let mut progress = PlanProgress {
            drains: head.drains.clone(),
            max_moves_per_broker: head.max_moves_per_broker.get(),
            throttle: head.throttle,
            total: head.moves,
            done: head.done,
            skipped: head.skipped,
            is_braked: head.stage == PlanStage::Running && cx.brokers.move_hold().is_some(),
            ..PlanProgress::new(head.id, head.stage)
        };
        if let Some(run) = &self.run {
            let open = run
                .started
                .iter()
                .chain(&run.stalled)
                .chain(&run.unsorted)
                .chain(&run.short_of_space);
            let needed = open.flat_map(|&index| run.get(index).to.replicas());
            let down: BTreeSet<_> =
                needed.filter(|&&id| !cx.brokers.is_live(id)).copied().collect();
            progress.waits_for = down.into_iter().collect();
            (progress.done, progress.skipped) = (run.done, run.skipped);
            progress.in_flight = run.started.len() + run.electing.len();
        }
        progress.waits_for_space = head.stage == PlanStage::Running
            && progress.done + progress.skipped + progress.in_flight < progress.total
            && cx.shortage(0, 1).is_some();
        Some(progress)
    }

    pub(super) fn put(&self, head: &PlanZnode) -> Op {
        Op::put(Key::Plan.path(), head.encode(), self.version)
    }

    /// The write of the head, with the run's counts and at another stage.
    pub(super) fn put_stage(&self, stage: PlanStage) -> Vec<Op> {
        let Some(mut head) = self.head.clone() else { return Vec::new() };
        head.stage = stage;
        if let Some(run) = &self.run {
            (head.done, head.skipped) = (run.done, run.skipped);
        }
        vec![self.put(&head)]
    }
}

pub(super) fn is_head_changing(cx: &Context, plan: &RoundPlan) -> bool {
    plan.writes(&Key::Plan) || cx.stale.contains(&Key::Plan)
}

pub(super) fn remove_parts() -> Op {
    Op::DeleteTree { path: Folder::PlanParts.path() }
}
