//! Requests about plans.
//!
//! A new plan is stored a part each round, and each write also counts that part in the head. Only
//! the last write lets the plan run, and marks its brokers as drained. So half a plan never runs.

use coord_api::Op;
use replica_fsm::{BrokerId, BrokerIds, PlanId, PlanStage, PlannedMove, TopicPartition};
use znodes::{Key, PlanPart, PlanZnode};

use super::pace::Standing;
use super::remove_parts;
use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::plan::Plan;
use crate::{BalanceRequest, MoveBlocker, NewPlan, RequestError, Response, UnderWay};

const MAX_MOVES: usize = 2_000_000;
/// Far below what any store takes, so that a part is quick to read and to rewrite.
const MAX_PART_BYTES: usize = 256 << 10;

impl Term {
    pub(in crate::term) fn balance(
        &mut self,
        plan: &mut Plan,
        job: &Job,
        request: &BalanceRequest,
    ) -> Result<Progress, RequestError> {
        if self.is_head_in_flux(plan) || self.duties.plans.is_loading() {
            return Ok(Progress::Blocked);
        }
        match request {
            BalanceRequest::Describe => {
                Ok(Progress::Done(Response::Balancing(Box::new(self.describe_balancing()))))
            }
            BalanceRequest::Start(new) => self.store_plan(plan, job, new),
            BalanceRequest::Cancel(id, under_way) => self.cancel_plan(plan, job, *id, *under_way),
            BalanceRequest::Undrain(id) => self.undrain(plan, job, *id),
        }
    }

    fn store_plan(
        &self,
        plan: &mut Plan,
        job: &Job,
        new: &NewPlan,
    ) -> Result<Progress, RequestError> {
        let plans = &self.duties.plans;
        let begun = plans.head.clone().filter(|head| head.id == new.id);
        if begun.as_ref().is_some_and(|head| head.stage != PlanStage::Storing) {
            return Ok(Progress::Done(Response::Done));
        }
        if let Some(progress) = self.plan_progress().filter(|it| it.stage.is_active()) {
            return Err(RequestError::PlanUnderWay(Box::new(progress)));
        }
        if job.is_at_first_step()
            && let Some(flaw) = flaw_of(new)
        {
            return Err(RequestError::PlanInvalid(flaw));
        }
        let (ops, until) = match begun {
            Some(head) if head.moves < new.moves.len() => {
                (self.next_part(plan, head, new)?, Until::NextStep)
            }
            Some(mut head) if head.moves == new.moves.len() && head.drains == new.drains => {
                if plan.may_assign() || plan.changes_drains() {
                    return Ok(Progress::Blocked);
                }
                self.check_feasible(new)?;
                head.stage = PlanStage::Running;
                (self.last_write(&head), Until::Stored(Box::new(Ok(Response::Done))))
            }
            _ => {
                self.check_feasible(new)?;
                let head = PlanZnode::new(new.id, new.max_moves_per_broker, new.drains.clone());
                if !plan.chores.admits(&self.last_write(&head), PlanPart::FRAME_BYTES) {
                    return Err(RequestError::PlanInvalid("it drains too many brokers at once"));
                }
                (vec![plans.put(&head), remove_parts()], Until::NextStep)
            }
        };
        plan.add_chore(ops, Some(job.promise(until)));
        Ok(Progress::Promised)
    }

    fn next_part(
        &self,
        plan: &Plan,
        mut head: PlanZnode,
        new: &NewPlan,
    ) -> Result<Vec<Op>, RequestError> {
        let budget = MAX_PART_BYTES.min(self.session.limits.bytes / 2);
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
        let ops = vec![self.duties.plans.put(&head), part];
        if count == 0 || !plan.chores.admits(&ops, 0) {
            return Err(RequestError::PlanInvalid("one of its moves does not fit into a znode"));
        }
        Ok(ops)
    }

    fn last_write(&self, head: &PlanZnode) -> Vec<Op> {
        [self.duties.plans.put(head)].into_iter().chain(self.drain_marks(&head.drains)).collect()
    }

    /// A plan is taken whole or not at all, and only if each of its moves could end. That is asked
    /// before the first write, which replaces the last plan's record, and again before the last,
    /// as the cluster may have changed in the rounds between.
    fn check_feasible(&self, new: &NewPlan) -> Result<(), RequestError> {
        new.moves.iter().try_for_each(|planned| self.check_planned(planned))?;
        new.drains.iter().try_for_each(|&id| self.check_emptied(id, &new.moves))
    }

    fn check_planned(&self, planned: &PlannedMove) -> Result<(), RequestError> {
        let name = &planned.partition;
        self.check_not_drained(name, &planned.adding().collect::<BrokerIds>())?;
        match self.standing(planned) {
            Standing::Due | Standing::Held(MoveBlocker::OtherMove) => Ok(()),
            Standing::Held(blocker) => {
                Err(RequestError::MoveCannotEnd { partition: name.clone(), blocker })
            }
            _ => Err(RequestError::PlanStale(name.clone())),
        }
    }

    fn check_emptied(&self, id: BrokerId, moves: &[PlannedMove]) -> Result<(), RequestError> {
        let mut hosted = self.context.hosted_by(id).peekable();
        let is_known = self.context.nodes.contains_key(&id) || self.duties.drained.contains(&id);
        if !is_known && hosted.peek().is_none() {
            return Err(RequestError::UnknownBroker(id));
        }
        let is_planned =
            |name: &TopicPartition| moves.binary_search_by(|it| it.partition.cmp(name)).is_ok();
        let mut staying = hosted.filter_map(|key| {
            let (topic, partition) = self.context.get(key)?;
            let stays = !topic.deleting && partition.assignment.target().contains(id);
            stays.then(|| topic.name_of(key))
        });
        staying.find(|name| !is_planned(name)).map_or(Ok(()), |it| Err(RequestError::PlanStale(it)))
    }

    fn cancel_plan(
        &self,
        plan: &mut Plan,
        job: &Job,
        id: PlanId,
        under_way: UnderWay,
    ) -> Result<Progress, RequestError> {
        let plans = &self.duties.plans;
        let stage = plans.head.as_ref().filter(|head| head.id == id).map(|head| head.stage);
        let next = match (stage, under_way) {
            (Some(PlanStage::Running), UnderWay::LetFinish) => PlanStage::Cancelled,
            (Some(PlanStage::Running), UnderWay::TakeBack) => {
                self.check_taking_back()?;
                PlanStage::Cancelling
            }
            (Some(PlanStage::Cancelling | PlanStage::Cancelled), _) => {
                return Ok(Progress::Done(Response::Done));
            }
            _ => return Err(RequestError::NoPlan),
        };
        let promise = job.promise(Until::Stored(Box::new(Ok(Response::Done))));
        plan.add_chore(plans.put_stage(next), Some(promise));
        Ok(Progress::Promised)
    }

    fn check_taking_back(&self) -> Result<(), RequestError> {
        let Some(run) = &self.duties.plans.run else { return Ok(()) };
        for planned in run.started.iter().map(|&index| run.get(index)) {
            if let Standing::Moving(key) = self.standing(planned) {
                self.check_safe(&planned.partition, key, &planned.from)?;
            }
        }
        Ok(())
    }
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
