//! Elections on request, and what an election may have to wait for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use replica_fsm::{
    Assignment, BrokerId, Facts, LogEnd, LogReports, Moment, PartitionState, TopicPartition, Wish,
};

use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::context::{Partition, PartitionKey, TopicKey};
use crate::term::plan::Plan;
use crate::{Outcome, RequestError, Response};

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Elections {
    wishes: BTreeMap<PartitionKey, Wish>,
    inquiries: BTreeMap<PartitionKey, Inquiry>,
    inquiry_deadlines: VecDeque<(Moment, PartitionKey)>,
    /// Exclusive partitions that wait for a former leader, which may be no replica any more.
    pub(super) awaiting_release: BTreeSet<PartitionKey>,
    /// Exclusive partitions whose former leader has let go.
    released: BTreeSet<PartitionKey>,
    unclean_held_until: Option<Moment>,
    /// Brokers that have just come back without their records, and until when that is "just".
    emptied_until: BTreeMap<BrokerId, Moment>,
}

/// The question of whose log is longest.
#[derive(Clone, Debug)]
struct Inquiry {
    answers: Vec<(BrokerId, LogEnd)>,
    /// `None` once it has passed.
    deadline: Option<Moment>,
}

impl Elections {
    pub(super) fn inform<'a>(&'a self, key: PartitionKey, facts: &mut Facts<'a>) {
        facts.wish = self.wishes.get(&key).copied();
        facts.released = self.released.contains(&key);
        if let Some(inquiry) = self.inquiries.get(&key) {
            facts.logs =
                LogReports { answers: &inquiry.answers, overdue: inquiry.deadline.is_none() };
        }
    }

    pub(super) fn wish(&mut self, key: PartitionKey, wish: Wish) {
        self.wishes.entry(key).and_modify(|known| *known = wish.max(*known)).or_insert(wish);
    }

    pub(super) fn is_wished(&self, key: PartitionKey) -> bool {
        self.wishes.contains_key(&key)
    }

    pub(super) fn forget_wish(&mut self, key: PartitionKey) {
        self.wishes.remove(&key);
    }

    pub(super) fn holds_back(&self) -> bool {
        self.unclean_held_until.is_some()
    }

    pub(in crate::term) fn awaits_log(&self, key: PartitionKey, broker: BrokerId) -> bool {
        self.inquiries.get(&key).is_some_and(|it| it.answers.iter().all(|(id, _)| *id != broker))
    }

    pub(super) fn released(&mut self, key: PartitionKey) {
        self.released.insert(key);
    }

    pub(super) fn state_written(&mut self, key: PartitionKey) {
        self.awaiting_release.remove(&key);
        self.released.remove(&key);
    }

    pub(super) fn forget_answers_of(&mut self, broker: BrokerId) {
        self.inquiries
            .values_mut()
            .for_each(|inquiry| inquiry.answers.retain(|(id, _)| *id != broker));
    }

    pub(super) fn forget_topic(&mut self, topic: TopicKey) {
        self.wishes.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
        self.inquiries.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
        for keys in [&mut self.awaiting_release, &mut self.released] {
            keys.extract_if(topic.all_partitions(), |_| true).for_each(drop);
        }
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        let inquiry = self.inquiry_deadlines.front().map(|&(deadline, _)| deadline);
        inquiry
            .into_iter()
            .chain(self.unclean_held_until)
            .chain(self.emptied_until.values().copied())
            .min()
    }
}

impl Term {
    pub(in crate::term) fn elect(
        &mut self,
        plan: &Plan,
        job: &Job,
        name: &TopicPartition,
        wish: Wish,
    ) -> Result<Progress, RequestError> {
        let (key, _, _) = self.open_partition(name)?;
        if plan.partitions.contains(&key) {
            return Ok(Progress::Blocked);
        }
        if self.is_led_as_wished(key, wish) {
            return Err(RequestError::ElectionNotNeeded(name.clone()));
        }
        self.duties.elections.wish(key, wish);
        self.agenda.add(key, false);
        self.stored(job.promise(Until::Elected(key, name.clone(), wish)));
        Ok(Progress::Promised)
    }

    pub(in crate::term) fn election_outcome(
        &self,
        key: PartitionKey,
        name: &TopicPartition,
        wish: Wish,
    ) -> Option<Outcome> {
        (!self.duties.elections.is_wished(key)).then(|| {
            self.open_partition(name)?;
            match wish {
                _ if self.is_led_as_wished(key, wish) => Ok(Response::Done),
                Wish::Preferred => Err(RequestError::PreferredNotAvailable(name.clone())),
                Wish::Unclean => Err(RequestError::NoReplicaAvailable(name.clone())),
            }
        })
    }

    fn is_led_as_wished(&self, key: PartitionKey, wish: Wish) -> bool {
        self.context.get(key).is_some_and(|(_, partition)| {
            partition.status == PartitionState::Online
                && (wish == Wish::Unclean
                    || partition.leader() == Some(partition.assignment.preferred()))
        })
    }

    /// Opens or closes the question of whose log is longest.
    pub(super) fn keep_inquiry(&mut self, key: PartitionKey, wanted: bool) {
        let elections = &mut self.duties.elections;
        if !wanted {
            elections.inquiries.remove(&key);
        } else if let std::collections::btree_map::Entry::Vacant(e) = elections.inquiries.entry(key)
        {
            let deadline = self.now + self.settings.log_report_timeout;
            e.insert(Inquiry { answers: Vec::new(), deadline: Some(deadline) });
            elections.inquiry_deadlines.push_back((deadline, key));
        }
    }

    pub(super) fn log_reported(&mut self, key: PartitionKey, broker: BrokerId, end: LogEnd) {
        if let Some(inquiry) = self.duties.elections.inquiries.get_mut(&key) {
            inquiry.answers.retain(|(id, _)| *id != broker);
            inquiry.answers.push((broker, end));
            self.agenda.add(key, true);
        }
    }

    /// In a cold start the first broker up may be the stalest, and the others a moment behind.
    pub(super) fn hold_back_unclean_elections(&mut self) {
        let to_come =
            self.duties.topics.without_id.values().flat_map(|(topic, _)| &topic.partitions);
        let is_absent = |id| !self.context.nodes.contains_key(id);
        if to_come.flat_map(Assignment::replicas).any(is_absent) || self.context.misses_brokers() {
            self.duties.elections.unclean_held_until = self.end_of_hold();
        }
    }

    /// An empty disk that is back first would win alone, and the others would truncate to it.
    pub(super) fn hold_back_emptied(&mut self, broker: BrokerId) {
        self.duties.elections.emptied_until.extend(self.end_of_hold().map(|until| (broker, until)));
    }

    pub(super) fn is_unclean_held_back(&self, partition: &Partition) -> bool {
        let elections = &self.duties.elections;
        let is_back = |id: &&BrokerId| self.context.brokers.contains_key(id);
        let replicas = || partition.assignment.replicas().iter();
        elections.holds_back()
            || replicas().any(|id| self.duties.crashes.lingers(*id) && !is_back(&id))
            || (!elections.emptied_until.is_empty()
                && !replicas().all(|id| is_back(&id))
                && replicas().filter(is_back).all(|id| elections.emptied_until.contains_key(id)))
    }

    fn end_of_hold(&self) -> Option<Moment> {
        let hold = self.settings.unclean_hold.unwrap_or(self.session.timeout);
        (!hold.is_zero()).then(|| self.now + hold)
    }

    pub(super) fn fire_election_timers(&mut self) {
        let elections = &mut self.duties.elections;
        while let Some((deadline, key)) =
            elections.inquiry_deadlines.pop_front_if(|(at, _)| *at <= self.now)
        {
            if let Some(inquiry) = elections.inquiries.get_mut(&key)
                && inquiry.deadline.take_if(|own| *own == deadline).is_some()
            {
                self.agenda.add(key, true);
            }
        }
        for (broker, _) in elections.emptied_until.extract_if(.., |_, until| *until <= self.now) {
            self.agenda.routine.extend(self.context.hosted_by(broker));
        }
        if elections.unclean_held_until.take_if(|until| *until <= self.now).is_some() {
            self.revisit_unled();
        }
    }

    pub(crate) fn allow_unclean(&mut self, allowed: bool) {
        if std::mem::replace(&mut self.settings.unclean_election, allowed) != allowed {
            self.revisit_unled();
        }
    }

    fn revisit_unled(&mut self) {
        // Not by status: a write that takes a leader away may be in flight.
        let unled = self.context.all().filter(|(_, _, partition)| {
            !self.context.is_led(partition) || !partition.failed().is_empty()
        });
        self.agenda.urgent.extend(unled.map(|(key, ..)| key));
        self.duties.move_requests.unpark();
    }
}
