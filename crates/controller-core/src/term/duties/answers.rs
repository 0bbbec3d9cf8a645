//! What brokers say of their replicas when they take an order.

use std::collections::BTreeMap;

use replica_fsm::{BrokerId, ReplicaState, TopicId, TopicPartition};

use super::replicas::move_replica;
use crate::term::Term;
use crate::term::context::PartitionKey;
use crate::{Order, ReplicaStatus, Role, Stop};

impl Term {
    pub(in crate::term) fn order_taken(
        &mut self,
        broker: BrokerId,
        order: &Order,
        notes: &BTreeMap<TopicPartition, ReplicaStatus>,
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

    fn role_taken(
        &mut self,
        broker: BrokerId,
        role: &Role,
        note: Option<ReplicaStatus>,
    ) -> Option<()> {
        let key = self.key_of(role.info.topic_id, &role.info.partition)?;
        let partition = self.context.get_mut(key)?;
        let is_current = partition.state()?.leader_epoch == role.info.leader_epoch;
        let replica = partition.replica_mut(broker)?;
        if replica.state == ReplicaState::New && role.is_new {
            move_replica(&mut replica.state, ReplicaState::Online);
        }
        match note? {
            ReplicaStatus::Busy => self.links.tell_again_later(broker, key, self.now),
            ReplicaStatus::LogEnd(end) if is_current => self.log_reported(key, broker, end.into()),
            ReplicaStatus::Log(report) if is_current => self.log_reported(key, broker, report),
            // It stays paused until it is told again, and a change of the ISR alone tells nobody.
            ReplicaStatus::Lost => {
                self.loss_reported(key, broker);
                self.links.tell_again_later(broker, key, self.now);
            }
            ReplicaStatus::RefusesCut(offset) if is_current => {
                self.cut_refused(key, broker, offset)
            }
            ReplicaStatus::Ahead(epoch) => self.distrust_state(key, broker, epoch),
            ReplicaStatus::Failed if !replica.failed => {
                replica.failed = true;
                let name = &role.info.partition;
                self.out.warn(format!("broker {broker}'s replica of {name} has failed"));
                self.links.announce(key);
                self.agenda.add(key, true);
            }
            ReplicaStatus::LogEnd(_)
            | ReplicaStatus::Log(_)
            | ReplicaStatus::RefusesCut(_)
            | ReplicaStatus::Failed => {}
        }
        Some(())
    }

    fn stop_taken(
        &mut self,
        broker: BrokerId,
        stop: &Stop,
        note: Option<ReplicaStatus>,
    ) -> Option<()> {
        let key = self.key_of(stop.topic_id, &stop.partition)?;
        if note == Some(ReplicaStatus::Busy) || (stop.delete && note.is_some()) {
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
