//! Plans of moves, and drained brokers.

use controller_proto::{Request, Response};
use wire::RequestHeader;
use wire::messages::{BalanceRequest, BalanceResponse};

use super::dispatcher::request_timeout;
use super::{Host, Server};
use crate::convert::balance::{read_request, write_response};
use crate::refusal::{Refusal, status};

impl<H: Host> Server<H> {
    pub(super) async fn balance(
        &self,
        header: &RequestHeader,
        message: BalanceRequest,
    ) -> BalanceResponse {
        let timeout = request_timeout(message.timeout_ms);
        let decision = match read_request(&message) {
            Ok(request) => {
                self.dispatcher.dispatch_one(header, Request::Balance(request), timeout).await
            }
            Err(flaw) => Err(Refusal::invalid_request(flaw)),
        };
        if let Ok(Response::Balancing(balancing)) = &decision {
            return write_response(balancing);
        }
        let (error_code, error_message) = status(&decision);
        BalanceResponse { error_code, error_message, ..Default::default() }
    }
}
