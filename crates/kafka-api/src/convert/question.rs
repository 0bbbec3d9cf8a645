//! A question about the controller itself, which travels as JSON.

use controller_proto::inspect::Question;

use crate::refusal::Refusal;

/// Room for naming every broker of the largest cluster.
const MAX_QUESTION_BYTES: usize = 64 << 10;

pub(crate) fn read(question: &[u8]) -> Result<Question, Refusal> {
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
