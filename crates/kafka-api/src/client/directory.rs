use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use node_core::Metadata;
use wire::Transport;
use znodes::{ClusterId, Endpoint};

/// The addresses at which one cluster may be found, and how to connect to them.
#[derive(Debug)]
pub(crate) struct Directory {
    bootstrap: Vec<Endpoint>,
    pub(crate) transport: Transport,
    learnt: Mutex<Learnt>,
}

#[derive(Debug, Default)]
struct Learnt {
    cluster: Option<ClusterId>,
    controller: Option<Endpoint>,
    nodes: Vec<Endpoint>,
}

impl Directory {
    pub(crate) fn new(bootstrap: impl IntoIterator<Item = Endpoint>) -> Self {
        let (transport, learnt) = Default::default();
        Self { bootstrap: bootstrap.into_iter().collect(), transport, learnt }
    }

    /// One that starts afresh from the same addresses.
    pub(crate) fn over(&self, transport: Transport) -> Self {
        Self { transport, ..Self::new(self.bootstrap.clone()) }
    }

    /// Each address once: the controller's, those given at the start, and then the rest.
    pub(crate) fn addresses(&self) -> Vec<Endpoint> {
        let learnt = self.learnt();
        let all = learnt.controller.iter().chain(&self.bootstrap).chain(&learnt.nodes);
        let mut seen = BTreeSet::new();
        all.filter(|&address| seen.insert(address)).cloned().collect()
    }

    /// Takes in a node's news, unless its address has passed to another cluster.
    pub(super) fn learn(&self, metadata: &Metadata) -> Result<(), ClusterId> {
        let mut learnt = self.learnt();
        if let Some(theirs) = &metadata.cluster_id
            && learnt.cluster.get_or_insert_with(|| theirs.clone()) != theirs
        {
            return Err(theirs.clone());
        }
        if !metadata.nodes.is_empty() {
            learnt.controller = controller_address(metadata).cloned();
            learnt.nodes = metadata.nodes.iter().map(|node| node.endpoint.clone()).collect();
        }
        Ok(())
    }

    fn learnt(&self) -> MutexGuard<'_, Learnt> {
        self.learnt.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn controller_address(metadata: &Metadata) -> Option<&Endpoint> {
    Some(&metadata.node(metadata.controller?)?.endpoint)
}
