//! `regent maintenance`

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use cluster::inspect::MaintenanceStatus;
use cluster::{Admin, BrokerId};
use serde::Serialize;

use crate::client::Client;
use crate::output::{Table, span};

#[derive(Debug, clap::Args)]
pub(crate) struct Maintenance {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: Client,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Wait until a node can stop safely, and move its leaderships away. Exits 1, with the reason,
    /// if that is not so within --timeout
    Enable(Enable),
    /// End a node's maintenance, if it has any
    Disable(Node),
    /// List the nodes in maintenance
    Status,
}

#[derive(Debug, clap::Args)]
struct Node {
    /// The node
    #[arg(long, value_name = "ID", value_parser = clap::value_parser!(i32).range(0..))]
    broker: i32,
}

#[derive(Debug, clap::Args)]
struct Enable {
    #[command(flatten)]
    node: Node,
    /// How long it lasts, in seconds or as in 30m or 2h. Until then its replicas are not repaired
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    duration: Duration,
    /// Also end it once the node has started again
    #[arg(long)]
    until_restart: bool,
}

#[derive(Serialize)]
struct Changed {
    broker: BrokerId,
    result: Change,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Enabled,
    Disabled,
    NotInMaintenance,
}

#[derive(Serialize)]
struct Grants {
    now_ms: u64,
    maintenance: Vec<MaintenanceStatus>,
}

impl Maintenance {
    pub(crate) async fn run(self) -> Result<()> {
        let (admin, format) = (self.client.connect().await?, self.client.format);
        match self.action {
            Action::Enable(enable) => format.print(&enable.run(&admin).await?),
            Action::Disable(node) => format.print(&disable(&admin, BrokerId(node.broker)).await?),
            Action::Status => format.print(&grants(&admin).await?),
        }
    }
}

impl Enable {
    async fn run(self, admin: &Admin) -> Result<Changed> {
        let broker = BrokerId(self.node.broker);
        let asked = cluster::Maintenance::of(broker).lasting(self.duration);
        let asked = if self.until_restart { asked.until_restart() } else { asked };
        admin.begin_maintenance(asked).await.context("cannot begin the maintenance")?;
        Ok(Changed { broker, result: Change::Enabled })
    }
}

async fn disable(admin: &Admin, broker: BrokerId) -> Result<Changed> {
    let had_grant = grants(admin).await?.maintenance.iter().any(|it| it.broker == broker);
    admin.end_maintenance(broker).await.context("cannot end the maintenance")?;
    Ok(Changed {
        broker,
        result: if had_grant { Change::Disabled } else { Change::NotInMaintenance },
    })
}

async fn grants(admin: &Admin) -> Result<Grants> {
    let status = admin.autopilot().await.context("cannot ask who is in maintenance")?;
    Ok(Grants { now_ms: status.now_ms, maintenance: status.maintenance })
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().map(Duration::from_secs);
    let duration = seconds.or_else(|_| humantime::parse_duration(text));
    let duration = duration.ok().filter(|it| *it >= Duration::from_secs(1));
    duration.ok_or("write a second or more, such as 90, 30m or 2h")
}

/// `in 59 min, or once it has restarted`
pub(super) fn end_of(grant: &MaintenanceStatus, now_ms: u64) -> String {
    let restart = if grant.until_restart { ", or once it has restarted" } else { "" };
    format!("in {}{restart}", span(grant.until_ms.saturating_sub(now_ms)))
}

impl fmt::Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.broker;
        match self.result {
            Change::Enabled => writeln!(f, "Node {id} is in maintenance, and can be stopped now."),
            Change::Disabled => writeln!(f, "Node {id}'s maintenance has ended."),
            Change::NotInMaintenance => writeln!(f, "Node {id} is not in maintenance."),
        }
    }
}

impl fmt::Display for Grants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.maintenance.is_empty() {
            return writeln!(f, "No node is in maintenance.");
        }
        let mut table = Table::new(["NODE", "STATE", "LEADERS", "ENDS"]);
        for grant in &self.maintenance {
            let state = if grant.is_up { "up" } else { "down" };
            table.row([&grant.broker, &state, &grant.leaders, &end_of(grant, self.now_ms)]);
        }
        table.fmt(f)
    }
}
