//! Questions about the controller itself, which travel as JSON.

use controller_proto::inspect::Finding;
use tokio::time;
use wire::messages::{InspectRequest, InspectResponse};
use wire::{ErrorCode, RequestHeader};

use super::dispatcher::DEFAULT_TIMEOUT;
use super::{Host, Server};
use crate::access::Role;
use crate::convert::question;
use crate::refusal::{Refusal, status};

impl<H: Host> Server<H> {
    pub(super) async fn inspect(
        &self,
        header: &RequestHeader,
        role: Role,
        request: InspectRequest,
    ) -> InspectResponse {
        let answer = self.answer(header, role, &request.question).await;
        let (error_code, error_message) = status(&answer);
        let answer = answer.unwrap_or_default().into();
        InspectResponse { error_code, error_message, answer, ..Default::default() }
    }

    async fn answer(
        &self,
        header: &RequestHeader,
        role: Role,
        asked: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        let finding =
            time::timeout(DEFAULT_TIMEOUT, self.host.inspect(question::read(asked)?)).await;
        let finding = finding.map_err(|_| {
            let message = format!("the controller gave no answer within {DEFAULT_TIMEOUT:?}");
            Refusal::new(ErrorCode::REQUEST_TIMED_OUT, message)
        })?;
        let mut finding = finding.map_err(|error| Refusal::of(&error, header))?;
        if let Finding::Concerns(concerns) = &mut finding
            && role < Role::Admin
        {
            concerns.withhold_causes();
        }
        serde_json::to_vec(&finding).map_err(|it| Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, it))
    }
}
