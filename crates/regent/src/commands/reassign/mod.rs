//! `regent reassign`

mod execute;
mod list;
mod verify;

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::client::Client;
use crate::input;
use crate::outcomes::Outcomes;

#[derive(Debug, clap::Args)]
pub(crate) struct Reassign {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: Client,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Start a plan's moves, and print the plan that would undo them
    Execute(Awaited),
    /// Say how far a plan has come. Exits 0 only if all of it is complete
    Verify(Awaited),
    /// Stop a plan's moves, so that each partition keeps the replicas that it had
    Cancel(PlanFile),
    /// List the moves under way
    List,
}

#[derive(Debug, clap::Args)]
struct PlanFile {
    /// The plan, in Kafka's JSON format
    #[arg(long = "reassignment-json-file", value_name = "FILE")]
    path: PathBuf,
}

#[derive(Debug, clap::Args)]
struct Awaited {
    #[command(flatten)]
    file: PlanFile,
    /// Wait until the moves have ended. Ctrl-C stops the wait, not the moves
    #[arg(long)]
    wait: bool,
}

impl Reassign {
    pub(crate) async fn run(self) -> Result<()> {
        let client = &self.client;
        match self.action {
            Action::Execute(Awaited { file, wait }) => {
                execute::run(client, &input::read_moves(&file.path)?, wait).await
            }
            Action::Verify(Awaited { file, wait }) => {
                verify::run(client, &input::read_moves(&file.path)?, wait).await
            }
            Action::Cancel(file) => cancel(client, &file).await,
            Action::List => list::run(client).await,
        }
    }
}

async fn cancel(client: &Client, file: &PlanFile) -> Result<()> {
    let partitions = input::read_partitions(&file.path)?;
    let results = client.connect().await?.cancel_reassignments(partitions).await;
    let outcomes = Outcomes::new(results.context("cannot cancel the moves")?, "cancelled");
    client.format.print(&outcomes)?;
    outcomes.check()
}
