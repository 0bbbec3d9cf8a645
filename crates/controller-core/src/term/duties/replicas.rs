//! Runs the partition and replica state machines. A replica's state is what its broker is told.

use std::collections::BTreeMap;

use replica_fsm::{
    BrokerId, Decision, PartitionState, ReplicaState, StateMachine, TopicId, TopicPartition, Wait,
};
use smallvec::SmallVec;

use crate::term::Term;
use crate::term::context::{Context, Partition, PartitionKey, Replica, Topic};
use crate::{Note, Order, Role, Stop};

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
        let asks_for_logs = wait == Some(Wait::LogReports);
        self.keep_inquiry(key, asks_for_logs);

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
            && matches!(
                self.decide(key, topic, partition, &partition.assignment, None),
                Decision { change: None, wait: None, .. }
            );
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

    pub(in crate::term) fn order_taken(
        &mut self,
        broker: BrokerId,
        order: &Order,
        notes: &BTreeMap<TopicPartition, Note>,
    ) {
        match order {
            Order::LeaderAndIsr(roles) => {
                for role in
                    roles.iter().filter(|role| role.is_new || role.report_log || !notes.is_empty())
                {
                    self.role_taken(broker, role, notes.get(&role.info.partition).copied());
                }
            }
            Order::StopReplica(stops) => {
                for stop in stops {
                    self.stop_taken(broker, stop, notes.get(&stop.partition).copied());
                }
            }
            Order::UpdateMetadata { .. } => {}
        }
    }

    fn key_of(&self, topic: TopicId, partition: &TopicPartition) -> Option<PartitionKey> {
        Some(self.context.by_id.get(&topic)?.partition(partition.partition))
    }

    fn role_taken(&mut self, broker: BrokerId, role: &Role, note: Option<Note>) -> Option<()> {
        let key = self.key_of(role.info.topic_id, &role.info.partition)?;
        let partition = self.context.get_mut(key)?;
        let is_current = partition.state()?.leader_epoch == role.info.leader_epoch;
        let replica = partition.replica_mut(broker)?;
        if replica.state == ReplicaState::New && role.is_new {
            move_replica(&mut replica.state, ReplicaState::Online);
        }
        match note? {
            Note::Busy => self.links.tell_again_later(broker, key, self.now),
            Note::LogEnd(end) if is_current => self.log_reported(key, broker, end),
            Note::Ahead(epoch) => self.distrust_state(key, broker, epoch),
            Note::Failed if !replica.failed => {
                replica.failed = true;
                let name = &role.info.partition;
                self.out.warn(format!("broker {broker}'s replica of {name} has failed"));
                self.links.announce(key);
                self.agenda.add(key, true);
            }
            Note::LogEnd(_) | Note::Failed => {}
        }
        Some(())
    }

    fn stop_taken(&mut self, broker: BrokerId, stop: &Stop, note: Option<Note>) -> Option<()> {
        let key = self.key_of(stop.topic_id, &stop.partition)?;
        if note == Some(Note::Busy) || (stop.delete && note.is_some()) {
            self.links.tell_again_later(broker, key, self.now);
            return Some(());
        }
        // A later registration may be another process, and cannot speak for the holder.
        let has_let_go = self.context.get(key)?.1.state().is_some_and(|state| {
            state.releasing.is_some_and(|it| it.id == broker && self.context.is_registered(it))
                && stop.leader_epoch == Some(state.leader_epoch)
        });
        let partition = self.context.get_mut(key)?;
        // Only the answer to a delete counts towards a deletion.
        let deleted = partition
            .replica_mut(broker)
            .filter(|it| stop.delete && it.state == ReplicaState::DeletionStarted);
        if let Some(replica) = deleted {
            move_replica(&mut replica.state, ReplicaState::DeletionSuccessful);
            if self.context.topics.get(&key.topic)?.deleting {
                self.duties.deletion.check(key.topic);
            } else {
                self.duties.topics.rewrite(key.topic);
            }
        }
        if has_let_go {
            self.duties.elections.released(key);
            self.agenda.add(key, true);
        }
        Some(())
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
            _ if context.nodes.contains_key(&replica.id) => ReplicaState::DeletionStarted,
            _ => ReplicaState::DeletionIneligible,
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

/// Says whether the replica moved.
fn move_replica(state: &mut ReplicaState, goal: ReplicaState) -> bool {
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
