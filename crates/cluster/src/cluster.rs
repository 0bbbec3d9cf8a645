use std::sync::Arc;
use std::time::Duration;

use coord_api::Store;
use znodes::{Folder, Registration};

use crate::{Admin, BrokerId, Endpoint, Error, NodeBuilder, Router, store_url};

const LOOKUP_SESSION: Duration = Duration::from_secs(10);

/// A cluster, known by its store. Clones share the store.
#[derive(Clone, Debug)]
pub struct Cluster {
    store: Arc<dyn Store>,
}

impl Cluster {
    /// The cluster at `memory://`, `etcd://HOST:PORT[,…][/PREFIX]` or `zk://HOST:PORT[,…][/CHROOT]`.
    ///
    /// The store need not be up yet: a node that joins keeps trying. Each `memory://` is a new,
    /// empty store.
    #[expect(clippy::unused_async, reason = "a store may come to need I/O here")]
    pub async fn connect(url: &str) -> Result<Self, Error> {
        store_url::open(url).map(Self::over)
    }

    /// The cluster in any store.
    pub fn over(store: Arc<dyn Store>) -> Self {
        Self { store }
    }

    /// The store.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// Begins to describe a node of this cluster.
    pub fn node(&self, id: impl Into<BrokerId>) -> NodeBuilder {
        NodeBuilder::new(Arc::clone(&self.store), id.into())
    }

    /// A client that administers the cluster, starting from the nodes that are registered now.
    pub async fn admin(&self) -> Result<Admin, Error> {
        self.endpoints().await.map(Admin::new)
    }

    /// A client that finds each partition's leader, starting from the nodes that are registered now.
    pub async fn router(&self) -> Result<Router, Error> {
        self.endpoints().await.map(Router::new)
    }

    async fn endpoints(&self) -> Result<Vec<Endpoint>, Error> {
        let session = self.store.connect(LOOKUP_SESSION).await?;
        let registrations = session.read(&[Folder::Brokers.children()]).await;
        session.close().await;
        let owned = registrations?.into_iter().filter(|znode| znode.stat.owner.is_some());
        let endpoints: Vec<_> =
            owned.filter_map(|it| Some(Registration::parse(&it.data).ok()?.endpoint)).collect();
        if endpoints.is_empty() { Err(Error::NoNodes) } else { Ok(endpoints) }
    }
}
