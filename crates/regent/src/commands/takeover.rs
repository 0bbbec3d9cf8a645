//! `regent takeover`

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use cluster::{Cluster, Endpoint, Settings};
use coord_api::{Select, ZPath};
use takeover::{Port, Prepared, TAKEN_SETTINGS};
use tokio::sync::oneshot;
use znodes::EndpointError;

use crate::arguments::Trimmed;
use crate::dashboard::{self, Guard, HostName};
use crate::exit::{Exit, wrong_usage};
use crate::hosted::Hosted;
use crate::http::{Http, HttpFlags};
use crate::settings::SettingSources;
use crate::signals::Signals;
use crate::store_security::StoreSecurityFlags;
use crate::tls::{Security, SecurityFlags};
use crate::{metrics, output};

const LOOKUP_SESSION: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub(crate) struct Takeover {
    /// The controller's id. It must be no broker's, and at most reserved.broker.max.id
    #[arg(long, env = "REGENT_ID", value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(0..))]
    id: i32,
    /// The brokers' zookeeper.connect, with or without zk:// before it
    #[arg(long, env = "REGENT_STORE", hide_env_values = true, value_name = "URL")]
    store: String,
    /// Where to speak Kafka's protocol. If the brokers have several listeners, give
    /// NAME://HOST:PORT for each
    #[arg(long, env = "REGENT_LISTEN", value_name = "HOST:PORT")]
    #[arg(required = true, value_delimiter = ',', value_parser = Trimmed(Listener::from_str))]
    listen: Vec<Listener>,
    /// Where brokers and clients reach a port, if not at the address that it listens on
    #[arg(long, env = "REGENT_ADVERTISE", value_name = "HOST:PORT", value_delimiter = ',')]
    #[arg(value_parser = Trimmed(Listener::from_str))]
    advertise: Vec<Listener>,
    /// The rack to show if the brokers have racks. By default it is one of theirs
    #[arg(long, env = "REGENT_RACK")]
    rack: Option<String>,
    /// Where to serve the dashboard, /metrics, /healthz and /readyz
    #[arg(long, env = "REGENT_HTTP", value_name = "HOST:PORT")]
    http: Option<Endpoint>,
    /// A name by which browsers reach the dashboard, beyond the hosts of --http, --listen and
    /// --advertise, localhost and any IP address
    #[arg(long, env = "REGENT_HTTP_ALLOW_HOST", value_name = "NAME[,…]", value_delimiter = ',')]
    #[arg(value_parser = Trimmed(HostName::from_str))]
    http_allow_host: Vec<HostName>,
    /// Change nothing, and only say whether taking over is safe. Exits 1 if it is not
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    settings: SettingSources,
    #[command(flatten)]
    security: SecurityFlags,
    #[command(flatten)]
    http_security: HttpFlags,
    #[command(flatten)]
    store_security: StoreSecurityFlags,
}

/// `[NAME://]HOST:PORT`
#[derive(Clone, Debug)]
struct Listener {
    name: Option<String>,
    endpoint: Endpoint,
}

impl FromStr for Listener {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, EndpointError> {
        let named = text.split_once("://").map(|(name, rest)| (Some(name.to_uppercase()), rest));
        let (name, address) = named.unwrap_or((None, text));
        Ok(Self { name, endpoint: address.parse()? })
    }
}

impl Takeover {
    /// A check has its verdict to give, and nothing else.
    pub(crate) fn default_log_filter(&self) -> &'static str {
        if self.check { "warn" } else { "info" }
    }

    pub(crate) async fn run(self) -> Result<Exit> {
        if self.check {
            let report = self.describe(self.security.load()?).await?.check().await?;
            output::print(&report)?;
            return Ok(if report.blockers.is_empty() { Exit::Done } else { Exit::Failed });
        }
        let mut signals = Signals::listen()?;
        let Some(prepared) = signals.unless_signalled(self.prepare()).await else {
            return Ok(Exit::Done);
        };
        let (stop, stopped) = oneshot::channel::<()>();
        let mut leading = Box::pin(prepared?.lead_until(async { drop(stopped.await) }));
        if let Some(ended) = signals.unless_signalled(&mut leading).await {
            ended?;
        } else {
            tracing::info!("handing control back; a second signal exits at once");
            drop(stop);
            signals.shut_down(async { Ok(leading.await?) }).await?;
        }
        Ok(Exit::Done)
    }

    async fn prepare(&self) -> Result<Prepared> {
        let (security, for_http) = (self.security.load()?, self.http_security.load()?);
        let own =
            self.listen.iter().chain(&self.advertise).map(|it| &it.endpoint).chain(&self.http);
        let hosted = Hosted::default();
        let pages = dashboard::routes(&hosted, None, Guard::new(own, &self.http_allow_host));
        let pages = for_http.protect(pages, &security);
        let http = self.http.as_ref().map(|at| Http::start(at, &for_http, pages)).transpose()?;
        let prepared = self.describe(security).await?.prepare().await?;
        tracing::warn!("takeover is experimental; SIGTERM hands control back to the brokers");
        if let Some(http) = http {
            hosted.taking_over(prepared.observer());
            metrics::follow_health(hosted);
            let is_leading = prepared.is_leading();
            http.ready_unless(move || {
                (!*is_leading.borrow()).then(|| "this node is not the controller".to_owned())
            });
        }
        Ok(prepared)
    }

    async fn describe(&self, security: Security) -> Result<takeover::Takeover> {
        let Security { transport, access, plaintext } = security;
        let sources = self.settings.read(transport.is_tls())?;
        let settings = sources.apply_except(Settings::default(), &TAKEN_SETTINGS)?;
        let ports = self.ports()?;
        let cluster = self.find_cluster().await?.with_transport(transport);
        let takeover = takeover::Takeover::new(&cluster, self.id, ports).settings(settings);
        let takeover = takeover.access(access).plaintext(plaintext);
        Ok(self.rack.iter().fold(takeover, takeover::Takeover::rack))
    }

    fn ports(&self) -> Result<Vec<Port>> {
        let port = |listener: &Listener| {
            let mut port = Port::new(listener.endpoint.clone());
            port.name.clone_from(&listener.name);
            port
        };
        let mut ports: Vec<_> = self.listen.iter().map(port).collect();
        for Listener { name, endpoint } in &self.advertise {
            let Some(port) = ports.iter_mut().find(|it| it.name == *name && it.advertise.is_none())
            else {
                bail!(wrong_usage(format_args!(
                    "--advertise {endpoint} matches no --listen; give both the same listener name"
                )));
            };
            port.advertise = Some(endpoint.clone());
        }
        Ok(ports)
    }

    /// A session creates its chroot, so a misspelt one is looked for from the root first.
    async fn find_cluster(&self) -> Result<Cluster> {
        let url = self.store.trim();
        let ("zk", rest) = url.split_once("://").unwrap_or(("zk", url)) else {
            bail!(wrong_usage(
                "Kafka's brokers keep their cluster in ZooKeeper; give --store zk://…"
            ));
        };
        let security = self.store_security.read(url)?;
        let cluster = Cluster::connect_with(&self.store, security.clone()).await?;
        if let Some((servers, chroot)) = rest.trim_end_matches('/').split_once('/') {
            let root = Cluster::connect_with(&format!("zk://{servers}"), security).await?;
            let session = root.store().connect(LOOKUP_SESSION).await?;
            let found = session.read(&[Select::Node(ZPath::new(format!("/{chroot}"))?)]).await;
            session.close().await;
            ensure!(!found?.is_empty(), "ZooKeeper has no /{chroot}; give the brokers' chroot");
        }
        Ok(cluster)
    }
}
