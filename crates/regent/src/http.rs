//! Health checks over HTTP.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use cluster::{Endpoint, NodeHandle};
use tokio::net::TcpListener;

/// Empty until the nodes have recovered their logs and started.
type Nodes = Arc<OnceLock<Vec<NodeHandle>>>;

/// A server that runs until the program ends.
///
/// It starts before the nodes, so that a port in use disturbs no cluster, and a long recovery does
/// not look like a hang.
#[derive(Debug)]
pub(crate) struct Http {
    endpoint: Endpoint,
    nodes: Nodes,
}

impl Http {
    /// Starts the server, if one is asked for.
    pub(crate) async fn start(address: Option<&Endpoint>) -> Result<Option<Self>> {
        let Some(address) = address else { return Ok(None) };
        let listener = TcpListener::bind((address.host.as_str(), address.port)).await;
        let listener = listener.map_err(|cause| {
            anyhow!("cannot serve HTTP on {address}: {cause}; free that port or change --http")
        })?;
        let endpoint = Endpoint { port: listener.local_addr()?.port(), ..address.clone() };
        let nodes = Nodes::default();
        let routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .with_state(Arc::clone(&nodes));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Some(Self { endpoint, nodes }))
    }

    /// Makes readiness follow `nodes`, and says where it is served.
    pub(crate) fn answer_for(self, nodes: Vec<NodeHandle>) -> Endpoint {
        self.nodes.get_or_init(|| nodes);
        tracing::info!("serving /healthz and /readyz at http://{}", self.endpoint);
        self.endpoint
    }
}

async fn readiness(State(nodes): State<Nodes>) -> (StatusCode, String) {
    let obstacle = match nodes.get().map(|nodes| nodes.iter().find(|node| !node.is_ready())) {
        Some(None) => return (StatusCode::OK, "ready\n".to_owned()),
        Some(Some(node)) => format!(
            "node {} is not registered, has yet to hear from a controller, or is leaving\n",
            node.id()
        ),
        None => "recovering the log\n".to_owned(),
    };
    (StatusCode::SERVICE_UNAVAILABLE, obstacle)
}
