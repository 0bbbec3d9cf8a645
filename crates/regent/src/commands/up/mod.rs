//! `regent up`

mod fleet;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use axum::Router;
use cluster::{Admin, BrokerId, Endpoint, ErrorCode, NewTopic, Settings, Transport};
use futures_util::future::try_join_all;

use self::fleet::{Fleet, NodeSpec};
use crate::arguments::Trimmed;
use crate::dashboard::{self, Buttons, Guard, HostName};
use crate::exit::wrong_usage;
use crate::hosted::Hosted;
use crate::http::{Http, HttpFlags, HttpSecurity};
use crate::output;
use crate::settings::SettingSources;
use crate::signals::Signals;
use crate::store_security::StoreSecurityFlags;
use crate::tls::SecurityFlags;

/// Logs warnings, except each node's about unclean election. The banner gives that one once.
pub(super) const LOG_FILTER: &str = "warn,cluster::runtime=error,cluster::runtime::=warn";

const SAMPLE_TOPIC: &str = "orders";
const SAMPLE_PARTITIONS: i32 = 6;
const MOST_SAMPLE_REPLICAS: u8 = 3;
const DASHBOARD_PORT: u16 = 8092;

#[derive(Debug, clap::Args)]
pub(crate) struct Up {
    /// How many nodes to run. Their ids start at 1
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=100))]
    nodes: u8,
    /// The first node's port on 127.0.0.1; the others follow it. 0 takes any free ports
    #[arg(long, value_name = "P", default_value_t = 9092)]
    port: u16,
    /// A rack. Give several, and they are dealt to the nodes in turn
    #[arg(long)]
    rack: Vec<String>,
    /// Where to serve the dashboard, /metrics, /healthz and /readyz. By default 127.0.0.1:8092, or
    /// any free port if that is taken or --port is 0
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<Endpoint>,
    /// A name by which browsers reach the dashboard, beyond the host of --http, localhost and any
    /// IP address
    #[arg(long, value_name = "NAME[,…]", value_delimiter = ',')]
    #[arg(value_parser = Trimmed(HostName::from_str))]
    http_allow_host: Vec<HostName>,
    /// The store, as for `regent node`
    #[arg(long, value_name = "URL", default_value = "memory://")]
    store: String,
    #[command(flatten)]
    settings: SettingSources,
    #[command(flatten)]
    security: SecurityFlags,
    #[command(flatten)]
    http_security: HttpFlags,
    #[command(flatten)]
    store_security: StoreSecurityFlags,
}

impl Up {
    pub(crate) async fn run(self) -> Result<()> {
        let mut signals = Signals::listen()?;
        let mut settings = Settings::default();
        // All the nodes stop together, with nobody to hand over to, or one does to show a failover.
        settings.set("controlled.shutdown.enable", "false")?;
        let (security, for_http) = (self.security.load()?, self.http_security.load()?);
        let settings = self.settings.read(security.transport.is_tls())?.apply(settings)?;
        let specs = self.specs()?;
        let hosted = Hosted::default();
        let (buttons, commands) = Buttons::new();
        let guard = Guard::new(&self.http, &self.http_allow_host);
        let pages = for_http.protect(dashboard::routes(&hosted, Some(buttons), guard), &security);
        let http = self.start_http(&for_http, pages)?;
        let cluster = self
            .store_security
            .connect(&self.store)
            .await?
            .with_transport(security.transport.clone());
        let mut fleet =
            Fleet::new(cluster, security.access, settings.clone(), specs, hosted.clone())?;

        let serve = async {
            fleet.start_all().await?;
            let http = http.ready_with_nodes(hosted.clone());
            tokio::select! {
                error = fleet.failure() => return Err(error),
                printed = self.print_banner(&hosted, security.transport, http, settings) => printed?,
            }
            fleet.handle_commands(commands).await.map(|never: Infallible| match never {})
        };
        let served = signals.unless_signalled(serve).await.unwrap_or(Ok(()));

        // Also after a failure, or a real store would keep the ids taken for a session timeout.
        let left = signals.shut_down(fleet.stop_all()).await;
        served.and(left)
    }

    fn specs(&self) -> Result<BTreeMap<BrokerId, NodeSpec>> {
        let Self { nodes, port: first, .. } = *self;
        let mut racks = self.rack.iter().cycle().cloned();
        let spec = |position: u16| {
            let port = if first == 0 { Some(0) } else { first.checked_add(position) };
            let port = port.ok_or_else(|| {
                wrong_usage(format_args!("{nodes} ports from {first} up pass 65535; lower --port"))
            })?;
            Ok((BrokerId(i32::from(position) + 1), NodeSpec::new(port, racks.next())?))
        };
        (0..nodes.into()).map(spec).collect()
    }

    fn start_http(&self, security: &HttpSecurity, pages: Router) -> Result<Http> {
        if let Some(address) = &self.http {
            return Http::start(address, security, pages);
        }
        let local = |port| Endpoint { host: "127.0.0.1".to_owned(), port };
        if self.port != 0
            && let Ok(http) = Http::start(&local(DASHBOARD_PORT), security, pages.clone())
        {
            return Ok(http);
        }
        Http::start(&local(0), security, pages)
    }

    async fn print_banner(
        &self,
        hosted: &Hosted,
        transport: Transport,
        http: String,
        settings: Settings,
    ) -> Result<()> {
        let nodes = hosted.nodes();
        try_join_all(nodes.iter().map(|node| node.handle.ready())).await?;
        let endpoints: Vec<_> = nodes.iter().map(|node| node.handle.endpoint().clone()).collect();
        let has_tls = transport.is_tls();
        self.create_sample_topic(Admin::new(endpoints.clone()).with_transport(transport)).await?;
        output::print(Banner { store: &self.store, endpoints, has_tls, http, settings })
    }

    async fn create_sample_topic(&self, admin: Admin) -> Result<()> {
        let replicas = self.nodes.min(MOST_SAMPLE_REPLICAS).into();
        match admin.create_topic(NewTopic::spread(SAMPLE_TOPIC, SAMPLE_PARTITIONS, replicas)).await
        {
            Err(error) if error.code() == ErrorCode::TOPIC_ALREADY_EXISTS => Ok(()),
            created => created.map(drop).context("cannot create the sample topic"),
        }
    }
}

/// What is running, and what to try next.
struct Banner<'a> {
    store: &'a str,
    endpoints: Vec<Endpoint>,
    has_tls: bool,
    http: String,
    settings: Settings,
}

impl fmt::Display for Banner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Regent is up on {}, with the sample topic `{SAMPLE_TOPIC}`.\n", self.store)?;
        for (id, endpoint) in (1..).zip(&self.endpoints) {
            writeln!(f, "  node {id}  {endpoint}")?;
        }
        writeln!(f, "\nThe dashboard is at {}/", self.http)?;
        writeln!(f, "Stop or freeze the controller there, and watch the failover.")?;
        if self.settings.allows_unclean_election() {
            writeln!(
                f,
                "\nUnclean leader election is on: with every in-sync replica down, records may be \
                 lost.\nTo wait for one instead, add --set unclean.leader.election.enable=false."
            )?;
        }
        if let Some(server) = self.endpoints.first() {
            // As it was called, since it need not be on the PATH.
            let regent = std::env::args_os().next().unwrap_or_else(|| "regent".into());
            let regent = regent.display();
            let how = if self.has_tls { ", adding a client's options for TLS" } else { "" };
            writeln!(f, "\nTry these in another terminal{how}:\n")?;
            writeln!(f, "  {regent} status --bootstrap-server {server}")?;
            writeln!(f, "  {regent} topic describe --bootstrap-server {server}")?;
            writeln!(f, "  kcat -b {server} -L")?;
            writeln!(f, "  echo hello | kcat -b {server} -P -t {SAMPLE_TOPIC}")?;
            writeln!(f, "  kcat -b {server} -C -t {SAMPLE_TOPIC} -e")?;
        }
        writeln!(f, "\nPress Ctrl-C to stop. The records are then deleted.")
    }
}
