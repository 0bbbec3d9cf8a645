//! What the controller puts off, why, and until when. Every timed hold is an entry of one table.

use std::collections::BTreeMap;

use replica_fsm::{Assignment, BrokerId, Moment};

use crate::term::Term;
use crate::term::context::Partition;
use crate::term::hold::{Hold, HoldCause};
use crate::{Event, Trigger};

/// When each hold that is in force ends.
#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Holds(BTreeMap<HoldCause, Moment>);

impl Holds {
    pub(in crate::term) fn get(&self, cause: HoldCause) -> Option<Hold> {
        self.0.get(&cause).map(|&until| Hold { cause, until: Some(until) })
    }

    pub(in crate::term) fn flapping_brokers(&self) -> usize {
        let flapping = |id| HoldCause::Flapping(BrokerId(id));
        self.0.range(flapping(i32::MIN)..=flapping(i32::MAX)).count()
    }

    /// Never shortens a hold. Says when it now ends.
    pub(super) fn extend(&mut self, cause: HoldCause, until: Moment) -> Moment {
        *self.0.entry(cause).and_modify(|known| *known = until.max(*known)).or_insert(until)
    }

    pub(super) fn lift(&mut self, cause: HoldCause) {
        self.0.remove(&cause);
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.0.values().copied().min()
    }
}

impl Term {
    /// What keeps the partition from an unclean election. Of several, the one that ends last.
    pub(in crate::term) fn unclean_hold(&self, partition: &Partition) -> Option<Hold> {
        let replicas = || partition.assignment.replicas().iter().copied();
        if let Some(id) = replicas().find(|&id| self.is_only_suspected(id)) {
            return Some(Hold { cause: HoldCause::Suspected(id), until: None });
        }
        if let Some(cause) = self.planned_work(partition) {
            return Some(Hold { cause, until: None });
        }
        let holds = Some(&self.duties.holds).filter(|holds| !holds.0.is_empty())?;
        let is_back = |id: &BrokerId| self.context.brokers.contains_key(id);
        // It takes all of those that are back to have been emptied, and another to wait for.
        let emptied = replicas()
            .filter(is_back)
            .map(|id| holds.get(HoldCause::Emptied(id)))
            .min_by_key(|hold| hold.map(|hold| hold.until))
            .flatten()
            .filter(|_| !replicas().all(|id| is_back(&id)));
        let all = [emptied, holds.get(HoldCause::NewTerm), holds.get(HoldCause::Brake)];
        all.into_iter().flatten().max_by_key(|hold| hold.until)
    }

    /// Unclean election is for a copy that is gone. A restart, a full disk or a move leaves it whole.
    fn planned_work(&self, partition: &Partition) -> Option<HoldCause> {
        let (brokers, assignment) = (&self.context.brokers, &partition.assignment);
        let registered =
            || assignment.replicas().iter().filter_map(|id| Some((id, brokers.get(id)?)));
        let state = partition.state().filter(|_| registered().any(|(_, it)| it.reports_logs))?;
        let has_failed = |id| partition.replica(id).is_some_and(|replica| replica.failed);
        let mut holders = state.holders().filter(|it| assignment.contains(it.id) && !it.is_lost());
        let awaited = holders.find_map(|member| match brokers.get(&member.id) {
            Some(broker) if member.epoch < broker.intact_since => None,
            Some(_) if has_failed(member.id) => Some(HoldCause::Failed(member.id)),
            Some(broker) if !broker.leaving => None,
            _ => self.has_left(member).then_some(HoldCause::Left(member.id)),
        });
        let mut live = registered().filter(|&(&id, it)| !it.leaving && !has_failed(id));
        awaited.or(live
            .all(|(id, _)| assignment.adding().contains(id))
            .then_some(HoldCause::Newcomers))
    }

    /// What keeps the controller from starting a move, of replicas or of leadership, by itself.
    pub(in crate::term) fn move_hold(&self) -> Option<Hold> {
        self.duties.holds.get(HoldCause::Brake)
    }

    /// In a cold start the first broker up may be the stalest, and the others a moment behind.
    pub(super) fn hold_back_for_absent_brokers(&mut self) {
        let to_come =
            self.duties.topics.without_id.values().flat_map(|(topic, _)| &topic.partitions);
        let mut absent: Vec<_> = to_come.flat_map(Assignment::replicas).copied().collect();
        absent.retain(|id| !self.context.nodes.contains_key(id));
        absent.extend(self.context.missed_brokers());
        if !absent.is_empty() {
            self.hold_back_unclean(HoldCause::NewTerm);
        }
        // The store does not say when they went, so a failover puts the brake on anew.
        for id in absent {
            self.duties.brake.vanished(id, self.now);
        }
        self.check_brake();
    }

    /// An empty disk that is back first would win alone, and the others would truncate to it.
    pub(super) fn hold_back_emptied(&mut self, broker: BrokerId) {
        self.hold_back_unclean(HoldCause::Emptied(broker));
    }

    fn hold_back_unclean(&mut self, cause: HoldCause) {
        let span = self.settings.unclean_hold.unwrap_or(self.session.timeout);
        if !span.is_zero() {
            self.duties.holds.extend(cause, self.now + span);
        }
    }

    pub(super) fn end_holds(&mut self) {
        let ended = self.duties.holds.0.extract_if(.., |_, until| *until <= self.now);
        let mut concerns_all = false;
        for (cause, _) in ended.collect::<Vec<_>>() {
            // The steps of a return go on by themselves.
            if matches!(cause, HoldCause::Flapping(_)) {
                continue;
            }
            if self.context.counts.offline > 0 {
                self.triggered(Trigger::HoldEnded);
            }
            if cause == HoldCause::Brake {
                self.out.event(Event::BrakeReleased);
                self.rounds.plan_again = true;
            }
            if cause == HoldCause::Reclaims {
                self.review_reclaims();
            }
            match cause {
                HoldCause::Emptied(id) => self.agenda.routine.extend(self.context.hosted_by(id)),
                _ => concerns_all = true,
            }
        }
        if concerns_all {
            self.revisit_unled();
        }
    }
}
