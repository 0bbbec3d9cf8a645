//! `regent reassign execute`

use std::fmt;

use anyhow::{Context, Result};
use cluster::Metadata;
use serde::Serialize;
use serde_json::Value;
use znodes::{ListEntry, PartitionList};

use super::verify;
use crate::client::{Client, complete_metadata};
use crate::exit::Exit;
use crate::outcomes::Outcomes;
use crate::output;
use crate::plan::Moves;

#[derive(Debug, Serialize)]
struct Started {
    #[serde(flatten)]
    outcomes: Outcomes,
    undo: Value,
}

pub(super) async fn run(client: &Client, moves: &Moves, wait: bool) -> Result<Exit> {
    let admin = client.connect().await?;
    let undo = undo_plan(moves, &complete_metadata(&admin).await?)?;
    let results = match admin.reassign(moves.clone()).await {
        // The moves may have started, and then this is the last chance to print the way back.
        Err(error) if error.outcome_unknown() => {
            moves.keys().map(|partition| (partition.clone(), Err(error.clone()))).collect()
        }
        results => results.context("cannot start the moves")?,
    };
    let started = Started { outcomes: Outcomes::new(results, "started"), undo };
    client.format.print(&started)?;
    started.outcomes.verdict()?;
    if wait {
        verify::await_end(&admin, moves).await?.verdict()?;
        output::remark("Every move is complete.");
    }
    Ok(Exit::Done)
}

/// A partition that is moving already goes back to where that move began.
fn undo_plan(moves: &Moves, metadata: &Metadata) -> Result<Value> {
    let present = moves.keys().filter_map(|partition| metadata.partition(partition));
    let plan: PartitionList = present
        .map(|info| ListEntry::moving(&info.partition, info.assignment.origin().replicas()))
        .collect();
    Ok(serde_json::from_slice(&plan.encode())?)
}

impl fmt::Display for Started {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}\nTo undo this, save the plan below and execute it:\n{}",
            self.outcomes, self.undo
        )
    }
}
