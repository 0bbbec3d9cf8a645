//! Checks a takeover and opens its ports, before anything is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use cluster::{Access, Cluster, Plaintext, Settings};
use controller_core::BrokerKind;
use coord_api::{Session, Store};
use replica_fsm::BrokerId;
use tokio::net::TcpListener;
use tokio::sync::watch;
use wire::BindError;

use crate::broker_settings::{TAKEN_SETTINGS, agreed};
use crate::dial::Address;
use crate::facts::ClusterFacts;
use crate::security::Security;
use crate::{Blocker, Error, Observer, Port, Report, blocker, term};

/// A node that is to become the controller of a Kafka cluster.
#[derive(Clone, Debug)]
pub struct Takeover {
    store: Arc<dyn Store>,
    id: BrokerId,
    ports: Vec<Port>,
    rack: Option<String>,
    settings: Settings,
    security: Security,
    plaintext: Plaintext,
}

/// A takeover that has been found safe and holds its ports, but has changed nothing yet.
#[derive(Debug)]
pub struct Prepared {
    pub(crate) id: BrokerId,
    pub(crate) rack: Option<String>,
    pub(crate) session: Arc<dyn Session>,
    pub(crate) facts: ClusterFacts,
    pub(crate) settings: controller_core::Settings,
    /// By the name of the listener that each stands in for.
    pub(crate) sockets: BTreeMap<String, TcpListener>,
    pub(crate) advertised: BTreeMap<String, Address>,
    pub(crate) security: Security,
    pub(crate) leading: watch::Sender<bool>,
    pub(crate) observer: Observer,
}

impl Takeover {
    /// Node `id`, which must be no broker's, for the Kafka cluster in `cluster`'s store.
    ///
    /// If `cluster` has [TLS](Cluster::with_transport), that is used for the `SSL` listeners.
    ///
    /// The store must be `coord-zookeeper` itself. A wrapper around it hides its ACLs from the checks.
    pub fn new(cluster: &Cluster, id: impl Into<BrokerId>, ports: Vec<Port>) -> Self {
        let store = Arc::clone(cluster.store());
        let security = Security { transport: cluster.transport().clone(), ..Security::default() };
        let (settings, plaintext) = Default::default();
        Self { store, id: id.into(), ports, rack: None, settings, security, plaintext }
    }

    /// The rack to show if the brokers have racks, in place of one of theirs.
    #[must_use]
    pub fn rack(self, rack: impl Into<String>) -> Self {
        Self { rack: Some(rack.into()), ..self }
    }

    /// Its settings, apart from the [`TAKEN_SETTINGS`].
    #[must_use]
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Which certificates are brokers' and admins', on the ports that have TLS. The name in this
    /// node's own counts as a broker's.
    #[must_use]
    pub fn access(mut self, access: Access) -> Self {
        self.security.access = access;
        self
    }

    /// Where it may stand in for a listener without TLS. The default is on loopback only.
    #[must_use]
    pub fn plaintext(self, plaintext: Plaintext) -> Self {
        Self { plaintext, ..self }
    }

    /// Says whether taking over is safe. It changes nothing and opens no port.
    pub async fn check(&self) -> Result<Report, Error> {
        let session = self.store.connect(self.settings.session_timeout()).await?;
        let facts = ClusterFacts::gather(&*session, &self.security.transport).await;
        session.close().await;
        let facts = facts?;
        let security = self.security.checked(&facts, &self.ports)?;
        let (report, _) = self.evaluate(&facts, &security);
        if report.blockers.is_empty() {
            for (port, _, address) in self.ports_by_listener(&facts) {
                let transport = address.transport(&security.transport);
                let allowed = transport.listen_addresses(port.socket_address(), self.plaintext);
                allowed.map_err(|cause| port.bind_error(cause))?;
            }
        }
        Ok(report)
    }

    /// Checks, and opens the ports. It changes nothing, so it may be cancelled.
    pub async fn prepare(self) -> Result<Prepared, Error> {
        let session = self.store.connect(self.settings.session_timeout()).await?;
        let prepared = self.prepare_in(Arc::clone(&session)).await;
        if prepared.is_err() {
            session.close().await;
        }
        prepared
    }

    async fn prepare_in(self, session: Arc<dyn Session>) -> Result<Prepared, Error> {
        let facts = ClusterFacts::gather(&*session, &self.security.transport).await?;
        let security = self.security.checked(&facts, &self.ports)?;
        let (report, settings) = self.evaluate(&facts, &security);
        if !report.blockers.is_empty() {
            return Err(Error::Unsafe(report.blockers));
        }
        let (mut sockets, mut advertised) = (BTreeMap::new(), BTreeMap::new());
        for (port, name, mut address) in self.ports_by_listener(&facts) {
            let failed = |cause| port.bind_error(BindError::Io(cause));
            let transport = address.transport(&security.transport);
            let bound = transport.bind(port.socket_address(), self.plaintext);
            let socket = bound.map_err(|cause| port.bind_error(cause))?;
            let socket = TcpListener::from_std(socket).map_err(failed)?;
            if address.endpoint.port == 0 {
                address.endpoint.port = socket.local_addr().map_err(failed)?.port();
            }
            tracing::info!("standing in for listener {name} at {}", address.endpoint);
            sockets.insert(name.clone(), socket);
            advertised.insert(name, address);
        }
        for (name, value) in report.settings {
            tracing::info!("the brokers have {name}={value}");
        }
        let (Self { id, rack, .. }, (leading, observer)) = (self, Default::default());
        Ok(Prepared {
            id,
            rack,
            session,
            facts,
            settings,
            sockets,
            advertised,
            security,
            leading,
            observer,
        })
    }

    /// Each port, with the name of its listener and the address to advertise.
    fn ports_by_listener(
        &self,
        facts: &ClusterFacts,
    ) -> impl Iterator<Item = (&Port, String, Address)> {
        let names = facts.listener_names();
        self.ports.iter().filter_map(move |port| {
            let name = port.name_among(&names)?;
            let (endpoint, has_tls) = (port.advertised().clone(), facts.has_tls(name));
            Some((port, name.clone(), Address { endpoint, has_tls }))
        })
    }

    fn evaluate(
        &self,
        facts: &ClusterFacts,
        security: &Security,
    ) -> (Report, controller_core::Settings) {
        let mut report = Report {
            brokers: facts.brokers.keys().copied().collect(),
            controller: facts.controller.and_then(|znode| znode.holder),
            partitions: facts.partitions,
            listeners: facts.listener_names().into_iter().collect(),
            settings: Vec::new(),
            stranded: facts.stranded(),
            blockers: blocker::of_cluster(facts, self.id, &self.ports, security),
        };
        let mut settings = self.settings.clone();
        for name in TAKEN_SETTINGS {
            match agreed(facts.answers().map(|it| &it.settings), name) {
                Some(value) => {
                    if let Err(error) = settings.set(name, value) {
                        report.blockers.push(Blocker::Setting(error.to_string()));
                    }
                    report.settings.push((name, value.to_owned()));
                }
                None if report.blockers.is_empty() => {
                    report.blockers.push(Blocker::Setting(format!("none tells its {name}")));
                }
                None => {}
            }
        }
        let mut settings = controller_core::Settings::from(settings);
        // Once deposed, it leaves the cluster to the brokers.
        (settings.brokers, settings.candidate) = (BrokerKind::Kafka, false);
        // A broker of Kafka's that was wrongly suspected would never register again.
        settings.detect_crashes = false;
        settings.detect_hangs = false;
        (report, settings)
    }
}

impl Prepared {
    /// Follows whether this node is the controller and has read the cluster.
    pub fn is_leading(&self) -> watch::Receiver<bool> {
        self.leading.subscribe()
    }

    /// Shows the cluster as this node has it, once it leads.
    pub fn observer(&self) -> Observer {
        self.observer.clone()
    }

    /// Seizes control, keeps it until `stop`, and hands it back.
    ///
    /// It fails if it is deposed first, or if a broker joins that it cannot honour. Dropping it is
    /// a crash: the brokers elect one of their own once the session has run out.
    pub async fn lead_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let session = Arc::clone(&self.session);
        let outcome = term::run(self, stop).await;
        session.close().await;
        outcome
    }
}
