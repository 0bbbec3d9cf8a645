//! What holds back a partition's unclean election, where its settings allow one.

use replica_fsm::BrokerId;

use crate::brokers::BrokerManager;
use crate::brokers::holds::{Hold, HoldCause};
use crate::catalog::topic::Partition;

/// Of several holds, the one that ends last.
pub(crate) fn unclean_hold(brokers: &BrokerManager, partition: &Partition) -> Option<Hold> {
    let replicas = || partition.assignment.replicas().iter().copied();
    if let Some(id) = replicas().find(|&id| brokers.is_only_suspected(id)) {
        return Some(Hold { cause: HoldCause::Suspected(id), until: None });
    }
    if let Some(cause) = intact_copy(brokers, partition) {
        return Some(Hold { cause, until: None });
    }
    let holds = brokers.holds();
    if holds.is_empty() {
        return None;
    }
    let is_back = |id: &BrokerId| brokers.get(*id).is_some();
    // This one applies only if all that are back have been emptied, and another is still away.
    let emptied = replicas()
        .filter(is_back)
        .map(|id| holds.get(HoldCause::Emptied(id)))
        .min_by_key(|hold| hold.map(|hold| hold.until))
        .flatten()
        .filter(|_| !replicas().all(|id| is_back(&id)));
    let all = [emptied, holds.get(HoldCause::NewTerm), holds.get(HoldCause::Brake)];
    all.into_iter().flatten().max_by_key(|hold| hold.until)
}

/// Unclean election is for a copy that is gone. A restart, a full disk or a move leaves it whole.
fn intact_copy(brokers: &BrokerManager, partition: &Partition) -> Option<HoldCause> {
    let assignment = &partition.assignment;
    let registered = || assignment.replicas().iter().filter_map(|&id| Some((id, brokers.get(id)?)));
    let state = partition.state().filter(|_| registered().any(|(_, it)| it.reports_logs))?;
    let has_failed = |id| partition.replica(id).is_some_and(|replica| replica.failed);
    let mut holders = state.holders().filter(|it| assignment.contains(it.id) && !it.is_lost());
    let awaited = holders.find_map(|member| match brokers.get(member.id) {
        Some(broker) if member.epoch < broker.intact_since => None,
        Some(_) if has_failed(member.id) => Some(HoldCause::Failed(member.id)),
        Some(broker) if !broker.leaving => None,
        _ => brokers.has_left(member).then_some(HoldCause::Left(member.id)),
    });
    let mut live = registered().filter(|&(id, it)| !it.leaving && !has_failed(id));
    let are_all_new = live.all(|(id, _)| assignment.adding().contains(&id));
    awaited.or(are_all_new.then_some(HoldCause::Newcomers))
}
