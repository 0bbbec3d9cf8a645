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
        self.inspect(&Question::Explain(partition)).await
    }

    /// What `failure` would do, as the controller finds by playing it on a copy of itself.
    ///
    /// A broker or rack that is not registered is refused with `BROKER_NOT_AVAILABLE`.
    pub async fn what_if(&self, failure: Failure) -> Result<Forecast, AdminError> {
        self.inspect(&Question::WhatIf(failure)).await
    }

    /// What the controller has seen and done `after` an earlier timeline's cursor, or else since its
    /// election. It does not wait for news.
    pub async fn timeline(&self, after: Option<Cursor>) -> Result<Timeline, AdminError> {
        self.inspect(&Question::Timeline(after)).await
    }

    async fn inspect<T: DeserializeOwned>(&self, question: &Question) -> Result<T, AdminError> {
        let mut call = AdminCall::new(self);
        let question = serde_json::to_vec(question)
            .map_err(|flaw| call.refused(Refusal::invalid_request(flaw)))?;
        let request = InspectRequest { question: question.into(), ..Default::default() };
        let read = |response: InspectResponse| {
            check(response.error_code, response.error_message)?;
            serde_json::from_slice(&response.answer).map_err(garbled)
        };
        call.ask(|_| request.clone(), read).await
    }
}
