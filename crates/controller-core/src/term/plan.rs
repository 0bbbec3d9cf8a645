//! Decides who adds to a round's writes, and in which order.

use super::Term;
use crate::context::Context;
use crate::duties::Duties;
use crate::partitions::dirty::Priority;
use crate::requests::Sender;
use crate::rounds::plan::RoundPlan;

impl Term {
    pub(super) fn plan_and_write(&mut self) {
        let Some(mut plan) = self.rounds.new_plan(&self.context.env) else { return self.prepare() };
        self.plan(&mut plan);
        self.context.space.charge(plan.bulk_bytes);
        if self.rounds.begin_writes(plan) {
            self.keep_writing();
        } else {
            self.keep_promises();
        }
    }

    pub(super) fn plan(&mut self, plan: &mut RoundPlan) {
        self.must_replan = false;
        // Evictions go alone, so that a node which has crashed is elected nowhere on its way out.
        let Context { env, brokers, .. } = &self.context;
        let evictions = self.channels.take_evictions(env.now);
        if brokers.plan_evictions(env, &evictions, plan, &mut self.follow_ups) {
            self.must_replan = true;
            return self.carry_out();
        }

        self.partitions().plan(Priority::Urgent, plan);
        self.carry_out();
        // Elections go alone too, so that they share no transaction with work that can wait. So does a
        // rewrite that moves have put off, or they would do so for as long as they go on. Not while
        // writes fail, or one that always does would starve all the rest.
        let goes_alone = self.context.topics.take_postponed() || plan.has_claimed_any();
        let skips_other_work = goes_alone && !self.rounds.is_failing();
        if !skips_other_work {
            self.plan_other_work(plan);
        }

        self.context.topics.plan_rewrites(&self.context.env, plan, &mut self.follow_ups);
        self.carry_out();
        self.must_replan |= skips_other_work || !plan.take_turn();
    }

    fn plan_other_work(&mut self, plan: &mut RoundPlan) {
        self.plan_requests(Sender::Broker, plan);
        self.context.topics.plan_ids(
            &self.context.env,
            &mut self.random,
            plan,
            &mut self.follow_ups,
        );
        self.partitions().plan(Priority::Routine, plan);
        self.carry_out();

        // A deletion overrules every request for its topic, and a znode yields to the API.
        let Context { env, brokers, topics, stale, .. } = &mut self.context;
        topics.plan_deletions(env, brokers, stale, plan, &mut self.follow_ups);
        self.carry_out();
        for duty in self.duties.iter_mut() {
            duty.plan_before_requests(&self.context, plan, &mut self.follow_ups);
        }
        self.carry_out();
        self.plan_requests(Sender::Admin, plan);
        self.duties.reassignments.plan_znode_requests(&self.context, plan, &mut self.follow_ups);

        plan.has_requests_waiting = self.has_jobs();
        // Repair goes before a person's plan, which counts those moves against its cap.
        let Duties { autopilot, reassignments, .. } = &mut self.duties;
        autopilot.advance(&self.context, &reassignments.stored_plan, plan, &mut self.follow_ups);
        for duty in self.duties.iter_mut() {
            duty.plan(&self.context, plan, &mut self.follow_ups);
        }
        self.carry_out();
    }
}
