//! Carries a request from its queue, through a round, to whoever made it.

use controller_proto::{Outcome, RequestError};

use super::Term;
use crate::job::{Job, Origin, Progress, Promise, Until};
use crate::requests::{Sender, alter_isr, dispatch};
use crate::rounds::plan::RoundPlan;

impl Term {
    pub(super) fn plan_requests(&mut self, sender: Sender, plan: &mut RoundPlan) {
        let mut blocked = Vec::new();
        while let Some(job) = self.requests.pop(sender, !blocked.is_empty(), plan) {
            let Self { context: cx, duties, random, follow_ups, .. } = self;
            match dispatch::plan_request(cx, duties, random, &job, plan, follow_ups) {
                Ok(Progress::Done(response)) => self.finish(&job, Ok(response)),
                Ok(Progress::Promised) => {}
                Ok(Progress::Waiting(until)) => {
                    self.requests.await_effects(Promise { job, until }, cx.env.now);
                }
                Ok(Progress::Blocked) => blocked.push(job),
                Err(error) => self.finish(&job, Err(error)),
            }
            self.carry_out();
        }
        for job in blocked.into_iter().rev() {
            self.requests.push_front(job);
        }
    }

    /// A store that takes no writes keeps a round from ending. That must not silence those who only
    /// read, as they are the ones who look into it.
    pub(super) fn answer_reads_if_held_up(&mut self) {
        let Self { context: cx, rounds, .. } = self;
        if !rounds.is_held_up(cx.env.now) {
            return;
        }
        let Some(mut plan) = rounds.new_plan(&cx.env) else { return };
        for job in self.requests.take_reads() {
            let Self { context: cx, duties, random, follow_ups, .. } = self;
            match dispatch::plan_request(cx, duties, random, &job, &mut plan, follow_ups) {
                Ok(Progress::Done(response)) => self.finish(&job, Ok(response)),
                Ok(_) => self.requests.push_back(job),
                Err(error) => self.finish(&job, Err(error)),
            }
        }
    }

    pub(super) fn has_jobs(&self) -> bool {
        self.requests.has_jobs() || self.duties.reassignments.znode.has_jobs()
    }

    pub(super) fn handle_stored(&mut self, promise: Promise) {
        match promise.until {
            Until::NextStep => self.requests.push_front(promise.job.at_next_step()),
            Until::Stored(outcome) => self.finish(&promise.job, *outcome),
            Until::IsrStored(key) => {
                self.finish(&promise.job, alter_isr::outcome(&self.context, key));
            }
            _ => self.requests.await_effects(promise, self.context.env.now),
        }
    }

    pub(super) fn retry(&mut self, mut job: Job, rejection: Option<&str>) {
        let may_retry = job.count_failure();
        match job.origin {
            Origin::ReassignZnode => self.duties.reassignments.znode.retry(job),
            // These find the partition as it was, and queue the move again.
            Origin::Plan | Origin::Autopilot => {}
            _ if may_retry && rejection.is_none() => self.requests.push_front(job),
            _ => {
                let why = rejection.unwrap_or("it keeps failing");
                self.finish(&job, Err(RequestError::Store(why.to_owned())));
                self.carry_out();
            }
        }
    }

    /// Between rounds, answers the requests whose effects are complete.
    pub(super) fn keep_promises(&mut self) {
        let outcome =
            |promise: &Promise| dispatch::outcome(&self.context, &self.duties, &promise.until);
        for (job, outcome) in self.requests.take_due(self.context.env.now, outcome) {
            self.finish(&job, outcome);
            self.carry_out();
        }
    }

    /// Hands a request's outcome to whoever made it.
    pub(super) fn finish(&mut self, job: &Job, outcome: Outcome) {
        // The request's znode may now be due to go.
        self.must_replan |= job.is_from_znode();
        let Self { context: cx, duties, follow_ups, .. } = self;
        match job.origin {
            Origin::Call(id, position) => {
                let pass = self.channels.next_pass();
                self.requests.finish((id, position), outcome, cx.env.now, pass, &mut self.outbox);
            }
            Origin::ReassignZnode => {
                duties.reassignments.znode.handle_outcome(cx, job, outcome, follow_ups);
            }
            Origin::Plan => {
                duties.reassignments.stored_plan.handle_outcome(job, outcome, follow_ups);
            }
            Origin::Autopilot => {}
            Origin::ElectionZnode(spelling, revision) => {
                duties.election_znodes.handle_outcome(spelling, revision, outcome, follow_ups);
            }
        }
    }
}
