//! Drained brokers, which are given no replica until they are let back in.

use coord_api::{Op, Znode};
use replica_fsm::{BrokerId, TopicPartition};
use znodes::Key;

use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::plan::Plan;
use crate::{RequestError, Response};

impl Plan {
    /// Whether this round writes or removes a mark, which the context has yet to show.
    pub(in crate::term) fn changes_drains(&self) -> bool {
        let all = Key::Drained(BrokerId(0))..=Key::Drained(BrokerId(i32::MAX));
        self.keys.range(all).next().is_some()
    }
}

impl Term {
    pub(in crate::term) fn absorb_drained(&mut self, id: BrokerId, znode: Option<&Znode>) {
        self.duties.drained.remove(&id);
        self.duties.drained.extend(znode.map(|_| id));
    }

    pub(super) fn check_not_drained(
        &self,
        name: &TopicPartition,
        brokers: &[BrokerId],
    ) -> Result<(), RequestError> {
        match brokers.iter().find(|id| self.duties.drained.contains(id)) {
            Some(&broker) => Err(RequestError::BrokerDrained { partition: name.clone(), broker }),
            None => Ok(()),
        }
    }

    /// The writes that mark those of `brokers` which have no mark yet.
    pub(super) fn drain_marks(&self, brokers: &[BrokerId]) -> impl Iterator<Item = Op> {
        let unmarked = brokers.iter().filter(|id| !self.duties.drained.contains(id));
        unmarked.map(|&id| Op::create(Key::Drained(id).path(), r#"{"version":1}"#))
    }

    pub(super) fn undrain(
        &self,
        plan: &mut Plan,
        job: &Job,
        id: BrokerId,
    ) -> Result<Progress, RequestError> {
        if plan.keys.contains(&Key::Drained(id)) {
            return Ok(Progress::Blocked);
        }
        if !self.duties.drained.contains(&id) {
            return Ok(Progress::Done(Response::Done));
        }
        if self.duties.plans.active().is_some_and(|head| head.drains.contains(&id)) {
            return Err(RequestError::StillDraining(id));
        }
        let promise = job.promise(Until::Stored(Box::new(Ok(Response::Done))));
        plan.add_chore(vec![Op::DeleteTree { path: Key::Drained(id).path() }], Some(promise));
        Ok(Progress::Promised)
    }
}
