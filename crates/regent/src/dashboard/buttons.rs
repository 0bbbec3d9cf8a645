//! Stopping and starting the nodes of `regent up`.

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use cluster::BrokerId;
use tokio::sync::{mpsc, oneshot};

use super::reply::Failure;
use crate::hosted::Hosted;

/// Enough to stop every node at once.
const MOST_WAITING: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Start,
    Stop,
}

/// A wish for whoever owns the nodes. One that is met already counts as done.
#[derive(Debug)]
pub(crate) struct Press {
    pub(crate) node: BrokerId,
    pub(crate) action: Action,
    pub(crate) done: oneshot::Sender<anyhow::Result<()>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Buttons(mpsc::Sender<Press>);

impl Buttons {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Press>) {
        let (sender, presses) = mpsc::channel(MOST_WAITING);
        (Self(sender), presses)
    }

    pub(super) fn routes(self, hosted: Hosted) -> Router {
        let button = |action| post(move |state, id| press(state, id, action));
        Router::new()
            .route("/api/nodes/{id}/start", button(Action::Start))
            .route("/api/nodes/{id}/stop", button(Action::Stop))
            .with_state((self, hosted))
    }
}

async fn press(
    State((buttons, hosted)): State<(Buttons, Hosted)>,
    Path(id): Path<String>,
    action: Action,
) -> Result<StatusCode, Failure> {
    let mut nodes = hosted.nodes().into_iter().map(|node| node.handle.id());
    let node = nodes.find(|node| node.to_string() == id);
    let node = node.ok_or_else(|| Failure::not_found(format!("this process has no node {id}")))?;
    let (done, outcome) = oneshot::channel();
    let sent = buttons.0.try_send(Press { node, action, done });
    sent.map_err(|_| Failure::unavailable("too many nodes wait to be stopped or started"))?;
    let outcome = outcome.await.map_err(|_| Failure::unavailable("the program is stopping"))?;
    outcome.map_err(|error| Failure::internal(format_args!("{error:#}")))?;
    Ok(StatusCode::NO_CONTENT)
}
