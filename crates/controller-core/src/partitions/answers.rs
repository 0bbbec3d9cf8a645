//! What brokers say of their replicas when they take an order.

use std::collections::BTreeMap;

use controller_proto::{Order, ReplicaStatus, Role, Stop};
use replica_fsm::{BrokerId, LogReport, ReplicaState, TopicId, TopicPartition};

use super::dirty::Priority;
use super::machine::PartitionStateMachine;
use super::replicas::move_replica;
use crate::catalog::keys::PartitionKey;
use crate::follow_up::FollowUp;

impl PartitionStateMachine<'_> {
    /// Each replica without a status is as it was told to be.
    pub(crate) fn handle_answer(
        &mut self,
        broker: BrokerId,
        order: &Order,
        statuses: &BTreeMap<TopicPartition, ReplicaStatus>,
    ) {
        match order {
            Order::LeaderAndIsr(roles) => {
                for role in
                    roles.iter().filter(|it| it.is_new || it.report_log || !statuses.is_empty())
                {
                    self.handle_role_taken(
                        broker,
                        role,
                        statuses.get(&role.info.partition).copied(),
                    );
                }
            }
            Order::StopReplica(stops) => {
                for stop in stops {
                    self.handle_stop_taken(broker, stop, statuses.get(&stop.partition).copied());
                }
            }
            Order::UpdateMetadata { .. } => {}
        }
    }

    /// The report must answer an order in the present leader epoch.
    pub(crate) fn handle_log_report(
        &mut self,
        key: PartitionKey,
        broker: BrokerId,
        log: LogReport,
    ) {
        let Some(state) = self.catalog.partition(key).and_then(|it| it.state()) else { return };
        // Nobody writes in a leaderless epoch.
        let is_unknown = |epoch| {
            epoch > state.leader_epoch || (epoch == state.leader_epoch && state.leader.is_none())
        };
        if let Some(epoch) = log.end.last_epoch.filter(|&it| is_unknown(it) && !state.restored) {
            self.distrust_state(key, broker, epoch);
        } else if state.unheard_of(broker).is_some() || self.elections.collects_logs(key) {
            self.elections.add_log(self.env, key, broker, log);
            self.dirty.add(key, Priority::Urgent);
        }
    }

    /// The former leader of an exclusive partition has let go.
    pub(crate) fn handle_release(&mut self, key: PartitionKey) {
        self.elections.add_release(key);
        self.dirty.add(key, Priority::Urgent);
    }

    fn key_of(&self, topic: TopicId, partition: &TopicPartition) -> Option<PartitionKey> {
        Some(self.catalog.with_id(topic)?.0.partition(partition.partition))
    }

    fn handle_role_taken(
        &mut self,
        broker: BrokerId,
        role: &Role,
        status: Option<ReplicaStatus>,
    ) -> Option<()> {
        let key = self.key_of(role.info.topic_id, &role.info.partition)?;
        let partition = self.catalog.partition_mut(key)?;
        let is_current = partition.state()?.leader_epoch == role.info.leader_epoch;
        let replica = partition.replica_mut(broker)?;
        if replica.state == ReplicaState::New && role.is_new {
            move_replica(&mut replica.state, ReplicaState::Online);
        }
        match status? {
            ReplicaStatus::Busy => self.out.push(FollowUp::SendRoleLater(broker, key)),
            ReplicaStatus::LogEnd(end) if is_current => {
                self.handle_log_report(key, broker, end.into());
            }
            ReplicaStatus::Log(log) if is_current => self.handle_log_report(key, broker, log),
            ReplicaStatus::Lost => {
                self.elections.add_loss(self.env, key, broker);
                self.dirty.add(key, Priority::Urgent);
                // It stays paused until it is told again, and a change of the ISR alone tells nobody.
                self.out.push(FollowUp::SendRoleLater(broker, key));
            }
            ReplicaStatus::RefusesCut(offset) if is_current => {
                self.elections.add_refusal(self.env, key, broker, offset);
                self.dirty.add(key, Priority::Urgent);
            }
            ReplicaStatus::SteppedDown(why) if is_current => {
                self.elections.add_step_down(key, broker, why);
                self.dirty.add(key, Priority::Urgent);
            }
            ReplicaStatus::Ahead(epoch) => self.distrust_state(key, broker, epoch),
            ReplicaStatus::Failed if !replica.failed => {
                replica.failed = true;
                let name = &role.info.partition;
                self.out.warn(format!("broker {broker}'s replica of {name} has failed"));
                self.out.push(FollowUp::Announce(key));
                self.dirty.add(key, Priority::Urgent);
            }
            ReplicaStatus::LogEnd(_)
            | ReplicaStatus::Log(_)
            | ReplicaStatus::RefusesCut(_)
            | ReplicaStatus::SteppedDown(_)
            | ReplicaStatus::Failed => {}
        }
        Some(())
    }

    fn handle_stop_taken(
        &mut self,
        broker: BrokerId,
        stop: &Stop,
        status: Option<ReplicaStatus>,
    ) -> Option<()> {
        let key = self.key_of(stop.topic_id, &stop.partition)?;
        if status == Some(ReplicaStatus::Busy) || (stop.delete && status.is_some()) {
            self.out.push(FollowUp::SendRoleLater(broker, key));
            return Some(());
        }
        let (topic, partition) = self.catalog.get(key)?;
        let is_topic_deleted = topic.deleting;
        // A later registration may be another process, and cannot speak for the holder.
        let has_let_go = partition.state().is_some_and(|state| {
            state.releasing().is_some_and(|it| it.id == broker && self.brokers.is_registered(it))
                && stop.leader_epoch == Some(state.leader_epoch)
        });
        // Only the answer to a delete counts towards a deletion.
        if stop.delete
            && let Some(replica) = self.catalog.partition_mut(key)?.replica_mut(broker)
            && replica.state == ReplicaState::DeletionStarted
        {
            move_replica(&mut replica.state, ReplicaState::DeletionSuccessful);
            self.out.push(if is_topic_deleted {
                FollowUp::CheckDeletion(key.topic)
            } else {
                FollowUp::Retired(key)
            });
        }
        if has_let_go {
            self.handle_release(key);
        }
        Some(())
    }
}
