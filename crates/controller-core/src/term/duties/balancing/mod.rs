//! Carrying out a stored plan of moves, a few for each broker at a time.
//!
//! The plan says where each partition goes from and to, and the topics' znodes say how far it has
//! come. So no progress is written, and any successor reads it off the assignments. Only a move that
//! is called off is noted in its part, as the partition could be found back where the move begins.

mod intake;
mod pace;
mod run;

use std::collections::BTreeSet;

use coord_api::{Op, Version, Znode};
use replica_fsm::{Assignment, Moment, PlanStage, TopicPartition};
use znodes::{Ending, Folder, Key, PlanPart, PlanZnode};

pub(super) use self::pace::{Behind, Queued};
use self::run::Run;
use crate::term::Term;
use crate::term::context::PartitionKey;
use crate::term::plan::Plan;
use crate::{Balancing, Event, PlanProgress};

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Plans {
    /// Of the head's znode, if there is one.
    version: Option<Version>,
    /// `None` also if it is unreadable.
    head: Option<PlanZnode>,
    /// It begins after the term is loaded, so that a large plan slows no failover.
    run: Option<Run>,
}

impl Plans {
    pub(super) fn active(&self) -> Option<&PlanZnode> {
        self.head.as_ref().filter(|head| head.stage.is_active())
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.run.as_ref()?.look_again
    }

    pub(super) fn fire_timer(&mut self, now: Moment) {
        self.run.iter_mut().for_each(|run| run.fire_timer(now));
    }

    /// Any move counts against the cap, whoever asked for it.
    pub(super) fn assigned(&mut self, key: PartitionKey, assignment: &Assignment) {
        if let Some(run) = self.run.as_mut().filter(|_| assignment.is_moving()) {
            run.moving.insert(key);
        }
    }

    /// Calls off the plan's move of a partition that someone sends elsewhere. Says whether they must
    /// wait for that to be stored, lest a successor make the move after all.
    pub(super) fn overrule(&mut self, name: &TopicPartition, target: Option<&Assignment>) -> bool {
        let is_loading = self.is_loading();
        is_loading || self.run.as_mut().is_some_and(|run| run.overrule(name, target))
    }

    pub(super) fn has_skipped(&self, name: &TopicPartition) -> bool {
        let ending = self.run.as_ref().and_then(|run| run.ending(run.find(name)?));
        ending == Some(Ending::Skipped)
    }

    fn is_loading(&self) -> bool {
        let has_all =
            |head: &PlanZnode| self.run.as_ref().is_some_and(|run| run.parts() >= head.parts);
        self.active().is_some_and(|head| !has_all(head))
    }

    fn put(&self, head: &PlanZnode) -> Op {
        Op::put(Key::Plan.path(), head.encode(), self.version)
    }

    /// The head, with the run's counts and at another stage.
    fn put_stage(&self, stage: PlanStage) -> Vec<Op> {
        let Some(mut head) = self.head.clone() else { return Vec::new() };
        head.stage = stage;
        if let Some(run) = &self.run {
            (head.done, head.skipped) = (run.done, run.skipped);
        }
        vec![self.put(&head)]
    }
}

fn remove_parts() -> Op {
    Op::DeleteTree { path: Folder::PlanParts.path() }
}

impl Term {
    pub(in crate::term) fn absorb_plan(&mut self, znode: Option<&Znode>) {
        let head = znode.and_then(|Znode { path, data, .. }| {
            let warn =
                |cause| self.out.warn(format!("removing {path}, which is unreadable: {cause}"));
            PlanZnode::parse(data).map_err(warn).ok()
        });
        let plans = &mut self.duties.plans;
        let stage = |head: &Option<PlanZnode>| head.as_ref().map(|head| (head.id, head.stage));
        let is_news = stage(&head) != stage(&plans.head);
        (plans.version, plans.head) = (znode.map(|znode| znode.stat.version), head);
        let active = plans.active().map(|head| head.id);
        plans.run.take_if(|run| Some(run.id) != active);
        if let Some(progress) = self.plan_progress().filter(|_| is_news && self.is_loaded()) {
            self.out.event(Event::Plan(Box::new(progress)));
        }
    }

    pub(in crate::term) fn absorb_plan_part(&mut self, number: u32, znode: Option<&Znode>) {
        let Some(mut run) = self.duties.plans.run.take() else { return };
        let part = znode.and_then(|znode| PlanPart::parse(&znode.data).ok());
        let part = part.filter(|part| part.plan == run.id);
        for index in run.take_in(number, part, znode.map(|znode| znode.stat.version)) {
            self.resume(&mut run, index);
        }
        self.duties.plans.run = Some(run);
    }

    pub(in crate::term) fn plan_balancing(&mut self, plan: &mut Plan) {
        let plans = &self.duties.plans;
        // Also in a round that is full, as it may be full of requests that wait for this.
        if plans.version.is_none() || self.is_head_in_flux(plan) {
            return;
        }
        match plans.head.as_ref().filter(|head| head.stage != PlanStage::Storing) {
            // Whoever was storing it has gone, or its request would be among the jobs.
            None if plans.head.is_none() || !self.has_jobs() => {
                let head = Op::DeleteTree { path: Key::Plan.path() };
                plan.add_chore(vec![head, remove_parts()], None);
            }
            Some(head) if head.stage.is_active() => self.carry_on(plan, &head.clone()),
            // Not with the write that ends it: a store may remove the parts and then refuse that.
            Some(head) if head.parts > 0 => {
                let mut bare = head.clone();
                bare.parts = 0;
                plan.add_chore(vec![plans.put(&bare), remove_parts()], None);
            }
            _ => {}
        }
    }

    fn is_head_in_flux(&self, plan: &Plan) -> bool {
        plan.keys.contains(&Key::Plan) || self.stale.contains(&Key::Plan)
    }

    fn carry_on(&mut self, plan: &mut Plan, head: &PlanZnode) {
        let mut run = self.duties.plans.run.take().unwrap_or_else(|| {
            let moving = self.context.all().filter(|(.., it)| it.assignment.is_moving());
            Run::new(head.id, self.now, moving.map(|(key, ..)| key).collect())
        });
        let end = if run.is_damaged || (run.parts() >= head.parts && run.len() != head.moves) {
            Some(PlanStage::Damaged)
        } else if run.parts() < head.parts {
            // One a round, so that no failure waits behind them all.
            self.stale.add(Key::PlanPart(run.parts()));
            None
        } else {
            self.advance_run(plan, &mut run, head)
        };
        self.duties.plans.run = Some(run);
        if let Some(stage) = end {
            plan.add_chore(self.duties.plans.put_stage(stage), None);
        }
    }

    fn describe_balancing(&self) -> Balancing {
        let drained = self.duties.drained.iter().copied().collect();
        Balancing { drained, plan: self.plan_progress() }
    }

    fn plan_progress(&self) -> Option<PlanProgress> {
        let Plans { head, run, .. } = &self.duties.plans;
        let head = head.as_ref().filter(|head| head.stage != PlanStage::Storing)?;
        let mut progress = PlanProgress {
            drains: head.drains.clone(),
            max_moves_per_broker: head.max_moves_per_broker.get(),
            total: head.moves,
            done: head.done,
            skipped: head.skipped,
            is_braked: head.stage == PlanStage::Running && self.move_hold().is_some(),
            ..PlanProgress::new(head.id, head.stage)
        };
        if let Some(run) = run {
            let open = run.started.iter().chain(&run.stalled).chain(&run.unsorted);
            let needed = open.flat_map(|&index| run.get(index).to.replicas());
            let down: BTreeSet<_> = needed.filter(|&&id| !self.is_live(id)).copied().collect();
            progress.waits_for = down.into_iter().collect();
            (progress.done, progress.skipped) = (run.done, run.skipped);
            progress.in_flight = run.started.len() + run.electing.len();
        }
        Some(progress)
    }
}
