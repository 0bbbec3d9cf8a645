//! Requests about automatic moves and maintenance, which travel as JSON.

use controller_proto::Request;
use wire::RequestHeader;
use wire::messages::{ManageRequest, ManageResponse};

use super::dispatcher::request_timeout;
use super::{Host, Server};
use crate::convert::manage;
use crate::refusal::status;

impl<H: Host> Server<H> {
    pub(super) async fn manage(
        &self,
        header: &RequestHeader,
        message: ManageRequest,
    ) -> ManageResponse {
        let timeout = request_timeout(message.timeout_ms);
        let decision = match manage::read(&message) {
            Ok(request) => {
                self.dispatcher.dispatch_one(header, Request::Autopilot(request), timeout).await
            }
            Err(refusal) => Err(refusal),
        };
        let (error_code, error_message) = status(&decision);
        ManageResponse { error_code, error_message, ..Default::default() }
    }
}
