//! Elections on request, and what an election may have to wait for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use replica_fsm::{
    BrokerId, ElectionType, Facts, LeaderEpoch, LogReport, Moment, Offset, PartitionState,
    TopicPartition,
};

use crate::inspect::Cause;
use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::context::{PartitionKey, TopicKey};
use crate::term::plan::Plan;
use crate::{Outcome, RequestError, Response};

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Elections {
    wishes: BTreeMap<PartitionKey, ElectionType>,
    inquiries: BTreeMap<PartitionKey, Inquiry>,
    inquiry_deadlines: VecDeque<(Moment, PartitionKey)>,
    /// Exclusive partitions that wait for a former leader, which may be no replica any more.
    pub(super) awaiting_release: BTreeSet<PartitionKey>,
    /// Exclusive partitions whose former leader has let go.
    released: BTreeSet<PartitionKey>,
}

/// The question of whose log is longest.
#[derive(Clone, Debug, Default)]
struct Inquiry {
    answers: Vec<(BrokerId, LogReport)>,
    lost: Vec<BrokerId>,
    refusals: Vec<(BrokerId, Offset)>,
    later_epoch: Option<LeaderEpoch>,
    /// `None` once it has passed.
    deadline: Option<Moment>,
}

impl Inquiry {
    fn is_overdue(&self) -> bool {
        self.deadline.is_none()
    }
}

impl Elections {
    pub(super) fn inform<'a>(&'a self, key: PartitionKey, facts: &mut Facts<'a>) {
        facts.election_type = self.wishes.get(&key).copied();
        facts.released = self.released.contains(&key);
        if let Some(inquiry) = self.inquiries.get(&key) {
            facts.logs.answers = &inquiry.answers;
            facts.logs.lost = &inquiry.lost;
            facts.logs.refusals = &inquiry.refusals;
            facts.logs.overdue = inquiry.is_overdue();
            facts.logs.later_epoch = inquiry.later_epoch;
        }
    }

    pub(super) fn election_type(&mut self, key: PartitionKey, election_type: ElectionType) {
        self.wishes
            .entry(key)
            .and_modify(|known| *known = election_type.max(*known))
            .or_insert(election_type);
    }

    pub(super) fn is_wished(&self, key: PartitionKey) -> bool {
        self.wishes.contains_key(&key)
    }

    pub(super) fn forget_wish(&mut self, key: PartitionKey) {
        self.wishes.remove(&key);
    }

    pub(in crate::term) fn awaits_log(&self, key: PartitionKey, broker: BrokerId) -> bool {
        self.inquiries.get(&key).is_some_and(|it| it.answers.iter().all(|(id, _)| *id != broker))
    }

    pub(super) fn logs_due(&self, key: PartitionKey) -> Option<Moment> {
        self.inquiries.get(&key)?.deadline
    }

    pub(super) fn are_logs_overdue(&self, key: PartitionKey) -> bool {
        self.inquiries.get(&key).is_some_and(Inquiry::is_overdue)
    }

    /// A replica that comes after the deadline gets its time too, or the first to answer would win.
    pub(super) fn reopen_inquiry(&mut self, key: PartitionKey, deadline: Moment) {
        if let Some(inquiry) = self.inquiries.get_mut(&key).filter(|it| it.is_overdue()) {
            inquiry.deadline = Some(deadline);
            self.inquiry_deadlines.push_back((deadline, key));
        }
    }

    pub(super) fn released(&mut self, key: PartitionKey) {
        self.released.insert(key);
    }

    pub(super) fn state_written(&mut self, key: PartitionKey) {
        self.awaiting_release.remove(&key);
        self.released.remove(&key);
    }

    pub(super) fn forget_answers_of(&mut self, broker: BrokerId) {
        for inquiry in self.inquiries.values_mut() {
            inquiry.answers.retain(|(id, _)| *id != broker);
        }
    }

    pub(super) fn forget_topic(&mut self, topic: TopicKey) {
        self.wishes.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
        self.inquiries.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
        for keys in [&mut self.awaiting_release, &mut self.released] {
            keys.extract_if(topic.all_partitions(), |_| true).for_each(drop);
        }
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.inquiry_deadlines.front().map(|&(deadline, _)| deadline)
    }
}

impl Term {
    pub(in crate::term) fn elect(
        &mut self,
        plan: &Plan,
        job: &Job,
        name: &TopicPartition,
        election_type: ElectionType,
    ) -> Result<Progress, RequestError> {
        let (key, _, _) = self.open_partition(name)?;
        if plan.partitions.contains(&key) {
            return Ok(Progress::Blocked);
        }
        if self.is_led_as_wished(key, election_type) {
            return Err(RequestError::ElectionNotNeeded(name.clone()));
        }
        self.duties.elections.election_type(key, election_type);
        let asker = if job.is_from_znode() { Cause::ElectionZnode } else { Cause::ElectionRequest };
        self.duties.reasons.note_asker(key, Some(asker));
        self.agenda.add(key, false);
        self.stored(job.promise(Until::Elected(key, name.clone(), election_type)));
        Ok(Progress::Promised)
    }

    pub(in crate::term) fn election_outcome(
        &self,
        key: PartitionKey,
        name: &TopicPartition,
        election_type: ElectionType,
    ) -> Option<Outcome> {
        (!self.duties.elections.is_wished(key)).then(|| {
            self.open_partition(name)?;
            match election_type {
                _ if self.is_led_as_wished(key, election_type) => Ok(Response::Done),
                ElectionType::Preferred => Err(RequestError::PreferredNotAvailable(name.clone())),
                ElectionType::Unclean => Err(RequestError::NoReplicaAvailable(name.clone())),
            }
        })
    }

    fn is_led_as_wished(&self, key: PartitionKey, election_type: ElectionType) -> bool {
        self.context.get(key).is_some_and(|(_, partition)| {
            partition.status == PartitionState::Online
                && (election_type == ElectionType::Unclean
                    || partition.leader() == Some(partition.assignment.preferred()))
        })
    }

    /// Opens or closes the question of whose log is longest.
    pub(super) fn keep_inquiry(&mut self, key: PartitionKey, wanted: bool) {
        if wanted {
            self.inquiry(key);
        } else {
            self.duties.elections.inquiries.remove(&key);
        }
    }

    fn inquiry(&mut self, key: PartitionKey) -> &mut Inquiry {
        let Elections { inquiries, inquiry_deadlines, .. } = &mut self.duties.elections;
        inquiries.entry(key).or_insert_with(|| {
            let deadline = self.now + self.settings.log_report_timeout;
            inquiry_deadlines.push_back((deadline, key));
            Inquiry { deadline: Some(deadline), ..Inquiry::default() }
        })
    }

    /// The report must answer an order in the present leader epoch.
    pub(super) fn log_reported(&mut self, key: PartitionKey, broker: BrokerId, report: LogReport) {
        let Some(state) = self.context.get(key).and_then(|(_, it)| it.state()) else { return };
        let is_unheard = state.unheard_of(broker).is_some();
        // Nobody writes in a leaderless epoch.
        let is_unknown = |epoch| {
            epoch > state.leader_epoch || (epoch == state.leader_epoch && state.leader.is_none())
        };
        let unknown_epoch = report.end.last_epoch.filter(|&it| is_unknown(it) && !state.restored);
        if let Some(epoch) = unknown_epoch {
            return self.distrust_state(key, broker, epoch);
        }
        if is_unheard || self.duties.elections.inquiries.contains_key(&key) {
            let answers = &mut self.inquiry(key).answers;
            answers.retain(|(id, _)| *id != broker);
            answers.push((broker, report));
            self.agenda.add(key, true);
        }
    }

    pub(super) fn loss_reported(&mut self, key: PartitionKey, broker: BrokerId) {
        let lost = &mut self.inquiry(key).lost;
        if !lost.contains(&broker) {
            lost.push(broker);
        }
        self.agenda.add(key, true);
    }

    pub(super) fn cut_refused(&mut self, key: PartitionKey, broker: BrokerId, offset: Offset) {
        let refusals = &mut self.inquiry(key).refusals;
        refusals.retain(|(id, _)| *id != broker);
        refusals.push((broker, offset));
        self.agenda.add(key, true);
    }

    /// A node that has outlived the store remembers a later epoch than the restored state has.
    pub(super) fn later_epoch_reported(&mut self, key: PartitionKey, epoch: LeaderEpoch) {
        if let Some(inquiry) = self.duties.elections.inquiries.get_mut(&key) {
            inquiry.later_epoch = inquiry.later_epoch.max(Some(epoch));
            self.agenda.add(key, true);
        }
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
    }

    pub(crate) fn allow_unclean(&mut self, allowed: bool) {
        if self.settings.unclean_election.replace(allowed) != Some(allowed) {
            self.revisit_unled();
        }
    }

    pub(super) fn revisit_unled(&mut self) {
        // Not by status: a write that takes a leader away may be in flight.
        let unled = self.context.all().filter(|(_, _, partition)| {
            !self.context.is_led(partition) || !partition.failed().is_empty()
        });
        self.agenda.urgent.extend(unled.map(|(key, ..)| key));
        self.duties.move_requests.unpark();
    }
}
