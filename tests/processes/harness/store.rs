//! One test's part of a store, handled as an operator would handle it.

use std::fmt::Display;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};
use test_servers::{Etcd, ZooKeeper};

use super::etcd::Prefix;
use super::zookeeper::Chroot;
use super::{Id, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Etcd,
    ZooKeeper,
}

enum Server {
    Etcd(Etcd),
    ZooKeeper(ZooKeeper),
}

enum Host {
    Shared(&'static Server),
    Own(Box<Server>),
}

pub(crate) struct Store {
    host: Host,
    /// The prefix or chroot. It is empty for the bare root.
    root: String,
}

/// Reads and edits by means that owe nothing to Regent's code. Paths leave out the root.
pub(super) trait Access {
    /// Every znode, as of one moment.
    fn read(&self) -> Result<Tree>;
    fn put(&self, path: &str, data: &str) -> Result<()>;
    fn delete(&self, path: &str) -> Result<()>;
}

impl Server {
    fn start(kind: Kind) -> Result<Self> {
        match kind {
            Kind::Etcd => Etcd::start().map(Self::Etcd),
            Kind::ZooKeeper => ZooKeeper::start().map(Self::ZooKeeper),
        }
    }
}

impl Store {
    /// An unused prefix or chroot on the server that all tests share.
    pub(super) fn shared(kind: Kind) -> Self {
        static ETCD: LazyLock<Server> = LazyLock::new(|| Server::start(Kind::Etcd).expect("etcd"));
        static ZOOKEEPER: LazyLock<Server> =
            LazyLock::new(|| Server::start(Kind::ZooKeeper).expect("ZooKeeper"));
        static TESTS: AtomicUsize = AtomicUsize::new(0);

        let server = match kind {
            Kind::Etcd => &*ETCD,
            Kind::ZooKeeper => &*ZOOKEEPER,
        };
        let root = format!("/test-{}", TESTS.fetch_add(1, Ordering::Relaxed));
        Self { host: Host::Shared(server), root }
    }

    /// Moves to the bare root of a server that no other test uses.
    pub(crate) fn use_own_server(&mut self) -> Result<()> {
        let server = Server::start(match self.server() {
            Server::Etcd(_) => Kind::Etcd,
            Server::ZooKeeper(_) => Kind::ZooKeeper,
        })?;
        *self = Self { host: Host::Own(Box::new(server)), root: String::new() };
        Ok(())
    }

    /// Kills the server, and starts it again on the same data.
    pub(crate) fn restart(&mut self) -> Result<()> {
        let Host::Own(server) = &mut self.host else { bail!("other tests use this server") };
        match &mut **server {
            Server::Etcd(etcd) => etcd.restart(),
            Server::ZooKeeper(zookeeper) => zookeeper.restart(),
        }
    }

    pub(super) fn address(&self) -> &str {
        match self.server() {
            Server::Etcd(etcd) => etcd.address(),
            Server::ZooKeeper(zookeeper) => zookeeper.address(),
        }
    }

    /// The URL for a node that reaches the server at `address`.
    pub(super) fn url_through(&self, address: &str) -> String {
        match self.server() {
            Server::Etcd(_) => format!("etcd://{address}{}", self.root),
            Server::ZooKeeper(_) => format!("zk://{address}{}", self.root),
        }
    }

    /// The tree with no check of the invariants, for while a hand edit breaks one.
    pub(crate) fn read_unchecked(&self) -> Result<Tree> {
        self.access().read()
    }

    /// Creates or overwrites a znode.
    pub(crate) fn put(&self, path: &str, data: impl Display) -> Result<()> {
        self.access().put(path, &data.to_string())
    }

    pub(crate) fn delete(&self, path: &str) -> Result<()> {
        self.access().delete(path)
    }

    /// Writes a topic's znode in its oldest form, with each partition's replicas.
    pub(crate) fn put_topic(&self, topic: &str, partitions: &[&[Id]]) -> Result<()> {
        let numbered = partitions.iter().enumerate();
        let partitions: Map<String, Value> =
            numbered.map(|(number, replicas)| (number.to_string(), json!(replicas))).collect();
        let znode = json!({"version": 1, "partitions": partitions});
        self.put(&format!("/brokers/topics/{topic}"), znode)
    }

    /// Gives a topic one setting, in place of all that it had.
    pub(crate) fn put_setting(&self, topic: &str, name: &str, value: &str) -> Result<()> {
        self.put(&format!("/config/topics/{topic}"), json!({"version": 1, "config": {name: value}}))
    }

    fn server(&self) -> &Server {
        match &self.host {
            Host::Shared(server) => server,
            Host::Own(server) => server,
        }
    }

    fn access(&self) -> Box<dyn Access + '_> {
        match self.server() {
            Server::Etcd(server) => Box::new(Prefix { server, root: &self.root }),
            Server::ZooKeeper(server) => Box::new(Chroot { server, root: &self.root }),
        }
    }
}
