//! Moving replicas. One procedure starts, replaces, cancels and ends a move.
//!
//! The topic's znode is the whole record: it lists the replicas being added and removed, and
//! afterwards those whose brokers have yet to delete them.

use replica_fsm::{Assignment, BrokerId, Reason, TopicPartition};

use crate::term::Term;
use crate::term::calls::{Job, Progress, Promise, Until};
use crate::term::context::{Flaw, PartitionKey};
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
        let target = match target {
            Some(target) => target.target(),
            None if present.is_moving() => present.origin(),
            None => return Err(RequestError::NoReassignment(name.clone())),
        };
        let newcomers: Vec<_> =
            target.replicas().iter().copied().filter(|&id| !present.contains(id)).collect();
        self.check_live(name, &newcomers)?;
        let wanted =
            if self.can_move_at_once(key, &target) { target } else { present.towards(&target) };
        if self.strands_records(key, &wanted) {
            return Err(RequestError::WouldLoseRecords(name.clone()));
        }
        let unchanged = wanted == *present;

        // The request znode must forget the partition first, or a successor would obey it again.
        if !job.is_from_znode() && self.duties.move_requests.overrule(name) {
            plan.partitions.insert(key);
            self.agenda.add(key, false);
            return Ok(Progress::Blocked);
        }
        if unchanged {
            return Ok(Progress::Done(Response::Done));
        }
        let promise = job.promise(Until::Stored(Box::new(Ok(Response::Done))));
        self.plan_assignment(plan, key, wanted, Some(promise));
        Ok(Progress::Promised)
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
        let is_live = |id: &&BrokerId| self.context.brokers.get(id).is_some_and(|it| !it.leaving);
        match brokers.iter().find(|id| !is_live(id)) {
            Some(&broker) => Err(RequestError::BrokerNotLive { partition: name.clone(), broker }),
            None => Ok(()),
        }
    }

    /// Whether all of `target` is in sync, or there has never been a record to copy.
    pub(super) fn can_move_at_once(&self, key: PartitionKey, target: &Assignment) -> bool {
        self.in_sync_among(key, target).is_none_or(|count| count == target.replicas().len())
    }

    /// Whether `wanted` drops an in-sync or eligible replica, and keeps no live in-sync one.
    fn strands_records(&self, key: PartitionKey, wanted: &Assignment) -> bool {
        let Some((_, partition)) = self.context.get(key) else { return false };
        let mut members =
            partition.state().into_iter().flat_map(|state| state.isr.iter().chain(&state.eligible));
        members
            .any(|member| partition.assignment.contains(member.id) && !wanted.contains(member.id))
            && self.in_sync_among(key, wanted) == Some(0)
    }

    /// `None` if the partition has never been led.
    fn in_sync_among(&self, key: PartitionKey, assignment: &Assignment) -> Option<usize> {
        let (topic, partition) = self.context.get(key)?;
        let state = partition.state()?;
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
        promise: Option<Promise>,
    ) {
        let Some((topic, partition)) = self.context.get(key) else { return };
        plan.partitions.insert(key);
        let draft = plan.draft(key.topic, topic);
        // A partition that has never been led gets its state once the assignment is stored.
        if partition.stored.is_some() {
            let decision =
                self.decide(key, topic, partition, &assignment, Some(Reason::ReplicasChanged));
            let write = |change| self.state_write(key, partition, change, decision.wait, None);
            draft.states.extend(decision.change.map(write));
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
