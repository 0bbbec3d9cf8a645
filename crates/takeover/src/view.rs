//! The cluster as the core has it, in the form that a node of Regent's is told.
//!
//! Kafka's brokers keep neither moves nor minimum ISRs in their metadata. So Regent's own clients, and
//! the dashboard, get this in place of a broker's.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use cluster::{Admin, Metadata};
use controller_core::{MetadataChange, NodeInfo, Snapshot};
use replica_fsm::{BrokerEpoch, BrokerId};
use tokio::task;

use crate::term::Shared;

/// It is made only when someone asks, and only if the cluster has changed since.
#[derive(Debug, Default)]
pub(crate) struct View {
    latest: Mutex<Arc<Metadata>>,
    refreshing: tokio::sync::Mutex<()>,
}

/// Looks at the cluster through a takeover, from within its process. Clones see the same.
#[derive(Clone, Debug, Default)]
pub struct Observer(Arc<OnceLock<Weak<Shared>>>);

impl View {
    fn latest(&self) -> MutexGuard<'_, Arc<Metadata>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shared {
    /// Brings the view up to date. While the core is loading or has resigned, it is not complete.
    pub(crate) async fn refresh_view(&self) {
        let _turn = self.view.refreshing.lock().await;
        let known = self.view.latest().clone();
        let fresh = match self.core.snapshot().await {
            Ok(snapshot) if known.version == version_of(&snapshot) => return,
            Ok(snapshot) => task::spawn_blocking(move || metadata_of(&snapshot)).await.ok(),
            Err(_) => None,
        };
        *self.view.latest() = Arc::new(fresh.unwrap_or_default());
    }

    pub(crate) fn view_version(&self) -> u64 {
        self.view.latest().version
    }

    /// The view as of its last refresh, with every node at its address for `listener`.
    pub(crate) fn view_at(&self, listener: &str) -> Metadata {
        let mut metadata = Metadata::clone(&self.view.latest());
        let registrations = self.registrations.borrow();
        let nodes = Arc::make_mut(&mut metadata.nodes);
        for node in nodes.iter_mut() {
            if let Some(address) = registrations.address(node.id, listener) {
                node.endpoint = address.endpoint;
            }
        }
        if let Some(own) = self.advertised.get(listener) {
            let mut itself = NodeInfo::new(self.id, BrokerEpoch::default(), own.endpoint.clone());
            itself.holds_replicas = false;
            nodes.insert(nodes.partition_point(|node| node.id < self.id), itself);
        }
        (metadata.controller, metadata.controller_epoch) = (Some(self.id), self.claim.epoch);
        metadata
    }
}

impl Observer {
    pub(crate) fn attach(&self, shared: &Arc<Shared>) {
        self.0.get_or_init(|| Arc::downgrade(shared));
    }

    /// The takeover's id, the cluster as it has it, and a client that asks it. `None` unless its term
    /// is under way.
    pub async fn look(&self) -> Option<(BrokerId, Metadata, Admin)> {
        let shared = self.0.get()?.upgrade()?;
        shared.refresh_view().await;
        let own = shared.advertised.get(&shared.control_listener)?;
        let transport = own.transport(&shared.security.transport);
        let admin = Admin::new([own.endpoint.clone()]).with_transport(transport);
        Some((shared.id, shared.view_at(&shared.control_listener), admin))
    }
}

/// Zero is that of a view which is not complete.
fn version_of(snapshot: &Snapshot) -> u64 {
    snapshot.version() + 1
}

fn metadata_of(snapshot: &Snapshot) -> Metadata {
    let mut metadata = Metadata::default();
    let nodes: Vec<_> = snapshot.nodes().collect();
    metadata.update(&nodes, &MetadataChange::Partitions(vec![snapshot.partitions().collect()]));
    metadata.cluster_id = snapshot.cluster_id().cloned();
    (metadata.is_complete, metadata.version) = (true, version_of(snapshot));
    metadata
}
