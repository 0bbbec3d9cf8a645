//! `CreateTopics` and `CreatePartitions`. These only write the topic's znode. Its partitions then get
//! their leaders as any others do.

use std::collections::BTreeSet;

use controller_proto::{ConfigEdit, Layout, RequestError, Response};
use coord_api::Op;
use replica_fsm::{
    Assignment, BrokerId, Placement, PlacementError, TopicId, TopicName, TopicPartition,
};
use znodes::{ConfigZnode, Key, TopicZnode};

use super::config;
use crate::context::Context;
use crate::job::{Job, Progress, Until};
use crate::rounds::packing::SPARE_BYTES;
use crate::rounds::plan::RoundPlan;

const USUAL_REPLICAS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct NewTopic<'a> {
    pub(super) name: &'a TopicName,
    pub(super) layout: &'a Layout,
    pub(super) config: &'a [(String, String)],
    /// Whether brokers hold a topic of this name, which a restored store is about to get back.
    pub(super) is_reclaimed: bool,
}

pub(super) fn create_topic(
    cx: &Context,
    random: &mut fastrand::Rng,
    job: &Job,
    topic: NewTopic<'_>,
    validate_only: bool,
    plan: &mut RoundPlan,
) -> Result<Progress, RequestError> {
    let name = topic.name;
    if plan.is_reserved(name) {
        return Ok(Progress::Blocked);
    }
    check_name_is_free(cx, topic)?;
    let mut settings = ConfigZnode::default();
    for (setting, value) in topic.config {
        config::edit(cx, name, &mut settings, setting, &ConfigEdit::Set(value.clone()))?;
    }
    let partitions = lay_out(cx, random, name, topic.layout)?;
    let count = partitions.len();
    plan.count_turns(count);
    cx.catalog().check_room(&cx.env, name, plan.new_partitions + count)?;
    check_space(cx, name, count, plan)?;
    let id = TopicId::from_random(random.u128(..));
    let response = Response::Created {
        id: (!validate_only).then_some(id),
        partitions: count,
        replication_factor: partitions[0].replicas().len(),
        config: config::entries(cx, &settings, &partitions[0]),
    };
    let mut znode = TopicZnode::new(id, partitions);
    // A controller of 0.1.0 would move a partition for a person, and not note that.
    let is_noted = cx.env.capabilities().allows_autopilot && cx.brokers.are_all_upgraded();
    if matches!(topic.layout, Layout::Spread { .. }) && is_noted {
        znode.placed_by_hand = Some(BTreeSet::new());
    }
    let create = Op::create(Key::Topic(name.clone()).path(), znode.encode());
    let ops = vec![cx.topics.configs().put(name, &settings), create];
    if !plan.fits(&ops, SPARE_BYTES) {
        return Err(cx.env.too_large(name));
    }
    if validate_only {
        return Ok(Progress::Done(response));
    }
    plan.reserve(name);
    plan.new_partitions += count;
    plan.charge(count);
    plan.write(ops, Some(job.promise(Until::Reconciled(name.clone(), Box::new(response)))));
    Ok(Progress::Promised)
}

pub(super) fn add_partitions(
    cx: &Context,
    job: &Job,
    name: &TopicName,
    total: i32,
    lists: Option<&[Assignment]>,
    validate_only: bool,
    plan: &mut RoundPlan,
) -> Result<Progress, RequestError> {
    if plan.is_reserved(name) || plan.writes(&Key::Topic(name.clone())) {
        return Ok(Progress::Blocked);
    }
    let (key, topic) = cx.topics.open_topic(name)?;
    if topic.frozen {
        return Err(RequestError::TopicFrozen(name.clone()));
    }
    cx.topics.configs().check_may_grow(name)?;
    if topic.partitions.iter().any(|partition| partition.assignment.is_moving()) {
        return Err(RequestError::ReassignmentInProgress(name.clone()));
    }
    let (present, first) = (topic.partitions.len(), &topic.partitions[0].assignment);
    let too_few =
        RequestError::TooFewPartitions { topic: name.clone(), asked: total, least: present + 1 };
    let total = usize::try_from(total).ok().filter(|&total| total > present).ok_or(too_few)?;
    let (added, factor) = (total - present, first.replicas().len());

    let mut znode = topic.znode();
    plan.count_turns(present);
    if let Some(lists) = lists {
        check_lists(name, lists, added, factor)?;
        for (index, list) in (0..).skip(present).zip(lists) {
            cx.brokers.check_live(&TopicPartition::new(name.clone(), index), list.replicas())?;
        }
        znode.add_by_hand(lists);
    } else {
        let placement = placement(cx, name, total, factor)?;
        znode.partitions.extend(placement.extend(present..total, first.preferred()));
    }
    plan.count_turns(added);
    cx.catalog().check_room(&cx.env, name, plan.new_partitions + added)?;
    check_space(cx, name, added, plan)?;
    if !plan.fits(&[Op::create(Key::Topic(name.clone()).path(), znode.encode())], SPARE_BYTES) {
        return Err(cx.env.too_large(name));
    }
    if validate_only {
        return Ok(Progress::Done(Response::Done));
    }
    plan.reserve(name);
    plan.new_partitions += added;
    plan.charge(added);
    let write = &mut plan.draft(key, topic).write;
    write.znode = Some(znode);
    write.promises.push(job.promise(Until::Reconciled(name.clone(), Box::new(Response::Done))));
    Ok(Progress::Promised)
}

fn check_space(
    cx: &Context,
    name: &TopicName,
    count: usize,
    plan: &RoundPlan,
) -> Result<(), RequestError> {
    let refusal =
        |shortage| RequestError::NoSpaceForPartitions { topic: name.clone(), count, shortage };
    cx.shortage(plan.bulk_bytes, count).map(refusal).map_or(Ok(()), Err)
}

fn check_name_is_free(cx: &Context, new: NewTopic<'_>) -> Result<(), RequestError> {
    let topic = new.name.clone();
    if topic.as_str() == "__cluster_metadata" {
        Err(RequestError::NameReserved(topic))
    } else if cx.topics.is_to_be_deleted(&topic) {
        Err(RequestError::NameStillInUse(topic))
    } else if cx.topics.has_znode(&topic) || new.is_reclaimed {
        Err(RequestError::TopicExists(topic))
    } else if let Some(other) = cx.catalog().colliding_with(&topic) {
        Err(RequestError::NameCollides { topic, other: other.clone() })
    } else {
        Ok(())
    }
}

/// At least one partition.
fn lay_out(
    cx: &Context,
    random: &mut fastrand::Rng,
    name: &TopicName,
    layout: &Layout,
) -> Result<Vec<Assignment>, RequestError> {
    let too_few = |asked| RequestError::TooFewPartitions { topic: name.clone(), asked, least: 1 };
    match layout {
        Layout::Explicit(lists) => {
            let length = lists.first().ok_or(too_few(0))?.replicas().len();
            check_lists(name, lists, lists.len(), length)?;
            for (index, list) in (0..).zip(lists) {
                let partition = TopicPartition::new(name.clone(), index);
                cx.brokers.check_not_drained(&partition, list.replicas())?;
            }
            Ok(lists.clone())
        }
        Layout::Spread { partitions, replication_factor } => {
            let settings = &cx.env.settings;
            let asked = partitions.unwrap_or(settings.default_partitions);
            let count =
                usize::try_from(asked).ok().filter(|&count| count > 0).ok_or(too_few(asked))?;
            let factor = match replication_factor.or(settings.default_replication_factor) {
                Some(factor) => usize::try_from(factor).unwrap_or(0),
                None => placeable(cx).count().clamp(1, USUAL_REPLICAS),
            };
            let placement = placement(cx, name, count, factor)?;
            let (start, shift) = (random.u16(..), random.u16(..));
            Ok(placement.place(count, start.into(), shift.into()))
        }
    }
}

/// Refuses a count that cannot fit into a znode before anything is allocated for it.
fn placement(
    cx: &Context,
    name: &TopicName,
    count: usize,
    factor: usize,
) -> Result<Placement, RequestError> {
    let staying = placeable(cx).filter(|&(id, _)| !cx.brokers.is_in_maintenance(id));
    let placement = Placement::new(staying, factor)
        .or_else(|_| Placement::new(placeable(cx), factor))
        .map_err(|cause| cannot_place(cx, name, cause))?;
    let least_bytes_each = r#""0":[]"#.len() + 2 * factor;
    if count.saturating_mul(least_bytes_each) > cx.env.session.limits.bytes {
        return Err(cx.env.too_large(name));
    }
    Ok(placement)
}

/// The brokers that may be given a replica, with their racks.
fn placeable(cx: &Context) -> impl Iterator<Item = (BrokerId, Option<&str>)> {
    let nodes = cx.brokers.nodes().iter();
    nodes
        .filter(|(id, _)| cx.brokers.is_live(**id) && !cx.brokers.drained().contains(id))
        .map(|(&id, node)| (id, node.registration.rack.as_deref()))
}

fn cannot_place(cx: &Context, name: &TopicName, cause: PlacementError) -> RequestError {
    let topic = name.clone();
    match (cause, cx.brokers.drained().iter().find(|&&id| cx.brokers.is_live(id))) {
        (PlacementError::TooFewBrokers { factor, live }, Some(&drained)) => {
            RequestError::TooFewUndrained { topic, factor, live, drained }
        }
        _ => RequestError::Placement { topic, cause },
    }
}

/// Requires `count` lists at rest, of `length` brokers each.
fn check_lists(
    topic: &TopicName,
    lists: &[Assignment],
    count: usize,
    length: usize,
) -> Result<(), RequestError> {
    let fits = |list: &Assignment| list.replicas().len() == length && !list.is_moving();
    if lists.len() == count && lists.iter().all(fits) {
        return Ok(());
    }
    Err(RequestError::UnevenAssignment { topic: topic.clone(), lists: count, length })
}
