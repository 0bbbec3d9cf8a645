//! `regent up`

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use cluster::{Admin, Cluster, Endpoint, ErrorCode, NewTopic, NodeHandle, Settings};
use futures_util::future::{join_all, try_join, try_join_all};

use crate::exit::{Exit, wrong_usage};
use crate::http::Http;
use crate::member::{self, Member};
use crate::output;
use crate::settings::SettingSources;
use crate::signals::Signals;

/// Warnings, but for each node's one about unclean election: the welcome says that once for all.
pub(super) const LOG_FILTER: &str = "warn,cluster::runtime=error,cluster::runtime::=warn";

const SAMPLE_TOPIC: &str = "orders";
const SAMPLE_PARTITIONS: i32 = 6;
const MOST_SAMPLE_REPLICAS: u8 = 3;
const LEAVE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub(crate) struct Up {
    /// How many nodes to run. Their ids start at 1
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=100))]
    nodes: u8,
    /// The first node's port on 127.0.0.1; the others follow it. 0 takes any free ports
    #[arg(long, value_name = "P", default_value_t = 9092)]
    port: u16,
    /// Where to serve /healthz and /readyz
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<Endpoint>,
    /// The store, as for `regent node`
    #[arg(long, value_name = "URL", default_value = "memory://")]
    store: String,
    #[command(flatten)]
    settings: SettingSources,
}

impl Up {
    pub(crate) async fn run(self) -> Result<Exit> {
        let mut signals = Signals::listen()?;
        let mut settings = Settings::default();
        // All the nodes stop together, so there is nobody to hand over to.
        settings.set("controlled.shutdown.enable", "false")?;
        let settings = self.settings.apply(settings)?;
        let ports = self.ports()?;
        let cluster = Cluster::connect(&self.store).await?;
        let http = Http::start(self.http.as_ref()).await?;
        let logs = member::temporary_folder()?;

        let mut members = Vec::new();
        let serve = async {
            for (id, port) in (1..).zip(ports) {
                let node = cluster.node(id).listen(format!("127.0.0.1:{port}"));
                let folder = logs.path().join(id.to_string());
                members.push(Member::start(node.settings(settings.clone()), Some(folder)).await?);
            }
            let nodes: Vec<_> = members.iter().map(|member| member.node().clone()).collect();
            let http = http.map(|http| http.answer_for(nodes.clone()));
            let welcome = async {
                try_join_all(nodes.iter().map(NodeHandle::ready)).await?;
                let endpoints: Vec<_> = nodes.iter().map(|node| node.endpoint().clone()).collect();
                self.create_sample_topic(Admin::new(endpoints.clone())).await?;
                output::print(Welcome { store: &self.store, endpoints, http, settings })
            };
            let stopped = try_join_all(members.iter_mut().map(Member::stopped));
            try_join(stopped, welcome).await.map(drop)
        };
        let served = signals.unless_signalled(serve).await.unwrap_or(Ok(()));

        // Also after a failure, or a real store would keep the ids taken for a session timeout.
        let leave = join_all(members.into_iter().map(|member| member.stop(LEAVE_DEADLINE)));
        let left = signals.shut_down(async { leave.await.into_iter().collect() }).await;
        served.and(left).map(|()| Exit::Done)
    }

    fn ports(&self) -> Result<Vec<u16>> {
        let Self { nodes, port: first, .. } = *self;
        let port = |position| if first == 0 { Some(0) } else { first.checked_add(position) };
        (0..nodes.into()).map(port).collect::<Option<_>>().ok_or_else(|| {
            wrong_usage(format_args!("{nodes} ports from {first} up pass 65535; lower --port"))
        })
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
struct Welcome<'a> {
    store: &'a str,
    endpoints: Vec<Endpoint>,
    http: Option<Endpoint>,
    settings: Settings,
}

impl fmt::Display for Welcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Regent is up on {}, with the sample topic `{SAMPLE_TOPIC}`.\n", self.store)?;
        for (id, endpoint) in (1..).zip(&self.endpoints) {
            writeln!(f, "  node {id}  {endpoint}")?;
        }
        if let Some(http) = &self.http {
            writeln!(f, "  health  http://{http}/healthz and /readyz")?;
        }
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
            writeln!(f, "\nTry these in another terminal:\n")?;
            writeln!(f, "  {regent} status --bootstrap-server {server}")?;
            writeln!(f, "  {regent} topic describe --bootstrap-server {server}")?;
            writeln!(f, "  kcat -b {server} -L")?;
            writeln!(f, "  echo hello | kcat -b {server} -P -t {SAMPLE_TOPIC}")?;
            writeln!(f, "  kcat -b {server} -C -t {SAMPLE_TOPIC} -e")?;
        }
        writeln!(f, "\nPress Ctrl-C to stop. The records are then deleted.")
    }
}
