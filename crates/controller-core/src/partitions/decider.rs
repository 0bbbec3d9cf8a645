//! Gathers a partition's [`Facts`], and asks `replica-fsm` what its state should be. Every election
//! and every ISR repair comes through here.

use controller_proto::topic_config::MinIsr;
use replica_fsm::{
    Assignment, BrokerIds, Decision, Facts, Policy, Reason, StateChange, Unclean, Wait,
};
use znodes::StateZnode;

use super::cause::cause_and_verdicts;
use super::elections::Elections;
use super::unclean::unclean_hold;
use crate::brokers::BrokerManager;
use crate::brokers::holds::HoldCause;
use crate::catalog::Catalog;
use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::{Flaw, Partition, Topic};
use crate::env::Env;
use crate::rounds::effect::StateWrite;

/// All that a decision about a partition depends on. It changes nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decider<'a> {
    pub(crate) env: &'a Env,
    pub(crate) brokers: &'a BrokerManager,
    pub(crate) catalog: &'a Catalog,
    pub(crate) elections: &'a Elections,
}

impl Decider<'_> {
    /// The write that the partition needs under `assignment`, if any, and what it then waits for.
    /// `forced` is a reason to raise the leader epoch even if nothing else changes.
    pub(super) fn decide(
        self,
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

    /// `facts` are those that gave `change`.
    pub(crate) fn state_write(
        self,
        key: PartitionKey,
        partition: &Partition,
        facts: &Facts<'_>,
        change: StateChange,
        wait: Option<Wait>,
    ) -> StateWrite {
        debug_assert!(self.env.is_loaded, "a term writes nothing before it has read all");
        debug_assert!(
            partition.state().is_none_or(|old| {
                let is_same_leader = old.leader == change.state.leader;
                change.state.leader_epoch > old.leader_epoch
                    || (change.state.leader_epoch == old.leader_epoch && is_same_leader)
            }),
            "a leader epoch never falls, and has one leader"
        );
        let (cause, verdicts) = cause_and_verdicts(self.elections, key, partition, facts, &change);
        let StateChange { state, reason, overruled, .. } = change;
        let mut znode = StateZnode::new(state, self.env.epoch.unwrap_or_default());
        if let Some(stored) = &partition.stored {
            (znode.unknown, znode.epoch_offset) = (stored.unknown.clone(), stored.epoch_offset);
        }
        StateWrite { key, promise: None, znode, reason, cause, verdicts, overruled, wait }
    }

    /// The facts borrow lists that are made here, so they are lent to `ask` rather than returned.
    pub(crate) fn with_facts<T>(
        self,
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
        let retiring = partition.retiring_under(assignment);
        let successors = self.successors(key, topic, partition, assignment);
        let mut facts = Facts::new(&name, assignment, self.brokers.registered());
        (facts.failed, facts.newcomers, facts.retiring) = (&failed, &newcomers, &retiring);
        facts.successors = &successors;
        facts.may_have_been_led = self.may_have_been_led(topic, partition);
        facts.may_have_been_added = topic.may_have_grown;
        facts.leap = self.env.leap;
        facts.is_outdated = partition.flaw == Some(Flaw::Outdated);
        facts.expects_holders = self.brokers.holds().has(HoldCause::Reclaims);
        facts.lingering = self.brokers.lingering();
        facts.policy = self.policy(topic, partition, &facts);
        facts.restored_epoch =
            topic.restored_epoch.filter(|_| self.env.capabilities().reports_logs);
        facts.selection = &*self.env.settings.selection;
        self.elections.add_to_facts(key, &mut facts);
        ask(facts)
    }

    /// Whether the term found the partition without a state, and a replica's broker has registered
    /// since the topic was made. That is what a store that has gone back in time looks like.
    fn may_have_been_led(self, topic: &Topic, partition: &Partition) -> bool {
        let replicas = partition.assignment.replicas().iter();
        let mut brokers = replicas.filter_map(|&id| self.brokers.get(id));
        partition.stored.is_none()
            && partition.was_loaded
            && brokers.any(|broker| broker.epoch.0 > topic.created.0)
    }

    fn policy(self, topic: &Topic, partition: &Partition, facts: &Facts<'_>) -> Policy {
        let (settings, capabilities) = (&self.env.settings, self.env.capabilities());
        let holds_records = facts.holds_records();
        let mut policy = Policy::default();
        let by_default = settings.allows_unclean(holds_records != Some(false));
        if topic.overrides.unclean.unwrap_or(by_default) {
            let is_held = unclean_hold(self.brokers, partition).is_some();
            policy.unclean = if is_held { Unclean::HoldBack } else { Unclean::Allow };
        }
        policy.exclusive = topic.overrides.exclusive && capabilities.releases_leadership;
        policy.keeps_eligible = capabilities.takes_min_isr;
        if capabilities.takes_min_isr {
            let factor = facts.assignment.replication_factor();
            policy.min_isr = match (topic.overrides.min_isr, partition.state()) {
                (MinIsr::Set(least), _) => least,
                (MinIsr::Unreadable, Some(state)) => state.min_isr,
                // With no replica to say whether it holds records, what was last found stays.
                (_, Some(state)) if holds_records.is_none() => {
                    settings.min_isr.unwrap_or(state.min_isr)
                }
                _ => settings.least_isr(holds_records == Some(true), factor),
            };
        }
        policy
    }
}
