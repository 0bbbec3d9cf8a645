//! The HTTP server, and the routes that machines probe.

mod connections;
mod flags;
mod gate;
mod token;

use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use cluster::Endpoint;
use cluster::wire::BindError;
use tokio::net::TcpListener;

use self::connections::Bounds;
pub(crate) use self::flags::{HttpFlags, HttpSecurity};
use crate::exit::wrong_usage;
use crate::hosted::{Hosted, HostedNode, RunState};
use crate::metrics;

/// Says what stands in the way of readiness. Empty until logs are recovered and nodes started.
type Obstacle = Arc<OnceLock<Box<dyn Fn() -> Option<String> + Send + Sync>>>;

/// A server that runs until the program ends.
///
/// It starts before the store is asked anything, so that a port in use disturbs no cluster, and
/// neither an outage nor a long recovery looks like a hang.
pub(crate) struct Http {
    url: String,
    obstacle: Obstacle,
}

impl Http {
    /// Starts the server. `pages` get every path but the probes and `/metrics`.
    pub(crate) fn start(
        address: &Endpoint,
        HttpSecurity { transport, plaintext, gate }: &HttpSecurity,
        pages: Router,
    ) -> Result<Self> {
        let listener = match transport.bind((address.host.as_str(), address.port), *plaintext) {
            Ok(listener) => TcpListener::from_std(listener)?,
            Err(BindError::Io(cause)) => {
                bail!("cannot serve HTTP on {address}: {cause}; free that port or change --http")
            }
            Err(cause @ BindError::Exposed) => bail!(wrong_usage(format_args!(
                "refusing to serve HTTP on {address}: {cause}; give --http-tls-cert, or \
                 --http-allow-plaintext"
            ))),
        };
        let endpoint = Endpoint { port: listener.local_addr()?.port(), ..address.clone() };
        let url = format!("{}://{endpoint}", if transport.is_tls() { "https" } else { "http" });
        let obstacle = Obstacle::default();
        let recorder = metrics::start()?;
        // A scrape asks no node, and so works while one is stuck.
        let scrape = async move || ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], recorder.render());
        let routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .with_state(Arc::clone(&obstacle))
            .merge(gate.before(pages.route("/metrics", get(scrape))));
        tokio::spawn(connections::serve(listener, transport.clone(), routes, Bounds::USUAL));
        Ok(Self { url, obstacle })
    }

    /// Makes readiness and metrics follow the `hosted` nodes, and returns the server's URL.
    pub(crate) fn ready_with_nodes(self, hosted: Hosted) -> String {
        metrics::follow_health(hosted.clone());
        self.ready_unless(move || {
            hosted.nodes().iter().find_map(|HostedNode { handle, state }| {
                let why = if *state == RunState::Frozen {
                    "is frozen"
                } else if !handle.is_ready() {
                    "is not registered, has yet to hear from a controller, or is leaving"
                } else if !handle.has_caught_up() {
                    "has replicas that have yet to catch up with their leaders"
                } else {
                    return None;
                };
                Some(format!("node {} {why}", handle.id()))
            })
        })
    }

    /// Makes it ready whenever there is no `obstacle`, and returns the server's URL.
    pub(crate) fn ready_unless(
        self,
        obstacle: impl Fn() -> Option<String> + Send + Sync + 'static,
    ) -> String {
        self.obstacle.get_or_init(|| Box::new(obstacle));
        tracing::info!("serving HTTP at {}", self.url);
        self.url
    }
}

async fn readiness(State(obstacle): State<Obstacle>) -> (StatusCode, String) {
    match obstacle.get().map_or(Some("still starting".to_owned()), |obstacle| obstacle()) {
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, obstacle + "\n"),
        None => (StatusCode::OK, "ready\n".to_owned()),
    }
}
