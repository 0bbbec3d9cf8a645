//! The state that each replica should be in, which is what its broker is told.

use replica_fsm::{BrokerId, LeaderAndIsr, PartitionState, ReplicaState, StateMachine};
use smallvec::SmallVec;

use crate::brokers::BrokerManager;
use crate::catalog::topic::{Partition, Replica, Topic};

/// The broker's registration has ended. Its next life is told nothing before the partition has been
/// reconciled, or it might lead in an epoch that was meant for this one.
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

pub(super) fn goals(
    brokers: &BrokerManager,
    topic: &Topic,
    partition: &Partition,
) -> SmallVec<[ReplicaState; 4]> {
    partition.replicas.iter().map(|&replica| goal(brokers, topic, partition, replica)).collect()
}

fn goal(
    brokers: &BrokerManager,
    topic: &Topic,
    partition: &Partition,
    replica: Replica,
) -> ReplicaState {
    if topic.deleting || !partition.assignment.contains(replica.id) {
        return match replica.state {
            ReplicaState::DeletionSuccessful => ReplicaState::DeletionSuccessful,
            _ if brokers.node(replica.id).is_none() => ReplicaState::DeletionIneligible,
            ReplicaState::DeletionStarted => ReplicaState::DeletionStarted,
            _ if !topic.deleting && keeps_moved_copies(brokers, partition) => ReplicaState::Offline,
            _ => ReplicaState::DeletionStarted,
        };
    }
    let must_let_go =
        partition.state().and_then(LeaderAndIsr::releasing).is_some_and(|it| it.id == replica.id);
    let may_serve = brokers.get(replica.id).is_some_and(|broker| {
        !broker.leaving || replica.steps_down || partition.leader() == Some(replica.id)
    });
    match replica.state {
        _ if !may_serve || must_let_go || replica.failed => ReplicaState::Offline,
        ReplicaState::New => ReplicaState::New,
        _ => ReplicaState::Online,
    }
}

/// While no replica is fit to lead, a copy that a move has left may be the last one.
pub(crate) fn keeps_moved_copies(brokers: &BrokerManager, partition: &Partition) -> bool {
    let is_stopped =
        partition.state().is_some_and(|it| it.leader.is_none() && it.releasing().is_none());
    is_stopped && brokers.hold_records()
}

/// Says whether the replica moved.
pub(super) fn move_replica(state: &mut ReplicaState, goal: ReplicaState) -> bool {
    let via = matches!(goal, ReplicaState::DeletionStarted | ReplicaState::DeletionIneligible);
    travel(state, via.then_some(ReplicaState::Offline), goal)
}

pub(super) fn move_partition(state: &mut PartitionState, goal: PartitionState) {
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
