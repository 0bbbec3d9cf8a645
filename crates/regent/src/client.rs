//! What every command that talks to a running cluster takes.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use cluster::{Admin, Endpoint, Metadata};
use futures_util::future::select_ok;
use tokio::net::TcpStream;
use tokio::time;

use crate::output::{self, Format, Joined};

/// Two seconds in all: enough for a node that was started a moment ago to open its port.
const KNOCKS: u32 = 20;
const KNOCK_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub(crate) struct Client {
    /// Any of the cluster's nodes. The command finds the controller through them
    #[arg(long, global = true, env = "REGENT_BOOTSTRAP_SERVER", value_name = "HOST:PORT[,…]")]
    #[arg(value_delimiter = ',', default_value = "127.0.0.1:9092")]
    bootstrap_server: Vec<Endpoint>,
    /// How long each request may take, retries and a change of controller included
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// How to print the result
    #[arg(long, global = true, ignore_case = true, default_value = "text")]
    pub(crate) format: Format,
}

impl Client {
    /// Fails early if no node takes a connection. That is nearly always a wrong address, which
    /// [`Admin`] would retry for the whole timeout.
    pub(crate) async fn connect(&self) -> Result<Admin> {
        let timeout = Duration::from_secs(self.timeout.into());
        let cause = match time::timeout(timeout, self.knock()).await {
            Ok(Ok(())) => {
                return Ok(Admin::new(self.bootstrap_server.clone()).with_timeout(timeout));
            }
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => format!("no connection within {timeout:?}"),
        };
        bail!(
            "cannot reach a node at {}: {cause}; check --bootstrap-server, or start a cluster with \
             `regent up`",
            Joined(&self.bootstrap_server)
        )
    }

    async fn knock(&self) -> std::io::Result<()> {
        let connect = |node: &Endpoint| Box::pin(TcpStream::connect(node.to_string()));
        let any = || select_ok(self.bootstrap_server.iter().map(connect));
        for _ in 1..KNOCKS {
            if any().await.is_ok() {
                return Ok(());
            }
            time::sleep(KNOCK_PAUSE).await;
        }
        any().await.map(drop)
    }
}

/// Metadata in which no topic is missing. If it may be stale, standard error says so.
pub(crate) async fn complete_metadata(admin: &Admin) -> Result<Metadata> {
    let metadata = admin.metadata().await?;
    ensure!(
        metadata.is_complete,
        "the node that answered has yet to hear from a controller; see `regent status`"
    );
    if metadata.controller.is_none() {
        output::remark("warning: no controller answers, so this is what one node last heard");
    }
    Ok(metadata)
}
