//! What every command that talks to a running cluster takes.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use cluster::wire::ConnectionError;
use cluster::wire::messages::ApiVersionsRequest;
use cluster::{Admin, Endpoint, Metadata, Transport};
use futures_util::future::select_ok;
use tokio::time;

use crate::arguments::Trimmed;
use crate::output::{self, Format, Joined};
use crate::tls::Certificates;

/// Two seconds in all: enough for a node that was started a moment ago to open its port.
const CONNECT_TRIES: u32 = 20;
const CONNECT_PAUSE: Duration = Duration::from_millis(100);
/// A node that is connected and silent for this long is left to [`Admin`], which tries the others.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// A try is lost only if the controller changes during it.
const CONTROLLER_TRIES: u32 = 3;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub(crate) struct Client {
    /// Any of the cluster's nodes. The command finds the controller through them
    #[arg(long, global = true, env = "REGENT_BOOTSTRAP_SERVER", value_name = "HOST:PORT[,…]")]
    #[arg(value_delimiter = ',', value_parser = Trimmed(Endpoint::from_str))]
    #[arg(default_value = "127.0.0.1:9092")]
    bootstrap_server: Vec<Endpoint>,
    /// How long each request may take, retries and a change of controller included
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// How to print the result
    #[arg(long, global = true, ignore_case = true, default_value = "text")]
    pub(crate) format: Format,
    #[command(flatten)]
    certificates: Certificates,
}

impl Client {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }

    /// Fails early if no node lets it in. That is nearly always a wrong address or certificate,
    /// which [`Admin`] would retry for the whole timeout.
    pub(crate) async fn connect(&self) -> Result<Admin> {
        let timeout = self.timeout();
        let (transport, nodes) = (self.certificates.load()?, Joined(&self.bootstrap_server));
        let cause = match time::timeout(timeout, self.probe_any(&transport, timeout)).await {
            Ok(Ok(())) => {
                let admin = Admin::new(self.bootstrap_server.clone());
                return Ok(admin.with_transport(transport).with_timeout(timeout));
            }
            Ok(Err(ConnectionError::Connect(cause))) => cause.to_string(),
            Ok(Err(cause)) => {
                bail!("cannot talk to {nodes}: {cause} (see --tls-ca, --tls-cert and --tls-key)")
            }
            Err(_) => format!("no connection within {timeout:?}"),
        };
        bail!(
            "cannot reach a node at {nodes}: {cause}; check --bootstrap-server, or start a cluster \
             with `regent up`"
        )
    }

    async fn probe_any(
        &self,
        transport: &Transport,
        timeout: Duration,
    ) -> Result<(), ConnectionError> {
        let probe = |node| Box::pin(probe(transport, node, timeout));
        let any = async || select_ok(self.bootstrap_server.iter().map(probe)).await.map(drop);
        for _ in 1..CONNECT_TRIES {
            match any().await {
                Err(ConnectionError::Connect(_)) => time::sleep(CONNECT_PAUSE).await,
                outcome => return outcome,
            }
        }
        any().await
    }
}

/// Sends a request, because a server refuses a client's certificate only after the handshake.
async fn probe(
    transport: &Transport,
    node: &Endpoint,
    timeout: Duration,
) -> Result<(), ConnectionError> {
    let connection = transport.connect(&node.to_string(), "regent-client", timeout).await;
    let mut connection = connection.map_err(|error| error.failure)?;
    connection.set_timeout(PROBE_TIMEOUT.min(timeout / 4));
    match connection.best_version::<ApiVersionsRequest>().await.map_err(|error| error.failure) {
        Err(refusal @ ConnectionError::Tls(_)) => Err(refusal),
        _ => Ok(()),
    }
}

/// Metadata that an answer can rest on. It waits for a controller, as a change would.
pub(crate) async fn controllers_metadata(admin: &Admin) -> Result<Metadata> {
    for _ in 0..CONTROLLER_TRIES {
        let metadata = admin.metadata().await?;
        if metadata.controller.is_some() && metadata.is_complete {
            return Ok(metadata);
        }
        admin.list_reassignments().await?;
    }
    bail!("the controller keeps changing; see `regent status`")
}

/// Metadata in which no topic is missing. If it may be stale, standard error says so.
pub(crate) async fn complete_metadata(admin: &Admin) -> Result<Metadata> {
    let metadata = admin.metadata().await?;
    ensure!(
        metadata.is_complete,
        "the node that answered has yet to hear from a controller; see `regent status`"
    );
    if metadata.controller.is_none() {
        output::warn("no controller answers, so this is what one node last heard");
    }
    Ok(metadata)
}
