//! `regent node`

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use clap::builder::EnumValueParser;
use cluster::{Endpoint, NodeBuilder, Roles, Settings};
use regent_formats::config::Config;

use crate::arguments::Trimmed;
use crate::dashboard::{self, Guard, HostName};
use crate::hosted::Hosted;
use crate::http::{Http, HttpFlags};
use crate::running_node::RunningNode;
use crate::settings::SettingSources;
use crate::signals::Signals;
use crate::store_security::StoreSecurityFlags;
use crate::tls::{Security, SecurityFlags};

const DEFAULT_LISTENER: &str = "127.0.0.1:9092";
/// Leaves time to close the session within the 30 seconds that Kubernetes waits by default.
const HANDOVER_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Debug, clap::Args)]
pub(crate) struct Node {
    /// The node's id, which no other node of the cluster may have
    #[arg(long, env = "REGENT_ID", value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(0..), required_unless_present = "config")]
    id: Option<i32>,
    /// The store: etcd://HOST:PORT/PREFIX, postgres://HOST:PORT/DATABASE/PREFIX or
    /// zk://HOST:PORT/CHROOT, with any number of hosts and an optional prefix, or
    /// Kafka's zookeeper.connect, or memory://
    #[arg(long, env = "REGENT_STORE", value_name = "URL", required_unless_present = "config")]
    #[arg(hide_env_values = true)]
    store: Option<String>,
    // Clap must not fill the default in, as the file's value comes before it.
    #[arg(help = format!("Where to speak Kafka's protocol [default: {DEFAULT_LISTENER}]"))]
    #[arg(long, env = "REGENT_LISTEN", value_name = "HOST:PORT")]
    listen: Option<Endpoint>,
    /// Where others reach that port, if not at the address that it listens on
    #[arg(long, env = "REGENT_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<Endpoint>,
    /// The node's rack. A partition's replicas are spread over racks
    #[arg(long, env = "REGENT_RACK")]
    rack: Option<String>,
    /// How much it can carry. Balancing gives a node of 200 twice as much as one of 100, the default
    #[arg(long, env = "REGENT_CAPACITY", value_name = "N")]
    capacity: Option<NonZeroU32>,
    /// What the node may be asked to do [default: broker,controller]
    #[arg(long, env = "REGENT_ROLES", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = Trimmed(EnumValueParser::<Role>::new()))]
    roles: Vec<Role>,
    /// Where to serve the dashboard, /metrics, /healthz and /readyz
    #[arg(long, env = "REGENT_HTTP", value_name = "HOST:PORT")]
    http: Option<Endpoint>,
    /// A name by which browsers reach the dashboard, beyond the hosts of --http, --listen and
    /// --advertise, localhost and any IP address
    #[arg(long, env = "REGENT_HTTP_ALLOW_HOST", value_name = "NAME[,…]", value_delimiter = ',')]
    #[arg(value_parser = Trimmed(HostName::from_str))]
    http_allow_host: Vec<HostName>,
    /// Keep records in this folder, and serve them to Kafka's clients
    #[arg(long, env = "REGENT_LOG_DIR", value_name = "DIR")]
    log_dir: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingSources,
    #[command(flatten)]
    security: SecurityFlags,
    #[command(flatten)]
    http_security: HttpFlags,
    #[command(flatten)]
    store_security: StoreSecurityFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Role {
    Broker,
    Controller,
}

/// What the flags and the file say together.
struct Description {
    builder: NodeBuilder,
    /// Where it listens, and what it advertises.
    addresses: Vec<Endpoint>,
    log_dir: Option<PathBuf>,
}

impl Node {
    pub(crate) async fn run(self) -> Result<()> {
        let mut signals = Signals::listen()?;
        let Some(started) = signals.unless_signalled(self.start()).await else {
            return Ok(());
        };
        let mut running = started?;
        if let Some(stopped) = signals.unless_signalled(running.stopped()).await {
            stopped?;
        }
        tracing::info!("shutting down; a second signal exits at once");
        signals.shut_down(running.leave(HANDOVER_DEADLINE)).await?;
        tracing::info!("stopped");
        Ok(())
    }

    async fn start(&self) -> Result<RunningNode> {
        let (security, for_http) = (self.security.load()?, self.http_security.load()?);
        let Description { builder, addresses, log_dir } = self.describe(security.clone()).await?;
        let own = self.http.iter().chain(&addresses);
        let hosted = Hosted::default();
        let pages = dashboard::routes(&hosted, None, Guard::new(own, &self.http_allow_host));
        let pages = for_http.protect(pages, &security);
        let http = self.http.as_ref().map(|at| Http::start(at, &for_http, pages)).transpose()?;
        let running = RunningNode::start(builder, log_dir).await?;
        hosted.started(running.node());
        if let Some(http) = http {
            http.ready_with_nodes(hosted);
        }
        Ok(running)
    }

    async fn describe(&self, security: Security) -> Result<Description> {
        let mut sources = self.settings.read(security.transport.is_tls())?;
        let id = sources.require("broker.id", self.id, Config::take_id)?;
        let store = sources.require("zookeeper.connect", self.store.clone(), Config::take_store)?;
        let advertise = sources.or_file(self.advertise.clone(), Config::take_advertised)?;
        let listen = if advertise == self.advertise {
            sources.or_file(self.listen.clone(), Config::take_listener)?
        } else {
            // Kafka's default is every interface, so the file may advertise one that ours is not on.
            Some(sources.require("listeners", self.listen.clone(), Config::take_listener)?)
        };
        let listen = listen.map_or_else(|| DEFAULT_LISTENER.parse(), Ok)?;
        let rack = sources.or_file(self.rack.clone(), Config::take_rack)?;
        let roles = sources.or_file(self.roles(), Config::take_roles)?;
        let log_dir = sources.or_file(self.log_dir.clone(), Config::take_log_dir)?;
        let mut builder = self
            .store_security
            .connect(&store)
            .await?
            .with_transport(security.transport)
            .node(id)
            .access(security.access)
            .plaintext(security.plaintext)
            .listen(listen.to_string())
            .roles(roles.unwrap_or_default())
            .settings(sources.apply(Settings::default())?);
        if let Some(address) = &advertise {
            builder = builder.advertise_listener(address.to_string());
        }
        if let Some(rack) = rack {
            builder = builder.rack(rack);
        }
        if let Some(capacity) = self.capacity {
            builder = builder.capacity(capacity);
        }
        let addresses = [listen].into_iter().chain(advertise).collect();
        Ok(Description { builder, addresses, log_dir })
    }

    fn roles(&self) -> Option<Roles> {
        match [Role::Broker, Role::Controller].map(|role| self.roles.contains(&role)) {
            [true, true] => Some(Roles::Both),
            [true, false] => Some(Roles::Broker),
            [false, true] => Some(Roles::Controller),
            [false, false] => None,
        }
    }
}
