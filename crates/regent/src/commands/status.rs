//! `regent status`

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use cluster::inspect::{AutopilotStatus, StuckDeletion};
use cluster::{Admin, Balancing, ClusterHealth, ErrorCode, NodeHealth};
use serde::Serialize;

use super::{autopilot, balance};
use crate::client::Client;
use crate::exit::Exit;
use crate::output::{self, Joined, Known, Safe, Table, conditions};

/// A store that takes no writes can hold the controller up, and the verdict must not wait for that.
const TIMEOUT_WITHOUT_WRITES: Duration = Duration::from_secs(2);

pub(super) async fn run(client: &Client) -> Result<Exit> {
    let mut admin = client.connect().await?;
    let health = admin.health().await.context("cannot read the cluster's state")?;
    let exit = if health.healthy { Exit::Done } else { Exit::Unhealthy };
    if health.store_takes_writes == Some(false) {
        admin = admin.with_timeout(TIMEOUT_WITHOUT_WRITES);
    }
    let (balancing, autopilot) = if health.controller.is_some() {
        let (balancing, autopilot) = tokio::join!(balance::balancing(&admin), autopilot(&admin));
        (or_warn(balancing), or_warn(autopilot))
    } else {
        Default::default()
    };
    client.format.print(&Overview { health, balancing, autopilot })?;
    Ok(exit)
}

/// `None` from Kafka's own controller, and from a release that has no autopilot.
async fn autopilot(admin: &Admin) -> Result<Option<AutopilotStatus>> {
    match admin.autopilot().await {
        Err(error) if error.code() == ErrorCode::UNSUPPORTED_VERSION => Ok(None),
        answer => answer.map(Some).context("cannot ask about repair, balancing and maintenance"),
    }
}

/// The verdict stands without these answers.
fn or_warn<T: Default>(answer: Result<T>) -> T {
    answer.inspect_err(|error| output::warn(format_args!("{error:#}"))).unwrap_or_default()
}

#[derive(Debug, Serialize)]
struct Overview {
    #[serde(flatten)]
    health: ClusterHealth,
    #[serde(flatten)]
    balancing: Balancing,
    autopilot: Option<AutopilotStatus>,
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let health = &self.health;
        if health.healthy {
            writeln!(f, "Status:      healthy")?;
        } else {
            writeln!(f, "Status:      unhealthy: {}", Safe(health.problems.join("; ")))?;
        }
        if health.is_of_unregistered_node() {
            return Ok(());
        }
        write_figures(f, health)?;
        let mut table = Table::new(["NODE", "ADDRESS", "RACK", "REPLICAS", "LEADERS", ""]);
        for node @ NodeHealth { id, address, rack, replicas, leaders, .. } in &health.nodes {
            table.row([id, address, &Joined(rack), replicas, &Known(*leaders), &note(node)]);
        }
        write!(f, "\n{table}")?;
        let unfinished = self.unfinished();
        if !unfinished.is_empty() {
            writeln!(f)?;
        }
        unfinished.iter().try_for_each(|line| writeln!(f, "{}", Safe(line)))
    }
}

impl Overview {
    /// What is under way, or waits for an operator.
    fn unfinished(&self) -> Vec<String> {
        let (health, Balancing { drained, plan, .. }) = (&self.health, &self.balancing);
        let mut lines = Vec::new();
        if !drained.is_empty() {
            lines.push(format!("Drained:     {}", Joined(drained)));
        }
        if let Some(plan) = plan.as_ref().filter(|plan| plan.stage.is_active()) {
            lines.push(format!("Plan:        {plan}"));
        }
        lines.extend(self.autopilot.iter().flat_map(autopilot::unfinished));
        for StuckDeletion { topic, brokers } in health.stuck_deletions.iter().flatten() {
            let brokers = Joined(brokers);
            lines.push(format!(
                "Deleting:    {topic}; start broker {brokers}, if need be on an empty disk, or \
                 `regent drain --broker {brokers} --execute`"
            ));
        }
        for strays in health.strays.iter().flatten() {
            let more = if strays.count > strays.examples.len() { ",…" } else { "" };
            let names = Joined(&strays.examples);
            lines.push(format!("Strays:      {names}{more} on broker {}", strays.broker));
        }
        lines
    }
}

fn write_figures(f: &mut fmt::Formatter<'_>, health: &ClusterHealth) -> fmt::Result {
    writeln!(f, "Cluster:     {}", Safe(Joined(&health.cluster_id)))?;
    let controller = health.controller.map_or("none".to_owned(), |id| format!("node {id}"));
    writeln!(f, "Controller:  {controller}, epoch {}", Known(health.controller_epoch))?;
    if health.store_away {
        writeln!(f, "Store:       out of reach; leaders go on where that is safe")?;
    }
    writeln!(f, "Topics:      {}", Known(health.topics))?;
    writeln!(f, "Partitions:  {} ({})", Known(health.partitions), conditions(&health.counts))?;
    if !health.missing_nodes.is_empty() {
        writeln!(f, "Nodes down:  {}", Joined(&health.missing_nodes.keys().collect::<Vec<_>>()))?;
    }
    let parts = [
        (health.store_takes_writes.is_none(), "whether the store takes writes"),
        (health.stuck_deletions.is_none(), "stuck deletions"),
        (health.strays.is_none(), "strays"),
    ];
    let unknown: Vec<_> =
        parts.iter().filter(|(is_unknown, _)| *is_unknown).map(|it| it.1).collect();
    if !unknown.is_empty() {
        writeln!(f, "Unknown:     {}", unknown.join(", "))?;
    }
    Ok(())
}

/// The weightiest thing that sets a node apart.
fn note(node: &NodeHealth) -> String {
    match &node.hang {
        Some(hang) if hang.facts.demoted => format!("demoted: {}", hang.text),
        Some(hang) => format!("hangs: {}", hang.text),
        None if node.leaving => "leaving".to_owned(),
        None if !node.holds_replicas => "holds no replicas".to_owned(),
        None if !node.candidate => "never controller".to_owned(),
        None => String::new(),
    }
}
