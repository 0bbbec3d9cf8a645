//! Regent's side: nodes as processes, on a real etcd.

mod heavy;
mod node;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cluster::{Admin, NewTopic, PartitionInfo};
use replication::{Client, StateMachine};
use test_servers::{Etcd, PATIENCE, Process, Scratch, free_port};

pub(crate) use self::heavy::{Command, Heavy, RESTORED, STEP_MIB};
use self::node::JOINED;
pub(crate) use self::node::{Brief, Role, serve};
use crate::Child;
use crate::load::Service;
use crate::table::{Put, Table};

pub(crate) const TOPIC: &str = "table";

/// Nodes with the ids from 1 up, and a controller apart from them.
pub(crate) struct Cluster {
    pub(crate) admin: Admin,
    pub(crate) nodes: Vec<Process>,
    handle: cluster::Cluster,
    _controller: Process,
    _etcd: Etcd,
    folder: Scratch,
}

impl Cluster {
    /// Returns once every node has joined. There is no topic yet.
    pub(crate) async fn start(nodes: i32, role: Role) -> Result<Self> {
        let (etcd, folder) = (Etcd::start()?, Scratch::new()?);
        let store = format!("etcd://{}/bench", etcd.address());
        let spawn = |id: i32, role| {
            let (store, folder) = (store.clone(), folder.path().join(id.to_string()));
            Child::Regent(Brief { store, id, port: free_port()?, folder, role }).spawn()
        };
        let controller = spawn(0, Role::Controller)?;
        let nodes = (1..=nodes).map(|id| spawn(id, role)).collect::<Result<Vec<_>>>()?;
        for node in nodes.iter().chain([&controller]) {
            let joined = until("a node to join", async || Ok(node.log().contains(JOINED))).await;
            joined.with_context(|| node.log_tail())?;
        }
        let handle = cluster::Cluster::connect(&store).await?;
        let admin = handle.admin().await?;
        let all_are_known = async || {
            let metadata = admin.metadata().await?;
            Ok((1..).take(nodes.len()).all(|id: i32| metadata.node(id.into()).is_some()))
        };
        until("the controller to know every node", all_are_known).await?;
        Ok(Self { admin, nodes, handle, _controller: controller, _etcd: etcd, folder })
    }

    /// Returns a client once every shard is led, and in sync.
    pub(crate) async fn create<S: StateMachine>(&self, topic: NewTopic) -> Result<Client<S>> {
        self.admin.create_topic(topic.keyed()).await?;
        until("every shard to be in sync", async || self.is_whole().await).await?;
        Ok(Client::connect(&self.handle, TOPIC).await?)
    }

    /// A commit that waited for fewer replicas would flatter the figures.
    pub(crate) async fn check_whole(&self) -> Result<()> {
        ensure!(self.is_whole().await?, "a replica has left its ISR, so the figures are void");
        Ok(())
    }

    async fn is_whole(&self) -> Result<bool> {
        let is_whole = |it: &PartitionInfo| {
            it.leader.is_some() && it.isr.len() == it.assignment.replicas().len()
        };
        let metadata = self.admin.metadata().await?;
        Ok(!metadata.topics.is_empty() && metadata.partitions().all(is_whole))
    }

    /// Whether a node has yet to move writes from its journal to the shards' own files.
    pub(crate) fn has_journals(&self) -> Result<bool> {
        for node in 1..=self.nodes.len() {
            for entry in fs::read_dir(self.folder.path().join(node.to_string()))? {
                if entry?.file_name().to_string_lossy().starts_with("journal-") {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The length of a replica's snapshot, or 0 if it has none.
    pub(crate) fn snapshot_bytes(&self, node: i32, shard: &PartitionInfo) -> u64 {
        let replica = format!("{}-{}", shard.topic_id, shard.partition.partition);
        let file: PathBuf = [&node.to_string(), &replica, "snapshot"].iter().collect();
        fs::metadata(self.folder.path().join(file)).map_or(0, |file| file.len())
    }
}

/// Asks until `is_done` says so.
pub(crate) async fn until(what: &str, is_done: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + 2 * PATIENCE;
    loop {
        let asked = Instant::now();
        if is_done().await? {
            return Ok(());
        }
        ensure!(asked < deadline, "gave up waiting for {what}");
        // The metadata of many shards is costly, and asking for it must not slow their start.
        tokio::time::sleep(Duration::from_millis(50).max(4 * asked.elapsed())).await;
    }
}

/// A key of each shard, in the order of the shards.
pub(crate) fn key_of_each<S: StateMachine>(client: &Client<S>, shards: usize) -> Vec<String> {
    let mut found = BTreeMap::new();
    let mut keys = (0_u64..).map(|number| format!("first-{number}"));
    while let Some(key) = keys.next().filter(|_| found.len() < shards) {
        found.entry(client.shard_for(key.as_bytes())).or_insert(key);
    }
    found.into_values().collect()
}

impl Service for Client<Table> {
    async fn put(&self, put: Put) -> Result<Option<String>> {
        Ok(self.propose(put.key.as_bytes(), &put).await?)
    }

    async fn get(&self, key: String) -> Result<Option<String>> {
        Ok(self.read(key.as_bytes(), &key).await?)
    }
}

impl Service for Client<Heavy> {
    async fn put(&self, put: Put) -> Result<Option<String>> {
        let key = put.key.clone();
        Ok(self.propose(key.as_bytes(), &Command::Put(put)).await?)
    }

    async fn get(&self, key: String) -> Result<Option<String>> {
        Ok(self.read(key.as_bytes(), &key).await?)
    }
}
