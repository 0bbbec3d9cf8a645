//! The cluster as it is, and how healthy that is.

use std::time::Duration;

use controller_proto::inspect::{self, Concerns, StoreWrites};
use node_core::{ClusterHealth, Metadata};
use wire::messages::{InspectRequest, ListPartitionReassignmentsRequest};
use wire::{ConnectionError, ErrorCode};

use super::call::{AdminCall, CATCH_UP_TIMEOUT, NO_CONTROLLER, millis};
use super::discovery::SearchResult;
use super::inspect::{read_answer, write_question};
use super::{Admin, AdminError, kafka_view};
use crate::client::{Peer, Question, View};

/// How a node that takes itself for the controller is to prove it. One that has resigned still names
/// itself, so both ask what only a controller answers.
#[derive(Clone, Copy)]
enum Proof {
    ListMoves,
    Concerns,
}

/// What came of that.
enum Claim {
    False,
    True(Option<Box<Concerns>>),
}

impl Admin {
    /// The cluster as the controller has it, or as another node does if no controller answers.
    ///
    /// [`Metadata::controller`] is `Some` only if that very node answered. Without it the rest may
    /// be stale, and [`Metadata::is_complete`] says whether topics may be missing. A leader that is
    /// not registered shows as `None`.
    pub async fn metadata(&self) -> Result<Metadata, AdminError> {
        self.best_metadata(&mut AdminCall::new(self)).await
    }

    /// Whether the cluster is healthy, and if not, why. This is what `regent status` prints.
    ///
    /// It fails only if no node answers. Without a controller the counts are unknown. The store
    /// counts as taking writes only if it takes one during this call.
    pub async fn health(&self) -> Result<ClusterHealth, AdminError> {
        let (metadata, concerns) =
            self.best_view(&mut AdminCall::new(self), Proof::Concerns).await?;
        Ok(ClusterHealth::of(&metadata, metadata.controller, concerns.as_deref()))
    }

    /// The controller's part of the [health](Self::health), for a caller that has a node's metadata.
    /// `None` from Kafka's own controller, and from a release that gives none.
    pub async fn concerns(&self) -> Result<Option<Concerns>, AdminError> {
        let mut call = AdminCall::new(self);
        if !call.is_served::<InspectRequest>().await? {
            return Ok(None);
        }
        match call.inspect(&inspect::Question::Concerns).await {
            Err(error) if is_unknown_question(error.code()) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub(super) async fn best_metadata(
        &self,
        call: &mut AdminCall<'_>,
    ) -> Result<Metadata, AdminError> {
        Ok(self.best_view(call, Proof::ListMoves).await?.0)
    }

    /// The controller's metadata, or else another node's with no controller named.
    async fn best_view(
        &self,
        call: &mut AdminCall<'_>,
        proof: Proof,
    ) -> Result<(Metadata, Option<Box<Concerns>>), AdminError> {
        loop {
            let (mut peer, is_claimant) = match call.search().await? {
                SearchResult::Controller(controller) => (controller.peer, true),
                SearchResult::OtherNode(peer) => (peer, false),
                SearchResult::Nobody(cause) => {
                    call.pause(cause).await?;
                    continue;
                }
            };
            // Time is kept for another node, in case this one freezes.
            let share = call.time_left() / 4;
            let (mut metadata, is_controller) = match self.whole_view(&mut peer, share).await {
                Ok(view) => view,
                Err(cause) => {
                    call.suspect(peer.address);
                    call.pause(cause).await?;
                    continue;
                }
            };
            if is_claimant
                && is_controller
                && let Claim::True(concerns) =
                    check_claim(&mut peer, proof, share, call.time_left() / 2).await
            {
                return Ok((metadata, concerns));
            }
            // After a false claim the other nodes get one chance to name a successor.
            if !(is_claimant && call.suspect(peer.address)) {
                metadata.controller = None;
                return Ok((metadata, None));
            }
            call.pause(NO_CONTROLLER.to_owned()).await?;
        }
    }

    /// With whether the node takes itself for the controller.
    async fn whole_view(
        &self,
        peer: &mut Peer,
        timeout: Duration,
    ) -> Result<(Metadata, bool), String> {
        let question =
            Question { topics: None, wait: CATCH_UP_TIMEOUT.min(timeout), ..Question::NODES };
        let view = peer.view(question, timeout, &self.directory).await;
        let View { mut metadata, is_controller, is_kafkas, .. } =
            view.map_err(|it| it.to_string())?;
        if is_kafkas {
            kafka_view::complete(&mut peer.connection, &mut metadata, is_controller).await?;
        }
        Ok((metadata, is_controller))
    }
}

/// The node has `timeout` to answer, and may spend up to `for_store` waiting for its store.
async fn check_claim(
    peer: &mut Peer,
    proof: Proof,
    timeout: Duration,
    for_store: Duration,
) -> Claim {
    peer.connection.set_timeout(timeout);
    if let Proof::Concerns = proof
        && let Some(claim) = ask_for_concerns(peer, timeout, for_store).await
    {
        return claim;
    }
    let request = ListPartitionReassignmentsRequest {
        timeout_ms: millis(timeout),
        topics: Some(Vec::new()),
        ..Default::default()
    };
    match peer.connection.call(&request, 0).await {
        Ok(response) if !response.error_code.is_error() => Claim::True(None),
        _ => Claim::False,
    }
}

/// `None` if the node is not one that gives any.
async fn ask_for_concerns(
    peer: &mut Peer,
    timeout: Duration,
    for_store: Duration,
) -> Option<Claim> {
    let version = match peer.connection.best_version::<InspectRequest>().await {
        Ok(version) => version,
        Err(error) if matches!(error.failure, ConnectionError::NoCommonVersion(_)) => return None,
        Err(_) => return Some(Claim::False),
    };
    let wait = for_store.min(StoreWrites::LONGEST_WAIT);
    // Longer than the wait, so that a frozen store does not look like a frozen controller.
    peer.connection.set_timeout(wait + timeout / 2);
    let wait_ms = millis(wait).unsigned_abs().into();
    let request = write_question(&inspect::Question::FreshConcerns { wait_ms }).ok()?;
    let Ok(response) = peer.connection.call(&request, version).await else {
        return Some(Claim::False);
    };
    match read_answer::<Box<Concerns>>(response) {
        Ok(concerns) => Some(Claim::True(Some(concerns))),
        Err(refusal) if is_unknown_question(refusal.code) => None,
        Err(_) => Some(Claim::False),
    }
}

/// An earlier release cannot read the question, or lets only admins ask.
fn is_unknown_question(code: ErrorCode) -> bool {
    matches!(code, ErrorCode::INVALID_REQUEST | ErrorCode::CLUSTER_AUTHORIZATION_FAILED)
}
