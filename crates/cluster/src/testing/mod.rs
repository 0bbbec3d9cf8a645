//! A whole cluster in one process, whose nodes a test can kill, pause and cut off.
//!
//! The nodes run the code that ships, over a store and a network in memory. They open no socket,
//! and keep time by tokio's clock, so with `start_paused` a session expires in an instant.
//!
//! ```
//! use cluster::testing::TestCluster;
//! use cluster::{Change, NewTopic};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let net = TestCluster::new();
//! let (mut first, mut second) = (net.node(1).join().await?, net.node(2).join().await?);
//! net.client().admin().await?.create_topic(NewTopic::explicit("jobs", [[1, 2]])).await?;
//! let Some(Change::Lead(_offer)) = first.next().await else { unreachable!() };
//!
//! net.pause(1);
//! while !matches!(second.next().await, Some(Change::Lead(_))) {}
//! # Ok(()) }
//! ```

mod faults;
mod network;
mod process;
mod store;

use std::sync::Arc;

use coord_memory::MemoryStore;
use tokio::runtime::Handle;

use self::faults::{Faults, Party};
pub(crate) use self::network::Port;
use self::network::{Dialer, Ports, endpoint_of};
pub(crate) use self::process::Process;
use self::store::StoreLink;
use crate::runtime::{Listener, Platform, Site};
use crate::{BrokerId, Cluster, Error, NodeBuilder, Transport};

/// A store and a network in memory. Clones share them.
///
/// To kill a node, drop its [`Node`](crate::Node). Its connections break and new ones are refused,
/// so the others notice at once. Its id can then be started again.
#[derive(Clone, Debug, Default)]
pub struct TestCluster {
    store: MemoryStore,
    faults: Faults,
    ports: Ports,
}

impl TestCluster {
    /// A cluster with an empty store and no nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Begins to describe a node, whose tasks will run on the runtime that starts it.
    ///
    /// Its address is `node-ID.test:9092`, whatever it is told to listen on.
    pub fn node(&self, id: impl Into<BrokerId>) -> NodeBuilder {
        self.client().node(id)
    }

    /// The cluster as its clients see it, for [`admin`](Cluster::admin) and
    /// [`router`](Cluster::router). A [node](Cluster::node) made from it is one of this cluster's.
    pub fn client(&self) -> Cluster {
        let transport = self.client_transport(Transport::default());
        Cluster { store: Arc::new(self.store.clone()), transport, test: Some(self.clone()) }
    }

    /// Freezes a running node, as `SIGSTOP` does. Nothing enters or leaves it, and its timers and its
    /// controller stand still. The service's own tasks go on.
    ///
    /// It lasts until the node is [resumed](Self::resume) or killed.
    pub fn pause(&self, id: impl Into<BrokerId>) {
        self.faults.set_paused(id.into(), true);
    }

    /// Lets a paused node go on. What was sent meanwhile is delivered.
    pub fn resume(&self, id: impl Into<BrokerId>) {
        self.faults.set_paused(id.into(), false);
    }

    /// Holds up all traffic between a node and the other nodes or the store. Clients still reach it.
    ///
    /// It lasts until it is [healed](Self::heal), also if the node is restarted.
    pub fn cut_off(&self, id: impl Into<BrokerId>) {
        self.faults.set_cut_off(id.into(), true);
    }

    /// Connects a node again. What was sent meanwhile is delivered.
    pub fn heal(&self, id: impl Into<BrokerId>) {
        self.faults.set_cut_off(id.into(), false);
    }

    pub(crate) fn client_transport(&self, transport: Transport) -> Transport {
        self.transport_of(Party::Client, transport)
    }

    pub(crate) fn open_site(
        &self,
        id: BrokerId,
        transport: Transport,
        runtime: Option<Handle>,
    ) -> Result<Site, Error> {
        let runtime = runtime.or_else(|| Handle::try_current().ok()).ok_or_else(|| {
            Error::Invalid("a test cluster has no threads; start it on a tokio runtime".to_owned())
        })?;
        let endpoint = endpoint_of(id);
        let life = self.faults.start(id).ok_or_else(|| Error::Listen {
            address: endpoint.to_string(),
            cause: format!("node {id} is running; drop that one first"),
        })?;
        let process = Process::new(self.faults.clone(), life, runtime.clone());
        Ok(Site {
            store: Arc::new(StoreLink::new(self.store.clone(), process.clone())),
            transport: self.transport_of(process.party(), transport),
            listener: Listener::Test(self.ports.open(&endpoint, process.clone())),
            platform: Platform::Test(process),
            endpoint,
            runtime: Some(runtime),
        })
    }

    fn transport_of(&self, party: Party, transport: Transport) -> Transport {
        transport.with_network(Arc::new(Dialer::new(
            self.ports.clone(),
            self.faults.clone(),
            party,
        )))
    }
}
