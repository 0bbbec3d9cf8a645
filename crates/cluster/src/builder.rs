use std::collections::BTreeMap;
use std::net::ToSocketAddrs;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Handle;
use wire::BindError;
use znodes::Registration;

use crate::runtime::{self, DataService, Launch, Listener, Platform, Site, StampFile};
use crate::{
    Access, BrokerId, Cluster, ClusterId, Endpoint, Error, Node, Plaintext, Records, ReplicaId,
    Settings,
};

/// What a node may be asked to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Roles {
    /// Hold replicas, and stand for controller.
    #[default]
    Both,
    /// Hold replicas.
    Broker,
    /// Stand for controller.
    Controller,
}

/// A node that has yet to join. Mistakes in it are reported by [`join`](Self::join).
#[derive(Debug)]
#[must_use = "nothing happens until `join` or `start`"]
pub struct NodeBuilder {
    cluster: Cluster,
    id: BrokerId,
    listen: String,
    advertised: Option<String>,
    access: Access,
    plaintext: Plaintext,
    rack: Option<String>,
    capacity: NonZeroU32,
    addresses: BTreeMap<String, String>,
    roles: Roles,
    settings: Settings,
    records: Records,
    cluster_id: Option<ClusterId>,
    holdings: Option<Vec<ReplicaId>>,
    damaged: Vec<ReplicaId>,
    stamp_file: Option<PathBuf>,
    service: Option<DataService>,
    runtime: Option<Handle>,
}

impl NodeBuilder {
    pub(crate) fn new(cluster: Cluster, id: BrokerId) -> Self {
        Self {
            cluster,
            id,
            listen: "127.0.0.1:0".to_owned(),
            advertised: None,
            access: Access::new(),
            plaintext: Plaintext::default(),
            rack: None,
            capacity: Registration::USUAL_CAPACITY,
            addresses: BTreeMap::new(),
            roles: Roles::default(),
            settings: Settings::default(),
            records: Records::default(),
            cluster_id: None,
            holdings: None,
            damaged: Vec::new(),
            stamp_file: None,
            service: None,
            runtime: None,
        }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub(crate) fn holds_records(&self) -> bool {
        self.records != Records::None
    }

    /// The node's id, for a service to check against its data before the node registers.
    pub fn id(&self) -> BrokerId {
        self.id
    }

    /// Where the node speaks Kafka's protocol. The default is a free port on loopback.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.listen = address.into();
        self
    }

    /// Where others reach that listener, if not at the address that it listens on.
    pub fn advertise_listener(mut self, address: impl Into<String>) -> Self {
        self.advertised = Some(address.into());
        self
    }

    /// Which certificates are other nodes' and admins'. The name in the node's own counts as a
    /// node's. This needs [TLS](Cluster::with_transport).
    pub fn access(mut self, access: Access) -> Self {
        self.access = access;
        self
    }

    /// Where the node may listen without TLS. The default is on loopback only.
    pub fn plaintext(mut self, plaintext: Plaintext) -> Self {
        self.plaintext = plaintext;
        self
    }

    /// Publishes one of the service's own addresses, for its followers and its clients.
    pub fn advertise(mut self, name: impl Into<String>, address: impl Into<String>) -> Self {
        self.addresses.insert(name.into(), address.into());
        self
    }

    /// The node's rack. A partition's replicas are spread over racks.
    pub fn rack(mut self, rack: impl Into<String>) -> Self {
        self.rack = Some(rack.into());
        self
    }

    /// How much the node can carry, compared with the others. The default is 100, and balancing gives
    /// a node of 200 twice as much.
    pub fn capacity(mut self, capacity: NonZeroU32) -> Self {
        self.capacity = capacity;
        self
    }

    /// What the node may be asked to do.
    pub fn roles(mut self, roles: Roles) -> Self {
        self.roles = roles;
        self
    }

    /// Runs the node's tasks on `runtime`, which needs I/O and timers, in place of the library's own
    /// threads. Whatever blocks that runtime then makes the node hang.
    pub fn runtime(mut self, runtime: Handle) -> Self {
        self.runtime = Some(runtime);
        self
    }

    /// The node's settings.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// What the node's replicas hold. **A service that replicates anything must set this**: by
    /// default replicas hold nothing, and a node whose service replicates all the same is stopped.
    ///
    /// Go on saying [`Records::MayBeLost`] at each start until one [`join`](Self::join) has
    /// returned with it. From then on the cluster remembers the loss.
    pub fn records(mut self, records: Records) -> Self {
        self.records = records;
        self
    }

    /// The cluster that the node's data belongs to. Any other refuses the node.
    pub fn cluster_id(mut self, id: ClusterId) -> Self {
        self.cluster_id = Some(id);
        self
    }

    /// Every replica on the node's disk. One that is not among them counts as having lost its
    /// records, and one that is not assigned is reported as a [stray](crate::NodeHandle::strays).
    pub fn holding(mut self, replicas: impl IntoIterator<Item = ReplicaId>) -> Self {
        self.holdings.get_or_insert_default().extend(replicas);
        self
    }

    /// Replicas that may have lost records, while the node's others are intact.
    ///
    /// Go on naming one at each start until a [change](crate::Change) has come for it. From then on
    /// the cluster remembers the loss.
    pub fn damaged(mut self, replicas: impl IntoIterator<Item = ReplicaId>) -> Self {
        self.damaged.extend(replicas);
        self
    }

    /// A small file for the library to keep, **among the service's data**, so that the two are only
    /// ever copied, put back or lost together.
    ///
    /// With it, an older copy of the data counts as having lost records, a store that has gone back
    /// in time is found out, and so is data of another node or cluster.
    pub fn stamp_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.stamp_file = Some(path.into());
        self
    }

    /// Serves more of Kafka's protocol on the node's port, such as Produce and Fetch.
    ///
    /// The service runs on the library's threads, so it must never block. It sees only the requests
    /// that [`access`](Self::access) allows.
    pub fn serve(mut self, service: impl wire::Service) -> Self {
        self.service = Some(DataService::new(service));
        self
    }

    /// Starts the node, and waits until it is registered.
    ///
    /// While the store cannot be reached it logs that and keeps trying.
    pub async fn join(self) -> Result<Node, Error> {
        let node = self.start()?;
        node.handle().joined().await?;
        Ok(node)
    }

    /// Starts the node without waiting for it to [register](crate::NodeHandle::joined).
    pub fn start(self) -> Result<Node, Error> {
        if self.id.0 < 0 {
            return Err(invalid(format!("its id {} is negative; ids start at 0", self.id)));
        }
        let has_data = self.stamp_file.is_some() || !self.damaged.is_empty();
        if has_data && self.records == Records::None {
            return Err(invalid("it has data, but joins with `Records::None`; call `records` too"));
        }
        if self.records == Records::Intact && (self.stamp_file.is_none() || self.holdings.is_none())
        {
            tracing::warn!(
                "node {} says that its records are intact, which cannot be checked while it starts \
                 alone; call `stamp_file` and `holding` on its builder",
                self.id
            );
        }
        let stamped =
            self.stamp_file.as_deref().map(|path| StampFile::open(path, self.id)).transpose()?;
        let (stamp_file, stamps) = stamped.unzip();
        let site = self.open_site()?;
        let access = match site.transport.own_name(&site.endpoint.host).map_err(invalid)? {
            Some(name) => self.access.node(name),
            None if self.access == Access::new() => self.access,
            None => return Err(invalid("without TLS it cannot tell nodes or admins; turn TLS on")),
        };

        let mut registration = Registration::new(site.endpoint.clone());
        registration.has_tls = site.transport.is_tls();
        registration.rack = self.rack;
        registration.capacity = self.capacity;
        registration.addresses = self.addresses;
        registration.holds_replicas = self.roles != Roles::Controller;
        registration.is_candidate = self.roles != Roles::Broker;
        // The controller would ignore a registration that it cannot read.
        Registration::parse(&registration.encode(0)).map_err(invalid)?;

        let mut config = node_core::Config::new(self.id, registration);
        config.records = self.records;
        config.cluster_id = self.cluster_id;
        (config.holdings, config.damaged, config.stamps) = (self.holdings, self.damaged, stamps);
        config.max_lag = self.settings.max_lag;
        config.allows_unclean = self.settings.allows_unclean_election();
        config.hang_timeouts =
            self.settings.controller.detect_hangs.then_some(self.settings.hang_timeouts);
        let mut settings = self.settings;
        settings.controller.candidate = self.roles != Roles::Broker;
        runtime::launch(Launch {
            site,
            access,
            config,
            stamp_file,
            settings,
            service: self.service,
        })
    }

    /// Opens the node's port.
    fn open_site(&self) -> Result<Site, Error> {
        let (transport, runtime) = (self.cluster.transport.clone(), self.runtime.clone());
        #[cfg(feature = "testing")]
        if let Some(test) = &self.cluster.test {
            return test.open_site(self.id, transport, runtime);
        }
        let listen: Endpoint = self.listen.parse().map_err(invalid)?;
        let advertised: Option<Endpoint> =
            self.advertised.as_deref().map(str::parse).transpose().map_err(invalid)?;
        let unbound = |cause: std::io::Error| Error::Listen {
            address: listen.to_string(),
            cause: cause.to_string(),
        };
        let addresses = (listen.host.as_str(), listen.port).to_socket_addrs().map_err(unbound)?;
        let addresses: Vec<_> = addresses.collect();
        if advertised.is_none() && addresses.iter().any(|it| it.ip().is_unspecified()) {
            return Err(invalid(format!(
                "nobody can connect to {listen}; advertise an address as well"
            )));
        }
        let listener = match transport.bind(&addresses[..], self.plaintext) {
            Ok(listener) => listener,
            Err(BindError::Io(cause)) => return Err(unbound(cause)),
            Err(BindError::Exposed) => return Err(Error::Exposed(listen)),
        };
        let port = listener.local_addr().map_err(unbound)?.port();
        Ok(Site {
            platform: Platform::System(Instant::now()),
            store: Arc::clone(&self.cluster.store),
            transport,
            listener: Listener::Tcp(listener),
            endpoint: advertised.unwrap_or(Endpoint { port, ..listen }),
            runtime,
        })
    }
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(cause.to_string())
}
