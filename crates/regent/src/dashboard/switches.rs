//! Switching repair and balancing on and off, under `regent up`.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use cluster::Chore;

use super::queries::TIMEOUT;
use super::reply::ApiError;
use crate::hosted::Hosted;

pub(super) fn routes(hosted: Hosted) -> Router {
    let switch = |chore, is_on| post(move |state| handle_switch(state, chore, is_on));
    Router::new()
        .route("/api/autopilot/repair/on", switch(Chore::Repair, true))
        .route("/api/autopilot/repair/off", switch(Chore::Repair, false))
        .route("/api/autopilot/balance/on", switch(Chore::Balance, true))
        .route("/api/autopilot/balance/off", switch(Chore::Balance, false))
        .with_state(hosted)
}

async fn handle_switch(
    State(hosted): State<Hosted>,
    chore: Chore,
    is_on: bool,
) -> Result<StatusCode, ApiError> {
    let admin = hosted.view().await.ok_or_else(ApiError::still_starting)?.admin;
    admin.with_timeout(TIMEOUT).switch_autopilot(chore, Some(is_on)).await?;
    Ok(StatusCode::NO_CONTENT)
}
