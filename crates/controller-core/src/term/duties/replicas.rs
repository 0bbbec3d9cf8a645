//! Runs the partition and replica state machines. A replica's state is what its broker is told.

use replica_fsm::{BrokerId, Decision, PartitionState, ReplicaState, StateMachine, Wait};
use smallvec::SmallVec;

use crate::term::Term;
use crate::term::context::{Context, Partition, PartitionKey, Replica, Topic};

impl Term {
    /// The partition's stored state is right. Moves its machines there, and has brokers told.
    pub(super) fn settle(&mut self, key: PartitionKey, wait: Option<Wait>) {
        let Some((topic, partition)) = self.context.get(key) else { return };
        let goals = goals(&self.context, topic, partition);
        let status = match (topic.deleting, partition.state(), wait) {
            (true, ..) => PartitionState::NonExistent,
            (false, None, _) => PartitionState::New,
            (false, Some(_), None) => PartitionState::Online,
            (false, Some(_), Some(_)) => PartitionState::Offline,
        };
        if topic.deleting {
            self.duties.deletion.check(key.topic);
        }
        let asks_for_logs = wait.is_some_and(Wait::needs_logs);
        self.keep_inquiry(key, asks_for_logs);
        self.duties.reasons.note_wait(key, wait, self.now);

        let Some(partition) = self.context.get_mut(key) else { return };
        move_partition(&mut partition.status, status);
        let epoch = partition.state().map(|state| state.leader_epoch);
        let tell_all = std::mem::replace(&mut partition.told, epoch) != epoch || asks_for_logs;
        for (replica, goal) in partition.replicas.iter_mut().zip(goals) {
            if move_replica(&mut replica.state, goal) || tell_all {
                self.links.tell(replica.id, key);
            }
        }
        if let Some(Wait::Release(holder)) = wait {
            self.links.tell(holder, key);
            self.duties.elections.awaiting_release.insert(key);
        }
    }

    /// While loading: settles a partition that needs nothing, without telling its brokers, which most
    /// likely know. Any other is left so that its first look tells them all. Says which it was.
    pub(in crate::term) fn settle_unheard(&mut self, key: PartitionKey) -> bool {
        let Some((topic, partition)) = self.context.get(key) else { return true };
        let goals = goals(&self.context, topic, partition);
        let needs_no_stop = |(replica, goal): (&Replica, &ReplicaState)| match goal {
            ReplicaState::Offline => !self.context.nodes.contains_key(&replica.id),
            other => *other == ReplicaState::Online,
        };
        let is_at_rest = partition.flaw.is_none()
            && !partition.assignment.is_moving()
            && partition.replicas.iter().zip(&goals).all(needs_no_stop)
            && self.with_facts(key, topic, partition, &partition.assignment, |facts| {
                matches!(facts.decide(partition.state()), Decision { change: None, wait: None, .. })
            });
        let Some(partition) = self.context.get_mut(key) else { return true };
        partition.told = partition.state().filter(|_| is_at_rest).map(|state| state.leader_epoch);
        if is_at_rest {
            move_partition(&mut partition.status, PartitionState::Online);
            for (replica, goal) in partition.replicas.iter_mut().zip(goals) {
                move_replica(&mut replica.state, goal);
            }
        }
        is_at_rest
    }
}

/// The broker's registration has ended. Its next life is told nothing before the partition has had
/// its look, or it might lead in an epoch that was meant for this one.
///
/// Says whether the replica was marked as failed, which it no longer is.
pub(super) fn take_offline(partition: &mut Partition, broker: BrokerId) -> bool {
    let Some(replica) = partition.replica_mut(broker) else { return false };
    let goal = match replica.state {
        ReplicaState::DeletionStarted => ReplicaState::DeletionIneligible,
        ReplicaState::New | ReplicaState::Online => ReplicaState::Offline,
        other => other,
    };
    move_replica(&mut replica.state, goal);
    replica.steps_down = false;
    std::mem::take(&mut replica.failed)
}

fn goals(context: &Context, topic: &Topic, partition: &Partition) -> SmallVec<[ReplicaState; 4]> {
    partition.replicas.iter().map(|&replica| goal(context, topic, partition, replica)).collect()
}

fn goal(context: &Context, topic: &Topic, partition: &Partition, replica: Replica) -> ReplicaState {
    if topic.deleting || !partition.assignment.contains(replica.id) {
        return match replica.state {
            ReplicaState::DeletionSuccessful => ReplicaState::DeletionSuccessful,
            _ if !context.nodes.contains_key(&replica.id) => ReplicaState::DeletionIneligible,
            ReplicaState::DeletionStarted => ReplicaState::DeletionStarted,
            _ if !topic.deleting && keeps_moved_copies(context, partition) => ReplicaState::Offline,
            _ => ReplicaState::DeletionStarted,
        };
    }
    let must_let_go =
        partition.state().and_then(|state| state.releasing).is_some_and(|it| it.id == replica.id);
    let may_serve = context.brokers.get(&replica.id).is_some_and(|broker| {
        !broker.leaving || replica.steps_down || partition.leader() == Some(replica.id)
    });
    match replica.state {
        _ if !may_serve || must_let_go || replica.failed => ReplicaState::Offline,
        ReplicaState::New => ReplicaState::New,
        _ => ReplicaState::Online,
    }
}

/// While no replica is fit to lead, a copy that a move has left may be the last one.
pub(super) fn keeps_moved_copies(context: &Context, partition: &Partition) -> bool {
    let is_stopped =
        partition.state().is_some_and(|it| it.leader.is_none() && it.releasing.is_none());
    is_stopped && context.holds_records()
}

/// Says whether the replica moved.
pub(super) fn move_replica(state: &mut ReplicaState, goal: ReplicaState) -> bool {
    let via = matches!(goal, ReplicaState::DeletionStarted | ReplicaState::DeletionIneligible);
    travel(state, via.then_some(ReplicaState::Offline), goal)
}

fn move_partition(state: &mut PartitionState, goal: PartitionState) {
    travel(state, (goal == PartitionState::NonExistent).then_some(PartitionState::Offline), goal);
}

/// Takes the direct move if the table has one, and otherwise goes by way of `via`.
fn travel<S: StateMachine>(state: &mut S, via: Option<S>, goal: S) -> bool {
    if *state == goal {
        return false;
    }
    let moved = state.move_to(goal).or_else(|illegal| {
        state.move_to(via.ok_or(illegal)?)?;
        state.move_to(goal)
    });
    if let Err(illegal) = moved {
        debug_assert!(false, "{illegal}");
        tracing::error!(target: "state_change", "skipped a move: {illegal}");
    }
    moved.is_ok()
}
