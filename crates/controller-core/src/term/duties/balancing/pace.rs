//! Starting an active plan's moves as their brokers have room, and seeing each to its new leader.

use std::collections::{BTreeMap, VecDeque};

use replica_fsm::{
    Assignment, BrokerId, ElectionType, Moment, PlanStage, PlannedMove, TopicPartition,
};
use znodes::{Ending, PlanZnode};

use super::run::Run;
use crate::inspect::Cause;
use crate::term::Term;
use crate::term::calls::{Job, Origin, Progress};
use crate::term::context::PartitionKey;
use crate::term::hold::{Hold, HoldCause};
use crate::term::plan::Plan;
use crate::{MoveBlocker, Outcome, Request, RequestError};

/// What the context says of a planned move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Held(MoveBlocker),
    Due,
    Moving(PartitionKey),
    /// Its replicas are in place, but the first of them does not lead.
    Placed(PartitionKey),
    Over(Ending),
}

/// A planned move that has yet to start.
pub(in crate::term) struct Queued<'a> {
    pub(in crate::term) to: &'a Assignment,
    pub(in crate::term) behind: Behind,
    /// When this controller took the plan up.
    pub(in crate::term) since: Moment,
}

/// What it waits for.
pub(in crate::term) enum Behind {
    HoldUp(MoveBlocker),
    Brake(Hold),
    /// This broker has reached this cap.
    Cap(BrokerId, u16),
    NextRound,
}

/// How many moves add or remove a replica on each broker.
struct Traffic {
    moves: BTreeMap<BrokerId, u16>,
    cap: u16,
}

impl Traffic {
    fn count(&mut self, brokers: impl Iterator<Item = BrokerId>) {
        for id in brokers {
            let moves = self.moves.entry(id).or_default();
            *moves = moves.saturating_add(1);
        }
    }

    fn count_move(&mut self, assignment: &Assignment) {
        self.count(assignment.adding().iter().chain(assignment.removing()).copied());
    }

    fn is_full(&self, id: BrokerId) -> bool {
        self.moves.get(&id).is_some_and(|&moves| moves >= self.cap)
    }
}

fn busied_by(planned: &PlannedMove) -> impl Iterator<Item = BrokerId> {
    planned.adding().chain(planned.removing())
}

impl Term {
    pub(super) fn standing(&self, planned: &PlannedMove) -> Standing {
        let PlannedMove { partition: name, topic_id, from, to } = planned;
        let found = self.context.find(name).and_then(|key| Some((key, self.context.get(key)?)));
        let Some((key, (_, partition))) =
            found.filter(|(_, (topic, _))| topic.id == *topic_id && !topic.deleting)
        else {
            return Standing::Over(Ending::Skipped);
        };
        let is_down = |id| !self.is_live(id) || partition.replica(id).is_some_and(|it| it.failed);
        let (target, is_moving) = (partition.assignment.target(), partition.assignment.is_moving());
        if target == *to {
            let is_flapping = |id| self.duties.holds.get(HoldCause::Flapping(id)).is_some();
            return match to.preferred() {
                _ if is_moving => Standing::Moving(key),
                first if is_flapping(first) => Standing::Over(Ending::Done),
                first if partition.leader() != Some(first) && !is_down(first) => {
                    Standing::Placed(key)
                }
                _ => Standing::Over(Ending::Done),
            };
        }
        if target != *from || planned.adding().any(|id| self.duties.drained.contains(&id)) {
            Standing::Over(Ending::Skipped)
        } else if !self.context.is_led(partition) {
            Standing::Held(MoveBlocker::NoLeader)
        } else if let Some(&id) = to.replicas().iter().find(|&&id| is_down(id)) {
            Standing::Held(MoveBlocker::BrokerDown(id))
        } else if is_moving {
            let awaited = from.replicas().iter().copied().find(|&id| is_down(id));
            Standing::Held(awaited.map_or(MoveBlocker::OtherMove, MoveBlocker::OtherMoveStuck))
        } else {
            Standing::Due
        }
    }

    /// Files a move that has just been read, or that has stopped moving.
    pub(super) fn resume(&self, run: &mut Run, index: usize) {
        match self.standing(run.get(index)) {
            _ if run.ending(index).is_some() => {}
            Standing::Over(ending) => run.end(index, ending),
            Standing::Moving(_) => _ = run.started.insert(index),
            Standing::Placed(_) => run.unsorted.push_front(index),
            Standing::Due | Standing::Held(_) => run.unsorted.push_back(index),
        }
    }

    /// Gives the stage at which the plan ends, once there is nothing more to do.
    pub(super) fn advance_run(
        &mut self,
        plan: &mut Plan,
        run: &mut Run,
        head: &PlanZnode,
    ) -> Option<PlanStage> {
        self.follow_up(run);
        let is_running = head.stage == PlanStage::Running;
        if !is_running {
            self.take_back(plan, run);
        } else if self.move_hold().is_none() {
            self.start_moves(plan, run, head.max_moves_per_broker.get());
        }
        if let Some(rewrite) = run.next_rewrite() {
            plan.add_chore(vec![rewrite], None);
            None
        } else if is_running {
            (run.done + run.skipped == run.len()).then_some(PlanStage::Finished)
        } else {
            run.started.is_empty().then_some(PlanStage::Cancelled)
        }
    }

    /// Sees what has become of the moves and elections that were under way.
    fn follow_up(&self, run: &mut Run) {
        for index in std::mem::take(&mut run.started) {
            self.resume(run, index);
        }
        for index in std::mem::take(&mut run.electing) {
            match self.standing(run.get(index)) {
                Standing::Placed(key) if self.duties.elections.is_wished(key) => {
                    run.electing.insert(index);
                }
                // The replica is not in sync yet.
                Standing::Placed(_) => run.stall(index, self.now),
                _ => self.resume(run, index),
            }
        }
    }

    fn start_moves(&mut self, plan: &mut Plan, run: &mut Run, cap: u16) {
        run.moving.retain(|&key| self.move_of(key).is_some());
        // A move that ends in this round still counts, as the round's writes land in any order.
        let mut traffic = self.traffic(run, cap);
        for write in plan.drafts.values().map(|draft| &draft.write) {
            let assignments = write.moved.iter().map(|key| &write.znode.partitions[key.position()]);
            assignments.for_each(|assignment| traffic.count_move(assignment));
        }
        while plan.take_turn()
            && let Some(index) = run.unsorted.pop_front()
        {
            self.try_move(plan, run, &mut traffic, index);
        }
        for id in run.behind.keys().copied().collect::<Vec<_>>() {
            while !traffic.is_full(id)
                && plan.take_turn()
                && let Some(index) = run.behind.get_mut(&id).and_then(VecDeque::pop_front)
            {
                self.try_move(plan, run, &mut traffic, index);
            }
        }
    }

    fn traffic(&self, run: &Run, cap: u16) -> Traffic {
        let mut traffic = Traffic { moves: BTreeMap::new(), cap };
        run.moving
            .iter()
            .filter_map(|&key| self.move_of(key))
            .for_each(|it| traffic.count_move(it));
        traffic
    }

    fn move_of(&self, key: PartitionKey) -> Option<&Assignment> {
        let (topic, partition) = self.context.get(key)?;
        Some(&partition.assignment).filter(|it| it.is_moving() && !topic.deleting)
    }

    pub(in crate::term) fn queued_move(&self, name: &TopicPartition) -> Option<Queued<'_>> {
        let plans = &self.duties.plans;
        let head = plans.active().filter(|head| head.stage == PlanStage::Running)?;
        let (run, cap) = (plans.run.as_ref()?, head.max_moves_per_broker.get());
        let planned = run.get(run.find(name).filter(|&index| run.ending(index).is_none())?);
        let behind = match (self.standing(planned), self.move_hold()) {
            (Standing::Held(blocker), _) => Behind::HoldUp(blocker),
            (Standing::Due, Some(hold)) => Behind::Brake(hold),
            (Standing::Due, None) => {
                let traffic = self.traffic(run, cap);
                let full = busied_by(planned).find(|&id| traffic.is_full(id));
                full.map_or(Behind::NextRound, |id| Behind::Cap(id, cap))
            }
            _ => return None,
        };
        Some(Queued { to: &planned.to, behind, since: run.since })
    }

    fn try_move(&mut self, plan: &mut Plan, run: &mut Run, traffic: &mut Traffic, index: usize) {
        let planned = run.get(index);
        let full = busied_by(planned).find(|&id| traffic.is_full(id));
        match (self.standing(planned), full) {
            _ if run.ending(index).is_some() => {}
            (Standing::Due, Some(id)) => run.behind.entry(id).or_default().push_back(index),
            (Standing::Due, None) => match self.send_to(plan, &planned.partition, &planned.to) {
                // One that is blocked is found at rest in the next round, and queued again.
                Ok(_) => {
                    traffic.count(busied_by(planned));
                    run.started.insert(index);
                }
                Err(error) => self.skip(run, index, &error),
            },
            (Standing::Held(_), _) => run.stall(index, self.now),
            (Standing::Placed(key), _) => {
                self.duties.elections.election_type(key, ElectionType::Preferred);
                self.duties.reasons.note_asker(key, Some(Cause::Plan));
                self.agenda.add(key, false);
                run.electing.insert(index);
            }
            (Standing::Moving(_) | Standing::Over(_), _) => self.resume(run, index),
        }
    }

    fn take_back(&mut self, plan: &mut Plan, run: &mut Run) {
        for index in run.started.clone() {
            let PlannedMove { partition, from, .. } = run.get(index);
            if plan.take_turn()
                && let Err(error) = self.send_to(plan, partition, from)
            {
                self.out.warn(format!("letting the move of {partition} run on: {error}"));
                run.started.remove(&index);
            }
        }
    }

    fn send_to(
        &mut self,
        plan: &mut Plan,
        name: &TopicPartition,
        target: &Assignment,
    ) -> Result<Progress, RequestError> {
        let request = Request::Reassign { partition: name.clone(), target: Some(target.clone()) };
        self.plan_request(plan, &Job::new(request, Origin::Plan))
    }

    /// Only a failure is news: all else shows in the context.
    pub(in crate::term) fn planned_move_ended(&mut self, job: &Job, outcome: Outcome) {
        if let (Request::Reassign { partition, .. }, Err(error)) = (&*job.request, outcome)
            && let Some(mut run) = self.duties.plans.run.take()
        {
            run.find(partition).into_iter().for_each(|index| self.skip(&mut run, index, &error));
            self.duties.plans.run = Some(run);
        }
    }

    fn skip(&mut self, run: &mut Run, index: usize, error: &RequestError) {
        self.out
            .warn(format!("skipping the planned move of {}: {error}", run.get(index).partition));
        run.end(index, Ending::Skipped);
    }
}
