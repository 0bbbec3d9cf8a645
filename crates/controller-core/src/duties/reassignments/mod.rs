//! The owner of the moves that people ask for: by request, by znode, or as a stored plan.
//!
//! All three end in one procedure, [`reassign`](reassign::reassign). A request overrules the znode, and
//! both overrule the plan. Once a move is stored, the partition state machine sees it through.

pub(crate) mod intake;
pub(crate) mod pace;
pub(crate) mod reassign;
mod run;
mod status;
pub(crate) mod stored_plan;
mod znode;

use controller_proto::RequestError;
use replica_fsm::{Assignment, Moment, TopicPartition};

use self::stored_plan::StoredPlan;
use self::znode::ReassignZnode;
use super::duty::{Change, Duty};
use crate::context::Context;
use crate::follow_up::FollowUps;
use crate::job::{Job, Progress};
use crate::rounds::plan::RoundPlan;

#[derive(Clone, Debug, Default)]
pub(crate) struct Reassignments {
    pub(crate) znode: ReassignZnode,
    pub(crate) stored_plan: StoredPlan,
}

impl Duty for Reassignments {
    fn handle_change(&mut self, cx: &Context, change: Change<'_>, out: &mut FollowUps) {
        match change {
            Change::Loaded if self.stored_plan.active().is_some() => {
                self.stored_plan.report(cx, out);
            }
            Change::Broker(change) if change.has_come => self.znode.unpark(),
            Change::LeaderlessRetried => self.znode.unpark(),
            Change::SpaceRead if cx.shortage(0, 1).is_none() => self.znode.unpark_for_space(),
            Change::MoveBegan(key) => self.stored_plan.count_move(key),
            Change::MoveEnded(partition) => self.znode.move_ended(partition, cx.env.now),
            Change::TopicWithdrawn(topic) => self.znode.drop_topic(topic),
            _ => {}
        }
    }

    fn deadline(&self) -> Option<Moment> {
        self.znode.deadline().into_iter().chain(self.stored_plan.deadline()).min()
    }

    fn handle_timeout(&mut self, cx: &Context, _out: &mut FollowUps) {
        self.znode.handle_timeout(cx.env.now);
        self.stored_plan.handle_timeout(cx.env.now);
    }

    fn plan(&mut self, cx: &Context, plan: &mut RoundPlan, out: &mut FollowUps) {
        self.stored_plan.advance(cx, plan, out);
    }
}

impl Reassignments {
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
        let overrule = |target: Option<&_>| {
            self.znode.overrule(name) | self.stored_plan.overrule(name, target)
        };
        match reassign::reassign(cx, job, name, target, overrule, plan, out) {
            // The partition is at rest, but the stored plan may be about to move it.
            Err(RequestError::NoReassignment(_)) if !cx.topics.is_to_be_deleted(&name.topic) => {
                self.stored_plan.cancel_move(name)
            }
            other => other,
        }
    }

    pub(crate) fn plan_znode_requests(
        &mut self,
        cx: &Context,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) {
        self.znode.plan(cx, |name, target| self.stored_plan.overrule(name, target), plan, out);
    }
}
