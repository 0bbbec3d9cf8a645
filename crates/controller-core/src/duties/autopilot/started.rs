//! An automatic move that is under way, and taking it back if a broker that it adds goes.

use controller_proto::inspect::Cause;
use controller_proto::{AutopilotEvent, Chore, Request, RequestError};
use replica_fsm::{Assignment, BrokerId, TopicPartition};

use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::{Partition, Topic};
use crate::context::Context;
use crate::duties::reassignments::reassign::reassign;
use crate::follow_up::FollowUps;
use crate::job::{Job, Origin, Progress};
use crate::rounds::plan::RoundPlan;

#[derive(Clone, Debug)]
pub(super) struct Started {
    pub(super) chore: Chore,
    pub(super) cause: Cause,
    to: Assignment,
    /// The target that it is being given instead, as one of its brokers has gone.
    instead: Option<Assignment>,
    /// Each broker that the controller has chosen, with the one that it replaces. A repair may have changed
    /// a person's move, whose other brokers are not for it to give up.
    swaps: Vec<(BrokerId, BrokerId)>,
    was_placed_by_regent: bool,
}

impl Started {
    pub(super) fn new(
        cx: &Context,
        key: PartitionKey,
        chore: Chore,
        cause: Cause,
        to: Assignment,
        swaps: impl Iterator<Item = (BrokerId, BrokerId)>,
    ) -> Self {
        let topic = cx.catalog().topic(key.topic);
        let was_placed_by_regent = topic.is_some_and(|it| it.is_placed_by_regent(key.index));
        Self { chore, cause, to, instead: None, swaps: swaps.collect(), was_placed_by_regent }
    }

    /// It has changed an `earlier` automatic move of the same partition.
    pub(super) fn carry_on(&mut self, earlier: Self) {
        self.swaps.extend(earlier.swaps.into_iter().filter(|&(new, _)| self.to.contains(new)));
    }

    /// The partition, if it is still on this move or has made it, and no person has taken it over.
    pub(super) fn follow<'a>(
        &mut self,
        cx: &'a Context,
        key: PartitionKey,
    ) -> Option<(&'a Topic, &'a Partition)> {
        let (topic, partition) = cx.catalog().get(key).filter(|(topic, _)| !topic.deleting)?;
        let target = partition.assignment.target();
        if self.instead.take().is_some_and(|it| it == target && partition.assignment.is_moving()) {
            self.swaps.retain(|&(new, _)| target.contains(new));
            self.to = target.clone();
        }
        let is_taken_over = self.was_placed_by_regent && !topic.is_placed_by_regent(key.index);
        (self.to == target && !is_taken_over).then_some((topic, partition))
    }

    /// The brokers on which its new replica has failed.
    pub(super) fn failed(&self, partition: &Partition) -> impl Iterator<Item = BrokerId> {
        let failed = partition.failed();
        self.swaps.iter().map(|&(new, _)| new).filter(move |id| failed.contains(id))
    }

    /// Takes back the copy to a broker that has gone or failed. Those that it has made to others are kept.
    pub(super) fn take_back(
        &mut self,
        cx: &Context,
        key: PartitionKey,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) {
        let Some((topic, partition)) = cx.catalog().get(key) else { return };
        let (present, failed) = (&partition.assignment, partition.failed());
        let is_dead = |id| {
            present.adding().contains(&id) && (!cx.brokers.is_live(id) || failed.contains(&id))
        };
        let Some(&(dead, back)) = self.swaps.iter().find(|&&(new, _)| is_dead(new)) else { return };
        let swapped = self.to.replicas().iter().map(|&id| if id == dead { back } else { id });
        let Ok(to) = Assignment::new(swapped) else { return };
        let name = topic.name_of(key);
        if let Ok(Progress::Promised) = send(cx, &name, &to, plan, out) {
            out.note(AutopilotEvent::Abandoned(name, dead));
            self.instead = Some(to);
        }
    }
}

/// Sends a partition to `target`, by the procedure and with the checks of any other move.
pub(super) fn send(
    cx: &Context,
    name: &TopicPartition,
    target: &Assignment,
    plan: &mut RoundPlan,
    out: &mut FollowUps,
) -> Result<Progress, RequestError> {
    let request = Request::Reassign { partition: name.clone(), target: Some(target.clone()) };
    reassign(cx, &Job::new(request, Origin::Autopilot), name, Some(target), |_| false, plan, out)
}
