//! The one procedure that starts, replaces or cancels a move.
//!
//! The topic's znode is the whole record: it lists the replicas being added and removed, and
//! afterwards those whose brokers have yet to delete them.

use controller_proto::{RequestError, Response};
use replica_fsm::{Assignment, Reason, TopicPartition};

use crate::catalog::topic::Flaw;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::job::{Job, Progress};
use crate::rounds::plan::RoundPlan;

/// `overrule` has the weaker sources of moves forget the partition, given its new target. It says
/// whether that has yet to be stored. The move waits until it is, or a successor would obey them again.
pub(crate) fn reassign(
    cx: &Context,
    job: &Job,
    name: &TopicPartition,
    target: Option<&Assignment>,
    overrule: impl FnOnce(Option<&Assignment>) -> bool,
    plan: &mut RoundPlan,
    out: &mut FollowUps,
) -> Result<Progress, RequestError> {
    if plan.changes_drains() || plan.is_reserved(&name.topic) {
        return Ok(Progress::Blocked);
    }
    let is_cancel = target.is_none();
    if is_cancel && cx.topics.is_to_be_deleted(&name.topic) {
        // A deletion drops the topic's moves.
        return Err(RequestError::NoReassignment(name.clone()));
    }
    let (key, topic, partition) = cx.topics.open_partition(name)?;
    if plan.has_claimed(key) || partition.flaw == Some(Flaw::Orphan) {
        return Ok(Progress::Blocked);
    }
    if topic.frozen {
        return Err(RequestError::TopicFrozen(name.topic.clone()));
    }
    let (present, decider) = (&partition.assignment, cx.decider());
    let target = match target {
        Some(target) => target.target(),
        None if present.is_moving() => present.origin(),
        None => return Err(RequestError::NoReassignment(name.clone())),
    };
    // Taking a move back is never held up, as that may be the way out of a move that is stuck.
    let is_way_back =
        present.is_moving() && target.replicas().iter().all(|&id| present.origin().contains(id));
    let is_bulk = !is_way_back && target != present.target();
    let newcomers: Vec<_> =
        target.replicas().iter().copied().filter(|&id| !present.contains(id)).collect();
    cx.brokers.check_live(name, &newcomers)?;
    let wanted =
        if decider.can_move_at_once(key, &target) { target } else { present.towards(&target) };
    decider.check_safe(name, key, &wanted)?;
    if is_bulk && let Some(shortage) = cx.shortage(plan.bulk_bytes, 1) {
        return Err(RequestError::NoSpaceForMove { partition: name.clone(), shortage });
    }

    if overrule((!is_cancel).then(|| wanted.target()).as_ref()) {
        plan.claim(key);
        out.push(FollowUp::Reconcile(key));
        return Ok(Progress::Blocked);
    }
    let pins = job.is_by_hand() && topic.is_placed_by_regent(key.index);
    if wanted == *present {
        if !pins {
            return Ok(Progress::Done(Response::Done));
        }
        plan.claim(key);
        plan.place_by_hand(key, topic).promises.push(job.done_once_stored());
        return Ok(Progress::Promised);
    }
    plan.charge(usize::from(is_bulk));
    decider.plan_assignment(
        plan,
        key,
        wanted,
        Reason::ReplicasChanged,
        Some(job.done_once_stored()),
    );
    if pins {
        plan.place_by_hand(key, topic);
    }
    Ok(Progress::Promised)
}
