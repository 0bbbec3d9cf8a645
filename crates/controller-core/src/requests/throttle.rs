//! `DescribeConfigs` and `AlterConfigs`, for brokers. The throttle is all that they can be given.

use controller_proto::{ConfigEntry, CopySide, RequestError, Response};
use replica_fsm::BrokerId;
use znodes::Key;

use crate::context::Context;
use crate::job::{Job, Progress, Until};
use crate::rounds::plan::RoundPlan;

pub(super) fn describe(cx: &Context, broker: Option<BrokerId>) -> Progress {
    let mut rates = cx.brokers.throttles().stored().get(broker);
    let entries = CopySide::ALL.into_iter().filter_map(|side| {
        let rate = (*side.rate(&mut rates))?;
        Some(ConfigEntry::new(side.setting().to_owned(), rate.to_string(), false))
    });
    Progress::Done(Response::Config(entries.collect()))
}

pub(super) fn alter(
    cx: &Context,
    job: &Job,
    broker: Option<BrokerId>,
    edits: &[(CopySide, Option<u64>)],
    plan: &mut RoundPlan,
) -> Result<Progress, RequestError> {
    // Those brokers keep their own. Tools also ask the controller's id, which copies nothing.
    if cx.env.capabilities().applies_settings {
        return Ok(Progress::Done(Response::Done));
    }
    if plan.writes(&Key::CopyRates) || cx.stale.contains(&Key::CopyRates) {
        return Ok(Progress::Blocked);
    }
    let throttles = cx.brokers.throttles();
    let mut rates = throttles.stored().get(broker);
    for &(side, rate) in edits {
        *side.rate(&mut rates) = rate;
    }
    if rates == throttles.stored().get(broker) {
        return Ok(Progress::Done(Response::Done));
    }
    let mut wanted = throttles.stored().clone();
    wanted.set(broker, rates);
    let ops = vec![throttles.put(&wanted)];
    if !plan.fits(&ops, 0) {
        return Err(RequestError::TooManyThrottles);
    }
    // The next step finds nothing to change. By then the write has been read back, so the answer
    // waits until the nodes have heard of it.
    plan.write(ops, Some(job.promise(Until::NextStep)));
    Ok(Progress::Promised)
}
