//! A request on its way through the controller, and what must happen before it is answered.

use std::sync::Arc;

use controller_proto::{CallId, Outcome, Request, Response};
use coord_api::Revision;
use replica_fsm::{BrokerId, ElectionType, TopicName, TopicPartition};
use znodes::Spelling;

use crate::catalog::keys::PartitionKey;

const MAX_ATTEMPTS: u8 = 10;

/// One request, and who waits for it.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(crate) request: Arc<Request>,
    pub(crate) origin: Origin,
    attempts: u8,
    has_stored_a_step: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    /// A client's or a broker's call, and the request's position in it.
    Call(CallId, usize),
    /// `/admin/reassign_partitions`
    ReassignZnode,
    /// The stored plan of moves.
    Plan,
    /// Repair or balancing.
    Autopilot,
    /// The znode that asks for preferred elections, as it was last written at this revision.
    ElectionZnode(Spelling, Revision),
}

/// What planning a request came to.
#[derive(Debug)]
pub(crate) enum Progress {
    Done(Response),
    /// It has added a write to the round, and that write carries its [`Promise`].
    Promised,
    /// It has nothing to write, and only waits.
    Waiting(Until),
    /// It collides with a write of this round, and is tried again in the next.
    Blocked,
}

/// A request that is answered once its write has landed, and its condition holds.
#[derive(Clone, Debug)]
pub(crate) struct Promise {
    pub(crate) job: Job,
    pub(crate) until: Until,
}

#[derive(Clone, Debug)]
pub(crate) enum Until {
    Stored(Box<Outcome>),
    IsrStored(PartitionKey),
    /// The request takes several writes, and is planned again after this one.
    NextStep,
    /// The topic has been read back, and each of its partitions has been reconciled.
    Reconciled(TopicName, Box<Response>),
    Deleted(TopicName, Box<Response>),
    Elected(PartitionKey, TopicPartition, ElectionType),
    HandedOver(BrokerId),
    /// A node in maintenance leads nothing.
    ReadyToStop(BrokerId),
}

impl Job {
    pub(crate) fn new(request: Request, origin: Origin) -> Self {
        Self { request: Arc::new(request), origin, attempts: 0, has_stored_a_step: false }
    }

    /// Whether it comes from any znode, the stored plan among them, rather than from a call.
    pub(crate) fn is_from_znode(&self) -> bool {
        !matches!(self.origin, Origin::Call(..))
    }

    /// Whether a person has chosen the replicas that it names.
    pub(crate) fn is_by_hand(&self) -> bool {
        matches!(self.origin, Origin::Call(..) | Origin::ReassignZnode)
    }

    pub(crate) fn promise(&self, until: Until) -> Promise {
        Promise { job: self.clone(), until }
    }

    /// A promise to answer [`Response::Done`] as soon as the write has landed.
    pub(crate) fn done_once_stored(&self) -> Promise {
        self.promise(Until::Stored(Box::new(Ok(Response::Done))))
    }

    /// See [`Until::NextStep`].
    pub(crate) fn is_at_first_step(&self) -> bool {
        !self.has_stored_a_step
    }

    pub(crate) fn at_next_step(self) -> Self {
        Self { has_stored_a_step: true, ..self }
    }

    /// Counts a write that did not land. Says whether the job may try again.
    pub(crate) fn count_failure(&mut self) -> bool {
        self.attempts = self.attempts.saturating_add(1);
        self.attempts < MAX_ATTEMPTS
    }
}
