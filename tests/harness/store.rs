//! One test's part of a store, handled as an operator would handle it.

use std::fmt::{self, Display};
use std::slice;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use serde_json::{Map, Value, json};
use test_servers::{Etcd, Postgres, ZooKeeper};

use crate::etcd::Prefix;
use crate::postgres::{self, Connection, Rows};
use crate::zookeeper::Chroot;
use crate::{Id, Server, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "lower")]
pub enum Kind {
    Etcd,
    ZooKeeper,
    Postgres,
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Etcd => "etcd",
            Self::ZooKeeper => "zookeeper",
            Self::Postgres => "postgres",
        })
    }
}

enum Host {
    Shared(&'static Server),
    Own(Box<Server>),
    /// Reads and edits go through the member at `contact`.
    Ensemble {
        members: Vec<Server>,
        contact: usize,
    },
}

pub struct Store {
    host: Host,
    /// The prefix or chroot. It is empty for the bare root.
    root: String,
    /// See [`Tree::timeline`].
    timeline: u32,
    /// Only PostgreSQL uses it.
    connection: Connection,
}

/// Reads and edits by means that owe nothing to Regent's code. Paths leave out the root.
pub(crate) trait Access {
    /// Every znode, as of one moment.
    fn read(&self) -> Result<Tree>;
    fn put(&self, path: &str, data: &str) -> Result<()>;
    fn delete(&self, path: &str) -> Result<()>;
    fn delete_all(&self) -> Result<()>;
}

impl Store {
    pub fn etcd_ensemble(flags: &[&str]) -> Result<Self> {
        Ok(Self::ensemble(Etcd::start_ensemble(flags)?.into_iter().map(Server::Etcd).collect()))
    }

    pub fn zookeeper_ensemble() -> Result<Self> {
        let members = ZooKeeper::start_ensemble()?;
        Ok(Self::ensemble(members.into_iter().map(Server::ZooKeeper).collect()))
    }

    pub(crate) fn ensemble(members: Vec<Server>) -> Self {
        Self::on(Host::Ensemble { members, contact: 0 }, "/cluster".to_owned())
    }

    fn on(host: Host, root: String) -> Self {
        Self { host, root, timeline: 0, connection: Connection::default() }
    }

    /// An unused prefix or chroot on the server that all tests share.
    pub fn shared(kind: Kind) -> Self {
        static ETCD: LazyLock<Server> = LazyLock::new(|| Server::start(Kind::Etcd).expect("etcd"));
        static ZOOKEEPER: LazyLock<Server> =
            LazyLock::new(|| Server::start(Kind::ZooKeeper).expect("ZooKeeper"));
        static POSTGRES: LazyLock<Server> =
            LazyLock::new(|| Server::start_postgres_with_tables().expect("PostgreSQL"));
        static TESTS: AtomicUsize = AtomicUsize::new(0);

        let server = match kind {
            Kind::Etcd => &*ETCD,
            Kind::ZooKeeper => &*ZOOKEEPER,
            Kind::Postgres => &*POSTGRES,
        };
        let root = format!("/test-{}", TESTS.fetch_add(1, Ordering::Relaxed));
        Self::on(Host::Shared(server), root)
    }

    /// Moves to the bare root of a server that no other test uses.
    pub fn use_own_server(&mut self) -> Result<()> {
        *self = Self::on(Host::Own(Box::new(Server::start(self.kind())?)), String::new());
        Ok(())
    }

    /// Kills the server, and starts it again on the same data.
    pub fn restart(&mut self) -> Result<()> {
        let server = self.own_server()?;
        server.respawn()?;
        server.await_service()
    }

    /// Its own server, to pause or kill.
    pub fn own_server(&mut self) -> Result<&mut Server> {
        let [server] = self.own_servers()? else { bail!("it has several servers") };
        Ok(server)
    }

    pub fn kind(&self) -> Kind {
        self.server().kind()
    }

    pub fn address(&self) -> &str {
        self.server().address()
    }

    pub(crate) fn member_addresses(&self) -> impl Iterator<Item = &str> {
        self.members().iter().map(Server::address)
    }

    /// One member of an ensemble.
    pub fn member(&mut self, index: usize) -> Result<&mut Server> {
        self.own_servers()?.get_mut(index).context("it has no such member")
    }

    /// Has reads and edits go through another member of an ensemble.
    pub fn talk_to(&mut self, index: usize) {
        if let Host::Ensemble { contact, .. } = &mut self.host {
            *contact = index;
            self.connection = Connection::default();
        }
    }

    /// The member that reads and edits go through.
    pub fn contact(&self) -> usize {
        if let Host::Ensemble { contact, .. } = self.host { contact } else { 0 }
    }

    /// What only PostgreSQL can do.
    pub fn postgres(&self) -> Result<Rows<'_>> {
        Ok(self.rows(self.server().postgres()?))
    }

    fn rows<'a>(&'a self, server: &'a Postgres) -> Rows<'a> {
        Rows { server, root: &self.root, connection: &self.connection }
    }

    /// What only etcd can do.
    pub fn etcd(&self) -> Result<Prefix<'_>> {
        Ok(Prefix { server: self.server().etcd()?, root: &self.root })
    }

    pub fn etcd_members(&self) -> Result<Vec<&Etcd>> {
        self.members().iter().map(Server::etcd).collect()
    }

    /// The URL for `--store`.
    pub fn url(&self) -> String {
        match self.kind() {
            // Any of them may come to be the primary.
            Kind::Postgres => {
                self.url_through(&self.member_addresses().collect::<Vec<_>>().join(","))
            }
            Kind::Etcd | Kind::ZooKeeper => self.url_through(self.address()),
        }
    }

    /// What a Kafka broker takes as `zookeeper.connect`.
    pub fn connect_string(&self) -> String {
        [self.address(), &self.root].concat()
    }

    /// The URL for a node that reaches the server at `address`.
    pub fn url_through(&self, address: &str) -> String {
        match self.server() {
            Server::Etcd(_) => format!("etcd://{address}{}", self.root),
            Server::ZooKeeper(_) => format!("zk://{address}{}", self.root),
            Server::Postgres(_) => postgres::url(address, &self.root),
        }
    }

    /// The tree with no check of the invariants, for while a hand edit breaks one.
    pub fn read_unchecked(&self) -> Result<Tree> {
        Ok(Tree { timeline: self.timeline, ..self.access().read()? })
    }

    /// Creates or overwrites a znode.
    pub fn put(&self, path: &str, data: impl Display) -> Result<()> {
        self.access().put(path, &data.to_string())
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        self.access().delete(path)
    }

    /// Deletes every znode at one stroke. The server keeps running, and so do its sessions.
    pub fn delete_all(&mut self) -> Result<()> {
        self.begin_timeline();
        self.access().delete_all()
    }

    /// Declares that the test breaks the store's history here, so that epochs may fall.
    pub fn begin_timeline(&mut self) {
        self.timeline += 1;
    }

    /// Writes a topic's znode in its oldest form, with each partition's replicas.
    pub fn put_topic(&self, topic: &str, partitions: &[&[Id]]) -> Result<()> {
        let numbered = partitions.iter().enumerate();
        let partitions: Map<String, Value> =
            numbered.map(|(number, replicas)| (number.to_string(), json!(replicas))).collect();
        let znode = json!({"version": 1, "partitions": partitions});
        self.put(&format!("/brokers/topics/{topic}"), znode)
    }

    /// Gives a topic one setting, in place of all that it had.
    pub fn put_setting(&self, topic: &str, name: &str, value: &str) -> Result<()> {
        self.put(&format!("/config/topics/{topic}"), json!({"version": 1, "config": {name: value}}))
    }

    fn server(&self) -> &Server {
        match &self.host {
            Host::Shared(server) => server,
            Host::Own(server) => server,
            Host::Ensemble { members, contact } => &members[*contact],
        }
    }

    fn members(&self) -> &[Server] {
        match &self.host {
            Host::Ensemble { members, .. } => members,
            Host::Shared(_) | Host::Own(_) => slice::from_ref(self.server()),
        }
    }

    pub(crate) fn own_servers(&mut self) -> Result<&mut [Server]> {
        // The caller may kill the server, which the connection would be slow to notice.
        self.connection = Connection::default();
        match &mut self.host {
            Host::Shared(_) => bail!("it has no server to itself"),
            Host::Own(server) => Ok(slice::from_mut(server)),
            Host::Ensemble { members, .. } => Ok(members),
        }
    }

    fn access(&self) -> Box<dyn Access + '_> {
        match self.server() {
            Server::Etcd(server) => Box::new(Prefix { server, root: &self.root }),
            Server::ZooKeeper(server) => Box::new(Chroot { server, root: &self.root }),
            Server::Postgres(server) => Box::new(self.rows(server)),
        }
    }
}
