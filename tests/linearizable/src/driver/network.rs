//! A proxy on every link, so that any two processes can be parted while all others still talk.
//!
//! A node advertises a name. Each party has a hosts file of its own, in which that name leads to
//! the party's own loopback address. There a proxy listens on the node's port.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::OsString;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::{Cluster, Id};
use test_servers::{Proxy, Scratch, resolve_names_by};

pub(super) const NODES: [Id; 4] = [1, 2, 3, 4];
pub(super) const CLIENTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    Node(Id),
    Client(usize),
    Store,
}

pub(super) struct Network {
    /// By who connects, and to whom.
    links: BTreeMap<(Party, Party), Proxy>,
    ports: BTreeMap<Id, String>,
    hosts: Scratch,
}

/// Those that open connections, each with its loopback address.
fn callers() -> impl Iterator<Item = (Party, String)> {
    let parties = NODES.map(Party::Node).into_iter().chain((0..CLIENTS).map(Party::Client));
    parties.zip(10..).map(|(party, number)| (party, format!("127.0.0.{number}")))
}

fn name(id: Id) -> String {
    format!("node-{id}.test")
}

impl Network {
    /// Routes the nodes of a cluster that has yet to start.
    pub(super) fn lay(cluster: &mut Cluster) -> Result<Self> {
        let mut network =
            Self { links: BTreeMap::new(), ports: BTreeMap::new(), hosts: Scratch::new()? };
        for (party, address) in callers() {
            let lines = NODES.map(|id| format!("{address} {}\n", name(id)));
            fs::write(network.hosts.path().join(format!("{party:?}")), lines.concat())?;
            let to_store = match party {
                Party::Node(id) => cluster.proxy_store(id)?,
                _ => Proxy::start(cluster.store.address())?,
            };
            network.links.insert((party, Party::Store), to_store);
        }
        for id in NODES {
            let address = cluster.address(id)?;
            let (_, port) = address.rsplit_once(':').context("a node's address has no port")?;
            cluster.advertise(id, format!("{}:{port}", name(id)))?;
            cluster.set_variables(id, network.variables(Party::Node(id))?)?;
            network.ports.insert(id, port.to_owned());
            network.open_port(id)?;
        }
        Ok(network)
    }

    /// The environment in which a process is `party`.
    pub(super) fn variables(&self, party: Party) -> Result<Vec<(OsString, OsString)>> {
        let mut sample = Command::new("");
        resolve_names_by(&self.hosts.path().join(format!("{party:?}")), &mut sample)?;
        Ok(sample.get_envs().filter_map(|(name, it)| Some((name.into(), it?.into()))).collect())
    }

    pub(super) fn store_address(&self, party: Party) -> &str {
        self.links[&(party, Party::Store)].address()
    }

    /// Has connections to a node refused, as after a crash. A proxy would accept them.
    pub(super) fn close_port(&mut self, id: Id) {
        self.links.retain(|&(_, to), _| to != Party::Node(id));
    }

    pub(super) fn open_port(&mut self, id: Id) -> Result<()> {
        let port = &self.ports[&id];
        for (from, address) in callers() {
            if let Entry::Vacant(link) = self.links.entry((from, Party::Node(id))) {
                let (own, target) = (format!("{address}:{port}"), format!("127.0.0.1:{port}"));
                link.insert(Proxy::start_at(&own, &target)?);
            }
        }
        Ok(())
    }

    /// The links on which `is_wanted` holds of the caller and the callee.
    pub(super) fn links(
        &self,
        is_wanted: impl Fn(Party, Party) -> bool,
    ) -> impl Iterator<Item = &Proxy> {
        self.links.iter().filter(move |&(&(from, to), _)| is_wanted(from, to)).map(|(_, link)| link)
    }

    pub(super) fn heal(&self) {
        self.links.values().for_each(Proxy::heal);
    }
}
