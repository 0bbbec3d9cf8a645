//! Health checks over HTTP.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use cluster::{Endpoint, NodeHandle};
use tokio::net::TcpListener;

/// Says what stands in the way of readiness. Empty until logs are recovered and nodes started.
type Obstacle = Arc<OnceLock<Box<dyn Fn() -> Option<String> + Send + Sync>>>;

/// A server that runs until the program ends.
///
/// It starts before the nodes, so that a port in use disturbs no cluster, and a long recovery does
/// not look like a hang.
pub(crate) struct Http {
    endpoint: Endpoint,
    obstacle: Obstacle,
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
        let obstacle = Obstacle::default();
        let routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .with_state(Arc::clone(&obstacle));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Some(Self { endpoint, obstacle }))
    }

    /// Makes readiness follow `nodes`, and says where it is served.
    pub(crate) fn answer_for(self, nodes: Vec<NodeHandle>) -> Endpoint {
        self.answer_with(move || {
            let id = nodes.iter().find(|node| !node.is_ready())?.id();
            Some(format!(
                "node {id} is not registered, has yet to hear from a controller, or is leaving"
            ))
        })
    }

    /// Makes it ready whenever there is no `obstacle`, and says where it is served.
    pub(crate) fn answer_with(
        self,
        obstacle: impl Fn() -> Option<String> + Send + Sync + 'static,
    ) -> Endpoint {
        self.obstacle.get_or_init(|| Box::new(obstacle));
        tracing::info!("serving /healthz and /readyz at http://{}", self.endpoint);
        self.endpoint
    }
}

async fn readiness(State(obstacle): State<Obstacle>) -> (StatusCode, String) {
    match obstacle.get().map_or(Some("still starting".to_owned()), |obstacle| obstacle()) {
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, obstacle + "\n"),
        None => (StatusCode::OK, "ready\n".to_owned()),
    }
}
