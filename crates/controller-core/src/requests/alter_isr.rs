//! AlterPartition: the ISR changes that leaders ask for.

use controller_proto::{Outcome, RequestError, Response, TopicRef};
use replica_fsm::{IsrProposal, IsrRefusal, Member, PartitionIndex};

use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::job::{Job, Progress, Until};
use crate::rounds::plan::RoundPlan;

pub(super) fn alter_isr(
    cx: &Context,
    job: &Job,
    sender: Member,
    topic: &TopicRef,
    index: PartitionIndex,
    proposal: &IsrProposal,
    plan: &mut RoundPlan,
) -> Result<Progress, RequestError> {
    if !cx.brokers.is_registered(sender) {
        return Err(RequestError::StaleBrokerEpoch(sender.id));
    }
    let found = cx.catalog().resolve(topic).filter(|(_, topic)| !topic.deleting);
    let (topic_key, topic) = found.ok_or_else(|| RequestError::UnknownTopic(topic.clone()))?;
    let key = topic_key.partition(index);
    let unknown = || RequestError::UnknownPartition(topic.name_of(key));
    let partition = topic.partitions.get(key.position()).ok_or_else(unknown)?;
    let stored = partition.state().ok_or_else(unknown)?;
    if plan.has_claimed(key) {
        return Ok(Progress::Blocked);
    }
    if partition.flaw.is_some() {
        // The repair will raise the leader epoch.
        return Err(IsrRefusal::Fenced.into());
    }
    cx.decider().with_facts(key, topic, partition, &partition.assignment, |facts| {
        let (change, until) = match facts.judge(stored, partition.epoch(), sender, proposal) {
            Ok(None) => return outcome(cx, key).map(Progress::Done),
            Ok(Some(change)) => (change, Until::IsrStored(key)),
            Err(refusal) => {
                let void = proposal.void(stored, refusal).ok_or(refusal)?;
                (void, Until::Stored(Box::new(Err(refusal.into()))))
            }
        };
        let mut write = cx.decider().state_write(key, partition, &facts, change, None);
        write.promise = Some(job.promise(until));
        plan.write_state(write);
        Ok(Progress::Promised)
    })
}

pub(crate) fn outcome(cx: &Context, key: PartitionKey) -> Outcome {
    let (topic, partition) = cx.catalog().get(key).ok_or(IsrRefusal::Fenced)?;
    Ok(Response::Isr(Box::new(topic.info(key, partition))))
}
