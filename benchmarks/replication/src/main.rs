//! Measures replicated state machines beside openraft, and a cluster that runs itself:
//! `cargo xtask bench --replication`.
//!
//! **Invariant:** a figure counts only once every reply, and the state that the commands left, has
//! been checked. A missed target is reported, and fails nothing.

mod fleet;
mod floor;
mod load;
mod peer;
mod regent;
mod report;
mod rows;
mod table;
mod usage;

use std::env;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use test_servers::Process;

use crate::report::Report;
use crate::rows::Row;

/// Measures replicated state machines, and judges each figure by its target.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask bench --replication")]
struct Arguments {
    /// Only these rows [default: all]
    #[arg(long, value_delimiter = ',')]
    row: Vec<Row>,
    #[command(flatten)]
    plan: Plan,
    /// Runs one of the benchmark's own processes.
    #[arg(long, hide = true)]
    child: Option<String>,
}

/// How long and how large the measurements are.
#[derive(Args, Clone, Copy, Debug)]
struct Plan {
    /// How long each load is measured
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=60))]
    seconds: u64,
    /// Leaves openraft out
    #[arg(long)]
    alone: bool,
    /// How many idle shards each node holds
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u16).range(1..))]
    idle_shards: u16,
    /// The size of the larger shard that is copied, in MiB. The smaller has an eighth of it
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(64..=8192))]
    copy_mib: u32,
    /// How many shards the nodes that restart hold
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    restart_shards: u16,
    /// How many clients write meanwhile
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=4096))]
    restart_clients: u16,
    /// How many jobs are shared out
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// To how many nodes the jobs' cluster grows
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(4..))]
    job_nodes: u8,
    /// How many shards are repaired and balanced
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..=4096))]
    placed_shards: u16,
    /// How far each reported load may be from its mean
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(..=100))]
    noise_percent: u8,
    /// How many simulated hours of that noise follow the balancing. Each takes 24 s
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    noise_hours: u8,
}

impl Plan {
    fn window(self) -> Duration {
        Duration::from_secs(self.seconds)
    }
}

/// What a process that this program starts is to be.
#[derive(Debug, Serialize, Deserialize)]
enum Child {
    Echo { port: u16 },
    Member(fleet::Brief),
    Peer(peer::Brief),
    Regent(regent::Brief),
}

impl Child {
    fn spawn(&self) -> Result<Process> {
        let mut command = Command::new(env::current_exe()?);
        Process::spawn(command.arg("--child").arg(serde_json::to_string(self)?))
    }

    async fn run(self) -> Result<()> {
        match self {
            Self::Echo { port } => floor::echo(port),
            Self::Member(brief) => fleet::serve(brief).await,
            Self::Peer(brief) => peer::serve(brief).await,
            Self::Regent(brief) => regent::serve(brief).await,
        }
    }
}

/// Figures go to standard error as they come, and the verdicts to standard output.
#[tokio::main]
async fn main() -> ExitCode {
    match run(Arguments::parse()).await {
        Ok(summary) => {
            println!("{summary}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error:?}");
            println!("{error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(Arguments { row, plan, child }: Arguments) -> Result<String> {
    if let Some(child) = child {
        serde_json::from_str::<Child>(&child)?.run().await?;
        return Ok("the process is done".to_owned());
    }
    // The children inherit it, and openraft may have a file open for each group.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    let mut report = Report::default();
    let rows = if row.is_empty() { Row::value_variants() } else { &row };
    rows::measure(rows, plan, &mut report).await?;
    print!("{report}");
    Ok(report.summary())
}
