use std::sync::Arc;

use controller_proto::inspect::{Finding, Question};
use controller_proto::{Answer, Envelope, Outcome, Request, RequestError};
use node_core::{Metadata, Probe, ProbeAnswer};
use replica_fsm::BrokerId;

/// The node behind a [`Server`](crate::Server).
pub trait Host: Send + Sync + 'static {
    /// The node's id.
    fn id(&self) -> BrokerId;

    /// What the node knows of the cluster now.
    fn metadata(&self) -> Arc<Metadata>;

    /// Waits until the metadata's version is no longer `since_version`.
    fn metadata_changed(&self, since_version: u64) -> impl Future<Output = ()> + Send;

    /// Takes an order from a controller, without blocking.
    ///
    /// The sender gets one status for each replica that the order names, and none for any other.
    fn order(&self, envelope: Envelope) -> Answer;

    /// Answers another node's probe, without blocking. By default it acts under no registration.
    fn probe(&self, _probe: Probe) -> ProbeAnswer {
        ProbeAnswer::default()
    }

    /// Puts requests to this node's controller, and gives an outcome for each, in order.
    ///
    /// A node that is not the controller gives
    /// [`NotController`](RequestError::NotController). The server sets deadlines.
    fn call(&self, requests: Vec<Request>) -> impl Future<Output = Vec<Outcome>> + Send;

    /// Asks this node's controller about itself, as
    /// `controller_core::EventQueue::inspect` does.
    fn inspect(
        &self,
        question: Question,
    ) -> impl Future<Output = Result<Finding, RequestError>> + Send;
}
