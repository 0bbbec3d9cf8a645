//! Questions about the controller itself, which travel as JSON.

use controller_proto::inspect::Question;
use tokio::time;
use wire::messages::{InspectRequest, InspectResponse};
use wire::{ErrorCode, RequestHeader};

use super::dispatcher::DEFAULT_TIMEOUT;
use super::{Host, Server};
use crate::refusal::{Refusal, status};

/// Room for naming every broker of the largest cluster.
const MAX_QUESTION_BYTES: usize = 64 << 10;

impl<H: Host> Server<H> {
    pub(super) async fn inspect(
        &self,
        header: &RequestHeader,
        request: InspectRequest,
    ) -> InspectResponse {
        let answer = self.answer(header, &request.question).await;
        let (error_code, error_message) = status(&answer);
        let answer = answer.unwrap_or_default().into();
        InspectResponse { error_code, error_message, answer, ..Default::default() }
    }

    async fn answer(&self, header: &RequestHeader, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        let finding = time::timeout(DEFAULT_TIMEOUT, self.host.inspect(read(question)?)).await;
        let finding = finding.map_err(|_| {
            let message = format!("the controller gave no answer within {DEFAULT_TIMEOUT:?}");
            Refusal::new(ErrorCode::REQUEST_TIMED_OUT, message)
        })?;
        let finding = finding.map_err(|error| Refusal::of(&error, header))?;
        serde_json::to_vec(&finding).map_err(|it| Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, it))
    }
}

fn read(question: &[u8]) -> Result<Question, Refusal> {
    if question.len() > MAX_QUESTION_BYTES {
        return Err(Refusal::invalid_request(format_args!(
            "the question is over {MAX_QUESTION_BYTES} bytes; name fewer brokers or racks"
        )));
    }
    serde_json::from_slice(question).map_err(|flaw| {
        Refusal::invalid_request(format_args!(
            "the question is unreadable; use a client of the controller's version: {flaw}"
        ))
    })
}
