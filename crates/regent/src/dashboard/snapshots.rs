//! Serves the overview and the map. However many browsers ask, the partitions are gone through only
//! after a change, by one thread at a time, and at most five times a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::get;
use cluster::Metadata;
use tokio::sync::Mutex;
use tokio::task;

use super::last_seen::LastSeen;
use super::map::Map;
use super::overview::{Embedded, Overview};
use super::reply::{ApiError, Document};
use crate::hosted::Hosted;
use crate::observation::{Observation, Observer};

const LEAST_PAUSE: Duration = Duration::from_millis(200);
const ASK_EVERY: Duration = Duration::from_millis(400);

#[derive(Clone)]
struct Snapshots {
    hosted: Hosted,
    has_buttons: bool,
    observer: Arc<Observer>,
    last_seen: Arc<LastSeen>,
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
    observation: Observation,
    embedded: Vec<Embedded>,
}

pub(super) fn routes(hosted: Hosted, has_buttons: bool) -> Router {
    let observer = Arc::new(Observer::new(hosted.clone(), ASK_EVERY));
    let last_seen = LastSeen::watching(hosted.clone());
    Router::new()
        .route("/api/overview", get(overview))
        .route("/api/map", get(map))
        .with_state(Snapshots { hosted, has_buttons, observer, last_seen, latest: Arc::default() })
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
        let observed = self.observer.observe().await;
        let (observation, metadata) = observed.ok_or_else(ApiError::still_starting)?;
        let embedded = self.hosted.nodes().into_iter().filter(|_| self.has_buttons);
        let source =
            Source { observation, embedded: embedded.map(|it| Embedded::of(&it)).collect() };
        if let Some(unchanged) = latest.as_ref().filter(|it| it.source == source) {
            return Ok(Arc::clone(unchanged));
        }
        // The task holds the lock, so no second snapshot starts if the browser hangs up.
        let taking = task::spawn_blocking(move || {
            let snapshot = Snapshot::take(source, &metadata, &self.last_seen)?;
            Ok(Arc::clone(latest.insert(Arc::new(snapshot))))
        });
        taking.await.map_err(ApiError::internal)?
    }
}

impl Snapshot {
    fn take(source: Source, metadata: &Metadata, last_seen: &LastSeen) -> Result<Self, ApiError> {
        let Source { observation, embedded } = &source;
        last_seen.update(metadata);
        let health = observation.health(metadata);
        let overview = Overview::of(observation, metadata, &health, embedded, last_seen);
        let suspects = observation.concerns.as_ref().map_or(&[][..], |it| &it.suspects);
        let map = Map::of(metadata, health.counts.offline.is_some(), suspects);
        let (overview, map) = (Document::json(&overview)?, Document::json(&map)?);
        Ok(Self { source, taken: Instant::now(), overview, map })
    }
}
