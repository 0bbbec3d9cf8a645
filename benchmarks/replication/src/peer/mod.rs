//! openraft, with the log, transport and client that it leaves to its user.
//!
//! Its nodes are never restarted, so nothing here reads a file back.

mod disk;
mod frames;
mod link;
mod log;
mod machine;
mod network;
mod node;
mod protocol;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use test_servers::{PATIENCE, Process, Scratch, free_ports};

use self::link::Link;
pub(crate) use self::node::{Brief, Tuning, serve};
use self::protocol::{Group, Request, Response};
use crate::Child;
use crate::load::Service;
use crate::table::Put;

const NODES: u16 = 3;

openraft::declare_raft_types!(
    /// What openraft replicates here.
    pub(crate) Types:
        D = Put,
        R = Option<String>,
        Node = openraft::EmptyNode,
);

/// Three processes, each with a member of every group.
pub(crate) struct Cluster {
    pub(crate) client: Client,
    _nodes: Vec<Process>,
    _folder: Scratch,
}

/// Knows each group's leader, as that never changes.
#[derive(Clone)]
pub(crate) struct Client {
    links: Arc<[Link]>,
    groups: Group,
}

impl Cluster {
    /// Returns once every group has a leader. The nodes take turns to lead.
    pub(crate) async fn start(groups: Group, tuning: Tuning) -> Result<Self> {
        let (ports, folder): (Vec<_>, _) = (free_ports(NODES)?.collect(), Scratch::new()?);
        let nodes = (0..NODES).map(|id| {
            let folder = folder.path().join(id.to_string());
            Child::Peer(Brief { id, ports: ports.clone(), folder, groups, tuning }).spawn()
        });
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        let links = ports.iter().map(|&port| Link::open(port)).collect::<Result<_>>()?;
        let client = Client { links, groups };
        let elections = try_join_all((0..groups).map(|group| client.call(group, Request::Found)));
        let elected = tokio::time::timeout(PATIENCE, elections).await.map_err(Into::into).flatten();
        elected.with_context(|| format!("openraft did not start:\n{}", nodes[0].log_tail()))?;
        Ok(Self { client, _nodes: nodes, _folder: folder })
    }
}

impl Client {
    fn group_of(&self, key: &str) -> Group {
        // A CRC of keys that differ in a few digits does not spread evenly by itself.
        fastrand::Rng::with_seed(crc32c::crc32c(key.as_bytes()).into()).u16(..self.groups)
    }

    async fn call(&self, group: Group, request: Request) -> Result<Option<String>> {
        match self.links[usize::from(group % NODES)].call(group, request).await? {
            Response::Value(value) => Ok(value),
            other => bail!("openraft's group {group} answered {other:?}"),
        }
    }
}

impl Service for Client {
    async fn put(&self, put: Put) -> Result<Option<String>> {
        self.call(self.group_of(&put.key), Request::Put(put)).await
    }

    async fn get(&self, key: String) -> Result<Option<String>> {
        self.call(self.group_of(&key), Request::Get(key)).await
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
