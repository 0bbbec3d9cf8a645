//! A partition's present, from the facts that its next look would have, and its past.

use replica_fsm::{LeaderAndIsr, Moment, TopicPartition};

use super::waits::Case;
use crate::inspect::{Explanation, Health, ReplicaVerdict};
use crate::term::Term;
use crate::term::context::{Partition, Topic};
use crate::{Journal, RequestError, TopicRef};

impl Term {
    pub(crate) fn explain(
        &self,
        now: Moment,
        journal: &Journal,
        name: &TopicPartition,
    ) -> Result<Explanation, RequestError> {
        let controller_epoch = self.in_office()?;
        let history = journal.history().ok_or(RequestError::NotController)?;
        let found = self.context.find(name).and_then(|key| Some((key, self.context.get(key)?)));
        let (key, (topic, partition)) = found.ok_or_else(|| self.why_unknown(name))?;
        let (past, state) = (history.of(topic.id, key.index), partition.state());
        let (replicas, pending) =
            self.with_facts(key, topic, partition, &partition.assignment, |facts| {
                let candidate = |&id| ReplicaVerdict::new(id, facts.verdict(state, id));
                let replicas = partition.assignment.replicas().iter().map(candidate).collect();
                let past = &past;
                let case = Case { term: self, now, journal, past, key, topic, partition, facts };
                (replicas, case.pending())
            });
        let (health, min_isr) = (self.health(topic, partition), self.least_isr(topic, partition));
        let (history_since, history_text) = past.start();
        Ok(Explanation {
            partition: name.clone(),
            controller: self.id,
            controller_epoch,
            now_ms: journal.unix_millis(now),
            health,
            text: headline(name, health, partition, min_isr),
            leader: partition.leader(),
            leader_epoch: state.map(|state| state.leader_epoch),
            isr: state.map(LeaderAndIsr::isr_ids).unwrap_or_default().into_vec(),
            eligible: state.iter().flat_map(|it| &it.eligible).map(|member| member.id).collect(),
            min_isr,
            replicas,
            pending,
            decisions: past.decisions(journal, state.and_then(|state| state.last_unclean)),
            history_since_ms: journal.unix_millis(history_since),
            history_text,
        })
    }

    fn why_unknown(&self, name: &TopicPartition) -> RequestError {
        if self.context.named(&name.topic).is_some() {
            RequestError::UnknownPartition(name.clone())
        } else if self.duties.topics.unreadable.contains_key(&name.topic) {
            RequestError::TopicFrozen(name.topic.clone())
        } else {
            RequestError::UnknownTopic(TopicRef::Name(name.topic.clone()))
        }
    }

    fn health(&self, topic: &Topic, partition: &Partition) -> Health {
        if topic.deleting {
            Health::Deleting
        } else if !self.context.is_led(partition) {
            Health::Offline
        } else if self.is_under_min_isr(topic, partition) {
            Health::UnderMinIsr
        } else if partition.is_under_replicated() {
            Health::UnderReplicated
        } else {
            Health::Healthy
        }
    }
}

fn headline(name: &TopicPartition, health: Health, partition: &Partition, min_isr: u16) -> String {
    let (in_sync, factor) = (
        partition.state().map_or(0, |state| state.isr.len()),
        partition.assignment.replication_factor(),
    );
    match (health, partition.leader()) {
        (Health::Deleting, _) => format!("{name} is being deleted with its topic."),
        (_, None) if partition.state().is_none() => format!("{name} has never had a leader."),
        (_, None) => format!("{name} is offline: it has no leader."),
        (Health::Offline, Some(leader)) => {
            format!("{name} is offline: its leader, broker {leader}, has gone or restarted.")
        }
        (Health::UnderMinIsr, Some(leader)) => format!(
            "{name} is led by broker {leader}, but commits nothing: it needs {min_isr} replicas in \
             sync, and has {in_sync}."
        ),
        (Health::UnderReplicated, Some(leader)) => format!(
            "{name} is led by broker {leader}, and under-replicated, with {in_sync} of {factor} \
             replicas in sync."
        ),
        (Health::Healthy, Some(leader)) => {
            format!("{name} is healthy, and led by broker {leader}.")
        }
    }
}
