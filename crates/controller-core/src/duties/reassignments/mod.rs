//! The owner of the moves that people ask for: by request, by znode, or as a stored plan.
//!
//! All three end in one procedure, [`reassign`](reassign::reassign). A request overrules the znode, and
//! both overrule the plan. Once a move is stored, the partition state machine sees it through.

mod intake;
pub(crate) mod pace;
mod plans;
mod reassign;
mod run;
mod status;
mod znode;

use controller_proto::{BalanceRequest, Outcome, RequestError};
use coord_api::Znode;
use replica_fsm::{Assignment, Moment, TopicPartition};

use self::pace::QueuedMove;
use self::plans::Plans;
use self::znode::ReassignZnode;
use super::duty::{Change, Duty};
use crate::context::Context;
use crate::follow_up::FollowUps;
use crate::job::{Job, Origin, Progress};
use crate::rounds::plan::RoundPlan;

#[derive(Clone, Debug, Default)]
pub(crate) struct Reassignments {
    znode: ReassignZnode,
    plans: Plans,
}

impl Duty for Reassignments {
    fn handle_change(&mut self, cx: &Context, change: Change<'_>, _out: &mut FollowUps) {
        match change {
            Change::Broker(change) if change.has_come => self.znode.unpark(),
            Change::LeaderlessRetried => self.znode.unpark(),
            Change::MoveBegan(key) => self.plans.count_move(key),
            Change::MoveEnded(partition) => self.znode.move_ended(partition, cx.env.now),
            Change::TopicWithdrawn(topic) => self.znode.drop_topic(topic),
            _ => {}
        }
    }

    fn deadline(&self) -> Option<Moment> {
        self.znode.deadline().into_iter().chain(self.plans.deadline()).min()
    }

    fn handle_timeout(&mut self, cx: &Context, _out: &mut FollowUps) {
        self.znode.handle_timeout(cx.env.now);
        self.plans.handle_timeout(cx.env.now);
    }

    fn plan(&mut self, cx: &Context, plan: &mut RoundPlan, out: &mut FollowUps) {
        self.plans.plan(cx, plan, out);
    }
}

impl Reassignments {
    pub(crate) fn handle_request_znode(
        &mut self,
        cx: &Context,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        self.znode.handle_znode(cx, znode, out);
    }

    pub(crate) fn handle_plan_head(
        &mut self,
        cx: &Context,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        self.plans.handle_head(cx, znode, out);
    }

    pub(crate) fn handle_plan_part(&mut self, cx: &Context, number: u32, znode: Option<&Znode>) {
        self.plans.handle_part(cx, number, znode);
    }

    /// `AlterPartitionReassignments`. No `target` cancels the move.
    pub(crate) fn reassign(
        &mut self,
        cx: &Context,
        job: &Job,
        name: &TopicPartition,
        target: Option<&Assignment>,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) -> Result<Progress, RequestError> {
        let overrule =
            |target: Option<&_>| self.znode.overrule(name) | self.plans.overrule(name, target);
        match reassign::reassign(cx, job, name, target, overrule, plan, out) {
            // The partition is at rest, but the stored plan may be about to move it.
            Err(RequestError::NoReassignment(_)) if !cx.topics.is_to_be_deleted(&name.topic) => {
                self.plans.cancel_move(name)
            }
            other => other,
        }
    }

    pub(crate) fn balance(
        &self,
        cx: &Context,
        job: &Job,
        request: &BalanceRequest,
        plan: &mut RoundPlan,
    ) -> Result<Progress, RequestError> {
        intake::balance(cx, &self.plans, job, request, plan)
    }

    /// Whether the request znode has entries that wait to be planned.
    pub(crate) fn has_jobs(&self) -> bool {
        self.znode.has_jobs()
    }

    pub(crate) fn plan_znode_requests(
        &mut self,
        cx: &Context,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) {
        self.znode.plan(cx, |name, target| self.plans.overrule(name, target), plan, out);
    }

    /// A move from the znode or the plan has been stored, or refused.
    pub(crate) fn handle_outcome(
        &mut self,
        cx: &Context,
        job: &Job,
        outcome: Outcome,
        out: &mut FollowUps,
    ) {
        if let Origin::Plan = job.origin {
            self.plans.handle_outcome(job, outcome, out);
        } else {
            self.znode.handle_outcome(cx, job, outcome, out);
        }
    }

    /// The write of a move from the znode did not land.
    pub(crate) fn retry(&mut self, job: Job) {
        self.znode.retry(job);
    }

    pub(crate) fn queued_move(
        &self,
        cx: &Context,
        name: &TopicPartition,
    ) -> Option<QueuedMove<'_>> {
        self.plans.queued_move(cx, name)
    }
}
