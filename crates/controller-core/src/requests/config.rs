//! `DescribeConfigs` and `AlterConfigs`, for topics.

use controller_proto::{ConfigEdit, ConfigEntry, RequestError, Response, topic_config};
use replica_fsm::{Assignment, TopicName};
use znodes::{ConfigEntity, ConfigZnode};

use crate::context::Context;
use crate::job::{Job, Progress, Until};
use crate::rounds::plan::RoundPlan;

pub(super) fn describe(
    cx: &Context,
    name: &TopicName,
    plan: &RoundPlan,
) -> Result<Progress, RequestError> {
    if plan.is_reserved(name) {
        return Ok(Progress::Blocked);
    }
    let (_, topic) = cx.topics.open_topic(name)?;
    let entries = entries(cx, &cx.topics.configs().get(name), &topic.partitions[0].assignment);
    Ok(Progress::Done(Response::Config(entries)))
}

pub(super) fn alter(
    cx: &Context,
    job: &Job,
    name: &TopicName,
    edits: &[(String, ConfigEdit)],
    replace: bool,
    validate_only: bool,
    plan: &mut RoundPlan,
) -> Result<Progress, RequestError> {
    if plan.is_reserved(name) {
        return Ok(Progress::Blocked);
    }
    cx.topics.open_topic(name)?;
    let configs = cx.topics.configs();
    let mut config = configs.get(name);
    if replace {
        config.values.clear();
    } else if configs.is_unreadable(name) {
        return Err(RequestError::ConfigUnreadable(name.clone()));
    }
    for (setting, change) in edits {
        edit(cx, name, &mut config, setting, change)?;
    }
    let ops = vec![configs.put(name, &config), ConfigEntity::Topic(name.clone()).post_change()];
    if !plan.fits(&ops, 0) {
        return Err(cx.env.too_large(name));
    }
    if validate_only {
        return Ok(Progress::Done(Response::Done));
    }
    plan.reserve(name);
    plan.write(ops, Some(job.promise(Until::Reconciled(name.clone(), Box::new(Response::Done)))));
    Ok(Progress::Promised)
}

/// The settings of a topic whose first partition has these replicas.
pub(super) fn entries(cx: &Context, config: &ConfigZnode, first: &Assignment) -> Vec<ConfigEntry> {
    let (settings, holds_records) = (&cx.env.settings, cx.brokers.hold_records());
    let min_isr = settings.least_isr(holds_records, first.replication_factor());
    topic_config::describe(
        &config.values,
        min_isr,
        settings.allows_unclean(holds_records),
        cx.env.capabilities(),
    )
}

pub(super) fn edit(
    cx: &Context,
    topic: &TopicName,
    config: &mut ConfigZnode,
    name: &str,
    edit: &ConfigEdit,
) -> Result<(), RequestError> {
    topic_config::edit(&mut config.values, name, edit, cx.env.capabilities()).map_err(|cause| {
        RequestError::InvalidConfig {
            topic: topic.clone(),
            name: name.chars().take(100).collect(),
            cause,
        }
    })
}
