//! ControlledShutdown. It only stores a mark; the election rules do the rest.

use controller_proto::{Outcome, RequestError, Response};
use coord_api::Op;
use replica_fsm::{BrokerEpoch, BrokerId};
use znodes::{Key, Leaving};

use crate::context::Context;
use crate::job::{Job, Progress, Until};
use crate::rounds::plan::RoundPlan;

pub(super) fn controlled_shutdown(
    cx: &Context,
    job: &Job,
    broker: BrokerId,
    epoch: Option<BrokerEpoch>,
    plan: &mut RoundPlan,
) -> Result<Progress, RequestError> {
    let node = cx.brokers.node(broker).ok_or(RequestError::UnknownBroker(broker))?;
    if epoch.is_some_and(|epoch| epoch != node.epoch) {
        return Err(RequestError::StaleBrokerEpoch(broker));
    }
    let (key, until) = (Key::Leaving(broker), Until::HandedOver(broker));
    if node.leaving {
        return Ok(Progress::Waiting(until));
    }
    if plan.writes(&key) {
        return Ok(Progress::Blocked);
    }
    let version = cx.brokers.leaving_marks().get(&broker).map(|mark| mark.version);
    let mark = Op::put(key.path(), Leaving::new(node.epoch).encode(), version);
    plan.write(vec![mark], Some(job.promise(until)));
    Ok(Progress::Promised)
}

/// `None` until each of the broker's partitions has been reconciled with the mark.
pub(super) fn outcome(cx: &Context, broker: BrokerId) -> Option<Outcome> {
    let hosted = || cx.catalog().hosted_by(broker);
    if cx.stale.contains(&Key::Leaving(broker)) || hosted().any(|key| cx.dirty.contains(key)) {
        return None;
    }
    let still_led = hosted().filter_map(|key| {
        let (topic, partition) = cx.catalog().get(key)?;
        let is_replicated = partition.assignment.replicas().len() > 1;
        (is_replicated && !topic.deleting && partition.leader() == Some(broker))
            .then(|| topic.name_of(key))
    });
    Some(Ok(Response::StillLeading(still_led.collect())))
}
