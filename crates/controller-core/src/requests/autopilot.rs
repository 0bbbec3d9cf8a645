//! Requests about repair, balancing and maintenance. All but a report change `/regent/autopilot`.

use controller_proto::{AutopilotRequest, Chore, RequestError, Response};
use replica_fsm::BrokerId;
use znodes::{AutopilotZnode, Key};

use super::maintenance;
use crate::context::Context;
use crate::duties::autopilot::Autopilot;
use crate::job::{Job, Progress, Until};
use crate::rounds::plan::RoundPlan;

pub(super) fn serve(
    cx: &Context,
    autopilot: &mut Autopilot,
    job: &Job,
    request: &AutopilotRequest,
    plan: &mut RoundPlan,
) -> Result<Progress, RequestError> {
    let mut wanted = cx.brokers.ledger().clone();
    let mut once_stored = Progress::Done(Response::Done);
    match *request {
        AutopilotRequest::ReportLoads(ref loads) => {
            plan.count_turns(loads.len());
            autopilot.handle_loads(cx, loads);
            return Ok(once_stored);
        }
        _ if plan.writes(&Key::Autopilot) || cx.stale.contains(&Key::Autopilot) => {
            return Ok(Progress::Blocked);
        }
        AutopilotRequest::Switch(_, Some(true)) if !cx.env.capabilities().allows_autopilot => {
            return Err(RequestError::NoAutopilot);
        }
        AutopilotRequest::Switch(Chore::Repair, is_on) => wanted.repair = is_on,
        AutopilotRequest::Switch(Chore::Balance, is_on) => wanted.balance = is_on,
        AutopilotRequest::BeginMaintenance(asked) => {
            if job.is_at_first_step() {
                wanted.maintenance.insert(asked.broker, maintenance::grant(cx, asked, plan)?);
            }
            once_stored = Progress::Waiting(Until::ReadyToStop(asked.broker));
        }
        AutopilotRequest::EndMaintenance(id) => _ = wanted.maintenance.remove(&id),
        AutopilotRequest::Decommission(id) if job.is_at_first_step() => {
            decommission(cx, id, &mut wanted)?;
        }
        AutopilotRequest::Decommission(_) => {}
    }
    if wanted == *cx.brokers.ledger() {
        return Ok(once_stored);
    }
    // The next step finds nothing to change, and by then the write has been read back.
    plan.write(vec![cx.brokers.put_ledger(&wanted)], Some(job.promise(Until::NextStep)));
    Ok(Progress::Promised)
}

fn decommission(
    cx: &Context,
    id: BrokerId,
    wanted: &mut AutopilotZnode,
) -> Result<(), RequestError> {
    let is_drained = cx.brokers.drained().contains(&id);
    let is_known = cx.brokers.node(id).is_some() || cx.catalog().hosted_by(id).next().is_some();
    if !is_drained && !is_known {
        return Ok(());
    }
    if !is_drained || cx.catalog().is_assigned(id) {
        return Err(RequestError::NotEmptied(id));
    }
    wanted.decommissioned.insert(id);
    wanted.maintenance.remove(&id);
    if cx.brokers.node(id).is_none() {
        // Whoever decommissions a dead broker has given it up already.
        wanted.absent.insert(id, 0);
    }
    Ok(())
}
