//! A look at one partition: every election and every ISR repair comes through here.

use coord_api::Op;
use replica_fsm::{Assignment, BrokerIds, Decision, Facts, Policy, Reason, Unclean, Wait};
use znodes::Key;

use super::StateWrite;
use super::reclaims::without_missing;
use crate::BrokerKind;
use crate::term::Term;
use crate::term::agenda::Agenda;
use crate::term::context::{Flaw, Partition, PartitionKey, Topic};
use crate::term::hold::HoldCause;
use crate::term::plan::Plan;
use crate::topic_config::MinIsr;

impl Term {
    pub(in crate::term) fn plan_partitions(
        &mut self,
        plan: &mut Plan,
        next: fn(&mut Agenda) -> Option<PartitionKey>,
    ) {
        while plan.take_turn()
            && let Some(key) = next(&mut self.agenda)
        {
            // A write for a request lists its partition again when it lands.
            if !plan.partitions.contains(&key) {
                self.look_at(plan, key);
            }
        }
    }

    fn look_at(&mut self, plan: &mut Plan, key: PartitionKey) {
        let Some((topic, partition)) = self.context.get(key) else { return };
        if topic.deleting {
            return self.settle(key, None);
        }
        if partition.flaw == Some(Flaw::Orphan) {
            plan.partitions.insert(key);
            let path = Key::State(topic.name_of(key)).path();
            return plan.add_chore(vec![Op::DeleteTree { path }], None);
        }
        if partition.assignment.is_moving() && !topic.frozen {
            if let Some(assignment) = without_missing(partition) {
                return self.plan_assignment(plan, key, assignment, Reason::ReplicasChanged, None);
            }
            let target = partition.assignment.target();
            if self.can_move_at_once(key, &target) {
                return self.plan_assignment(plan, key, target, Reason::ReplicasChanged, None);
            }
        }
        let forced = partition.flaw.map(|_| Reason::Repaired);
        let (write, wait) = self.decide(key, topic, partition, &partition.assignment, forced);
        if let Some(write) = write {
            plan.partitions.insert(key);
            write.add_to(&mut plan.states, topic, partition);
        } else {
            let is_under_way = match wait {
                Some(Wait::LogReports) => !self.duties.elections.are_logs_overdue(key),
                Some(Wait::Release(_)) => true,
                _ => false,
            };
            if !is_under_way {
                self.duties.elections.forget_wish(key);
                self.duties.reasons.note_asker(key, None);
            }
            self.settle(key, wait);
        }
    }

    /// The write that the partition needs, if any, and what it then waits for.
    pub(super) fn decide(
        &self,
        key: PartitionKey,
        topic: &Topic,
        partition: &Partition,
        assignment: &Assignment,
        forced: Option<Reason>,
    ) -> (Option<StateWrite>, Option<Wait>) {
        self.with_facts(key, topic, partition, assignment, |mut facts| {
            facts.forced = forced;
            let Decision { change, wait, .. } = facts.decide(partition.state());
            (change.map(|change| self.state_write(key, partition, &facts, change, wait)), wait)
        })
    }

    pub(super) fn with_facts<T>(
        &self,
        key: PartitionKey,
        topic: &Topic,
        partition: &Partition,
        assignment: &Assignment,
        ask: impl FnOnce(Facts<'_>) -> T,
    ) -> T {
        let (name, failed) = (topic.name_of(key), partition.failed());
        // The state is stored before the assignment, so a newcomer cannot be elected with it.
        let mut newcomers = BrokerIds::new();
        for &id in assignment.replicas().iter().filter(|&&id| !partition.assignment.contains(id)) {
            newcomers.push(id);
        }
        let mut facts = Facts::new(&name, assignment, &self.context.brokers);
        let retiring = partition.retiring_under(assignment);
        (facts.failed, facts.newcomers, facts.retiring) = (&failed, &newcomers, &retiring);
        facts.may_have_been_led = self.may_have_been_led(topic, partition);
        facts.may_have_been_added = topic.may_have_grown;
        facts.leap = self.leap;
        facts.is_outdated = partition.flaw == Some(Flaw::Outdated);
        facts.expects_holders = self.duties.holds.get(HoldCause::Reclaims).is_some();
        facts.lingering = &self.duties.crashes.lingering;
        facts.policy = self.policy(topic, partition, &facts);
        facts.restored_epoch = topic.restored_epoch.filter(|_| self.heeds_restores());
        facts.selection = &*self.settings.selection;
        self.duties.elections.inform(key, &mut facts);
        ask(facts)
    }

    /// Whether the term found the partition without a state, and a replica's broker has registered
    /// since the topic was made. So it is after a store has gone back.
    fn may_have_been_led(&self, topic: &Topic, partition: &Partition) -> bool {
        let replicas = partition.assignment.replicas().iter();
        let mut brokers = replicas.filter_map(|id| self.context.brokers.get(id));
        partition.stored.is_none()
            && partition.was_loaded
            && brokers.any(|broker| broker.epoch.0 > topic.created.0)
    }

    fn policy(&self, topic: &Topic, partition: &Partition, facts: &Facts<'_>) -> Policy {
        let holds_records = facts.holds_records();
        let by_default = self.settings.allows_unclean(holds_records != Some(false));
        let mut policy = Policy::default();
        if topic.overrides.unclean.unwrap_or(by_default) {
            let is_held = self.unclean_hold(partition).is_some();
            policy.unclean = if is_held { Unclean::HoldBack } else { Unclean::Allow };
        }
        if self.settings.brokers == BrokerKind::Kafka {
            policy.keeps_eligible = false;
            return policy;
        }
        let factor = facts.assignment.replication_factor();
        policy.min_isr = match (topic.overrides.min_isr, partition.state()) {
            (MinIsr::Set(least), _) => least,
            (MinIsr::Unreadable, Some(state)) => state.min_isr,
            // With no replica to say whether it holds records, what was last found stays.
            (_, Some(state)) if holds_records.is_none() => {
                self.settings.min_isr.unwrap_or(state.min_isr)
            }
            _ => self.settings.least_isr(holds_records == Some(true), factor),
        };
        policy.exclusive = topic.overrides.exclusive;
        policy
    }
}
