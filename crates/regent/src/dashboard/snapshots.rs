//! Serves the overview and the map. However many browsers ask, the partitions are gone through only
//! after a change, by one thread at a time, and at most five times a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::get;
use cluster::{BrokerEpoch, Metadata};
use tokio::sync::Mutex;
use tokio::task;

use super::map::Map;
use super::overview::{Observer, Overview};
use super::racks::Racks;
use super::reply::{ApiError, Document};
use crate::hosted::Hosted;

const LEAST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
struct Snapshots {
    hosted: Hosted,
    has_buttons: bool,
    racks: Arc<Racks>,
    latest: Arc<Mutex<Option<Arc<Snapshot>>>>,
}

struct Snapshot {
    source: Source,
    taken: Instant,
    overview: Document,
    map: Document,
}

/// Tells whether anything has changed. To keep the metadata instead would make the node copy it.
#[derive(PartialEq)]
struct Source {
    observer: Observer,
    /// A node that is started again counts its versions anew.
    registration: Option<BrokerEpoch>,
    version: u64,
}

pub(super) fn routes(hosted: Hosted, has_buttons: bool) -> Router {
    let racks = Racks::watching(hosted.clone());
    Router::new()
        .route("/api/overview", get(overview))
        .route("/api/map", get(map))
        .with_state(Snapshots { hosted, has_buttons, racks, latest: Arc::default() })
}

async fn overview(
    State(state): State<Snapshots>,
    request: HeaderMap,
) -> Result<Response, ApiError> {
    Ok(state.current().await?.overview.answer(&request))
}

async fn map(State(state): State<Snapshots>, request: HeaderMap) -> Result<Response, ApiError> {
    Ok(state.current().await?.map.answer(&request))
}

impl Snapshots {
    async fn current(self) -> Result<Arc<Snapshot>, ApiError> {
        let mut latest = self.latest.lock_owned().await;
        if let Some(recent) = latest.as_ref().filter(|it| it.taken.elapsed() < LEAST_PAUSE) {
            return Ok(Arc::clone(recent));
        }
        let source_node = self.hosted.best_informed().ok_or_else(ApiError::still_starting)?;
        let metadata = source_node.handle.metadata();
        let embedded = self.has_buttons.then(|| self.hosted.nodes());
        let source = Source {
            observer: Observer::of(&source_node, &metadata, embedded),
            registration: metadata.node(source_node.handle.id()).map(|node| node.epoch),
            version: metadata.version,
        };
        if let Some(unchanged) = latest.as_ref().filter(|it| it.source == source) {
            return Ok(Arc::clone(unchanged));
        }
        // The task holds the lock, so no second snapshot starts if the browser hangs up.
        let taking = task::spawn_blocking(move || {
            let snapshot = Snapshot::take(source, &metadata, &self.racks)?;
            Ok(Arc::clone(latest.insert(Arc::new(snapshot))))
        });
        taking.await.map_err(ApiError::internal)?
    }
}

impl Snapshot {
    fn take(source: Source, metadata: &Metadata, racks: &Racks) -> Result<Self, ApiError> {
        racks.update(metadata);
        let overview = Document::json(&Overview::of(metadata, &source.observer, racks))?;
        let map = Document::json(&Map::of(metadata))?;
        Ok(Self { source, taken: Instant::now(), overview, map })
    }
}
