//! More partitions for a topic, by request.

use coord_api::Op;
use replica_fsm::{Assignment, TopicName, TopicPartition};
use znodes::Key;

use super::creation::check_lists;
use super::topics::SPARE_BYTES;
use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::plan::Plan;
use crate::{RequestError, Response};

impl Term {
    pub(in crate::term) fn add_partitions(
        &self,
        plan: &mut Plan,
        job: &Job,
        name: &TopicName,
        total: i32,
        lists: Option<&[Assignment]>,
        validate_only: bool,
    ) -> Result<Progress, RequestError> {
        if plan.is_reserved(name) || plan.keys.contains(&Key::Topic(name.clone())) {
            return Ok(Progress::Blocked);
        }
        let (key, topic) = self.open_topic(name)?;
        if topic.frozen {
            return Err(RequestError::TopicFrozen(name.clone()));
        }
        if topic.partitions.iter().any(|partition| partition.assignment.is_moving()) {
            return Err(RequestError::ReassignmentInProgress(name.clone()));
        }
        let (present, first) = (topic.partitions.len(), &topic.partitions[0].assignment);
        let too_few = RequestError::TooFewPartitions {
            topic: name.clone(),
            asked: total,
            least: present + 1,
        };
        let total = usize::try_from(total).ok().filter(|&total| total > present).ok_or(too_few)?;
        let factor = first.replicas().len();

        let mut znode = topic.znode();
        plan.count_looks(present);
        if let Some(lists) = lists {
            check_lists(name, lists, total - present, factor)?;
            for (index, list) in (0..).skip(present).zip(lists) {
                self.check_live(&TopicPartition::new(name.clone(), index), list.replicas())?;
            }
            znode.partitions.extend_from_slice(lists);
        } else {
            let placement = self.placement(name, total, factor)?;
            znode.partitions.extend(placement.extend(present..total, first.preferred()));
        }
        plan.count_looks(total - present);
        self.check_room(name, plan.new_partitions + total - present)?;
        let put = Op::create(Key::Topic(name.clone()).path(), znode.encode());
        if !plan.topics.admits(&[put], SPARE_BYTES) {
            return Err(self.too_large(name));
        }
        if validate_only {
            return Ok(Progress::Done(Response::Done));
        }
        plan.reserve(name);
        plan.new_partitions += total - present;
        let write = &mut plan.draft(key, topic).write;
        write.znode = znode;
        write.promises.push(job.promise(Until::Settled(name.clone(), Box::new(Response::Done))));
        Ok(Progress::Promised)
    }
}
