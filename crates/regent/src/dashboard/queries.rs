//! Questions that only the controller can answer, put to it through [`Admin`].

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::get;
use cluster::inspect::{self, Cursor};
use cluster::{Admin, AdminError, BrokerId, ErrorCode, TopicPartition};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time;

use super::reply::{ApiError, Document};
use crate::hosted::Hosted;

/// For a permit, and then again for the answer. It outlasts a failover after a crash.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
/// A forecast takes about as long as the failure would.
const FORECAST_TIMEOUT: Duration = Duration::from_secs(14);
/// However many browsers there are, the controller sees no more questions than this from one node.
const MOST_AT_ONCE: usize = 4;

type Params<T> = Result<Query<T>, QueryRejection>;

#[derive(Clone)]
struct QueryState {
    hosted: Hosted,
    permits: Arc<Semaphore>,
}

/// One HTTP request that the controller must answer.
type ControllerQuery = (State<QueryState>, HeaderMap);

/// Not yet checked, so that a mistake gets its own words rather than the parser's.
#[derive(Deserialize)]
struct Named {
    topic: String,
    partition: i64,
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
        .route("/api/autopilot", get(autopilot))
        .route("/api/autopilot/preview", get(preview))
        .with_state(QueryState { hosted, permits: Arc::new(Semaphore::new(MOST_AT_ONCE)) })
}

async fn explain(query: ControllerQuery, params: Params<Named>) -> Result<Response, ApiError> {
    let Query(Named { topic, partition }) = params?;
    let topic = topic.parse().map_err(ApiError::bad_request)?;
    let index = i32::try_from(partition)
        .map_err(|_| ApiError::not_found(format!("no topic has a partition {partition}")))?;
    let partition = TopicPartition::new(topic, index);
    ask(query, async |admin| admin.explain(partition).await).await
}

async fn what_if(
    query: ControllerQuery,
    params: Params<Vec<(String, String)>>,
) -> Result<Response, ApiError> {
    let mut failure = inspect::Failure::default();
    for (name, value) in params?.0 {
        failure = match (name.as_str(), value.parse()) {
            ("broker", Ok(id)) => failure.broker(BrokerId(id)),
            ("rack", _) => failure.rack(value),
            _ => {
                let why = format!("{name}={value} names nothing; give broker=ID or rack=NAME");
                return Err(ApiError::bad_request(why));
            }
        };
    }
    ask(query, async |admin| admin.with_timeout(FORECAST_TIMEOUT).what_if(failure).await).await
}

async fn timeline(query: ControllerQuery, params: Params<Since>) -> Result<Response, ApiError> {
    let Query(Since { after }) = params?;
    ask(query, async |admin| admin.timeline(after).await).await
}

async fn balancing(query: ControllerQuery) -> Result<Response, ApiError> {
    ask(query, async |admin| admin.balancing().await).await
}

async fn autopilot(query: ControllerQuery) -> Result<Response, ApiError> {
    ask(query, async |admin| admin.autopilot().await).await
}

async fn preview(query: ControllerQuery) -> Result<Response, ApiError> {
    ask(query, async |admin| admin.with_timeout(FORECAST_TIMEOUT).preview_autopilot().await).await
}

async fn ask<T: Serialize>(
    (State(state), request): ControllerQuery,
    call: impl AsyncFnOnce(Admin) -> Result<T, AdminError>,
) -> Result<Response, ApiError> {
    let permit = time::timeout(TIMEOUT, state.permits.acquire()).await;
    let _permit =
        permit.map_err(|_| ApiError::unavailable("too many questions wait; try again"))?;
    let admin = state.hosted.view().await.ok_or_else(ApiError::still_starting)?.admin;
    let answer = call(admin.with_timeout(TIMEOUT)).await?;
    Ok(Document::json(&answer)?.answer(&request))
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<AdminError> for ApiError {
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
