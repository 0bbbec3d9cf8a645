//! Plans of moves, and drained brokers.

use controller_proto::{Request, Response};
use wire::RequestHeader;
use wire::messages::{BalanceRequest, BalanceResponse};

use super::desk::patience;
use super::{Host, Server};
use crate::convert::balance::{read_request, write_response};
use crate::refusal::{Refusal, status};

impl<H: Host> Server<H> {
    pub(super) async fn balance(
        &self,
        header: &RequestHeader,
        message: BalanceRequest,
    ) -> BalanceResponse {
        let patience = patience(message.timeout_ms);
        let decision = match read_request(&message) {
            Ok(request) => self.desk.decide_one(header, Request::Balance(request), patience).await,
            Err(flaw) => Err(Refusal::invalid_request(flaw)),
        };
        if let Ok(Response::Balancing(balancing)) = &decision {
            return write_response(balancing);
        }
        let (error_code, error_message) = status(&decision);
        BalanceResponse { error_code, error_message, ..Default::default() }
    }
}
