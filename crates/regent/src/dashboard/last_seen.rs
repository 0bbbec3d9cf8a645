//! Absent nodes as they were last seen. A rack and a role are known only from a registration, which goes
//! with its node, and an operator opens the dashboard only after that.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cluster::{BrokerId, Metadata};
use serde::Serialize;

use crate::hosted::Hosted;

const REFRESH_EVERY: Duration = Duration::from_secs(1);
const MOST_ABSENT: usize = 10_000;
/// No replica shows whether a node that only stands for controller is down or retired.
const MISSED_FOR: Duration = Duration::from_hours(24);

#[derive(Debug, Default)]
pub(super) struct LastSeen(Mutex<BTreeMap<BrokerId, (Instant, Profile)>>);

#[derive(Clone, Debug, Serialize)]
pub(super) struct Profile {
    rack: Option<String>,
    holds_replicas: bool,
    /// `None` for a node that was never seen.
    candidate: Option<bool>,
}

impl LastSeen {
    /// Starts a task that keeps it up to date until it is dropped.
    pub(super) fn watching(hosted: Hosted) -> Arc<Self> {
        let seen = Arc::new(Self::default());
        let weak = Arc::downgrade(&seen);
        tokio::spawn(async move {
            while let Some(seen) = weak.upgrade() {
                if let Some(view) = hosted.view().await {
                    seen.update(&view.metadata);
                }
                drop(seen);
                tokio::time::sleep(REFRESH_EVERY).await;
            }
        });
        seen
    }

    pub(super) fn update(&self, metadata: &Metadata) {
        let (mut seen, now) = (self.lock(), Instant::now());
        if seen.len() > metadata.nodes.len() + MOST_ABSENT {
            seen.clear();
        }
        for node in metadata.nodes.iter() {
            let (rack, candidate) = (node.rack.clone(), Some(node.is_candidate));
            seen.insert(
                node.id,
                (now, Profile { rack, holds_replicas: node.holds_replicas, candidate }),
            );
        }
    }

    pub(super) fn profile(&self, id: BrokerId) -> Profile {
        let unseen = Profile { rack: None, holds_replicas: true, candidate: None };
        self.lock().get(&id).map_or(unseen, |(_, profile)| profile.clone())
    }

    /// The nodes that only stand for controller, and are registered or lately were.
    pub(super) fn controllers(&self) -> Vec<BrokerId> {
        let seen = self.lock();
        let recent =
            seen.iter().filter(|(_, (at, it))| !it.holds_replicas && at.elapsed() < MISSED_FOR);
        recent.map(|(&id, _)| id).collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<BrokerId, (Instant, Profile)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
