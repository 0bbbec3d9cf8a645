//! Stopping, starting, freezing and thawing the nodes of `regent up`.

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use cluster::BrokerId;
use tokio::sync::{mpsc, oneshot};

use super::reply::ApiError;
use crate::hosted::Hosted;

/// Enough to stop every node at once.
const MOST_WAITING: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Start,
    Stop,
    Freeze,
    Thaw,
}

/// A request to change a node's state. It succeeds if there is nothing to change.
#[derive(Debug)]
pub(crate) struct NodeCommand {
    pub(crate) node: BrokerId,
    pub(crate) action: Action,
    pub(crate) done: oneshot::Sender<anyhow::Result<()>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Buttons(mpsc::Sender<NodeCommand>);

impl Buttons {
    pub(crate) fn new() -> (Self, mpsc::Receiver<NodeCommand>) {
        let (sender, commands) = mpsc::channel(MOST_WAITING);
        (Self(sender), commands)
    }

    pub(super) fn routes(self, hosted: Hosted) -> Router {
        let button = |action| post(move |state, id| handle_press(state, id, action));
        Router::new()
            .route("/api/nodes/{id}/start", button(Action::Start))
            .route("/api/nodes/{id}/stop", button(Action::Stop))
            .route("/api/nodes/{id}/freeze", button(Action::Freeze))
            .route("/api/nodes/{id}/thaw", button(Action::Thaw))
            .with_state((self, hosted))
    }
}

async fn handle_press(
    State((buttons, hosted)): State<(Buttons, Hosted)>,
    Path(id): Path<String>,
    action: Action,
) -> Result<StatusCode, ApiError> {
    let mut nodes = hosted.nodes().into_iter().map(|node| node.handle.id());
    let node = nodes.find(|node| node.to_string() == id);
    let node = node.ok_or_else(|| ApiError::not_found(format!("this process has no node {id}")))?;
    let (done, outcome) = oneshot::channel();
    let sent = buttons.0.try_send(NodeCommand { node, action, done });
    sent.map_err(|_| ApiError::unavailable("too many commands wait for their turn"))?;
    let outcome = outcome.await.map_err(|_| ApiError::unavailable("the program is stopping"))?;
    outcome.map_err(|error| ApiError::internal(format_args!("{error:#}")))?;
    Ok(StatusCode::NO_CONTENT)
}
