//! ISR changes that leaders ask for.

use replica_fsm::{IsrProposal, IsrRefusal, Member, PartitionIndex};

use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::context::PartitionKey;
use crate::term::plan::Plan;
use crate::{Outcome, RequestError, Response, TopicRef};

impl Term {
    pub(in crate::term) fn alter_isr(
        &mut self,
        plan: &mut Plan,
        job: &Job,
        sender: Member,
        topic: &TopicRef,
        index: PartitionIndex,
        proposal: &IsrProposal,
    ) -> Result<Progress, RequestError> {
        if !self.context.is_registered(sender) {
            return Err(RequestError::StaleBrokerEpoch(sender.id));
        }
        let found = self.context.resolve(topic).filter(|(_, topic)| !topic.deleting);
        let (topic_key, topic) = found.ok_or_else(|| RequestError::UnknownTopic(topic.clone()))?;
        let key = topic_key.partition(index);
        let unknown = || RequestError::UnknownPartition(topic.name_of(key));
        let partition = topic.partitions.get(key.position()).ok_or_else(unknown)?;
        let stored = partition.state().ok_or_else(unknown)?;
        if plan.partitions.contains(&key) {
            return Ok(Progress::Blocked);
        }
        if partition.flaw.is_some() {
            // The repair will raise the leader epoch.
            return Err(IsrRefusal::Fenced.into());
        }
        let judged = self.with_facts(key, topic, partition, &partition.assignment, |facts| {
            let (change, until) = match facts.judge(stored, partition.epoch(), sender, proposal) {
                Ok(None) => return Ok(None),
                Ok(Some(change)) => (change, Until::IsrStored(key)),
                Err(refusal) => {
                    let void = proposal.void(stored, refusal).ok_or(refusal)?;
                    (void, Until::Stored(Box::new(Err(refusal.into()))))
                }
            };
            Ok::<_, IsrRefusal>(Some((
                self.state_write(key, partition, &facts, change, None),
                until,
            )))
        });
        let Some((mut write, until)) = judged? else {
            return self.isr_response(key).map(Progress::Done);
        };
        plan.partitions.insert(key);
        write.promise = Some(job.promise(until));
        write.add_to(&mut plan.states, topic, partition);
        Ok(Progress::Promised)
    }

    pub(in crate::term) fn isr_response(&self, key: PartitionKey) -> Outcome {
        let (topic, partition) = self.context.get(key).ok_or(IsrRefusal::Fenced)?;
        Ok(Response::Isr(Box::new(topic.info(key, partition))))
    }
}
