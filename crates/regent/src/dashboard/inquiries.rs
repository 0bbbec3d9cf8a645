//! Questions that only the controller can answer, put to it through [`Admin`].

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{FromRequestParts, Query};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::get;
use cluster::inspect::{self, Cursor};
use cluster::{Admin, AdminError, BrokerId, ErrorCode, TopicPartition};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time;

use super::reply::{Document, Failure};
use crate::hosted::Hosted;

/// For a turn, and then again for the answer. It outlasts a failover after a crash.
const PATIENCE: Duration = Duration::from_secs(5);
/// A forecast takes about as long as the failure would.
const FORECAST_PATIENCE: Duration = Duration::from_secs(14);
/// However many browsers there are, the controller sees no more questions than this from one node.
const MOST_AT_ONCE: usize = 4;

type Params<T> = Result<Query<T>, QueryRejection>;

#[derive(Clone)]
struct Desk {
    hosted: Hosted,
    turns: Arc<Semaphore>,
}

/// One request's way to the controller.
struct Inquiry {
    desk: Desk,
    request: HeaderMap,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Since {
    after: Option<Cursor>,
}

pub(super) fn routes(hosted: Hosted) -> Router {
    Router::new()
        .route("/api/explain", get(explain))
        .route("/api/what-if", get(what_if))
        .route("/api/timeline", get(timeline))
        .route("/api/balancing", get(balancing))
        .with_state(Desk { hosted, turns: Arc::new(Semaphore::new(MOST_AT_ONCE)) })
}

async fn explain(inquiry: Inquiry, params: Params<TopicPartition>) -> Result<Response, Failure> {
    let Query(partition) = params?;
    inquiry.ask(|admin| async move { admin.explain(partition).await }).await
}

async fn what_if(
    inquiry: Inquiry,
    params: Params<Vec<(String, String)>>,
) -> Result<Response, Failure> {
    let mut failure = inspect::Failure::default();
    for (name, value) in params?.0 {
        failure = match (name.as_str(), value.parse()) {
            ("broker", Ok(id)) => failure.broker(BrokerId(id)),
            ("rack", _) => failure.rack(value),
            _ => {
                let why = format!("{name}={value} names nothing; give broker=ID or rack=NAME");
                return Err(Failure::bad_request(why));
            }
        };
    }
    inquiry
        .ask(|admin| async move { admin.with_timeout(FORECAST_PATIENCE).what_if(failure).await })
        .await
}

async fn timeline(inquiry: Inquiry, params: Params<Since>) -> Result<Response, Failure> {
    let Query(Since { after }) = params?;
    inquiry.ask(|admin| async move { admin.timeline(after).await }).await
}

async fn balancing(inquiry: Inquiry) -> Result<Response, Failure> {
    inquiry.ask(|admin| async move { admin.balancing().await }).await
}

impl Inquiry {
    async fn ask<T: Serialize, F>(self, put: impl FnOnce(Admin) -> F) -> Result<Response, Failure>
    where
        F: Future<Output = Result<T, AdminError>>,
    {
        let turn = time::timeout(PATIENCE, self.desk.turns.acquire()).await;
        let _turn = turn.map_err(|_| Failure::unavailable("too many questions wait; try again"))?;
        let answer = put(self.admin()?).await?;
        Ok(Document::json(&answer)?.answer(&self.request))
    }

    /// It tries the controller first.
    fn admin(&self) -> Result<Admin, Failure> {
        let node = self.desk.hosted.witness().ok_or_else(Failure::still_starting)?.handle;
        let metadata = node.metadata();
        let controller = node.active_controller().and_then(|id| metadata.node(id));
        let endpoints = controller.map(|it| &it.endpoint).into_iter().chain([node.endpoint()]);
        let others = metadata.nodes.iter().map(|it| &it.endpoint);
        let admin = Admin::new(endpoints.chain(others).cloned());
        Ok(admin.with_transport(node.transport().clone()).with_timeout(PATIENCE))
    }
}

impl FromRequestParts<Desk> for Inquiry {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, desk: &Desk) -> Result<Self, Self::Rejection> {
        Ok(Self { desk: desk.clone(), request: parts.headers.clone() })
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<AdminError> for Failure {
    fn from(error: AdminError) -> Self {
        match error.code() {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::BROKER_NOT_AVAILABLE => {
                Self::not_found(error)
            }
            ErrorCode::INVALID_REQUEST => Self::bad_request(error),
            _ => Self::unavailable(error),
        }
    }
}
