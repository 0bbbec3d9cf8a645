//! `regent reassign execute`

use anyhow::{Context, Result};
use cluster::Metadata;
use derive_more::Display;
use regent_formats::plan::{Moves, PlanJson};
use serde::Serialize;

use super::verify;
use crate::client::{Client, controllers_metadata};
use crate::outcomes::Outcomes;
use crate::output;

#[derive(Debug, Display, Serialize)]
#[display("{outcomes}\nTo undo this, save the plan below and execute it:\n{undo}")]
struct Started {
    #[serde(flatten)]
    outcomes: Outcomes,
    undo: PlanJson,
}

pub(super) async fn run(client: &Client, moves: &Moves, wait: bool) -> Result<()> {
    let admin = client.connect().await?;
    let metadata = controllers_metadata(&admin).await.context("cannot start the moves")?;
    let undo = undo_plan(moves, &metadata);
    let results = match admin.reassign(moves.clone()).await {
        // The moves may have started, and then this is the last chance to print the way back.
        Err(error) if error.outcome_unknown() => {
            moves.keys().map(|partition| (partition.clone(), Err(error.clone()))).collect()
        }
        results => results.context("cannot start the moves")?,
    };
    let started = Started { outcomes: Outcomes::new(results, "started"), undo };
    client.format.print(&started)?;
    started.outcomes.check()?;
    if wait {
        verify::await_end(&admin, moves).await?.check()?;
        output::remark("Every move is complete.");
    }
    Ok(())
}

/// A partition that is moving already goes back to where that move began.
fn undo_plan(moves: &Moves, metadata: &Metadata) -> PlanJson {
    let present = moves.keys().filter_map(|partition| metadata.partition(partition));
    present.map(|info| (&info.partition, info.assignment.origin())).collect()
}
