//! Health checks over HTTP.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use cluster::{Endpoint, NodeHandle};
use tokio::net::TcpListener;

/// An open port. It is opened before any node starts, so that a port in use disturbs no cluster.
#[derive(Debug)]
pub(crate) struct Http {
    listener: TcpListener,
    endpoint: Endpoint,
}

impl Http {
    /// Opens the port, if one is asked for.
    pub(crate) async fn open(address: Option<Endpoint>) -> Result<Option<Self>> {
        let Some(address) = address else { return Ok(None) };
        let listener = TcpListener::bind((address.host.as_str(), address.port)).await;
        let listener = listener.map_err(|cause| {
            anyhow!("cannot serve HTTP on {address}: {cause}; free that port or change --http")
        })?;
        let endpoint = Endpoint { port: listener.local_addr()?.port(), ..address };
        Ok(Some(Self { listener, endpoint }))
    }

    /// Answers for `nodes` until the program ends, and says where.
    pub(crate) fn serve(self, nodes: impl IntoIterator<Item = NodeHandle>) -> Endpoint {
        let routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .with_state(nodes.into_iter().collect());
        tracing::info!("serving /healthz and /readyz at http://{}", self.endpoint);
        tokio::spawn(axum::serve(self.listener, routes).into_future());
        self.endpoint
    }
}

async fn readiness(State(nodes): State<Arc<[NodeHandle]>>) -> (StatusCode, String) {
    match nodes.iter().find(|node| !node.is_ready()).map(NodeHandle::id) {
        None => (StatusCode::OK, "ready\n".to_owned()),
        Some(id) => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!(
                "node {id} is not registered, has yet to hear from a controller, or is leaving\n"
            ),
        ),
    }
}
