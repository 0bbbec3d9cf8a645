//! `regent status`

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result};
use cluster::{BrokerId, ControllerEpoch, Metadata, NodeInfo, PartitionInfo};
use serde::Serialize;

use crate::client::Client;
use crate::exit::Exit;
use crate::health;
use crate::output::{Joined, Safe, Table, counted};

#[derive(Debug, clap::Args)]
pub(crate) struct Status {
    #[command(flatten)]
    client: Client,
}

impl Status {
    pub(crate) async fn run(self) -> Result<Exit> {
        let metadata = self.client.connect().await?.metadata().await;
        let report = Report::of(&metadata.context("cannot read the cluster's state")?);
        self.client.format.print(&report)?;
        Ok(if report.healthy { Exit::Done } else { Exit::Unhealthy })
    }
}

#[derive(Debug, Serialize)]
struct Report {
    healthy: bool,
    problems: Vec<String>,
    cluster_id: Option<String>,
    controller: Option<BrokerId>,
    controller_epoch: ControllerEpoch,
    nodes: Vec<Node>,
    /// They are assigned replicas, but are not registered.
    missing_nodes: BTreeSet<BrokerId>,
    topics: usize,
    partitions: usize,
    offline_partitions: usize,
    under_replicated_partitions: usize,
    under_min_isr_partitions: usize,
    moving_partitions: usize,
}

#[derive(Debug, Serialize)]
struct Node {
    id: BrokerId,
    address: String,
    rack: Option<String>,
    holds_replicas: bool,
    leaving: bool,
    replicas: usize,
    leaders: usize,
}

impl Report {
    fn of(metadata: &Metadata) -> Self {
        let count =
            |test: fn(&PartitionInfo) -> bool| metadata.partitions().filter(|it| test(it)).count();
        let assigned = metadata.partitions().flat_map(|it| it.assignment.replicas()).copied();
        let mut report = Self {
            healthy: true,
            problems: Vec::new(),
            cluster_id: metadata.cluster_id.as_ref().map(ToString::to_string),
            controller: metadata.controller,
            controller_epoch: metadata.controller_epoch,
            nodes: metadata.nodes.iter().map(|node| Node::of(node, metadata)).collect(),
            missing_nodes: assigned.filter(|&id| metadata.node(id).is_none()).collect(),
            topics: metadata.topics.len(),
            partitions: metadata.partitions().count(),
            offline_partitions: count(health::is_offline),
            under_replicated_partitions: count(health::is_under_replicated),
            under_min_isr_partitions: count(health::is_under_min_isr),
            moving_partitions: count(|it| it.assignment.is_moving()),
        };
        report.problems = report.problems(metadata.is_complete);
        report.healthy = report.problems.is_empty();
        report
    }

    fn problems(&self, is_complete: bool) -> Vec<String> {
        let mut problems = Vec::new();
        if self.controller.is_none() {
            problems.push("no controller answers, so the rest may be stale".to_owned());
        } else if !is_complete {
            problems.push("the controller is still loading the cluster".to_owned());
        }
        for (count, state) in [
            (self.offline_partitions, "offline"),
            (self.under_replicated_partitions, "under-replicated"),
            (self.under_min_isr_partitions, "under min ISR"),
        ] {
            if count > 0 {
                problems.push(format!("{} {state}", counted(count, "partition")));
            }
        }
        problems
    }
}

impl Node {
    fn of(node: &NodeInfo, metadata: &Metadata) -> Self {
        Self {
            id: node.id,
            address: node.endpoint.to_string(),
            rack: node.rack.clone(),
            holds_replicas: node.holds_replicas,
            leaving: node.leaving,
            replicas: metadata.partitions().filter(|it| it.assignment.contains(node.id)).count(),
            leaders: metadata.partitions().filter(|it| it.leader == Some(node.id)).count(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.healthy {
            writeln!(f, "Status:      healthy")?;
        } else {
            writeln!(f, "Status:      unhealthy: {}", self.problems.join("; "))?;
        }
        writeln!(f, "Cluster:     {}", Safe(Joined(&self.cluster_id)))?;
        let controller = self.controller.map_or("none".to_owned(), |id| format!("node {id}"));
        writeln!(f, "Controller:  {controller}, epoch {}", self.controller_epoch)?;
        writeln!(f, "Topics:      {}", self.topics)?;
        writeln!(
            f,
            "Partitions:  {} ({} offline, {} under-replicated, {} under min ISR, {} moving)",
            self.partitions,
            self.offline_partitions,
            self.under_replicated_partitions,
            self.under_min_isr_partitions,
            self.moving_partitions
        )?;
        if !self.missing_nodes.is_empty() {
            writeln!(f, "Nodes down:  {}", Joined(&self.missing_nodes))?;
        }
        let mut table = Table::new(["NODE", "ADDRESS", "RACK", "REPLICAS", "LEADERS", ""]);
        for Node { id, address, rack, holds_replicas, leaving, replicas, leaders } in &self.nodes {
            let note = match (leaving, holds_replicas) {
                (true, _) => "leaving",
                (false, false) => "holds no replicas",
                (false, true) => "",
            };
            table.row([id, address, &Joined(rack), replicas, leaders, &note]);
        }
        write!(f, "\n{table}")
    }
}
