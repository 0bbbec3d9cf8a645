//! `regent reassign list`

use std::fmt;

use anyhow::{Context, Result};
use cluster::{BrokerId, PartitionIndex, PlanProgress, TopicName};
use serde::Serialize;

use crate::client::Client;
use crate::commands::balance::balancing;
use crate::output::{Joined, Table};

#[derive(Debug, Serialize)]
struct UnderWay {
    partitions: Vec<Move>,
    /// The rebalance or drain that is under way.
    plan: Option<PlanProgress>,
}

#[derive(Debug, Serialize)]
struct Move {
    topic: TopicName,
    partition: PartitionIndex,
    replicas: Vec<BrokerId>,
    adding: Vec<BrokerId>,
    removing: Vec<BrokerId>,
}

pub(super) async fn run(client: &Client) -> Result<()> {
    let admin = client.connect().await?;
    let moves = admin.list_reassignments().await;
    let moves = moves.context("cannot list the moves")?.into_iter().map(|(subject, it)| Move {
        topic: subject.topic,
        partition: subject.partition,
        replicas: it.replicas().to_vec(),
        adding: it.adding().to_vec(),
        removing: it.removing().to_vec(),
    });
    let plan = balancing(&admin).await?.plan.filter(|plan| plan.stage.is_active());
    client.format.print(&UnderWay { partitions: moves.collect(), plan })
}

impl fmt::Display for UnderWay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(plan) = &self.plan {
            writeln!(f, "Plan: {plan}\n")?;
        }
        if self.partitions.is_empty() {
            return writeln!(f, "No move is under way.");
        }
        let mut table = Table::new(["TOPIC", "PARTITION", "REPLICAS", "ADDING", "REMOVING"]);
        for Move { topic, partition, replicas, adding, removing } in &self.partitions {
            table.row([topic, partition, &Joined(replicas), &Joined(adding), &Joined(removing)]);
        }
        table.fmt(f)
    }
}
