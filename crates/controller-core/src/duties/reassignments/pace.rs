//! Starting an active plan's moves as their brokers have room, and seeing each to its new leader.

use std::collections::{BTreeMap, VecDeque};

use controller_proto::inspect::Cause;
use controller_proto::{MoveBlocker, Request, RequestError, Shortage};
use replica_fsm::{
    Assignment, BrokerId, ElectionType, Moment, PlanStage, PlannedMove, TopicPartition,
};
use znodes::{Ending, PlanZnode};

use super::reassign::reassign;
use super::run::Run;
use super::status::MoveStatus;
use crate::brokers::holds::Hold;
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::job::{Job, Origin};
use crate::rounds::plan::RoundPlan;

/// A planned move that has yet to start.
pub(crate) struct QueuedMove<'a> {
    pub(crate) to: &'a Assignment,
    pub(crate) behind: Behind,
    /// When this controller took the plan up.
    pub(crate) since: Moment,
}

/// What it waits for.
pub(crate) enum Behind {
    Blocker(MoveBlocker),
    Brake(Hold),
    /// This broker has reached this cap.
    Cap(BrokerId, u16),
    Space(Shortage),
    NextRound,
}

/// Takes a run one round further.
pub(super) struct Pacer<'a> {
    pub(super) cx: &'a Context,
    pub(super) run: &'a mut Run,
    pub(super) plan: &'a mut RoundPlan,
    pub(super) out: &'a mut FollowUps,
}

impl Pacer<'_> {
    /// Gives the stage at which the plan ends, once there is nothing more to do.
    pub(super) fn advance(mut self, head: &PlanZnode) -> Option<PlanStage> {
        self.check_started();
        let is_running = head.stage == PlanStage::Running;
        if !is_running {
            self.take_back();
        } else if self.cx.brokers.move_hold().is_none() {
            self.start_moves(head.max_moves_per_broker.get());
        }
        let run = self.run;
        if let Some(rewrite) = run.next_rewrite() {
            self.plan.write(vec![rewrite], None);
            None
        } else if is_running {
            (run.done + run.skipped == run.len()).then_some(PlanStage::Finished)
        } else {
            run.started.is_empty().then_some(PlanStage::Cancelled)
        }
    }

    /// Sees what has become of the moves and elections that were under way.
    fn check_started(&mut self) {
        let Self { cx, run, .. } = self;
        for index in std::mem::take(&mut run.started) {
            enqueue(cx, run, index);
        }
        for index in std::mem::take(&mut run.electing) {
            match MoveStatus::of(cx, run.get(index)) {
                MoveStatus::Placed(key) if cx.elections.is_requested(key) => {
                    run.electing.insert(index);
                }
                // The replica is not in sync yet.
                MoveStatus::Placed(_) => run.stall(index, cx.env.now),
                _ => enqueue(cx, run, index),
            }
        }
    }

    fn start_moves(&mut self, cap: u16) {
        self.run.moving.retain(|&key| move_of(self.cx, key).is_some());
        // A move that ends in this round still counts, as the round's writes land in any order.
        let mut traffic = Traffic::of(self.cx, self.run, cap);
        for assignment in self.plan.drafted_assignments() {
            traffic.count_move(assignment);
        }
        while !self.run.short_of_space.is_empty()
            && self.cx.shortage(self.plan.bulk_bytes, 1).is_none()
            && self.plan.take_turn()
            && let Some(index) = self.run.short_of_space.pop_front()
        {
            self.try_move(&mut traffic, index);
        }
        while self.plan.take_turn()
            && let Some(index) = self.run.unsorted.pop_front()
        {
            self.try_move(&mut traffic, index);
        }
        for id in self.run.behind.keys().copied().collect::<Vec<_>>() {
            while !traffic.is_full(id)
                && self.plan.take_turn()
                && let Some(index) = self.run.behind.get_mut(&id).and_then(VecDeque::pop_front)
            {
                self.try_move(&mut traffic, index);
            }
        }
    }

    fn try_move(&mut self, traffic: &mut Traffic, index: usize) {
        if self.run.ending(index).is_some() {
            return;
        }
        let planned = self.run.get(index);
        match (MoveStatus::of(self.cx, planned), traffic.full_broker(planned)) {
            (MoveStatus::Due, Some(id)) => self.run.behind.entry(id).or_default().push_back(index),
            (MoveStatus::Due, None) => match self.reassign(index, |planned| &planned.to) {
                // One that is blocked is found at rest in the next round, and queued again.
                Ok(()) => {
                    traffic.count(busied_by(self.run.get(index)));
                    self.run.started.insert(index);
                }
                Err(RequestError::NoSpaceForMove { .. }) => {
                    self.run.short_of_space.push_back(index);
                }
                Err(error) => skip(self.run, index, &error, self.out),
            },
            (MoveStatus::Blocked(_), _) => self.run.stall(index, self.cx.env.now),
            (MoveStatus::Placed(key), _) => {
                self.out.push(FollowUp::Elect(key, ElectionType::Preferred, Cause::Plan));
                self.run.electing.insert(index);
            }
            (MoveStatus::Moving(_) | MoveStatus::Over(_), _) => enqueue(self.cx, self.run, index),
        }
    }

    fn take_back(&mut self) {
        for index in self.run.started.clone() {
            if self.plan.take_turn()
                && let Err(error) = self.reassign(index, |planned| &planned.from)
            {
                let partition = &self.run.get(index).partition;
                self.out.warn(format!("letting the move of {partition} run on: {error}"));
                self.run.started.remove(&index);
            }
        }
    }

    /// Sends a planned move's partition to one `end` of that move.
    fn reassign(
        &mut self,
        index: usize,
        end: fn(&PlannedMove) -> &Assignment,
    ) -> Result<(), RequestError> {
        let planned = self.run.get(index);
        let (name, target) = (&planned.partition, end(planned));
        let request = Request::Reassign { partition: name.clone(), target: Some(target.clone()) };
        let job = Job::new(request, Origin::Plan);
        reassign(self.cx, &job, name, Some(target), |_| false, self.plan, self.out).map(drop)
    }
}

/// Puts a move that has just been read, or that has stopped moving, on the list where it belongs.
pub(super) fn enqueue(cx: &Context, run: &mut Run, index: usize) {
    if run.ending(index).is_some() {
        return;
    }
    match MoveStatus::of(cx, run.get(index)) {
        MoveStatus::Over(ending) => run.end(index, ending),
        MoveStatus::Moving(_) => _ = run.started.insert(index),
        MoveStatus::Placed(_) => run.unsorted.push_front(index),
        MoveStatus::Due | MoveStatus::Blocked(_) => run.unsorted.push_back(index),
    }
}

pub(super) fn skip(run: &mut Run, index: usize, error: &RequestError, out: &mut FollowUps) {
    out.warn(format!("skipping the planned move of {}: {error}", run.get(index).partition));
    run.end(index, Ending::Skipped);
}

pub(super) fn queued_move<'a>(
    cx: &Context,
    run: &'a Run,
    cap: u16,
    name: &TopicPartition,
) -> Option<QueuedMove<'a>> {
    let planned = run.get(run.find(name).filter(|&index| run.ending(index).is_none())?);
    let behind = match (MoveStatus::of(cx, planned), cx.brokers.move_hold()) {
        (MoveStatus::Blocked(blocker), _) => Behind::Blocker(blocker),
        (MoveStatus::Due, Some(hold)) => Behind::Brake(hold),
        (MoveStatus::Due, None) => {
            let full = Traffic::of(cx, run, cap).full_broker(planned);
            let space = cx.shortage(0, 1).map(Behind::Space);
            space.or(full.map(|id| Behind::Cap(id, cap))).unwrap_or(Behind::NextRound)
        }
        _ => return None,
    };
    Some(QueuedMove { to: &planned.to, behind, since: run.since })
}

/// How many moves add or remove a replica on each broker.
struct Traffic {
    moves: BTreeMap<BrokerId, u16>,
    cap: u16,
}

impl Traffic {
    fn of(cx: &Context, run: &Run, cap: u16) -> Self {
        let mut traffic = Self { moves: BTreeMap::new(), cap };
        for assignment in run.moving.iter().filter_map(|&key| move_of(cx, key)) {
            traffic.count_move(assignment);
        }
        traffic
    }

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

    /// A broker that has no room for this move.
    fn full_broker(&self, planned: &PlannedMove) -> Option<BrokerId> {
        busied_by(planned).find(|&id| self.is_full(id))
    }
}

fn busied_by(planned: &PlannedMove) -> impl Iterator<Item = BrokerId> {
    planned.adding().chain(planned.removing())
}

fn move_of(cx: &Context, key: PartitionKey) -> Option<&Assignment> {
    let (topic, partition) = cx.catalog().get(key)?;
    Some(&partition.assignment).filter(|it| it.is_moving() && !topic.deleting)
}
