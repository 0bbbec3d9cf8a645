//! Passes a request about settings on to the controller, as Kafka's clients send those anywhere.

use std::time::Duration;

use tokio::time;
use tracing::debug;
use wire::{Request, Tags};

use super::dispatcher::Decision;
use super::{Host, Server, items};
use crate::tags;

/// Short enough that the client hears of a frozen controller in time to try again.
const RELAY_TIMEOUT: Duration = Duration::from_secs(10);

impl<H: Host> Server<H> {
    /// The controller's response, if the `local` decisions show that it is another node.
    ///
    /// Otherwise those stand, and clients retry on their `NOT_CONTROLLER`. A request is marked on
    /// its way, so two nodes that take each other for the controller cannot pass it back and forth.
    ///
    /// It goes under this node's certificate, so its sender's role must have been checked here.
    pub(super) async fn relay<R: Request>(
        &self,
        local: &[Decision],
        request: &R,
        tags_of: fn(&mut R) -> &mut Tags,
    ) -> Option<R::Response> {
        items::not_controller(local)?;
        let mut request = request.clone();
        if tags::RELAYED.read(tags_of(&mut request)) != Ok(false) {
            return None;
        }
        tags::RELAYED.write(tags_of(&mut request), true);
        let address = self.controller_address()?;
        let exchange = async {
            let mut connection =
                self.transport.connect(&address, "regent-relay", RELAY_TIMEOUT).await?;
            // The newest version is sure to carry tags.
            connection.call(&request, *R::VERSIONS.end()).await
        };
        let response = time::timeout(RELAY_TIMEOUT, exchange).await.ok()?;
        response.inspect_err(|cause| debug!(%cause, "cannot relay to the controller")).ok()
    }

    fn controller_address(&self) -> Option<String> {
        let metadata = self.host.metadata();
        let controller = metadata.controller.filter(|&id| id != self.host.id())?;
        Some(metadata.node(controller)?.endpoint.to_string())
    }
}
