use std::sync::Arc;

use crate::runtime::{LeadershipWatch, wait_for};
use crate::{LeaderEpoch, PartitionEpoch};

/// The [changes](crate::Leadership::isr_changes) to one leadership's stored state. It does not keep
/// the leadership alive.
#[derive(Debug)]
pub struct IsrChanges {
    watch: Arc<LeadershipWatch>,
    seen: (LeaderEpoch, PartitionEpoch),
}

impl IsrChanges {
    pub(crate) fn new(watch: Arc<LeadershipWatch>) -> Self {
        Self { seen: watch.state().epochs(), watch }
    }

    /// Waits until the leader epoch or the partition epoch has changed since this was made, or last
    /// returned. Cancelling the wait loses nothing. It never returns once the leadership is over.
    pub async fn next(&mut self) {
        let news = || {
            let state = self.watch.state();
            (!state.is_over && state.epochs() != self.seen).then_some(state.epochs())
        };
        self.seen = wait_for(&self.watch.stored_changed, news).await;
    }
}
