//! Records a replicated state machine's history under faults, and has Porcupine check it.
//!
//! **Invariant:** a run succeeds only if every kind of fault took effect, snapshots were installed,
//! the history was accepted, and the histories of planted faults were rejected. A seed fixes the
//! faults, though not the processes' own races.
//!
//! This one program is the `driver`, and the `service` whose nodes and clients the driver starts.

mod driver;
mod history;
mod service;

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::Parser;

use crate::driver::Fault;

/// Checks a replicated state machine's history under seeded faults, on real processes.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask linearizable", args_conflicts_with_subcommands = true)]
struct Args {
    /// Picks the faults [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// For how long to begin new faults. Each kind is played at least once
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// Plays only faults of these kinds
    #[arg(long, value_delimiter = ',')]
    only: Vec<Fault>,
    #[command(subcommand)]
    part: Option<service::Part>,
}

/// Progress goes to standard error, and the one line of the verdict to standard output.
fn main() -> ExitCode {
    let Args { seed, seconds, only, part } = Args::parse();
    if let Some(part) = part {
        return match part.run() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("{error:?}");
                ExitCode::FAILURE
            }
        };
    }
    let seed = seed.unwrap_or_else(seed_from_clock);
    eprintln!("seed {seed}");
    match driver::run(seed, Duration::from_secs(seconds.into()), &only) {
        Ok(summary) => {
            println!("seed {seed}; {summary}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error:?}");
            println!("seed {seed}; {error}");
            ExitCode::FAILURE
        }
    }
}

fn seed_from_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros().into()
}
