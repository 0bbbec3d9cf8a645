//! `regent node`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use cluster::{Cluster, Endpoint, NodeBuilder, Roles, Settings};

use crate::exit::Exit;
use crate::http::Http;
use crate::member::Member;
use crate::settings::SettingSources;
use crate::signals::Signals;

/// Leaves time to close the session within the 30 seconds that Kubernetes waits by default.
const HANDOVER_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Debug, clap::Args)]
pub(crate) struct Node {
    /// The node's id, which no other node of the cluster may have
    #[arg(long, env = "REGENT_ID", value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(0..))]
    id: i32,
    /// The store: etcd://HOST:PORT/PREFIX or zk://HOST:PORT/CHROOT, with any number of hosts and
    /// an optional path, or memory://
    #[arg(long, env = "REGENT_STORE", value_name = "URL")]
    store: String,
    /// Where to speak Kafka's protocol
    #[arg(long, env = "REGENT_LISTEN", value_name = "HOST:PORT")]
    listen: Endpoint,
    /// Where others reach that port, if not at the address that it listens on
    #[arg(long, env = "REGENT_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<Endpoint>,
    /// The node's rack. A partition's replicas are spread over racks
    #[arg(long, env = "REGENT_RACK")]
    rack: Option<String>,
    /// What the node may be asked to do
    #[arg(long, env = "REGENT_ROLES", value_delimiter = ',', ignore_case = true)]
    #[arg(default_value = "broker,controller")]
    roles: Vec<Role>,
    /// Where to serve /healthz and /readyz
    #[arg(long, env = "REGENT_HTTP", value_name = "HOST:PORT")]
    http: Option<Endpoint>,
    /// Keep records in this folder, and serve them to Kafka's clients
    #[arg(long, env = "REGENT_LOG_DIR", value_name = "DIR")]
    log_dir: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingSources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Role {
    Broker,
    Controller,
}

impl Node {
    pub(crate) async fn run(self) -> Result<Exit> {
        let mut signals = Signals::listen()?;
        let Some(started) = signals.unless_signalled(self.start()).await else {
            return Ok(Exit::Done);
        };
        let mut member = started?;
        if let Some(stopped) = signals.unless_signalled(member.stopped()).await {
            stopped?;
        }
        tracing::info!("shutting down; a second signal exits at once");
        signals.shut_down(member.leave(HANDOVER_DEADLINE)).await?;
        tracing::info!("stopped");
        Ok(Exit::Done)
    }

    async fn start(&self) -> Result<Member> {
        let builder = self.describe().await?;
        let http = Http::start(self.http.as_ref()).await?;
        let member = Member::start(builder, self.log_dir.clone()).await?;
        if let Some(http) = http {
            http.answer_for(vec![member.node().clone()]);
        }
        Ok(member)
    }

    async fn describe(&self) -> Result<NodeBuilder> {
        let roles = match [Role::Broker, Role::Controller].map(|role| self.roles.contains(&role)) {
            [true, true] => Roles::Both,
            [true, false] => Roles::Broker,
            [false, _] => Roles::Controller,
        };
        let mut builder = Cluster::connect(&self.store)
            .await?
            .node(self.id)
            .listen(self.listen.to_string())
            .roles(roles)
            .settings(self.settings.apply(Settings::default())?);
        if let Some(address) = &self.advertise {
            builder = builder.advertise_listener(address.to_string());
        }
        if let Some(rack) = &self.rack {
            builder = builder.rack(rack);
        }
        Ok(builder)
    }
}
