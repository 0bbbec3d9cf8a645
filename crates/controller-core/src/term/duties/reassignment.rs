//! Moving replicas. One procedure starts, replaces, cancels and ends a move.
//!
//! The topic's znode is the whole record: it lists the replicas being added and removed, and
//! afterwards those whose brokers have yet to delete them.

use replica_fsm::{Assignment, BrokerId, LeaderAndIsr, Reason, TopicPartition};

use crate::term::Term;
use crate::term::calls::{Job, Progress, Promise, Until};
use crate::term::context::{Flaw, Partition, PartitionKey, Topic};
use crate::term::plan::Plan;
use crate::{RequestError, Response};

impl Term {
    pub(in crate::term) fn reassign(
        &mut self,
        plan: &mut Plan,
        job: &Job,
        name: &TopicPartition,
        target: Option<&Assignment>,
    ) -> Result<Progress, RequestError> {
        if plan.is_reserved(&name.topic) {
            return Ok(Progress::Blocked);
        }
        if target.is_none() && self.is_doomed(&name.topic) {
            // A deletion drops the topic's moves.
            return Err(RequestError::NoReassignment(name.clone()));
        }
        let (key, topic, partition) = self.open_partition(name)?;
        if plan.partitions.contains(&key) || partition.flaw == Some(Flaw::Orphan) {
            return Ok(Progress::Blocked);
        }
        if topic.frozen {
            return Err(RequestError::TopicFrozen(name.topic.clone()));
        }
        let present = &partition.assignment;
        let is_cancel = target.is_none();
        let target = match target {
            Some(target) => target.target(),
            None if present.is_moving() => present.origin(),
            None => return self.cancel_planned(name),
        };
        let newcomers: Vec<_> =
            target.replicas().iter().copied().filter(|&id| !present.contains(id)).collect();
        self.check_live(name, &newcomers)?;
        let wanted =
            if self.can_move_at_once(key, &target) { target } else { present.towards(&target) };
        self.check_safe(name, key, &wanted)?;
        let unchanged = wanted == *present;

        // The request znode and the stored plan must forget the partition first, or a successor
        // would obey them again.
        let election_type = (!is_cancel).then(|| wanted.target());
        let in_znode = !job.is_from_znode() && self.duties.move_requests.overrule(name);
        let in_plan = !job.is_planned() && self.duties.plans.overrule(name, election_type.as_ref());
        if in_znode || in_plan {
            plan.partitions.insert(key);
            self.agenda.add(key, false);
            return Ok(Progress::Blocked);
        }
        if unchanged {
            return Ok(Progress::Done(Response::Done));
        }
        let promise = job.promise(Until::Stored(Box::new(Ok(Response::Done))));
        self.plan_assignment(plan, key, wanted, Reason::ReplicasChanged, Some(promise));
        Ok(Progress::Promised)
    }

    /// The partition is at rest, but the stored plan may be about to move it.
    fn cancel_planned(&mut self, name: &TopicPartition) -> Result<Progress, RequestError> {
        let plans = &mut self.duties.plans;
        if plans.overrule(name, None) {
            Ok(Progress::Blocked)
        } else if plans.has_skipped(name) {
            Ok(Progress::Done(Response::Done))
        } else {
            Err(RequestError::NoReassignment(name.clone()))
        }
    }

    pub(in crate::term) fn assignments(
        &self,
        wanted: fn(&Assignment) -> bool,
    ) -> Vec<(TopicPartition, Assignment)> {
        let chosen = self.context.all().filter(|(_, _, partition)| wanted(&partition.assignment));
        chosen.map(|(key, topic, it)| (topic.name_of(key), it.assignment.clone())).collect()
    }

    pub(super) fn check_live(
        &self,
        name: &TopicPartition,
        brokers: &[BrokerId],
    ) -> Result<(), RequestError> {
        self.check_not_drained(name, brokers)?;
        match brokers.iter().find(|&&id| !self.is_live(id)) {
            Some(&broker) => Err(RequestError::BrokerNotLive { partition: name.clone(), broker }),
            None => Ok(()),
        }
    }

    /// Refuses replicas that would leave the partition leaderless, or take it under its minimum.
    pub(super) fn check_safe(
        &self,
        name: &TopicPartition,
        key: PartitionKey,
        wanted: &Assignment,
    ) -> Result<(), RequestError> {
        if self.strands_records(key, wanted) || self.drops_missed_records(key, wanted) {
            return Err(RequestError::WouldLoseRecords(name.clone()));
        }
        let Some((topic, partition)) = self.context.get(key) else { return Ok(()) };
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
    pub(super) fn can_move_at_once(&self, key: PartitionKey, target: &Assignment) -> bool {
        self.in_sync_among(key, target).is_none_or(|count| count == target.replicas().len())
            && !self.drops_missed_records(key, target)
    }

    /// Whether `wanted` drops a replica that has shown committed records which the others lack.
    fn drops_missed_records(&self, key: PartitionKey, wanted: &Assignment) -> bool {
        let Some((topic, partition)) = self.context.get(key) else { return false };
        let Some(state) = partition.state().filter(|it| !it.unheard.is_empty()) else {
            return false;
        };
        let mut dropped =
            partition.assignment.replicas().iter().filter(|&&id| !wanted.contains(id));
        self.with_facts(key, topic, partition, &partition.assignment, |facts| {
            dropped.any(|&id| facts.has_missed_records_of(state, id))
        })
    }

    /// Whether `wanted` drops an in-sync or eligible replica, and keeps no live in-sync one.
    fn strands_records(&self, key: PartitionKey, wanted: &Assignment) -> bool {
        let Some((topic, partition)) = self.context.get(key) else { return false };
        let is_orphaned = |state| {
            self.with_facts(key, topic, partition, &partition.assignment, |facts| {
                facts.has_lost_all_holders(state)
            })
        };
        // After a restore or such a loss, any replica may be the one with the records.
        if self.awaits_reports(topic, partition) || partition.state().is_some_and(is_orphaned) {
            return partition.assignment.replicas().iter().any(|&id| !wanted.contains(id));
        }
        let mut members = partition.state().into_iter().flat_map(LeaderAndIsr::holders);
        members
            .any(|member| partition.assignment.contains(member.id) && !wanted.contains(member.id))
            && self.in_sync_among(key, wanted) == Some(0)
    }

    /// In a restored topic, even a partition without a state may have records.
    pub(super) fn awaits_reports(&self, topic: &Topic, partition: &Partition) -> bool {
        let is_restored = topic.restored_epoch.is_some() && self.heeds_restores();
        partition.flaw == Some(Flaw::Outdated)
            || partition.state().map_or(is_restored, |state| state.restored)
    }

    /// `None` if the partition has never been led.
    fn in_sync_among(&self, key: PartitionKey, assignment: &Assignment) -> Option<usize> {
        let (topic, partition) = self.context.get(key)?;
        let Some(state) = partition.state() else {
            return self.awaits_reports(topic, partition).then_some(0);
        };
        Some(self.with_facts(key, topic, partition, assignment, |facts| {
            assignment.replicas().iter().filter(|&&id| facts.is_in_sync(state, id)).count()
        }))
    }

    /// Plans a new assignment, and the state that goes with it.
    pub(super) fn plan_assignment(
        &self,
        plan: &mut Plan,
        key: PartitionKey,
        assignment: Assignment,
        reason: Reason,
        promise: Option<Promise>,
    ) {
        let Some((topic, partition)) = self.context.get(key) else { return };
        plan.partitions.insert(key);
        let draft = plan.draft(key.topic, topic);
        // A partition that has never been led gets its state once the assignment is stored.
        if partition.stored.is_some() {
            draft.states.extend(self.decide(key, topic, partition, &assignment, Some(reason)).0);
        }
        let write = &mut draft.write;
        let retiring = partition.retiring_under(&assignment);
        write.znode.retiring.remove(&key.index);
        write.znode.retiring.extend((!retiring.is_empty()).then_some((key.index, retiring)));
        write.znode.partitions[key.position()] = assignment;
        write.moved.push(key);
        write.promises.extend(promise);
    }
}
