use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use node_core::Metadata;
use wire::Transport;
use znodes::{ClusterId, Endpoint};

use super::Lookup;

/// The addresses at which one cluster may be found, and how to connect to them.
#[derive(Debug)]
pub(crate) struct Directory {
    pub(crate) transport: Transport,
    lookup: Option<Lookup>,
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    /// Given at the start, or by the latest look-up.
    bootstrap: Vec<Endpoint>,
    cluster: Option<ClusterId>,
    controller: Option<Endpoint>,
    nodes: Vec<Endpoint>,
}

impl Directory {
    pub(crate) fn new(bootstrap: impl IntoIterator<Item = Endpoint>) -> Self {
        let known = Known { bootstrap: bootstrap.into_iter().collect(), ..Known::default() };
        Self { transport: Transport::default(), lookup: None, known: Mutex::new(known) }
    }

    /// One that starts afresh from the same addresses.
    pub(crate) fn over(&self, transport: Transport) -> Self {
        let bootstrap = self.known().bootstrap.clone();
        Self { transport, lookup: self.lookup.clone(), ..Self::new(bootstrap) }
    }

    /// One that starts afresh from the same addresses, and can get new ones.
    pub(crate) fn with_lookup(&self, lookup: Lookup) -> Self {
        Self { lookup: Some(lookup), ..self.over(self.transport.clone()) }
    }

    /// Each address once: the controller's, those to start from, and then the rest.
    pub(crate) fn addresses(&self) -> Vec<Endpoint> {
        let known = self.known();
        let all = known.controller.iter().chain(&known.bootstrap).chain(&known.nodes);
        let mut seen = BTreeSet::new();
        all.filter(|&address| seen.insert(address)).cloned().collect()
    }

    /// Has the addresses replaced before long, if there is a way to look them up.
    pub(crate) fn look_up_again(self: &Arc<Self>) {
        let Some(lookup) = &self.lookup else { return };
        let directory = Arc::downgrade(self);
        lookup.start(move |bootstrap| {
            if let Some(directory) = directory.upgrade() {
                let mut known = directory.known();
                *known = Known { bootstrap, cluster: known.cluster.take(), ..Known::default() };
            }
        });
    }

    /// Records the addresses in a node's metadata, unless that node is of another cluster.
    pub(super) fn learn(&self, metadata: &Metadata) -> Result<(), ClusterId> {
        let mut known = self.known();
        if let Some(theirs) = &metadata.cluster_id
            && known.cluster.get_or_insert_with(|| theirs.clone()) != theirs
        {
            return Err(theirs.clone());
        }
        if !metadata.nodes.is_empty() {
            known.controller = controller_address(metadata).cloned();
            known.nodes = metadata.nodes.iter().map(|node| node.endpoint.clone()).collect();
        }
        Ok(())
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn controller_address(metadata: &Metadata) -> Option<&Endpoint> {
    Some(&metadata.node(metadata.controller?)?.endpoint)
}
