//! What led to a decision. Reconciling does not know which event made a partition dirty, so the cause
//! is worked out from the facts. Nothing is decided by it.

use controller_proto::Verdicts;
use controller_proto::inspect::{Cause, DecisionKind};
use replica_fsm::{
    BrokerId, ElectionType, Facts, LeaderAndIsr, Member, Reason, Rule, StateChange, Unclean,
    Verdict, Wait,
};

use super::elections::Elections;
use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::Partition;

/// Why a change is made, and why each replica leads in it or does not. `facts` gave `change`.
pub(super) fn cause_and_verdicts(
    elections: &Elections,
    key: PartitionKey,
    partition: &Partition,
    facts: &Facts<'_>,
    change: &StateChange,
) -> (Cause, Verdicts) {
    let (before, after) = (&partition.assignment, facts.assignment);
    let mut verdicts = Verdicts::new();
    for &id in after.replicas() {
        verdicts.push((id, facts.verdict_in(partition.state(), change, id)));
    }
    let cause = if before == after {
        cause(elections, key, partition, facts, change).unwrap_or(Cause::Takeover)
    } else {
        let dropped = before.replicas().iter().filter(|&&id| !after.contains(id));
        verdicts.extend(dropped.map(|&id| (id, Verdict::MovedAway)));
        match before.is_moving() && !after.is_moving() {
            true if *after == before.origin() => Cause::MoveCancelled,
            true => Cause::MoveEnded,
            false => Cause::MoveBegan,
        }
    };
    (cause, verdicts)
}

fn cause(
    elections: &Elections,
    key: PartitionKey,
    partition: &Partition,
    facts: &Facts<'_>,
    change: &StateChange,
) -> Option<Cause> {
    if change.state.restored {
        return Some(Cause::Restore);
    }
    let Some(old) = partition.state() else {
        let has_waited = elections.wait_of(key).is_some();
        let winner = change.state.leader.filter(|_| has_waited);
        return Some(winner.map_or(Cause::Created, Cause::BrokerCame));
    };
    let new = &change.state;
    let is_election = DecisionKind::of(change.reason).is_election();
    let direct = match (change.reason, old.leader) {
        (Reason::LeaderAsked | Reason::ProposalVoided, leader) => leader.map(Cause::LeaderAsked),
        _ if partition.flaw.is_some() => Some(Cause::Tampering),
        (Reason::SteppedDown, leader) => leader.map(Cause::SteppedDown),
        (Reason::Clean(Rule::Maintenance), leader) => leader.map(Cause::Maintenance),
        (Reason::LogShown, _) => Some(Cause::LogsReported),
        (_, None) => end_of_wait(elections, key, facts, old, change),
        // On an exclusive topic a preferred election begins with a wait.
        (reason, Some(leader)) if is_election => trouble(facts, old, leader)
            .filter(|_| reason != Reason::Clean(Rule::Preferred))
            .or_else(|| elections.requested_by(key))
            .or_else(|| {
                facts.brokers.get(&leader)?.in_maintenance.then_some(Cause::Maintenance(leader))
            }),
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
        .or_else(|| dropped(|state| state.eligible()))
}

/// Why a partition that had no leader gets one, or waits for something else.
fn end_of_wait(
    elections: &Elections,
    key: PartitionKey,
    facts: &Facts<'_>,
    old: &LeaderAndIsr,
    change: &StateChange,
) -> Option<Cause> {
    if let Some(Member { id, .. }) = old.releasing().filter(|_| change.state.releasing().is_none())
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
    match elections.wait_of(key) {
        _ if facts.election_type == Some(ElectionType::Unclean) => elections.requested_by(key),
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

/// What has happened to a replica since `old` was stored.
fn trouble(facts: &Facts<'_>, old: &LeaderAndIsr, id: BrokerId) -> Option<Cause> {
    match facts.verdict(Some(old), id) {
        Verdict::Gone => Some(Cause::BrokerWent(id)),
        Verdict::Restarted => Some(Cause::BrokerRestarted(id)),
        Verdict::Leaving => Some(Cause::BrokerLeaving(id)),
        Verdict::LostRecords => Some(Cause::RecordsLost(id)),
        Verdict::Failed => Some(Cause::ReplicaFailed(id)),
        Verdict::Demoted => Some(Cause::BrokerDemoted(id)),
        Verdict::Resigned => Some(Cause::SteppedDown(id)),
        _ => None,
    }
}
