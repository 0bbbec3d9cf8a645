//! `DeleteTopics`. This only writes the marker, which the topic manager then acts on like anyone's.

use controller_proto::{RequestError, Response, TopicRef};
use coord_api::Op;
use replica_fsm::{ReplicaState, TopicName};
use znodes::Key;

use crate::catalog::topic::Topic;
use crate::context::Context;
use crate::job::{Job, Progress, Until};
use crate::rounds::plan::RoundPlan;

pub(super) fn delete_topic(
    cx: &Context,
    job: &Job,
    topic: &TopicRef,
    plan: &mut RoundPlan,
) -> Result<Progress, RequestError> {
    let (name, id) = match (cx.catalog().resolve(topic), topic) {
        (Some((_, topic)), _) => (topic.name.clone(), Some(topic.id)),
        (None, TopicRef::Name(name)) if cx.topics.has_znode(name) || plan.is_reserved(name) => {
            (name.clone(), None)
        }
        (None, _) => return Err(RequestError::UnknownTopic(topic.clone())),
    };
    if plan.is_reserved(&name) {
        return Ok(Progress::Blocked);
    }
    if !cx.env.settings.delete_topics {
        return Err(RequestError::DeletionDisabled(name));
    }
    let until =
        Until::Deleted(name.clone(), Box::new(Response::Deleted { topic: name.clone(), id }));
    if cx.topics.is_to_be_deleted(&name) {
        return Ok(Progress::Waiting(until));
    }
    plan.reserve(&name);
    plan.write(vec![Op::create(Key::DeleteTopic(name).path(), "")], Some(job.promise(until)));
    Ok(Progress::Promised)
}

/// Whether the topic is gone, or nothing more can be done before a broker returns.
pub(super) fn is_done_for_now(cx: &Context, name: &TopicName) -> bool {
    let waits_for_the_dead = |topic: &Topic| {
        let mut left = cx.awaited_replicas(topic).peekable();
        left.peek().is_some()
            && left.all(|replica| replica.state == ReplicaState::DeletionIneligible)
    };
    !cx.stale.contains(&Key::DeleteTopic(name.clone()))
        && !cx.topics.deletions().has_marker(name)
        && cx.catalog().named(name).is_none_or(|(_, it)| !it.deleting || waits_for_the_dead(it))
}
