//! One admin call: its deadline, its retries, and whether a lost try may have taken effect.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use node_core::{Metadata, TopicMetadata};
use replica_fsm::{ControllerEpoch, TopicName};
use tokio::time::{self, Instant};
use wire::{ApiKey, ClientError, ConnectionError, ErrorCode, Request};
use znodes::Endpoint;

use super::discovery::{Controller, ControllerSearch, SearchResult};
use super::{Admin, AdminError};
use crate::client::{Backoff, Question, deadline_after};
use crate::convert::metadata;
use crate::refusal::Refusal;

/// How often the other nodes are asked whether a silent controller has been replaced. The pause grows
/// from the first to the second, as a call that has taken long is most likely a large one.
const SHORTEST_WATCH_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a new controller may take to show in its metadata what its predecessor stored.
pub(super) const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) const NO_CONTROLLER: &str =
    "nodes answer, but no controller does; check that one is running and can reach the store";

const NOT_REGENTS: &str = "this needs Regent's controller, and the cluster's is Kafka's own or an \
                           earlier release's; run `regent takeover`, or upgrade its nodes";

/// What a request is built from, on each try.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub(super) timeout_ms: i32,
    /// An earlier try may have taken effect.
    pub(super) in_doubt: bool,
}

pub(super) struct AdminCall<'a> {
    admin: &'a Admin,
    deadline: Instant,
    backoff: Backoff,
    controller: Option<Controller>,
    suspect: Option<Endpoint>,
    last_error: String,
    /// Whether the request last sent changes anything.
    is_change: bool,
    /// It only asks, by an API that can also change things.
    only_reads: bool,
    in_doubt: bool,
}

impl<'a> AdminCall<'a> {
    pub(super) fn new(admin: &'a Admin) -> Self {
        Self {
            admin,
            deadline: deadline_after(admin.timeout),
            backoff: Backoff::default(),
            controller: None,
            suspect: None,
            last_error: "no node answered; check the addresses, or allow longer".into(),
            is_change: false,
            only_reads: false,
            in_doubt: false,
        }
    }

    pub(super) fn reading(admin: &'a Admin) -> Self {
        Self { only_reads: true, ..Self::new(admin) }
    }

    /// Whether the controller serves `R`. One that does not would only close the connection.
    pub(super) async fn is_served<R: Request>(&mut self) -> Result<bool, AdminError> {
        loop {
            let mut controller = self.find_controller().await?;
            let connection = &mut controller.peer.connection;
            connection.set_timeout(self.admin.patience.min(self.time_left()));
            match connection.best_version::<R>().await {
                Err(error) if !matches!(error.failure, ConnectionError::NoCommonVersion(_)) => {
                    self.suspect = Some(controller.peer.address);
                    self.pause(error.to_string()).await?;
                }
                version => {
                    self.controller = Some(controller);
                    return Ok(version.is_ok());
                }
            }
        }
    }

    /// Fails unless the controller serves `R`, which is one of Regent's own requests.
    pub(super) async fn require<R: Request>(&mut self) -> Result<(), AdminError> {
        if self.is_served::<R>().await? {
            return Ok(());
        }
        Err(self.refused(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, NOT_REGENTS)))
    }

    /// Retries until `read` turns the response into a result, or into a refusal that is not
    /// retriable.
    pub(super) async fn ask<R: Request, T>(
        &mut self,
        build: impl Fn(Attempt) -> R,
        read: impl Fn(R::Response) -> Result<T, Refusal>,
    ) -> Result<T, AdminError> {
        loop {
            match read(self.send(&build).await?) {
                Ok(result) => return Ok(result),
                Err(refusal) => self.retry_after(refusal).await?,
            }
        }
    }

    /// Sends until a node that takes itself for the controller responds.
    pub(super) async fn send<R: Request>(
        &mut self,
        build: impl Fn(Attempt) -> R,
    ) -> Result<R::Response, AdminError> {
        self.is_change = !self.only_reads
            && !matches!(
                R::KEY,
                ApiKey::Metadata
                    | ApiKey::DescribeConfigs
                    | ApiKey::ListPartitionReassignments
                    | ApiKey::Inspect
            );
        loop {
            let mut controller = self.find_controller().await?;
            let left = self.time_left();
            let request = build(Attempt { timeout_ms: millis(left), in_doubt: self.in_doubt });
            let peer = &mut controller.peer;
            peer.connection.set_timeout(left);
            // A large change may rightly take long, so only a successor ends the wait early.
            let (cause, may_have_arrived) = tokio::select! {
                biased;
                response = peer.connection.call(&request, *R::VERSIONS.end()) => match response {
                    Ok(response) => {
                        self.controller = Some(controller);
                        return Ok(response);
                    }
                    Err(ClientError { failure: unfit @ ConnectionError::Encode(_), .. }) => {
                        return Err(self.refused(Refusal::invalid_request(unfit)));
                    }
                    Err(error) => (error.to_string(), error.failure.outcome_unknown()),
                },
                () = self.await_successor(&peer.address, controller.epoch) => {
                    (format!("the controller at {} was replaced meanwhile", peer.address), true)
                }
            };
            self.in_doubt |= may_have_arrived && self.is_change;
            self.suspect = Some(controller.peer.address);
            self.pause(cause).await?;
        }
    }

    /// Backs off if `refusal` is retriable, and otherwise fails with it.
    pub(super) async fn retry_after(&mut self, refusal: Refusal) -> Result<(), AdminError> {
        if !is_retriable(&refusal) {
            return Err(self.refused(refusal));
        }
        // A controller that resigns may have done the work already. One that is overloaded has not.
        self.in_doubt |= self.is_change && refusal.code != ErrorCode::THROTTLING_QUOTA_EXCEEDED;
        self.suspect = self.controller.take().map(|controller| controller.peer.address);
        self.pause(refusal.message.to_string()).await
    }

    pub(super) fn refused(&self, Refusal { code, message }: Refusal) -> AdminError {
        let message = message.to_string();
        if self.in_doubt {
            AdminError::RetryRefused { code, message }
        } else {
            AdminError::Refused { code, message }
        }
    }

    /// A topic as the controller has it now.
    pub(super) async fn topic(
        &mut self,
        name: &TopicName,
    ) -> Result<Option<Arc<TopicMetadata>>, AdminError> {
        let mut metadata = self.look_up(name, None, Duration::ZERO).await?;
        Ok(metadata.topics.remove(name))
    }

    /// The topic, if it is or soon becomes as a lost try would have left it.
    pub(super) async fn confirm(
        &mut self,
        name: &TopicName,
        is_as_asked: impl Fn(&TopicMetadata) -> bool,
    ) -> Result<Option<Arc<TopicMetadata>>, AdminError> {
        let end = Instant::now() + CATCH_UP_TIMEOUT.min(self.time_left() / 2);
        let mut seen = None;
        loop {
            let wait = end.saturating_duration_since(Instant::now());
            let mut metadata = self.look_up(name, seen, wait).await?;
            let topic = metadata.topics.remove(name).filter(|topic| is_as_asked(topic));
            if topic.is_some() || seen == Some(metadata.version) || Instant::now() >= end {
                return Ok(topic);
            }
            seen = Some(metadata.version);
        }
    }

    /// Has the node at `address` asked last from now on. Says whether none was suspected before.
    pub(super) fn suspect(&mut self, address: Endpoint) -> bool {
        self.suspect.replace(address).is_none()
    }

    async fn look_up(
        &mut self,
        name: &TopicName,
        seen: Option<u64>,
        wait: Duration,
    ) -> Result<Metadata, AdminError> {
        let question = Question { topics: Some(slice::from_ref(name)), seen, wait, known: None };
        let read = |response| match metadata::read(&response) {
            Ok(metadata) if metadata.is_complete => Ok(metadata),
            Ok(_) => Err(Refusal::new(
                ErrorCode::LEADER_NOT_AVAILABLE,
                "the controller is still loading the cluster; allow longer",
            )),
            Err(flaw) => Err(garbled(flaw)),
        };
        self.ask(|_| question.request(), read).await
    }

    async fn find_controller(&mut self) -> Result<Controller, AdminError> {
        if let Some(controller) = self.controller.take() {
            return Ok(controller);
        }
        loop {
            match self.search().await? {
                SearchResult::Controller(controller) => return Ok(controller),
                SearchResult::OtherNode(_) => self.pause(NO_CONTROLLER.into()).await?,
                SearchResult::Nobody(cause) => self.pause(cause).await?,
            }
        }
    }

    pub(super) async fn search(&self) -> Result<SearchResult, AdminError> {
        let search = self.new_search(self.suspect.as_ref(), ControllerEpoch(i32::MIN));
        let result = time::timeout_at(self.deadline, search.run()).await;
        if !matches!(result, Ok(SearchResult::Controller(_))) {
            self.admin.directory.look_up_again();
        }
        result.map_err(|_| self.timed_out())
    }

    async fn await_successor(&self, address: &Endpoint, epoch: ControllerEpoch) {
        let search = self.new_search(Some(address), ControllerEpoch(epoch.0.saturating_add(1)));
        let began = Instant::now();
        loop {
            let pause =
                (began.elapsed() / 4).clamp(SHORTEST_WATCH_INTERVAL, LONGEST_WATCH_INTERVAL);
            time::sleep(pause.min(search.timeout)).await;
            if matches!(search.run().await, SearchResult::Controller(_)) {
                return;
            }
        }
    }

    fn new_search<'s>(
        &'s self,
        suspect: Option<&'s Endpoint>,
        since: ControllerEpoch,
    ) -> ControllerSearch<'s> {
        let timeout = self.admin.patience.min(self.admin.timeout / 4);
        ControllerSearch { directory: &self.admin.directory, timeout, suspect, since }
    }

    pub(super) async fn pause(&mut self, cause: String) -> Result<(), AdminError> {
        self.last_error = cause;
        time::sleep(self.backoff.next_delay().min(self.time_left())).await;
        if self.time_left().is_zero() { Err(self.timed_out()) } else { Ok(()) }
    }

    pub(super) fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    fn timed_out(&self) -> AdminError {
        AdminError::TimedOut {
            after: self.admin.timeout,
            cause: self.last_error.clone(),
            outcome_unknown: self.in_doubt,
        }
    }
}

pub(super) fn millis(timeout: Duration) -> i32 {
    timeout.as_millis().try_into().unwrap_or(i32::MAX)
}

/// Whether another try, perhaps at another controller, may end otherwise.
pub(super) fn is_retriable(refusal: &Refusal) -> bool {
    matches!(
        refusal.code,
        ErrorCode::NOT_CONTROLLER
            | ErrorCode::REQUEST_TIMED_OUT
            | ErrorCode::THROTTLING_QUOTA_EXCEEDED
            | ErrorCode::LEADER_NOT_AVAILABLE
    )
}

pub(super) fn garbled(flaw: impl std::fmt::Display) -> Refusal {
    let message = format_args!("the controller's answer is garbled: {flaw}; see its log");
    Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, message)
}

/// The result of a request that had one item.
pub(super) fn only_result<T>(mut results: Vec<T>) -> Result<T, Refusal> {
    results.pop().ok_or_else(|| garbled("it has no result"))
}
