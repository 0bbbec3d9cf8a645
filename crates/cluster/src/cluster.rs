use std::sync::Arc;
use std::time::Duration;

use coord_api::{Select, Store, Znode};
use znodes::{Folder, Key, Registration, TopicZnode};

use crate::{
    Admin, BrokerId, Endpoint, Error, NodeBuilder, Router, StoreSecurity, TopicId, TopicName,
    Transport, any_id, store_url,
};

const LOOKUP_SESSION: Duration = Duration::from_secs(10);

/// A cluster, known by its store. Clones share the store.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) transport: Transport,
    /// Where its nodes run, if not on this machine's own network and clock.
    #[cfg(feature = "testing")]
    pub(crate) test: Option<crate::testing::TestCluster>,
}

impl Cluster {
    /// The cluster at `memory://`, `etcd://HOST:PORT[,…][/PREFIX]`,
    /// `postgres://HOST:PORT[,…]/DATABASE[/PREFIX]` or `zk://HOST:PORT[,…][/CHROOT]`.
    ///
    /// Kafka's `zookeeper.connect` form, which has no scheme, names a ZooKeeper too.
    ///
    /// The store need not be up yet: a node that joins keeps trying. Each `memory://` is a new,
    /// empty store.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::connect_with(url, StoreSecurity::default()).await
    }

    /// As [`connect`](Self::connect), for a store that wants TLS or a login. A node that the store
    /// denies access stops with an error.
    ///
    /// ```no_run
    /// use std::fs::read_to_string;
    ///
    /// use cluster::{Cluster, StoreSecurity};
    ///
    /// # async fn connect() -> Result<Cluster, Box<dyn std::error::Error>> {
    /// let security = StoreSecurity::default()
    ///     .tls(read_to_string("etcd-ca.pem")?)
    ///     .login("orders", std::env::var("ETCD_PASSWORD")?);
    /// Ok(Cluster::connect_with("etcd://etcd1:2379/orders", security).await?)
    /// # }
    /// ```
    #[expect(clippy::unused_async, reason = "a store may come to need I/O here")]
    pub async fn connect_with(url: &str, security: StoreSecurity) -> Result<Self, Error> {
        store_url::open(url, security).map(Self::over)
    }

    /// The cluster in any store.
    pub fn over(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            transport: Transport::default(),
            #[cfg(feature = "testing")]
            test: None,
        }
    }

    /// Has the nodes and clients that are made from it speak over `transport`, in place of
    /// plaintext. The store's own connection is not affected.
    #[must_use]
    pub fn with_transport(self, transport: Transport) -> Self {
        #[cfg(feature = "testing")]
        let transport = match &self.test {
            Some(test) => test.client_transport(transport),
            None => transport,
        };
        Self { transport, ..self }
    }

    /// The store.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// How its nodes and clients connect.
    pub fn transport(&self) -> &Transport {
        &self.transport
    }

    /// Begins to describe a node of this cluster.
    pub fn node(&self, id: impl Into<BrokerId>) -> NodeBuilder {
        NodeBuilder::new(self.clone(), id.into())
    }

    /// Begins to describe a node under an id that no other node has or gets, from 1001 up.
    ///
    /// Each call gives a new id, so this is for nodes that keep nothing from one start to the next.
    /// While the store cannot be reached it logs that and keeps trying.
    pub async fn any_node(&self) -> Result<NodeBuilder, Error> {
        Ok(self.node(any_id::claim(&*self.store).await?))
    }

    /// A client that administers the cluster, starting from the nodes that are registered now. If
    /// they all move, it reads the store again.
    pub async fn admin(&self) -> Result<Admin, Error> {
        let (admin, cluster) = (Admin::new(self.endpoints().await?), self.clone());
        let look_up = move || cluster.clone().endpoints_or_none();
        Ok(admin.with_transport(self.transport.clone()).with_lookup(look_up))
    }

    /// A client that finds each partition's leader, starting from the nodes that are registered now.
    /// If they all move, it reads the store again.
    pub async fn router(&self) -> Result<Router, Error> {
        let (router, cluster) = (Router::new(self.endpoints().await?), self.clone());
        let look_up = move || cluster.clone().endpoints_or_none();
        Ok(router.with_transport(self.transport.clone()).with_lookup(look_up))
    }

    /// A topic's id and number of partitions, as the store has them. A node that is still being told
    /// of a new topic may know only some of its partitions.
    pub async fn stored_topic(&self, name: &TopicName) -> Result<Option<(TopicId, usize)>, Error> {
        let key = Key::Topic(name.clone());
        let znodes = self.read(key.select()).await?;
        let topic = key.find(&znodes).and_then(|znode| TopicZnode::parse(&znode.data).ok());
        Ok(topic.and_then(|topic| Some((topic.id?, topic.partitions.len()))))
    }

    async fn read(&self, select: Select) -> Result<Vec<Znode>, Error> {
        let session = self.store.connect_read_only(LOOKUP_SESSION).await?;
        let znodes = session.read(&[select]).await;
        session.close().await;
        Ok(znodes?)
    }

    async fn endpoints_or_none(self) -> Vec<Endpoint> {
        let found = self.endpoints().await;
        found.inspect_err(|error| tracing::debug!(%error, "found no nodes")).unwrap_or_default()
    }

    async fn endpoints(&self) -> Result<Vec<Endpoint>, Error> {
        let registrations = self.read(Folder::Brokers.children()).await?;
        let owned = registrations.into_iter().filter(|znode| znode.stat.owner.is_some());
        let endpoints: Vec<_> =
            owned.filter_map(|it| Some(Registration::parse(&it.data).ok()?.endpoint)).collect();
        if endpoints.is_empty() { Err(Error::NoNodes) } else { Ok(endpoints) }
    }
}
