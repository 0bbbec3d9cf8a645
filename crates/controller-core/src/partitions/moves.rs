//! Whether a partition can safely be given other replicas, and the writes that do so.

use controller_proto::RequestError;
use replica_fsm::{Assignment, BrokerId, BrokerIds, LeaderAndIsr, Member, Reason, TopicPartition};

use super::decider::Decider;
use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::{Flaw, Partition, Topic};
use crate::job::Promise;
use crate::rounds::plan::RoundPlan;

impl Decider<'_> {
    /// The assignment that a moving partition can go on to now, if there is one.
    pub(super) fn next_assignment(
        self,
        key: PartitionKey,
        partition: &Partition,
    ) -> Option<Assignment> {
        without_missing(partition).or_else(|| {
            let target = partition.assignment.target();
            let can_end = self.can_move_at_once(key, &target)
                || self.is_repaired(key, &target)
                || self.awaits_only_drained(key, &target)
                || self.has_lost_successor(key, &target);
            (can_end && !self.awaits_release(key, &target)).then_some(target)
        })
    }

    /// Whether a move that only replaces lost replicas has made its copies. Another replica that is
    /// down would keep it from ending, though nothing is gained by waiting.
    fn is_repaired(self, key: PartitionKey, target: &Assignment) -> bool {
        let Some((topic, partition)) = self.catalog.get(key) else { return false };
        let (present, Some(state)) = (&partition.assignment, partition.state()) else {
            return false;
        };
        let is_gone = |&id: &BrokerId| {
            self.brokers.node(id).is_none() && self.is_to_be_replaced(key, topic, id)
        };
        present.adding().len() == present.removing().len()
            && present.removing().iter().all(is_gone)
            && self.brokers.move_hold().is_none()
            && self.with_facts(key, topic, partition, target, |facts| {
                present.adding().iter().all(|&id| facts.is_in_sync(state, id))
                    && facts.decide(Some(state)).wait.is_none()
            })
            && self.check_safe(&topic.name_of(key), key, target).is_ok()
    }

    /// Whether a move has made its copies, and lacks only replicas that stay on brokers which are down
    /// and drained. The drain replaces those once this move has ended.
    fn awaits_only_drained(self, key: PartitionKey, target: &Assignment) -> bool {
        let Some((topic, partition)) = self.catalog.get(key) else { return false };
        let Some(state) = partition.state() else { return false };
        let is_drained = |id| self.brokers.drained().contains(&id);
        let Some(staying) = self.staying_without(key, is_drained) else { return false };
        self.brokers.move_hold().is_none()
            && self.with_facts(key, topic, partition, target, |facts| {
                staying.iter().all(|&id| facts.is_in_sync(state, id))
                    && facts.decide(Some(state)).wait.is_none()
            })
            && self.check_safe(&topic.name_of(key), key, target).is_ok()
    }

    /// The replicas that a move leaves if it ends without those that it found on brokers which are now
    /// down and drained. `None` if there are no such, or the others are too few for its minimum ISR.
    pub(crate) fn staying_without(
        self,
        key: PartitionKey,
        is_drained: impl Fn(BrokerId) -> bool,
    ) -> Option<BrokerIds> {
        let (topic, partition) = self.catalog.get(key)?;
        let (present, target) = (&partition.assignment, partition.assignment.target());
        let is_given_up = |id| {
            is_drained(id) && self.brokers.node(id).is_none() && !present.adding().contains(&id)
        };
        let staying: BrokerIds =
            target.replicas().iter().copied().filter(|&id| !is_given_up(id)).collect();
        if staying.len() == target.replicas().len() {
            return None;
        }
        let least = self.with_facts(key, topic, partition, &target, |facts| facts.min_isr());
        (staying.len() >= least.into()).then_some(staying)
    }

    /// Whether a successor was elected, and went before its move had ended. That cannot be taken back,
    /// so it ends, and the successor is replaced like any other replica.
    fn has_lost_successor(self, key: PartitionKey, target: &Assignment) -> bool {
        let Some((topic, partition)) = self.catalog.get(key) else { return false };
        let is_successor = |it: &Member| partition.assignment.adding().contains(&it.id);
        partition.state().is_some_and(|it| it.isr.iter().all(is_successor))
            && !self.brokers.is_led(partition)
            && self.needs_no_copy(key, topic, partition)
            && self.check_safe(&topic.name_of(key), key, target).is_ok()
    }

    /// Whether a successor waits for the former leader to let go. Its election then ends the move too,
    /// so that it begins its work once, in one epoch.
    fn awaits_release(self, key: PartitionKey, target: &Assignment) -> bool {
        let Some((topic, partition)) = self.catalog.get(key) else { return false };
        self.with_facts(key, topic, partition, target, |facts| {
            !facts.successors.is_empty()
                && partition.state().is_some_and(|it| facts.awaits_release(it))
        })
    }

    /// Refuses replicas that would leave the partition leaderless, or take it under its minimum.
    pub(crate) fn check_safe(
        self,
        name: &TopicPartition,
        key: PartitionKey,
        wanted: &Assignment,
    ) -> Result<(), RequestError> {
        if self.strands_records(key, wanted) || self.drops_missed_records(key, wanted) {
            return Err(RequestError::WouldLoseRecords(name.clone()));
        }
        let Some((topic, partition)) = self.catalog.get(key) else { return Ok(()) };
        let least = self.with_facts(key, topic, partition, wanted, |facts| facts.min_isr());
        let at_present = self.in_sync_among(key, &partition.assignment).unwrap_or(0);
        match self.in_sync_among(key, wanted) {
            Some(in_sync) if in_sync < at_present.min(least.into()) => {
                Err(RequestError::WouldFallUnderMinIsr { partition: name.clone(), in_sync, least })
            }
            _ => Ok(()),
        }
    }

    /// Whether all of `target` is in sync, or there has never been a record to copy.
    pub(crate) fn can_move_at_once(self, key: PartitionKey, target: &Assignment) -> bool {
        self.in_sync_among(key, target).is_none_or(|count| count == target.replicas().len())
            && !self.drops_missed_records(key, target)
    }

    /// Whether `wanted` drops a replica that has shown committed records which the others lack.
    fn drops_missed_records(self, key: PartitionKey, wanted: &Assignment) -> bool {
        let Some((topic, partition)) = self.catalog.get(key) else { return false };
        let Some(state) = partition.state().filter(|it| !it.unheard().is_empty()) else {
            return false;
        };
        let mut dropped =
            partition.assignment.replicas().iter().filter(|&&id| !wanted.contains(id));
        self.with_facts(key, topic, partition, &partition.assignment, |facts| {
            dropped.any(|&id| facts.has_missed_records_of(state, id))
        })
    }

    /// Whether `wanted` drops an in-sync or eligible replica, and keeps no live in-sync one.
    fn strands_records(self, key: PartitionKey, wanted: &Assignment) -> bool {
        let Some((topic, partition)) = self.catalog.get(key) else { return false };
        let has_lost_all = |state| {
            self.with_facts(key, topic, partition, &partition.assignment, |facts| {
                facts.has_lost_all_holders(state)
            })
        };
        // After a restore or such a loss, any replica may be the one with the records.
        if self.awaits_reports(topic, partition) || partition.state().is_some_and(has_lost_all) {
            return partition.assignment.replicas().iter().any(|&id| !wanted.contains(id));
        }
        // With no records to strand, it is enough that the ISR stays among the replicas.
        if self.needs_no_copy(key, topic, partition) {
            return partition
                .state()
                .is_some_and(|it| it.isr.iter().all(|it| !wanted.contains(it.id)));
        }
        let mut members = partition.state().into_iter().flat_map(LeaderAndIsr::holders);
        members
            .any(|member| partition.assignment.contains(member.id) && !wanted.contains(member.id))
            && self.in_sync_among(key, wanted) == Some(0)
    }

    /// In a restored topic, even a partition without a state may have records.
    pub(crate) fn awaits_reports(self, topic: &Topic, partition: &Partition) -> bool {
        let is_restored = topic.is_restored(self.env.capabilities());
        partition.flaw == Some(Flaw::Outdated)
            || partition.state().map_or(is_restored, |state| state.restored)
    }

    /// `None` if the partition has never been led.
    fn in_sync_among(self, key: PartitionKey, assignment: &Assignment) -> Option<usize> {
        let (topic, partition) = self.catalog.get(key)?;
        let Some(state) = partition.state() else {
            return self.awaits_reports(topic, partition).then_some(0);
        };
        Some(self.with_facts(key, topic, partition, assignment, |facts| {
            assignment.replicas().iter().filter(|&&id| facts.is_in_sync(state, id)).count()
        }))
    }

    /// Plans a new assignment, and the state that goes with it.
    pub(crate) fn plan_assignment(
        self,
        plan: &mut RoundPlan,
        key: PartitionKey,
        assignment: Assignment,
        reason: Reason,
        promise: Option<Promise>,
    ) {
        let Some((topic, partition)) = self.catalog.get(key) else { return };
        plan.claim(key);
        let draft = plan.draft(key.topic, topic);
        // A partition that has never been led gets its state once the assignment is stored.
        if partition.stored.is_some() {
            draft.states.extend(self.decide(key, topic, partition, &assignment, Some(reason)).0);
        }
        let write = &mut draft.write;
        write.moves.insert(key.index, partition.move_to(assignment));
        write.moved.push(key);
        write.promises.extend(promise);
    }
}

/// After a restore, has each replica that turned up on another broker replace one that is missing.
fn without_missing(partition: &Partition) -> Option<Assignment> {
    let (present, state) = (&partition.assignment, partition.state().filter(|it| it.restored)?);
    let is_settled = |id| present.adding().contains(id) || present.removing().contains(id);
    let missing = state.isr.iter().filter(|it| it.is_lost() && !is_settled(&it.id));
    let room = state.replacements(present).saturating_sub(present.removing().len());
    let mut removing = BrokerIds::from_slice(present.removing());
    removing.extend(missing.map(|member| member.id).take(room));
    let wanted =
        Assignment::from_parts(present.replicas().into(), present.adding().into(), removing);
    wanted.ok().filter(|wanted| wanted != present)
}
