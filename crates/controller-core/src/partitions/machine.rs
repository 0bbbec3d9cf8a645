//! The partition and replica state machines: Kafka's two, as one, since a replica's state follows
//! from its partition's.

use controller_proto::inspect::Cause;
use controller_proto::{Decided, Event};
use coord_api::Op;
use replica_fsm::{BrokerId, Decision, ElectionType, PartitionState, Reason, ReplicaState, Wait};
use znodes::{DeltaNumber, Key};

use super::decider::Decider;
use super::dirty::{DirtyPartitions, Priority};
use super::elections::Elections;
use super::replicas::{goals, move_partition, move_replica, take_offline};
use crate::brokers::{BrokerChange, BrokerManager};
use crate::catalog::PartitionsMut;
use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::catalog::topic::{Flaw, Replica};
use crate::env::Env;
use crate::follow_up::{FollowUp, FollowUps};
use crate::rounds::effect::StateWrite;
use crate::rounds::plan::RoundPlan;

/// The owner of the partitions' states. The term lends it those, and nothing else to change.
#[derive(Debug)]
pub(crate) struct PartitionStateMachine<'a> {
    pub(crate) env: &'a Env,
    pub(crate) brokers: &'a BrokerManager,
    pub(crate) catalog: PartitionsMut<'a>,
    pub(crate) elections: &'a mut Elections,
    pub(crate) dirty: &'a mut DirtyPartitions,
    pub(crate) out: &'a mut FollowUps,
}

/// Events, which only mark partitions as dirty.
impl PartitionStateMachine<'_> {
    /// Marks the broker's partitions, which the next round hands to [`Self::plan`]. This costs what the
    /// broker holds, not what the cluster holds.
    pub(crate) fn handle_broker_change(&mut self, change: &BrokerChange) {
        if change.has_gone {
            self.elections.forget_logs_of(change.id);
        }
        let (mut urgent, mut routine) = (Vec::new(), Vec::new());
        self.catalog.visit_hosted(change.id, |key, partition| {
            if change.has_come {
                self.elections.extend_deadline(self.env, key);
            }
            if change.has_gone && take_offline(partition, change.id) {
                self.out.push(FollowUp::Announce(key));
            }
            if partition.leader().is_none_or(|leader| leader == change.id) {
                urgent.push(key);
            } else {
                routine.push(key);
            }
        });
        self.dirty.extend(urgent, Priority::Urgent);
        self.dirty.extend(routine, Priority::Routine);
    }

    /// Nodes or sessions have changed, and the lingering sessions of these brokers have `ended`.
    pub(crate) fn handle_sessions(&mut self, ended: &[BrokerId]) {
        self.dirty.extend(self.elections.take_awaiting_release(), Priority::Urgent);
        let hosted = ended.iter().flat_map(|&id| self.catalog.hosted_by(id));
        let is_leaderless =
            |&key: &_| self.catalog.partition(key).is_some_and(|it| it.leader().is_none());
        self.dirty.extend(hosted.filter(is_leaderless), Priority::Urgent);
    }

    /// Something has changed that any partition without a leader may have been waiting for.
    pub(crate) fn retry_leaderless(&mut self) {
        // Not by status: a write that takes a leader away may be in flight.
        let leaderless = self.catalog.all().filter(|(_, _, partition)| {
            !self.brokers.is_led(partition) || !partition.failed().is_empty()
        });
        self.dirty.extend(leaderless.map(|(key, ..)| key), Priority::Urgent);
    }

    pub(crate) fn request_election(
        &mut self,
        key: PartitionKey,
        election_type: ElectionType,
        cause: Cause,
    ) {
        self.elections.request(key, election_type, cause);
        self.dirty.add(key, Priority::Routine);
    }

    pub(crate) fn handle_timeout(&mut self) {
        while let Some(key) = self.elections.pop_overdue(self.env.now) {
            self.dirty.add(key, Priority::Urgent);
        }
    }

    /// Takes the copies that moves have left on an absent broker for deleted.
    pub(crate) fn forget_copies_on(&mut self, broker: BrokerId) {
        self.catalog.visit_hosted(broker, |key, partition| {
            let is_retiring = !partition.assignment.contains(broker);
            if let Some(replica) = partition.replica_mut(broker)
                && is_retiring
                && replica.state == ReplicaState::DeletionIneligible
            {
                move_replica(&mut replica.state, ReplicaState::DeletionStarted);
                move_replica(&mut replica.state, ReplicaState::DeletionSuccessful);
                self.out.push(FollowUp::Retired(key));
                self.out.push(FollowUp::Replan);
            }
        });
    }

    pub(crate) fn forget_topic(&mut self, topic: TopicKey) {
        self.elections.forget_topic(topic);
    }
}

/// Reconciling.
impl PartitionStateMachine<'_> {
    /// Reconciles dirty partitions of one priority, until the round is full.
    pub(crate) fn plan(&mut self, priority: Priority, plan: &mut RoundPlan) {
        while plan.take_turn()
            && let Some(key) = self.dirty.pop(priority)
        {
            // A write for a request marks its partition again when it lands.
            if !plan.has_claimed(key) {
                self.reconcile(key, plan);
            }
        }
    }

    /// Plans the write that the partition needs. If it needs none, it is settled at once.
    fn reconcile(&mut self, key: PartitionKey, plan: &mut RoundPlan) {
        let decider = self.decider();
        let Some((topic, partition)) = self.catalog.get(key) else { return };
        if topic.deleting {
            return self.settle(key, None);
        }
        if partition.flaw == Some(Flaw::Orphan) {
            plan.claim(key);
            let path = Key::State(topic.name_of(key)).path();
            return plan.write(vec![Op::DeleteTree { path }], None);
        }
        if partition.assignment.is_moving()
            && !topic.frozen
            && let Some(next) = decider.next_assignment(key, partition)
        {
            return decider.plan_assignment(plan, key, next, Reason::ReplicasChanged, None);
        }
        let has_stepped_down =
            self.elections.who_stepped_down(key).is_some_and(|id| partition.leader() == Some(id));
        let forced = partition.flaw.map(|_| Reason::Repaired);
        let forced = forced.or(has_stepped_down.then_some(Reason::SteppedDown));
        let (write, wait) = decider.decide(key, topic, partition, &partition.assignment, forced);
        if let Some(write) = write {
            return plan.write_state(write);
        }
        let is_election_under_way = match wait {
            Some(Wait::LogReports) => !self.elections.are_logs_overdue(key),
            Some(Wait::Release(_)) => true,
            _ => false,
        };
        if !is_election_under_way {
            self.elections.end_request(key);
        }
        self.settle(key, wait);
    }

    /// A partition's new state has landed in the store, in its znode or else in this `delta`. Only now are
    /// brokers told of it.
    pub(crate) fn apply(&mut self, write: StateWrite, delta: Option<DeltaNumber>) {
        let StateWrite { key, promise, znode, reason, cause, verdicts, overruled, wait } = write;
        let Some((topic, partition)) = self.catalog.get(key) else { return };
        let (former_leader, leader) = (partition.leader(), znode.state.leader);
        let successor = leader.filter(|_| partition.stored.is_some() && leader != former_leader);
        if let Some(choice) = overruled {
            let name = topic.name_of(key);
            self.out.warn(format!("{name}: the selection chose {choice}, which is no candidate"));
        }
        self.out.report(Event::Decided(Decided {
            partition: topic.name_of(key),
            topic_id: topic.id,
            former_leader,
            leader,
            leader_epoch: znode.state.leader_epoch,
            isr: znode.state.isr_ids(),
            reason,
            cause,
            verdicts,
            was_under_replicated: partition.is_under_replicated(),
        }));
        if partition.assignment.is_moving() || promise.is_some() || self.elections.is_requested(key)
        {
            self.dirty.add(key, Priority::Routine);
        }

        let epoch_before = partition.state().map(|state| state.leader_epoch);
        if leader.is_some() && Some(znode.state.leader_epoch) > epoch_before {
            self.elections.forget_step_down(key);
        }
        if !self.env.capabilities().releases_leadership {
            self.let_leader_step_down(key);
        }
        self.catalog.change_state(key, |partition| {
            // It may have been found lost, in a later epoch, while this write was under way.
            if partition.state().is_none_or(|it| it.leader_epoch <= znode.state.leader_epoch) {
                partition.stored = Some(znode);
            }
            if delta.is_none() {
                partition.version = Some(partition.next_version());
            }
            (partition.delta, partition.flaw) = (delta, None);
        });
        self.elections.forget_release(key);
        self.out.push(FollowUp::Announce(key));
        match promise {
            // A leader's request was judged on its own, and the partition may be due more.
            Some(promise) => self.out.push(FollowUp::Stored(Box::new(promise))),
            None => self.settle(key, wait),
        }
        if let Some(successor) = successor {
            self.out.push(FollowUp::SendRoleFirst(successor, key));
        }
    }

    /// The partition's stored state is right. Moves it and its replicas to the states that follow
    /// from that, and has their brokers told.
    fn settle(&mut self, key: PartitionKey, wait: Option<Wait>) {
        let Some((topic, partition)) = self.catalog.get(key) else { return };
        let goals = goals(self.brokers, topic, partition);
        let status = match (topic.deleting, partition.state(), wait) {
            (true, ..) => PartitionState::NonExistent,
            (false, None, _) => PartitionState::New,
            (false, Some(_), None) => PartitionState::Online,
            (false, Some(_), Some(_)) => PartitionState::Offline,
        };
        if topic.deleting {
            self.out.push(FollowUp::CheckDeletion(key.topic));
        }
        self.elections.set_wait(self.env, key, wait);

        let Some(partition) = self.catalog.partition_mut(key) else { return };
        move_partition(&mut partition.status, status);
        let epoch = partition.state().map(|state| state.leader_epoch);
        let is_new_epoch = std::mem::replace(&mut partition.told, epoch) != epoch;
        let concerns_all = is_new_epoch || wait.is_some_and(Wait::needs_logs);
        for (replica, goal) in partition.replicas.iter_mut().zip(goals) {
            if move_replica(&mut replica.state, goal) || concerns_all {
                self.out.push(FollowUp::SendRole(replica.id, key));
            }
        }
        if let Some(Wait::Release(holder)) = wait {
            self.out.push(FollowUp::SendRole(holder, key));
        }
    }

    /// The partition's state is about to change. If a broker that does not release its leadership
    /// were only told to stop, it would go on acknowledging records that the next leader never sees.
    fn let_leader_step_down(&mut self, key: PartitionKey) {
        if let Some(partition) = self.catalog.partition_mut(key)
            && let Some(leader) = partition.leader()
            && let Some(broker) = self.brokers.get(leader)
            && let Some(replica) = partition.replica_mut(leader)
        {
            replica.steps_down = broker.leaving;
        }
    }

    fn decider(&self) -> Decider<'_> {
        let Self { env, brokers, catalog, elections, .. } = self;
        Decider { env, brokers, catalog, elections }
    }
}

/// While the term loads.
impl PartitionStateMachine<'_> {
    /// Goes through at most `most` dirty partitions, and moves those that will need work to
    /// `unsettled`. So taking over costs only what those need.
    pub(crate) fn sort_out(&mut self, most: usize, unsettled: &mut DirtyPartitions) {
        debug_assert!(!self.env.is_loaded, "a loaded term reconciles instead");
        for _ in 0..most {
            let next =
                self.dirty.pop(Priority::Urgent).or_else(|| self.dirty.pop(Priority::Routine));
            let Some(key) = next else { return };
            let is_settled = self.settle_silently(key);
            let Some(partition) = self.catalog.partition(key) else { continue };
            unsettled.remove(key);
            if !is_settled {
                unsettled.add(key, Priority::urgent_if(!self.brokers.is_led(partition)));
            }
            self.catalog.update_digest(key);
        }
    }

    /// Settles a partition that needs nothing, without telling its brokers, which most likely know.
    /// Any other is left so that its first reconciling tells them all. Says which it was.
    fn settle_silently(&mut self, key: PartitionKey) -> bool {
        let Some((topic, partition)) = self.catalog.get(key) else { return true };
        let goals = goals(self.brokers, topic, partition);
        let needs_no_stop = |(replica, goal): (&Replica, &ReplicaState)| match goal {
            ReplicaState::Offline => self.brokers.node(replica.id).is_none(),
            other => *other == ReplicaState::Online,
        };
        let is_at_rest = partition.flaw.is_none()
            && !partition.assignment.is_moving()
            && partition.replicas.iter().zip(&goals).all(needs_no_stop)
            && self.decider().with_facts(key, topic, partition, &partition.assignment, |facts| {
                matches!(facts.decide(partition.state()), Decision { change: None, wait: None, .. })
            });
        let Some(partition) = self.catalog.partition_mut(key) else { return true };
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
