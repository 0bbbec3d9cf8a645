//! Where absent brokers were last seen. A rack is known only from a registration, which goes with
//! its broker, and an operator opens the dashboard only after that.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cluster::{BrokerId, Metadata};

use crate::hosted::Hosted;

const REFRESH_EVERY: Duration = Duration::from_secs(1);
const MOST_ABSENT: usize = 10_000;

#[derive(Debug, Default)]
pub(super) struct Racks(Mutex<BTreeMap<BrokerId, Option<String>>>);

impl Racks {
    /// Starts a task that updates the racks until they are dropped.
    pub(super) fn watching(hosted: Hosted) -> Arc<Self> {
        let racks = Arc::new(Self::default());
        let weak = Arc::downgrade(&racks);
        tokio::spawn(async move {
            while let Some(racks) = weak.upgrade() {
                if let Some(node) = hosted.best_informed() {
                    racks.update(&node.handle.metadata());
                }
                drop(racks);
                tokio::time::sleep(REFRESH_EVERY).await;
            }
        });
        racks
    }

    pub(super) fn update(&self, metadata: &Metadata) {
        let mut racks = self.lock();
        if racks.len() > metadata.nodes.len() + MOST_ABSENT {
            racks.clear();
        }
        racks.extend(metadata.nodes.iter().map(|node| (node.id, node.rack.clone())));
    }

    pub(super) fn of(&self, id: BrokerId) -> Option<String> {
        self.lock().get(&id)?.clone()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<BrokerId, Option<String>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
