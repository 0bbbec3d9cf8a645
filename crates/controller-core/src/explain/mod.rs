//! `regent explain`: a partition's present, from the facts that it would be reconciled with now, and
//! its past, from the journal. Nothing is decided by any of it.

mod autopilot;
mod waits;

use controller_proto::inspect::{Explanation, Health, ReplicaVerdict};
use controller_proto::{RequestError, TopicRef};
use replica_fsm::{LeaderAndIsr, Moment, TopicPartition};

use self::waits::Waits;
use crate::catalog::topic::Partition;
use crate::context::Context;
use crate::health_view::HealthView;
use crate::journal::Journal;
use crate::term::Term;

pub(crate) fn explain(
    term: &Term,
    now: Moment,
    journal: &Journal,
    name: &TopicPartition,
) -> Result<Explanation, RequestError> {
    let (controller_epoch, cx, duties) = term.inspect()?;
    let clock = journal.clock();
    let history = journal.history().ok_or(RequestError::NotController)?;
    let (key, topic, partition) = cx.catalog().find(name).ok_or_else(|| why_unknown(cx, name))?;
    let view = HealthView::new(cx);
    let (past, state) = (history.of(topic.id, key.index), partition.state());
    let (replicas, pending) =
        cx.decider().with_facts(key, topic, partition, &partition.assignment, |facts| {
            let candidate = |&id| ReplicaVerdict::new(id, facts.verdict(state, id));
            let replicas = partition.assignment.replicas().iter().map(candidate).collect();
            let past = &past;
            let waits =
                Waits { cx, view: &view, duties, now, clock, past, key, topic, partition, facts };
            (replicas, waits.pending())
        });
    let conditions = view.conditions(key, topic, partition);
    let health = if topic.deleting { Health::Deleting } else { conditions.into() };
    let min_isr = cx.min_isr(topic, partition);
    let (history_since, history_text) = past.start();
    Ok(Explanation {
        partition: name.clone(),
        controller: cx.env.id,
        controller_epoch,
        now_ms: clock.unix_millis(now),
        health,
        text: headline(name, health, partition, min_isr),
        leader: partition.leader(),
        leader_epoch: state.map(|state| state.leader_epoch),
        isr: state.map(LeaderAndIsr::isr_ids).unwrap_or_default().into_vec(),
        eligible: state.iter().flat_map(|it| it.eligible()).map(|member| member.id).collect(),
        min_isr,
        replicas,
        placement_text: duties.autopilot.placement_text(cx, key, topic),
        pending,
        decisions: past.decisions(clock, state.and_then(LeaderAndIsr::last_unclean)),
        history_since_ms: clock.unix_millis(history_since),
        history_text,
    })
}

/// A hang is stored before it counts, so without writes nobody can say that a partition commits.
#[cfg(feature = "runtime")]
pub(crate) fn without_store_writes(explanation: &mut Explanation) {
    let Explanation { partition, leader, health, text, .. } = explanation;
    if let (Health::Healthy | Health::UnderReplicated, Some(leader)) = (*health, leader) {
        *health = Health::Unknown;
        *text = format!(
            "{partition} is led by broker {leader}, and may be stalled: the store takes no writes, \
             so a replica that hangs goes unnoticed."
        );
    }
}

fn why_unknown(cx: &Context, name: &TopicPartition) -> RequestError {
    if cx.catalog().named(&name.topic).is_some() {
        RequestError::UnknownPartition(name.clone())
    } else if cx.topics.is_unreadable(&name.topic) {
        RequestError::TopicFrozen(name.topic.clone())
    } else {
        RequestError::UnknownTopic(TopicRef::Name(name.topic.clone()))
    }
}

fn headline(name: &TopicPartition, health: Health, partition: &Partition, min_isr: u16) -> String {
    let (in_sync, factor) = (
        partition.state().map_or(0, |state| state.isr.len()),
        partition.assignment.expected_in_sync(),
    );
    match (health, partition.leader()) {
        (Health::Deleting, _) => format!("{name} is being deleted with its topic."),
        (_, None) if partition.state().is_none() => format!("{name} has never had a leader."),
        (_, None) => format!("{name} is offline: it has no leader."),
        (Health::Offline, Some(leader)) => {
            format!(
                "{name} is offline: its leader, broker {leader}, has gone, restarted or failed."
            )
        }
        (Health::UnderMinIsr, Some(leader)) => format!(
            "{name} is led by broker {leader}, but commits nothing: it needs {min_isr} replicas in \
             sync, and has {in_sync}."
        ),
        (Health::Stalled, Some(leader)) => format!(
            "{name} is led by broker {leader}, but is stalled: a replica that every commit needs \
             seems to hang, or has gone."
        ),
        (Health::Unknown, Some(leader)) => format!(
            "{name} is led by broker {leader}, and may be stalled: one node gets no answer from a \
             replica that every commit needs."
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
