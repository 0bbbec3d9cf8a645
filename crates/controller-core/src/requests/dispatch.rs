//! Hands each request to the code that serves it.

use controller_proto::{Outcome, Request, RequestError, Response};
use replica_fsm::{Assignment, TopicName, TopicPartition};
use znodes::Key;

use super::create::{self, NewTopic};
use super::{alter_isr, autopilot, config, delete, elect, maintenance, shutdown, throttle};
use crate::context::Context;
use crate::duties::Duties;
use crate::duties::reassignments::intake;
use crate::follow_up::FollowUps;
use crate::job::{Job, Progress, Until};
use crate::rounds::plan::RoundPlan;

/// Judges a request against the context, and adds what it has to write to the round.
pub(crate) fn plan_request(
    cx: &Context,
    duties: &mut Duties,
    random: &mut fastrand::Rng,
    job: &Job,
    plan: &mut RoundPlan,
    out: &mut FollowUps,
) -> Result<Progress, RequestError> {
    match &*job.request {
        Request::CreateTopic { .. } | Request::AddPartitions { .. } if plan.changes_drains() => {
            Ok(Progress::Blocked)
        }
        Request::CreateTopic { topic, layout, config, validate_only } => {
            let is_reclaimed = duties.reclaims.has_topic(topic);
            let topic = NewTopic { name: topic, layout, config, is_reclaimed };
            create::create_topic(cx, random, job, topic, *validate_only, plan)
        }
        Request::AddPartitions { topic, total, assignments, validate_only } => {
            create::add_partitions(
                cx,
                job,
                topic,
                *total,
                assignments.as_deref(),
                *validate_only,
                plan,
            )
        }
        Request::DeleteTopic(topic) => delete::delete_topic(cx, job, topic, plan),
        Request::Reassign { partition, target } => {
            duties.reassignments.reassign(cx, job, partition, target.as_ref(), plan, out)
        }
        Request::Balance(request) => {
            intake::balance(cx, &duties.reassignments.stored_plan, job, request, plan)
        }
        Request::Autopilot(request) => {
            autopilot::serve(cx, &mut duties.autopilot, job, request, plan)
        }
        Request::ListReassignments => {
            Ok(Progress::Done(Response::Moves(list(cx, Assignment::is_moving, plan))))
        }
        Request::ListPartitions => {
            Ok(Progress::Done(Response::Partitions(list(cx, |_| true, plan))))
        }
        Request::Elect { partition, election_type } => {
            elect::elect(cx, job, partition, *election_type, plan, out)
        }
        Request::DescribeConfig(topic) => config::describe(cx, topic, plan),
        Request::AlterConfig { topic, edits, replace, validate_only } => {
            config::alter(cx, job, topic, edits, *replace, *validate_only, plan)
        }
        Request::DescribeThrottle(broker) => Ok(throttle::describe(cx, *broker)),
        Request::AlterThrottle { broker, edits } => throttle::alter(cx, job, *broker, edits, plan),
        Request::AlterIsr { sender, topic, partition, proposal } => {
            alter_isr::alter_isr(cx, job, *sender, topic, *partition, proposal, plan)
        }
        Request::ControlledShutdown { broker, epoch } => {
            shutdown::controlled_shutdown(cx, job, *broker, *epoch, plan)
        }
    }
}

/// The outcome of a request whose write has landed, once its condition holds.
pub(crate) fn outcome(cx: &Context, duties: &Duties, until: &Until) -> Option<Outcome> {
    match until {
        // These wait for nothing but their write.
        Until::Stored(_) | Until::IsrStored(_) | Until::NextStep => None,
        Until::Reconciled(topic, response) => {
            is_reconciled(cx, topic).then(|| Ok((**response).clone()))
        }
        Until::Deleted(topic, response) => {
            delete::is_done_for_now(cx, topic).then(|| Ok((**response).clone()))
        }
        Until::Elected(key, partition, election_type) => {
            elect::outcome(cx, *key, partition, *election_type)
        }
        Until::HandedOver(broker) if duties.autopilot.is_relieving(cx, *broker) => None,
        Until::HandedOver(broker) => shutdown::outcome(cx, *broker),
        Until::ReadyToStop(broker) => maintenance::outcome(cx, *broker),
    }
}

fn is_reconciled(cx: &Context, name: &TopicName) -> bool {
    !cx.stale.contains(&Key::TopicConfig(name.clone()))
        && !cx.stale.contains(&Key::Topic(name.clone()))
        && cx.catalog().named(name).is_none_or(|(key, _)| !cx.dirty.contains_topic(key))
}

fn list(
    cx: &Context,
    wanted: fn(&Assignment) -> bool,
    plan: &mut RoundPlan,
) -> Vec<(TopicPartition, Assignment)> {
    plan.count_turns(cx.catalog().partition_count());
    let chosen = cx.catalog().all().filter(|(_, _, partition)| wanted(&partition.assignment));
    chosen.map(|(key, topic, it)| (topic.name_of(key), it.assignment.clone())).collect()
}
