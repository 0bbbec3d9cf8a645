//! `regent status`

use std::fmt;

use anyhow::{Context, Result};
use cluster::Balancing;
use serde::Serialize;

use super::balance;
use crate::client::Client;
use crate::exit::Exit;
use crate::health::{Node, Report};
use crate::output::{self, Joined, Safe, Table};

pub(super) async fn run(client: &Client) -> Result<Exit> {
    let admin = client.connect().await?;
    let metadata = admin.metadata().await.context("cannot read the cluster's state")?;
    let report = Report::of(&metadata, metadata.controller);
    let exit = if report.healthy { Exit::Done } else { Exit::Unhealthy };
    let mut balancing = Balancing::default();
    if report.controller.is_some() {
        match balance::balancing(&admin).await {
            Ok(answer) => balancing = answer,
            Err(error) => output::warn(format_args!("{error:#}")),
        }
    }
    client.format.print(&Overview { report, balancing })?;
    Ok(exit)
}

#[derive(Debug, Serialize)]
struct Overview {
    #[serde(flatten)]
    report: Report,
    #[serde(flatten)]
    balancing: Balancing,
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Balancing { drained, plan, .. } = &self.balancing;
        let active = plan.as_ref().filter(|plan| plan.stage.is_active());
        self.report.fmt(f)?;
        if !drained.is_empty() || active.is_some() {
            writeln!(f)?;
        }
        if !drained.is_empty() {
            writeln!(f, "Drained:     {}", Joined(drained))?;
        }
        if let Some(plan) = active {
            writeln!(f, "Plan:        {plan}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.healthy {
            writeln!(f, "Status:      healthy")?;
        } else {
            writeln!(f, "Status:      unhealthy: {}", self.problems.join("; "))?;
        }
        if self.is_of_unregistered_node() {
            return Ok(());
        }
        writeln!(f, "Cluster:     {}", Safe(Joined(&self.cluster_id)))?;
        let controller = self.controller.map_or("none".to_owned(), |id| format!("node {id}"));
        writeln!(f, "Controller:  {controller}, epoch {}", self.controller_epoch)?;
        if self.store_away {
            writeln!(f, "Store:       out of reach; leaders go on where that is safe")?;
        }
        writeln!(f, "Topics:      {}", self.topics)?;
        writeln!(
            f,
            "Partitions:  {} ({} offline, {} stalled, {} under-replicated, {} under min ISR, {} \
             moving)",
            self.partitions,
            self.offline_partitions,
            self.stalled_partitions,
            self.under_replicated_partitions,
            self.under_min_isr_partitions,
            self.moving_partitions
        )?;
        if !self.missing_nodes.is_empty() {
            writeln!(f, "Nodes down:  {}", Joined(&self.missing_nodes.keys().collect::<Vec<_>>()))?;
        }
        let mut table = Table::new(["NODE", "ADDRESS", "RACK", "REPLICAS", "LEADERS", ""]);
        for node @ Node { id, address, rack, replicas, leaders, .. } in &self.nodes {
            table.row([id, address, &Joined(rack), replicas, leaders, &note(node)]);
        }
        write!(f, "\n{table}")
    }
}

/// The weightiest thing that sets a node apart.
fn note(node: &Node) -> String {
    match &node.hang {
        Some(hang) if hang.facts.demoted => format!("demoted: {}", hang.text),
        Some(hang) => format!("hangs: {}", hang.text),
        None if node.leaving => "leaving".to_owned(),
        None if !node.holds_replicas => "holds no replicas".to_owned(),
        None => String::new(),
    }
}
