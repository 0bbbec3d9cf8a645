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
    discovered: Mutex<Discovered>,
}

#[derive(Debug, Default)]
struct Discovered {
    cluster: Option<ClusterId>,
    controller: Option<Endpoint>,
    nodes: Vec<Endpoint>,
}

impl Directory {
    pub(crate) fn new(bootstrap: impl IntoIterator<Item = Endpoint>) -> Self {
        let (transport, discovered) = Default::default();
        Self { bootstrap: bootstrap.into_iter().collect(), transport, discovered }
    }

    /// One that starts afresh from the same addresses.
    pub(crate) fn over(&self, transport: Transport) -> Self {
        Self { transport, ..Self::new(self.bootstrap.clone()) }
    }

    /// Each address once: the controller's, those given at the start, and then the rest.
    pub(crate) fn addresses(&self) -> Vec<Endpoint> {
        let discovered = self.discovered();
        let all = discovered.controller.iter().chain(&self.bootstrap).chain(&discovered.nodes);
        let mut seen = BTreeSet::new();
        all.filter(|&address| seen.insert(address)).cloned().collect()
    }

    /// Records the addresses in a node's metadata, unless that node is of another cluster.
    pub(super) fn learn(&self, metadata: &Metadata) -> Result<(), ClusterId> {
        let mut discovered = self.discovered();
        if let Some(theirs) = &metadata.cluster_id
            && discovered.cluster.get_or_insert_with(|| theirs.clone()) != theirs
        {
            return Err(theirs.clone());
        }
        if !metadata.nodes.is_empty() {
            discovered.controller = controller_address(metadata).cloned();
            discovered.nodes = metadata.nodes.iter().map(|node| node.endpoint.clone()).collect();
        }
        Ok(())
    }

    fn discovered(&self) -> MutexGuard<'_, Discovered> {
        self.discovered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn controller_address(metadata: &Metadata) -> Option<&Endpoint> {
    Some(&metadata.node(metadata.controller?)?.endpoint)
}
