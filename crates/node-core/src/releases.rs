//! Which exclusive partitions the controller waits for the data plane to let go of.
//!
//! The controller asks again at doubling intervals, and nobody leads meanwhile. After a slow release
//! its next question may be half a second away, so the node prompts it.

use std::collections::BTreeSet;

use crate::ReplicaId;

/// After this many questions the next is 40 ms away or more. Before, a write to the store gains little.
const ASKS_BEFORE_PROMPT: u8 = 4;

#[derive(Clone, Debug, Default)]
pub(crate) struct Releases {
    awaited: BTreeSet<ReplicaId>,
    /// Since none was awaited. The controller has one interval for all of a node's replicas.
    asks: u8,
}

impl Releases {
    /// The controller is being told that this replica is still held.
    pub(crate) fn note_awaited(&mut self, id: &ReplicaId) {
        self.awaited.insert(id.clone());
    }

    /// A StopReplica has been answered.
    pub(crate) fn note_ask(&mut self) {
        if !self.awaited.is_empty() {
            self.asks = self.asks.saturating_add(1);
        }
    }

    /// Says whether to prompt the controller.
    pub(crate) fn handle_release(&mut self, id: &ReplicaId) -> bool {
        let is_late = self.awaited.remove(id) && self.asks >= ASKS_BEFORE_PROMPT;
        if self.awaited.is_empty() {
            self.asks = 0;
        }
        is_late
    }
}
