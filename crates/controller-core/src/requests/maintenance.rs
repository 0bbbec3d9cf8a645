//! Whether a node may stop. A grant is only a stored mark; the election rules move the leaderships.

use controller_proto::{Chore, Hang, Maintenance, Outcome, RequestError, Response, StopBlocker};
use replica_fsm::{BrokerId, LeaderAndIsr};
use znodes::{Grant, Key};

use crate::brokers::Node;
use crate::brokers::ledger::after;
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::rounds::plan::RoundPlan;

pub(super) fn grant(
    cx: &Context,
    asked: Maintenance,
    plan: &mut RoundPlan,
) -> Result<Grant, RequestError> {
    let (id, node) = (asked.broker, cx.brokers.node(asked.broker));
    let hosted = cx.catalog().hosted_by(id).count();
    if node.is_none() && hosted == 0 && !cx.brokers.is_in_maintenance(id) {
        return Err(RequestError::UnknownBroker(id));
    }
    plan.count_turns(hosted);
    check(cx, id)?;
    let process = node.map(Node::incarnation).unwrap_or_default();
    let until_ms = after(cx.env.unix_millis(), asked.duration);
    Ok(Grant { until_ms, only_for: asked.until_restart.then_some(process) })
}

/// `None` while the node is handing over. The grant is judged once more, as the round that stored it may
/// have changed ISRs or replicas too.
pub(super) fn outcome(cx: &Context, id: BrokerId) -> Option<Outcome> {
    let hosted = || cx.catalog().hosted_by(id);
    if cx.stale.contains(&Key::Autopilot) || hosted().any(|key| cx.dirty.contains(key)) {
        return None;
    }
    if !cx.brokers.is_in_maintenance(id) {
        return Some(Err(cannot_stop(id, StopBlocker::Withdrawn)));
    }
    let has_state = |is_wanted: &dyn Fn(&LeaderAndIsr) -> bool| {
        let mut all = hosted().filter_map(|key| cx.catalog().get(key));
        cx.brokers.node(id).is_some()
            && all.any(|(topic, it)| !topic.deleting && it.state().is_some_and(is_wanted))
    };
    if has_state(&|state| state.releasing().is_some_and(|holder| holder.id == id)) {
        return None;
    }
    match check(cx, id) {
        Ok(()) if has_state(&|state| state.leader == Some(id)) => None,
        verdict => Some(verdict.map(|()| Response::Done)),
    }
}

/// A node that is down does no more harm by staying so. But it can be back at any time, and would then
/// stop together with the others that may.
fn check(cx: &Context, id: BrokerId) -> Result<(), RequestError> {
    let is_down = cx.brokers.node(id).is_none();
    if is_down && cx.brokers.is_in_maintenance(id) {
        return Ok(());
    }
    if cx.env.capabilities().hosts_controller && !has_other_candidate(cx, id) {
        return Err(cannot_stop(id, StopBlocker::LastCandidate));
    }
    let can_relocate = cx.brokers.is_on(&cx.env, Chore::Repair)
        && cx.brokers.move_hold().is_none()
        && cx.brokers.registered().keys().any(|&other| other != id && cx.brokers.is_open(other));
    let counts = |blocker: &StopBlocker| {
        !is_down || matches!(blocker, StopBlocker::MinIsr { granted, .. } if !granted.is_empty())
    };
    let mut blockers =
        cx.catalog().hosted_by(id).filter_map(|key| blocker(cx, key, id, can_relocate));
    let blocker = blockers.find(counts);
    blocker.map_or(Ok(()), |blocker| Err(cannot_stop(id, blocker)))
}

fn has_other_candidate(cx: &Context, id: BrokerId) -> bool {
    cx.brokers.nodes().iter().any(|(&other, node)| {
        other != id
            && node.registration.is_candidate
            && !(node.leaving || node.in_maintenance)
            && !node.hang.as_ref().is_some_and(Hang::is_unfit_to_control)
    })
}

/// Why the partition cannot do without `id`, and without every node that has a grant already.
fn blocker(
    cx: &Context,
    key: PartitionKey,
    id: BrokerId,
    can_relocate: bool,
) -> Option<StopBlocker> {
    let (topic, partition) = cx.catalog().get(key).filter(|(topic, _)| !topic.deleting)?;
    let (assignment, decider) = (&partition.assignment, cx.decider());
    let least = cx.min_isr(topic, partition);
    let is_relocated = can_relocate && least == 1 && decider.follows_nodes(key, topic);
    if !assignment.contains(id) || is_relocated {
        return None;
    }
    let others = assignment.replicas().iter().copied().filter(|&other| other != id);
    let (granted, staying): (Vec<_>, Vec<_>) =
        others.partition(|&other| cx.brokers.is_in_maintenance(other));
    let (in_sync, lagging): (Vec<_>, Vec<_>) =
        decider.with_facts(key, topic, partition, assignment, |facts| {
            let is_in_sync =
                |other| partition.state().is_some_and(|it| facts.is_in_sync(it, other));
            staying.iter().partition(|&&other| is_in_sync(other))
        });
    let mut outlook = (in_sync.len(), least);
    // A move may end at any time, take in-sync replicas away, and raise the minimum.
    if assignment.is_moving() && outlook.0 >= least.into() {
        let target = assignment.target();
        let raised = decider.with_facts(key, topic, partition, &target, |facts| facts.min_isr());
        outlook = (staying.iter().filter(|&&it| target.contains(it)).count(), least.max(raised));
    }
    let (left, least) = outlook;
    (left < least.into()).then(|| StopBlocker::MinIsr {
        partition: topic.name_of(key),
        left,
        least,
        granted,
        lagging,
    })
}

fn cannot_stop(broker: BrokerId, blocker: StopBlocker) -> RequestError {
    RequestError::CannotStop { broker, blocker: Box::new(blocker) }
}
