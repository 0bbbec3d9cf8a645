//! The dashboard: the page in `web/`, and the JSON that it draws.
//!
//! The overview and the map come from what a node of this process has been told, so they show what
//! they can without a controller. All else is asked of the controller, wherever it is. Only [`Buttons`],
//! and the switches that come with them, change anything.

mod assets;
mod buttons;
mod guard;
mod last_seen;
mod map;
mod overview;
mod queries;
mod reply;
mod snapshots;
mod switches;

use axum::{Router, middleware};

pub(crate) use self::buttons::{Action, Buttons, NodeCommand};
pub(crate) use self::guard::{Guard, HostName};
use self::reply::ApiError;
use crate::hosted::Hosted;

/// Every route of the dashboard. Without `buttons` there is none that changes anything.
pub(crate) fn routes(hosted: &Hosted, buttons: Option<Buttons>, guard: Guard) -> Router {
    let changes = |it: Buttons| it.routes(hosted.clone()).merge(switches::routes(hosted.clone()));
    assets::routes()
        .merge(snapshots::routes(hosted.clone(), buttons.is_some()))
        .merge(queries::routes(hosted.clone()))
        .merge(buttons.map(changes).unwrap_or_default())
        .fallback(async || ApiError::not_found("there is no such page; the dashboard is at /"))
        .layer(middleware::from_fn_with_state(guard, guard::check))
}
