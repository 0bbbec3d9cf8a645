//! The nodes of this process: one under `regent node`, and all of them under `regent up`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cluster::{BrokerId, NodeHandle};

/// A list that its clones share. It is empty until the first node has started.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hosted(Arc<Mutex<BTreeMap<BrokerId, HostedNode>>>);

#[derive(Clone, Debug)]
pub(crate) struct HostedNode {
    pub(crate) handle: NodeHandle,
    pub(crate) state: RunState,
}

/// From the least to the most alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RunState {
    Stopped,
    Frozen,
    Running,
}

impl Hosted {
    pub(crate) fn started(&self, node: &NodeHandle) {
        self.lock()
            .insert(node.id(), HostedNode { handle: node.clone(), state: RunState::Running });
    }

    pub(crate) fn set_state(&self, id: BrokerId, state: RunState) {
        self.lock().entry(id).and_modify(|node| node.state = state);
    }

    /// By rising id.
    pub(crate) fn nodes(&self) -> Vec<HostedNode> {
        self.lock().values().cloned().collect()
    }

    /// The node with the latest metadata, running ones first.
    pub(crate) fn best_informed(&self) -> Option<HostedNode> {
        self.nodes().into_iter().rev().max_by_key(|HostedNode { handle, state }| {
            (*state, handle.is_ready(), handle.metadata().controller_epoch)
        })
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<BrokerId, HostedNode>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
