//! What led to a decision. A look at a partition does not depend on what caused it, so the cause is
//! read back from the facts.

use std::collections::BTreeMap;

use replica_fsm::{
    BrokerId, ElectionType, Facts, LeaderAndIsr, Member, Moment, Reason, Rule, StateChange,
    Unclean, Verdict, Wait,
};

use crate::Verdicts;
use crate::inspect::{Cause, DecisionKind};
use crate::term::Term;
use crate::term::context::{Partition, PartitionKey, TopicKey};

/// Why a change is made, and why each replica leads in it or does not.
#[derive(Clone, Debug)]
pub(in crate::term) struct Grounds {
    pub(in crate::term) cause: Cause,
    pub(in crate::term) verdicts: Verdicts,
}

/// What the facts do not show. Both lists are empty while all is well.
#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Reasons {
    /// What each leaderless partition waited for at its last look, and since when.
    pub(super) waits: BTreeMap<PartitionKey, (Wait, Moment)>,
    /// Who has asked for each wished election. Any other is the controller's own idea.
    askers: BTreeMap<PartitionKey, Cause>,
}

impl Reasons {
    pub(in crate::term) fn note_wait(
        &mut self,
        key: PartitionKey,
        wait: Option<Wait>,
        now: Moment,
    ) {
        match wait {
            Some(wait) if self.wait_of(key) == Some(wait) => {}
            Some(wait) => drop(self.waits.insert(key, (wait, now))),
            None => drop(self.waits.remove(&key)),
        }
    }

    pub(in crate::term) fn note_asker(&mut self, key: PartitionKey, asker: Option<Cause>) {
        match asker {
            Some(asker) => self.askers.insert(key, asker),
            None => self.askers.remove(&key),
        };
    }

    pub(in crate::term) fn forget_topic(&mut self, topic: TopicKey) {
        self.waits.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
        self.askers.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
    }

    fn wait_of(&self, key: PartitionKey) -> Option<Wait> {
        self.waits.get(&key).map(|&(wait, _)| wait)
    }
}

impl Term {
    /// `facts` are those that gave `change`.
    pub(in crate::term) fn grounds(
        &self,
        key: PartitionKey,
        partition: &Partition,
        facts: &Facts<'_>,
        change: &StateChange,
    ) -> Grounds {
        let (before, after) = (&partition.assignment, facts.assignment);
        let mut verdicts = Verdicts::new();
        for &id in after.replicas() {
            verdicts.push((id, facts.verdict_in(partition.state(), change, id)));
        }
        let cause = if before == after {
            self.cause(key, partition, facts, change).unwrap_or(Cause::Takeover)
        } else {
            let dropped = before.replicas().iter().filter(|&&id| !after.contains(id));
            verdicts.extend(dropped.map(|&id| (id, Verdict::MovedAway)));
            match before.is_moving() && !after.is_moving() {
                true if *after == before.origin() => Cause::MoveCancelled,
                true => Cause::MoveEnded,
                false => Cause::MoveBegan,
            }
        };
        Grounds { cause, verdicts }
    }

    fn cause(
        &self,
        key: PartitionKey,
        partition: &Partition,
        facts: &Facts<'_>,
        change: &StateChange,
    ) -> Option<Cause> {
        if change.state.restored {
            return Some(Cause::Restore);
        }
        let Some(old) = partition.state() else {
            let has_waited = self.duties.reasons.wait_of(key).is_some();
            let winner = change.state.leader.filter(|_| has_waited);
            return Some(winner.map_or(Cause::Created, Cause::BrokerCame));
        };
        let new = &change.state;
        let is_election = DecisionKind::of(change.reason).is_election();
        let direct = match (change.reason, old.leader) {
            (Reason::LeaderAsked | Reason::ProposalVoided, leader) => {
                leader.map(Cause::LeaderAsked)
            }
            _ if partition.flaw.is_some() => Some(Cause::Tampering),
            (Reason::LogShown, _) => Some(Cause::LogsReported),
            (_, None) => self.end_of_wait(key, facts, old, change),
            // On an exclusive topic a preferred election begins with a wait.
            (reason, Some(leader)) if is_election => trouble(facts, old, leader)
                .filter(|_| reason != Reason::Clean(Rule::Preferred))
                .or_else(|| facts.election_type.map(|_| self.asker(key))),
            _ => None,
        };
        let dropped = |list: fn(&LeaderAndIsr) -> &[Member]| {
            let is_kept = |id| list(new).iter().any(|member| member.id == id);
            let mut gone = list(old).iter().filter(|member| !is_kept(member.id));
            gone.find_map(|member| trouble(facts, old, member.id))
        };
        direct
            .or_else(|| facts.logs.lost.first().copied().map(Cause::RecordsLost))
            .or_else(|| facts.logs.refusals.first().map(|&(id, _)| Cause::CutRefused(id)))
            .or_else(|| (!facts.logs.answers.is_empty()).then_some(Cause::LogsReported))
            .or_else(|| dropped(|state| &state.isr))
            .or_else(|| (old.min_isr != new.min_isr).then_some(Cause::SettingsChanged))
            .or_else(|| dropped(|state| &state.eligible))
    }

    /// Why a partition that had no leader gets one, or waits for something else.
    fn end_of_wait(
        &self,
        key: PartitionKey,
        facts: &Facts<'_>,
        old: &LeaderAndIsr,
        change: &StateChange,
    ) -> Option<Cause> {
        if let Some(Member { id, .. }) = old.releasing.filter(|_| change.state.releasing.is_none())
        {
            return Some(match trouble(facts, old, id) {
                _ if facts.released => Cause::Released(id),
                _ if !facts.policy.exclusive => Cause::SettingsChanged,
                trouble => trouble.unwrap_or(Cause::BrokerRestarted(id)),
            });
        }
        let winner = change.state.leader?;
        if matches!(change.reason, Reason::Clean(_) | Reason::Eligible) {
            return Some(Cause::BrokerCame(winner));
        }
        let any_trouble = |ids: &[BrokerId]| ids.iter().find_map(|&id| trouble(facts, old, id));
        match self.duties.reasons.wait_of(key) {
            _ if facts.election_type == Some(ElectionType::Unclean) => Some(self.asker(key)),
            _ if facts.logs.overdue && !old.restored && facts.policy.unclean == Unclean::Allow => {
                Some(Cause::LogReportsOverdue)
            }
            _ if !facts.logs.answers.is_empty() => Some(Cause::LogsReported),
            _ if old.isr.is_empty() => Some(Cause::Tampering),
            // It is not allowed as such, but nobody is left to wait for.
            _ if facts.policy.unclean != Unclean::Allow => any_trouble(&old.isr_ids()),
            Some(Wait::NoLiveReplica) => Some(Cause::BrokerCame(winner)),
            Some(Wait::NoLiveReplicaInSync) => Some(Cause::SettingsChanged),
            Some(Wait::UncleanHeldBack) => Some(Cause::HoldEnded),
            // Only one candidate is left, so there is nothing to compare.
            Some(_) => {
                let mut rivals = facts.assignment.replicas().to_vec();
                rivals.retain(|&id| old.member(id).is_none());
                any_trouble(&rivals)
            }
            None => None,
        }
    }

    fn asker(&self, key: PartitionKey) -> Cause {
        self.duties.reasons.askers.get(&key).copied().unwrap_or(Cause::AutomaticRebalance)
    }
}

/// What has befallen a replica since `old` was stored.
fn trouble(facts: &Facts<'_>, old: &LeaderAndIsr, id: BrokerId) -> Option<Cause> {
    match facts.verdict(Some(old), id) {
        Verdict::Gone => Some(Cause::BrokerWent(id)),
        Verdict::Restarted => Some(Cause::BrokerRestarted(id)),
        Verdict::Leaving => Some(Cause::BrokerLeaving(id)),
        Verdict::LostRecords => Some(Cause::RecordsLost(id)),
        Verdict::Failed => Some(Cause::ReplicaFailed(id)),
        _ => None,
    }
}
