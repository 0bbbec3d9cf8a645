//! New topics by request. This only writes the znodes, which are then taken in like anyone's.

use coord_api::Op;
use replica_fsm::{
    Assignment, BrokerId, Placement, PlacementError, TopicId, TopicName, TopicPartition,
};
use znodes::{ConfigZnode, Key, TopicZnode};

use super::topics::SPARE_BYTES;
use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::plan::Plan;
use crate::{ConfigEdit, Layout, RequestError, Response};

const USUAL_REPLICAS: usize = 3;

impl Term {
    pub(in crate::term) fn create_topic(
        &mut self,
        plan: &mut Plan,
        job: &Job,
        name: &TopicName,
        layout: &Layout,
        settings: &[(String, String)],
        validate_only: bool,
    ) -> Result<Progress, RequestError> {
        if plan.is_reserved(name) {
            return Ok(Progress::Blocked);
        }
        self.check_name_is_free(name)?;
        let mut config = ConfigZnode::default();
        for (setting, value) in settings {
            self.edit_config(name, &mut config, setting, &ConfigEdit::Set(value.clone()))?;
        }
        let partitions = self.lay_out(name, layout)?;
        let count = partitions.len();
        plan.count_looks(count);
        self.check_room(name, plan.new_partitions + count)?;
        let id = TopicId::from_random(self.random.u128(..));
        let response = Response::Created {
            id: (!validate_only).then_some(id),
            partitions: count,
            replication_factor: partitions[0].replicas().len(),
            config: self.entries_of(&config, &partitions[0]),
        };
        let topic =
            Op::create(Key::Topic(name.clone()).path(), TopicZnode::new(id, partitions).encode());
        let ops = vec![self.put_config(name, &config), topic];
        if !plan.chores.admits(&ops, SPARE_BYTES) {
            return Err(self.too_large(name));
        }
        if validate_only {
            return Ok(Progress::Done(response));
        }
        plan.reserve(name);
        plan.new_partitions += count;
        plan.add_chore(ops, Some(job.promise(Until::Settled(name.clone(), Box::new(response)))));
        Ok(Progress::Promised)
    }

    fn check_name_is_free(&self, name: &TopicName) -> Result<(), RequestError> {
        let topic = name.clone();
        if name.as_str() == "__cluster_metadata" {
            Err(RequestError::NameReserved(topic))
        } else if self.is_doomed(name) {
            Err(RequestError::NameStillInUse(topic))
        } else if self.has_znode(name) || self.duties.reclaims.names(name) {
            Err(RequestError::TopicExists(topic))
        } else if let Some(other) = self.context.namesake(name) {
            Err(RequestError::NameCollides { topic, other: other.clone() })
        } else {
            Ok(())
        }
    }

    pub(super) fn has_znode(&self, name: &TopicName) -> bool {
        let topics = &self.duties.topics;
        self.context.by_name.contains_key(name)
            || topics.unreadable.contains_key(name)
            || topics.without_id.contains_key(name)
    }

    /// At least one partition.
    fn lay_out(
        &mut self,
        name: &TopicName,
        layout: &Layout,
    ) -> Result<Vec<Assignment>, RequestError> {
        let too_few =
            |asked| RequestError::TooFewPartitions { topic: name.clone(), asked, least: 1 };
        match layout {
            Layout::Explicit(lists) => {
                let length = lists.first().ok_or(too_few(0))?.replicas().len();
                check_lists(name, lists, lists.len(), length)?;
                for (index, list) in (0..).zip(lists) {
                    let partition = TopicPartition::new(name.clone(), index);
                    self.check_not_drained(&partition, list.replicas())?;
                }
                Ok(lists.clone())
            }
            Layout::Spread { partitions, replication_factor } => {
                let asked = partitions.unwrap_or(self.settings.default_partitions);
                let count =
                    usize::try_from(asked).ok().filter(|&count| count > 0).ok_or(too_few(asked))?;
                let factor = match replication_factor.or(self.settings.default_replication_factor) {
                    Some(factor) => usize::try_from(factor).unwrap_or(0),
                    None => self.placeable().count().clamp(1, USUAL_REPLICAS),
                };
                let placement = self.placement(name, count, factor)?;
                let [start, shift] = [(); 2].map(|()| usize::from(self.random.u16(..)));
                Ok(placement.place(count, start, shift))
            }
        }
    }

    /// Refuses a count that cannot fit into a znode before anything is allocated for it.
    pub(super) fn placement(
        &self,
        name: &TopicName,
        count: usize,
        factor: usize,
    ) -> Result<Placement, RequestError> {
        let placement = Placement::new(self.placeable(), factor)
            .map_err(|cause| self.cannot_place(name, cause))?;
        let least_bytes_each = r#""0":[]"#.len() + 2 * factor;
        if count.saturating_mul(least_bytes_each) > self.session.limits.bytes {
            return Err(self.too_large(name));
        }
        Ok(placement)
    }

    /// The brokers that may be given a replica, with their racks.
    fn placeable(&self) -> impl Iterator<Item = (BrokerId, Option<&str>)> {
        let nodes = self.context.nodes.iter();
        nodes
            .filter(|(_, it)| it.registration.holds_replicas && !it.leaving)
            .filter(|(id, _)| !self.duties.drained.contains(id))
            .map(|(&id, node)| (id, node.registration.rack.as_deref()))
    }

    fn cannot_place(&self, name: &TopicName, cause: PlacementError) -> RequestError {
        let topic = name.clone();
        match (cause, self.duties.drained.iter().find(|&&id| self.is_live(id))) {
            (PlacementError::TooFewBrokers { factor, live }, Some(&drained)) => {
                RequestError::TooFewUndrained { topic, factor, live, drained }
            }
            _ => RequestError::Placement { topic, cause },
        }
    }
}

/// Requires `count` lists at rest, of `length` brokers each.
pub(super) fn check_lists(
    topic: &TopicName,
    lists: &[Assignment],
    count: usize,
    length: usize,
) -> Result<(), RequestError> {
    let fits = |list: &Assignment| list.replicas().len() == length && !list.is_moving();
    if lists.len() == count && lists.iter().all(fits) {
        return Ok(());
    }
    Err(RequestError::UnevenAssignment { topic: topic.clone(), lists: count, length })
}
