//! A proxy on every link, so that any two processes can be parted while all others still talk.
//!
//! Nodes advertise an IP address at which nobody listens. In each party a preloaded library turns
//! that into the party's own loopback address, where a proxy listens on each node's port.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use integration_tests::{Cluster, Id, build_library};
use test_servers::Proxy;

pub(super) const NODES: [Id; 4] = [1, 2, 3, 4];
pub(super) const CLIENTS: usize = 3;

const ADVERTISED_IP: &str = "127.0.0.9";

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
    library: PathBuf,
}

/// Those that open connections, each with its loopback address.
fn callers() -> impl Iterator<Item = (Party, String)> {
    let parties = NODES.map(Party::Node).into_iter().chain((0..CLIENTS).map(Party::Client));
    parties.zip(10..).map(|(party, number)| (party, format!("127.0.0.{number}")))
}

impl Network {
    /// Routes the nodes of a cluster that has yet to start.
    pub(super) fn lay(cluster: &mut Cluster) -> Result<Self> {
        let mut network = Self {
            links: BTreeMap::new(),
            ports: BTreeMap::new(),
            library: build_library("preload")?,
        };
        for (party, _) in callers() {
            let to_store = match party {
                Party::Node(id) => cluster.proxy_store(id)?,
                _ => Proxy::start(cluster.store.address())?,
            };
            network.links.insert((party, Party::Store), to_store);
        }
        for id in NODES {
            let address = cluster.address(id)?;
            let (_, port) = address.rsplit_once(':').context("a node's address has no port")?;
            cluster.advertise(id, format!("{ADVERTISED_IP}:{port}"))?;
            cluster.set_variables(id, network.variables(Party::Node(id))?)?;
            network.ports.insert(id, port.to_owned());
            network.open_port(id)?;
        }
        Ok(network)
    }

    /// The environment in which a process is `party`.
    pub(super) fn variables(&self, party: Party) -> Result<Vec<(OsString, OsString)>> {
        let (_, own) = callers().find(|(it, _)| *it == party).context("it opens no connections")?;
        Ok(vec![
            ("LD_PRELOAD".into(), self.library.clone().into()),
            ("REDIRECT_IP".into(), format!("{ADVERTISED_IP}={own}").into()),
        ])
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
