//! Passes requests to the host's controller, and waits for a bounded time.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use controller_proto::{Outcome, Request, RequestError, Response};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time;
use wire::{ApiKey, ErrorCode, RequestHeader};

use super::Host;
use crate::refusal::Refusal;

/// For the APIs that name no timeout. It is below the 30 seconds after which clients give up.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(25);
/// A client that will not wait for the effect still expects to hear of a refusal.
const NO_WAIT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_OPEN_CALLS: usize = 4096;

/// How one item of a request ended.
pub(super) type Decision = Result<Response, Refusal>;

/// How long to wait for a request with this timeout.
pub(super) fn request_timeout(timeout_ms: i32) -> Duration {
    match timeout_ms {
        ..=0 => NO_WAIT_TIMEOUT,
        _ => Duration::from_millis(timeout_ms.unsigned_abs().into()).min(MAX_TIMEOUT),
    }
}

/// For a host that answered one kind of request with the response to another.
pub(super) fn mismatch() -> Refusal {
    let message = "the controller's answer does not fit the request; report this as a bug";
    Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, message)
}

#[derive(Debug)]
pub(super) struct RequestDispatcher<H> {
    host: Arc<H>,
    /// A call is a task of its own, so that it is carried out even if its client stops waiting.
    admin_calls: Mutex<JoinSet<()>>,
    /// Kept apart, so that no flood of admin requests holds up an ISR change or a shutdown.
    broker_calls: Mutex<JoinSet<()>>,
}

impl<H: Host> RequestDispatcher<H> {
    pub(super) fn new(host: Arc<H>) -> Self {
        Self { host, admin_calls: Mutex::default(), broker_calls: Mutex::default() }
    }

    /// A decision for each item, in order. Those refused already never reach the controller.
    pub(super) async fn dispatch(
        &self,
        header: &RequestHeader,
        items: Vec<Result<Request, Refusal>>,
        timeout: Duration,
    ) -> Vec<Decision> {
        let mut requests = Vec::with_capacity(items.len());
        let admitted: Vec<_> =
            items.into_iter().map(|item| item.map(|request| requests.push(request))).collect();
        let (outcomes, otherwise) = match self.call(header, requests, timeout).await {
            Ok(outcomes) => (outcomes, mismatch()),
            Err(refusal) => (Vec::new(), refusal),
        };
        let mut outcomes = outcomes.into_iter();
        let mut next = || match outcomes.next() {
            Some(outcome) => outcome.map_err(|error| Refusal::of(&error, header)),
            None => Err(otherwise.clone()),
        };
        admitted.into_iter().map(|item| item.and_then(|()| next())).collect()
    }

    pub(super) async fn dispatch_one(
        &self,
        header: &RequestHeader,
        request: Request,
        timeout: Duration,
    ) -> Decision {
        let mut decisions = self.dispatch(header, vec![Ok(request)], timeout).await;
        decisions.pop().unwrap_or_else(|| Err(mismatch()))
    }

    async fn call(
        &self,
        header: &RequestHeader,
        requests: Vec<Request>,
        timeout: Duration,
    ) -> Result<Vec<Outcome>, Refusal> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let outcomes = self.start(header.api_key, requests);
        let outcomes = outcomes.map_err(|error| Refusal::of(&error, header))?;
        time::timeout(timeout, outcomes).await.ok().and_then(Result::ok).ok_or_else(|| {
            let message = format!(
                "the controller did not finish within {timeout:?}, and may yet; check the result \
                 before trying again"
            );
            Refusal::new(ErrorCode::REQUEST_TIMED_OUT, message)
        })
    }

    fn start(
        &self,
        api: ApiKey,
        requests: Vec<Request>,
    ) -> Result<oneshot::Receiver<Vec<Outcome>>, RequestError> {
        let calls = match api {
            ApiKey::AlterPartition | ApiKey::ControlledShutdown => &self.broker_calls,
            _ => &self.admin_calls,
        };
        let mut calls = calls.lock().unwrap_or_else(PoisonError::into_inner);
        while calls.try_join_next().is_some() {}
        if calls.len() >= MAX_OPEN_CALLS {
            return Err(RequestError::Overloaded);
        }
        let (sender, receiver) = oneshot::channel();
        let host = Arc::clone(&self.host);
        calls.spawn(async move {
            if let Ok(outcomes) = time::timeout(MAX_TIMEOUT, host.call(requests)).await {
                // The client may have stopped waiting.
                let _ = sender.send(outcomes);
            }
        });
        Ok(receiver)
    }
}
