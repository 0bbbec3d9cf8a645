//! A whole cluster of state machines in one process, for a service's own tests.
//!
//! It has real files, but no sockets and no store to set up. It works under tokio's paused clock too,
//! where timeouts cost no real time.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use cluster::{BrokerId, Cluster, NewTopic, NodeHandle, PartitionIndex};
use tempfile::TempDir;

use crate::{Client, Failure, Options, Replicated, StateMachine};

/// The name of a test cluster's topic.
pub const TOPIC: &str = "shards";

/// Nodes with ids from 1 up, and one keyed topic with three replicas, or one on each node if there
/// are fewer.
#[derive(Debug)]
pub struct TestCluster<M> {
    network: cluster::testing::TestCluster,
    nodes: BTreeMap<BrokerId, Replicated<M>>,
    options: Options,
    client: Client<M>,
    folders: TempDir,
}

impl<M: StateMachine> TestCluster<M> {
    /// Starts so many nodes, and gives them so many shards.
    pub async fn start(nodes: u16, shards: u16) -> Result<Self, Failure> {
        Self::start_with(nodes, shards, Options::default()).await
    }

    /// As [`start`](Self::start), with other options than the default.
    pub async fn start_with(count: u16, shards: u16, options: Options) -> Result<Self, Failure> {
        let (network, folders) =
            (cluster::testing::TestCluster::new(), TempDir::with_prefix("regent-")?);
        let mut nodes = BTreeMap::new();
        for id in (1..=count.into()).map(BrokerId) {
            let folder = folders.path().join(id.to_string());
            nodes
                .insert(id, Replicated::open_with(folder, network.node(id), TOPIC, options).await?);
        }
        let topic = NewTopic::new(TOPIC).partitions(shards.into()).keyed();
        network.client().admin().await?.create_topic(topic).await?;
        let client = Client::connect(&network.client(), TOPIC).await?;
        Ok(Self { network, nodes, options, client, folders })
    }

    /// A client, which reaches every node that is not paused.
    pub fn client(&self) -> Client<M> {
        self.client.clone()
    }

    /// The cluster as a client sees it, for an admin or further clients.
    pub fn cluster(&self) -> Cluster {
        self.network.client()
    }

    /// The node that leads the shard of `key`, once one does.
    pub async fn leader_of(&self, key: impl AsRef<[u8]>) -> BrokerId {
        let (shard, mut routes) = (self.client.shard_for(key), self.client.routes());
        loop {
            match routes.route(shard).filter(|route| self.nodes.contains_key(&route.leader())) {
                Some(route) => return route.leader(),
                None => routes.changed().await,
            }
        }
    }

    /// A node's state and controls, unless it has been killed.
    pub fn node(&self, id: impl Into<BrokerId>) -> Option<&NodeHandle> {
        self.nodes.get(&id.into()).map(Replicated::handle)
    }

    /// Has the leader of `shard` [report](Replicated::report_load) its load.
    pub fn report_load(&self, shard: impl Into<PartitionIndex>, load: u64) {
        let shard = shard.into();
        for node in self.nodes.values() {
            node.report_load(shard, load);
        }
    }

    /// Where a node keeps its files.
    pub fn folder(&self, id: impl Into<BrokerId>) -> PathBuf {
        self.folders.path().join(id.into().to_string())
    }

    /// Ends a node as `kill -9` would.
    pub async fn kill(&mut self, id: impl Into<BrokerId>) {
        if let Some(node) = self.nodes.remove(&id.into()) {
            node.crash().await;
        }
    }

    /// Kills a node, and empties its disk.
    pub async fn wipe(&mut self, id: impl Into<BrokerId>) -> io::Result<()> {
        let id = id.into();
        self.kill(id).await;
        fs::remove_dir_all(self.folder(id))
    }

    /// Starts a node, new or not, after killing it if it runs. This does not wait until it has joined.
    pub async fn restart(&mut self, id: impl Into<BrokerId>) -> Result<(), Failure> {
        let id = id.into();
        self.kill(id).await;
        let (folder, node) = (self.folder(id), self.network.node(id));
        self.nodes.insert(id, Replicated::start(&folder, node, TOPIC, self.options).await?);
        Ok(())
    }

    /// Freezes a node: nothing enters or leaves it until it is resumed.
    pub fn pause(&self, id: impl Into<BrokerId>) {
        self.network.pause(id);
    }

    /// Ends a pause.
    pub fn resume(&self, id: impl Into<BrokerId>) {
        self.network.resume(id);
    }

    /// Cuts a node off from the other nodes and the store. Clients still reach it.
    pub fn cut_off(&self, id: impl Into<BrokerId>) {
        self.network.cut_off(id);
    }

    /// Ends a cut.
    pub fn heal(&self, id: impl Into<BrokerId>) {
        self.network.heal(id);
    }
}
