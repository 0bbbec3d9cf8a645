//! `ElectLeaders`. The request only becomes one of the partition's facts.

use controller_proto::inspect::Cause;
use controller_proto::{Outcome, RequestError, Response};
use replica_fsm::{ElectionType, PartitionState, TopicPartition};

use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::job::{Job, Progress, Until};
use crate::rounds::plan::RoundPlan;

pub(super) fn elect(
    cx: &Context,
    job: &Job,
    name: &TopicPartition,
    election_type: ElectionType,
    plan: &RoundPlan,
    out: &mut FollowUps,
) -> Result<Progress, RequestError> {
    let (key, ..) = cx.topics.open_partition(name)?;
    if plan.has_claimed(key) {
        return Ok(Progress::Blocked);
    }
    if is_led_as_asked(cx, key, election_type) {
        return Err(RequestError::ElectionNotNeeded(name.clone()));
    }
    let cause = if job.is_from_znode() { Cause::ElectionZnode } else { Cause::ElectionRequest };
    out.push(FollowUp::Elect(key, election_type, cause));
    Ok(Progress::Waiting(Until::Elected(key, name.clone(), election_type)))
}

/// `None` while the election is under way.
pub(super) fn outcome(
    cx: &Context,
    key: PartitionKey,
    name: &TopicPartition,
    election_type: ElectionType,
) -> Option<Outcome> {
    if cx.elections.is_requested(key) {
        return None;
    }
    Some(cx.topics.open_partition(name).and_then(|_| match election_type {
        _ if is_led_as_asked(cx, key, election_type) => Ok(Response::Done),
        ElectionType::Preferred => Err(RequestError::PreferredNotAvailable(name.clone())),
        ElectionType::Unclean => Err(RequestError::NoReplicaAvailable(name.clone())),
    }))
}

fn is_led_as_asked(cx: &Context, key: PartitionKey, election_type: ElectionType) -> bool {
    cx.catalog().partition(key).is_some_and(|partition| {
        partition.status == PartitionState::Online
            && (election_type == ElectionType::Unclean
                || partition.leader() == Some(partition.assignment.preferred()))
    })
}
