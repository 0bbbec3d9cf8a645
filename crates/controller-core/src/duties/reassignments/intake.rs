//! Requests about plans and drained brokers.
//!
//! A new plan is stored a part each round, and each write also counts that part in the head. Only
//! the last write lets the plan run, and marks its brokers as drained. So half a plan never runs.

use std::num::NonZeroU64;

use controller_proto::{
    BalanceRequest, Balancing, MoveBlocker, NewPlan, RequestError, Response, UnderWay,
};
use coord_api::Op;
use replica_fsm::{BrokerId, BrokerIds, PlanId, PlanStage, PlannedMove, TopicPartition};
use znodes::{Key, PlanPart, PlanZnode};

use super::status::MoveStatus;
use super::stored_plan::{StoredPlan, is_head_changing, remove_parts};
use crate::context::Context;
use crate::job::{Job, Progress, Until};
use crate::rounds::plan::RoundPlan;
use crate::space::PLAN_PERCENT;

const MAX_MOVES: usize = 2_000_000;
/// Far below what any store takes, so that a part is quick to read and to rewrite.
const MAX_PART_BYTES: usize = 256 << 10;

pub(crate) fn balance(
    cx: &Context,
    stored_plan: &StoredPlan,
    job: &Job,
    request: &BalanceRequest,
    plan: &mut RoundPlan,
) -> Result<Progress, RequestError> {
    if is_head_changing(cx, plan) || stored_plan.is_loading() {
        return Ok(Progress::Blocked);
    }
    match request {
        BalanceRequest::Describe => {
            let drained = cx.brokers.drained().iter().copied().collect();
            let balancing = Balancing { drained, plan: stored_plan.progress(cx) };
            Ok(Progress::Done(Response::Balancing(Box::new(balancing))))
        }
        BalanceRequest::Start(new) => store_plan(cx, stored_plan, plan, job, new, None),
        BalanceRequest::StartThrottled(new, rate) => {
            store_plan(cx, stored_plan, plan, job, new, Some(*rate))
        }
        BalanceRequest::Cancel(id, under_way) => {
            cancel_plan(cx, stored_plan, plan, job, *id, *under_way)
        }
        BalanceRequest::Undrain(id) => undrain(cx, stored_plan, plan, job, *id),
    }
}

fn store_plan(
    cx: &Context,
    stored_plan: &StoredPlan,
    plan: &mut RoundPlan,
    job: &Job,
    new: &NewPlan,
    throttle: Option<NonZeroU64>,
) -> Result<Progress, RequestError> {
    let begun = stored_plan.head().cloned().filter(|head| head.id == new.id);
    if begun.as_ref().is_some_and(|head| head.stage != PlanStage::Storing) {
        return Ok(Progress::Done(Response::Done));
    }
    if let Some(progress) = stored_plan.progress(cx).filter(|it| it.stage.is_active()) {
        return Err(RequestError::PlanUnderWay(Box::new(progress)));
    }
    if job.is_at_first_step()
        && let Some(flaw) = flaw_of(new)
    {
        return Err(RequestError::PlanInvalid(flaw));
    }
    let (ops, until) = match begun {
        Some(head) if head.moves < new.moves.len() => {
            (next_part(cx, stored_plan, plan, head, new)?, Until::NextStep)
        }
        Some(mut head) if head.moves == new.moves.len() && head.drains == new.drains => {
            if plan.may_assign() || plan.changes_drains() {
                return Ok(Progress::Blocked);
            }
            check_feasible(cx, new)?;
            head.stage = PlanStage::Running;
            (last_write(cx, stored_plan, &head), Until::Stored(Box::new(Ok(Response::Done))))
        }
        _ => {
            check_feasible(cx, new)?;
            let bytes = new.moves.iter().map(PlanPart::room_for).sum::<usize>() as u64;
            if let Some(shortage) = cx.space.shortage(PLAN_PERCENT, plan.bulk_bytes, bytes) {
                return Err(RequestError::NoSpaceForPlan(shortage));
            }
            plan.bulk_bytes += bytes;
            let mut head = PlanZnode::new(new.id, new.max_moves_per_broker, new.drains.clone());
            head.throttle = throttle;
            if !plan.fits(&last_write(cx, stored_plan, &head), PlanPart::FRAME_BYTES) {
                return Err(RequestError::PlanInvalid("it drains too many brokers at once"));
            }
            (vec![stored_plan.put(&head), remove_parts()], Until::NextStep)
        }
    };
    plan.write(ops, Some(job.promise(until)));
    Ok(Progress::Promised)
}

fn next_part(
    cx: &Context,
    stored_plan: &StoredPlan,
    plan: &RoundPlan,
    mut head: PlanZnode,
    new: &NewPlan,
) -> Result<Vec<Op>, RequestError> {
    let budget = MAX_PART_BYTES.min(cx.env.session.limits.bytes / 2);
    let (mut room, mut moves) = (PlanPart::FRAME_BYTES, Vec::new());
    for planned in &new.moves[head.moves..] {
        room += PlanPart::room_for(planned);
        if room > budget {
            break;
        }
        moves.push((planned.clone(), None));
    }
    let (path, count) = (Key::PlanPart(head.parts).path(), moves.len());
    (head.parts, head.moves) = (head.parts.saturating_add(1), head.moves + count);
    let part = Op::create(path, PlanPart::new(head.id, moves).encode());
    let ops = vec![stored_plan.put(&head), part];
    if count == 0 || !plan.fits(&ops, 0) {
        return Err(RequestError::PlanInvalid("one of its moves does not fit into a znode"));
    }
    Ok(ops)
}

fn last_write(cx: &Context, stored_plan: &StoredPlan, head: &PlanZnode) -> Vec<Op> {
    let unmarked = head.drains.iter().filter(|id| !cx.brokers.drained().contains(id));
    let marks = unmarked.map(|&id| Op::create(Key::Drained(id).path(), r#"{"version":1}"#));
    [stored_plan.put(head)].into_iter().chain(marks).collect()
}

/// A plan is taken whole or not at all, and only if each of its moves could end. That is asked
/// before the first write, which replaces the last plan's record, and again before the last,
/// as the cluster may have changed in the rounds between.
fn check_feasible(cx: &Context, new: &NewPlan) -> Result<(), RequestError> {
    new.moves.iter().try_for_each(|planned| check_planned(cx, planned, &new.drains))?;
    new.drains.iter().try_for_each(|&id| check_emptied(cx, id, &new.moves))
}

fn check_planned(
    cx: &Context,
    planned: &PlannedMove,
    drains: &[BrokerId],
) -> Result<(), RequestError> {
    let name = &planned.partition;
    cx.brokers.check_not_drained(name, &planned.adding().collect::<BrokerIds>())?;
    match MoveStatus::of(cx, planned) {
        MoveStatus::Due | MoveStatus::Blocked(MoveBlocker::OtherMove) => Ok(()),
        MoveStatus::Blocked(MoveBlocker::OtherMoveStuck(_))
            if can_end_without(cx, name, drains) =>
        {
            Ok(())
        }
        MoveStatus::Blocked(blocker) => {
            Err(RequestError::MoveCannotEnd { partition: name.clone(), blocker })
        }
        _ => Err(RequestError::PlanStale(name.clone())),
    }
}

/// Whether the move that is under way ends once `drains` are marked as drained.
fn can_end_without(cx: &Context, name: &TopicPartition, drains: &[BrokerId]) -> bool {
    let Some((key, _, partition)) = cx.catalog().find(name) else { return false };
    let live = cx.brokers.live_replicas(partition);
    let staying = cx.decider().staying_without(key, |id| drains.contains(&id));
    staying.is_some_and(|staying| staying.iter().all(|id| live.contains(id)))
}

fn check_emptied(cx: &Context, id: BrokerId, moves: &[PlannedMove]) -> Result<(), RequestError> {
    let mut hosted = cx.catalog().hosted_by(id).peekable();
    let is_known = cx.brokers.node(id).is_some() || cx.brokers.drained().contains(&id);
    if !is_known && hosted.peek().is_none() {
        return Err(RequestError::UnknownBroker(id));
    }
    let is_planned =
        |name: &TopicPartition| moves.binary_search_by(|it| it.partition.cmp(name)).is_ok();
    let mut staying = hosted.filter_map(|key| {
        let (topic, partition) = cx.catalog().get(key)?;
        let stays = !topic.deleting && partition.assignment.target().contains(id);
        stays.then(|| topic.name_of(key))
    });
    staying.find(|name| !is_planned(name)).map_or(Ok(()), |it| Err(RequestError::PlanStale(it)))
}

fn cancel_plan(
    cx: &Context,
    stored_plan: &StoredPlan,
    plan: &mut RoundPlan,
    job: &Job,
    id: PlanId,
    under_way: UnderWay,
) -> Result<Progress, RequestError> {
    let stage = stored_plan.head().filter(|head| head.id == id).map(|head| head.stage);
    let next = match (stage, under_way) {
        (Some(PlanStage::Running), UnderWay::LetFinish) => PlanStage::Cancelled,
        (Some(PlanStage::Running), UnderWay::TakeBack) => {
            for planned in stored_plan.started() {
                if let MoveStatus::Moving(key) = MoveStatus::of(cx, planned) {
                    cx.decider().check_safe(&planned.partition, key, &planned.from)?;
                }
            }
            PlanStage::Cancelling
        }
        (Some(PlanStage::Cancelling | PlanStage::Cancelled), _) => {
            return Ok(Progress::Done(Response::Done));
        }
        _ => return Err(RequestError::NoPlan),
    };
    plan.write(stored_plan.put_stage(next), Some(job.done_once_stored()));
    Ok(Progress::Promised)
}

fn undrain(
    cx: &Context,
    stored_plan: &StoredPlan,
    plan: &mut RoundPlan,
    job: &Job,
    id: BrokerId,
) -> Result<Progress, RequestError> {
    let key = Key::Drained(id);
    if plan.writes(&key) {
        return Ok(Progress::Blocked);
    }
    if !cx.brokers.drained().contains(&id) {
        return Ok(Progress::Done(Response::Done));
    }
    if stored_plan.active().is_some_and(|head| head.drains.contains(&id)) {
        return Err(RequestError::StillDraining(id));
    }
    plan.write(vec![Op::DeleteTree { path: key.path() }], Some(job.done_once_stored()));
    Ok(Progress::Promised)
}

/// What is wrong with a plan, whatever the cluster is like.
fn flaw_of(NewPlan { moves, drains, .. }: &NewPlan) -> Option<&'static str> {
    let uses_drained =
        |it: &PlannedMove| it.to.replicas().iter().any(|id| drains.binary_search(id).is_ok());
    if moves.len() > MAX_MOVES {
        Some("it has over two million moves")
    } else if !moves.is_sorted_by(|a, b| a.partition < b.partition) {
        Some("its partitions are out of order, or one is named twice")
    } else if !drains.is_sorted_by(|a, b| a < b) || drains.first().is_some_and(|id| id.0 < 0) {
        Some("the brokers to drain are out of order, or one is named twice or has a negative id")
    } else if moves.iter().any(|it| it.to.is_moving() || it.from == it.to) {
        Some("one of its moves leads nowhere")
    } else if moves.iter().any(uses_drained) {
        Some("it leaves a replica on a broker that it drains")
    } else {
        None
    }
}
