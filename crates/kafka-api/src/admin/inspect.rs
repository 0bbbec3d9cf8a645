//! Asking the controller why, what if, and what has happened.

use controller_proto::inspect::{Cursor, Explanation, Failure, Forecast, Question, Timeline};
use replica_fsm::TopicPartition;
use serde::de::DeserializeOwned;
use wire::messages::{InspectRequest, InspectResponse};

use super::call::{AdminCall, garbled};
use super::{Admin, AdminError};
use crate::refusal::{Refusal, check};

impl Admin {
    /// A partition's state, what it waits for, and its recent decisions with their reasons.
    pub async fn explain(&self, partition: TopicPartition) -> Result<Explanation, AdminError> {
        AdminCall::new(self).inspect(&Question::Explain(partition)).await
    }

    /// What `failure` would do, as the controller finds by playing it on a copy of itself.
    ///
    /// A broker or rack that is not registered is refused with `BROKER_NOT_AVAILABLE`.
    pub async fn what_if(&self, failure: Failure) -> Result<Forecast, AdminError> {
        AdminCall::new(self).inspect(&Question::WhatIf(failure)).await
    }

    /// What the controller has seen and done `after` an earlier timeline's cursor, or else since its
    /// election. It does not wait for news.
    pub async fn timeline(&self, after: Option<Cursor>) -> Result<Timeline, AdminError> {
        AdminCall::new(self).inspect(&Question::Timeline(after)).await
    }
}

impl AdminCall<'_> {
    pub(super) async fn inspect<T: DeserializeOwned>(
        &mut self,
        question: &Question,
    ) -> Result<T, AdminError> {
        self.require::<InspectRequest>().await?;
        let request = write_question(question).map_err(|refusal| self.refused(refusal))?;
        self.ask(|_| request.clone(), read_answer).await
    }
}

pub(super) fn write_question(question: &Question) -> Result<InspectRequest, Refusal> {
    let question = serde_json::to_vec(question).map_err(Refusal::invalid_request)?;
    Ok(InspectRequest { question: question.into(), ..Default::default() })
}

pub(super) fn read_answer<T: DeserializeOwned>(response: InspectResponse) -> Result<T, Refusal> {
    check(response.error_code, response.error_message)?;
    serde_json::from_slice(&response.answer).map_err(garbled)
}
