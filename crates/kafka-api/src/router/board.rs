//! What a topic's two pollers share: the routes so far, and which node each is on. There is no I/O.

use controller_proto::Digest;
use replica_fsm::{ControllerEpoch, TopicName};
use znodes::Endpoint;

use super::table::Table;
use crate::client::{PeerError, View};

/// Why a poll was of no use.
#[derive(Debug, thiserror::Error)]
pub(super) enum PollError {
    #[error("there is no address to try; give at least one")]
    NoAddress,
    #[error("every node that is known is being polled already")]
    AllTaken,
    #[error(transparent)]
    Peer(#[from] PeerError),
    #[error("{0} is behind the cluster; check that a controller is running and can reach it")]
    Behind(Endpoint),
    #[error(
        "only the controller can confirm what {0} says of the topic; check that one is running"
    )]
    Unconfirmed(Endpoint),
}

/// Names one of the two pollers.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lane {
    First,
    Second,
}

pub(super) struct Board {
    topic: TopicName,
    table: Table,
    /// Of the answer that the table equals. The default matches none.
    digest: Digest,
    controller_epoch: ControllerEpoch,
    /// The nodes yet to have their turn.
    untried: Vec<Endpoint>,
    /// For each lane, the addresses of the node that it is on.
    claims: [Vec<Endpoint>; 2],
    /// For each lane, whether its last poll was of use.
    is_served: [bool; 2],
}

impl Board {
    pub(super) fn new(topic: TopicName) -> Self {
        let (table, digest, controller_epoch, untried, claims, is_served) = Default::default();
        Self { topic, table, digest, controller_epoch, untried, claims, is_served }
    }

    pub(super) fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn digest(&self) -> Digest {
        self.digest
    }

    /// Puts `lane` on `referral` if that is free, or else on the next free one of the `known` nodes.
    pub(super) fn claim_next(
        &mut self,
        lane: Lane,
        referral: Option<Endpoint>,
        known: Vec<Endpoint>,
    ) -> Result<Endpoint, PollError> {
        if known.is_empty() {
            return Err(PollError::NoAddress);
        }
        self.release(lane);
        let is_free = |address: &Endpoint| self.claims.iter().all(|it| !it.contains(address));
        let free: Vec<_> = known.into_iter().filter(is_free).collect();
        let referral = referral.filter(is_free);
        self.untried.retain(|address| free.contains(address));
        if self.untried.is_empty() {
            // Shuffled, so that many clients spread over the nodes.
            self.untried = free;
            fastrand::shuffle(&mut self.untried);
        }
        let address = referral.or_else(|| self.untried.pop()).ok_or(PollError::AllTaken)?;
        self.claims[lane as usize].push(address.clone());
        Ok(address)
    }

    /// Notes that the node of `lane` advertises `address`. It fails if the other lane is on that.
    pub(super) fn claim_alias(&mut self, lane: Lane, address: Endpoint) -> Result<(), PollError> {
        if self.claims[1 - lane as usize].contains(&address) {
            return Err(PollError::AllTaken);
        }
        self.claims[lane as usize].push(address);
        Ok(())
    }

    /// Notes how a poll has ended. Says whether it leaves neither lane with a node that is of use.
    pub(super) fn note_poll(&mut self, lane: Lane, result: &Result<(), PollError>) -> bool {
        self.is_served[lane as usize] = result.is_ok();
        self.is_served == [false; 2] && !matches!(result, Err(PollError::AllTaken))
    }

    pub(super) fn release(&mut self, lane: Lane) {
        self.claims[lane as usize].clear();
    }

    pub(super) fn apply_view(&mut self, view: &View, source: &Endpoint) -> Result<(), PollError> {
        let metadata = &view.metadata;
        if !metadata.is_complete || metadata.controller_epoch < self.controller_epoch {
            return Err(PollError::Behind(source.clone()));
        }
        self.controller_epoch = metadata.controller_epoch;
        if view.is_known {
            return Ok(());
        }

        // Topic ids have no order, so only the controller can say that one has come or gone.
        let topic = metadata.topics.get(&self.topic);
        let needs_controller = if self.table.is_blank() {
            topic.is_none()
        } else {
            topic.map(|topic| topic.id) != self.table.topic_id()
        };
        if needs_controller && !view.is_controller {
            return Err(PollError::Unconfirmed(source.clone()));
        }
        let is_current = if let Some(topic) = topic {
            self.table.merge(topic, metadata)
        } else {
            self.table.delete();
            true
        };
        self.digest = view.digest.filter(|_| is_current).unwrap_or_default();
        if is_current { Ok(()) } else { Err(PollError::Behind(source.clone())) }
    }
}
