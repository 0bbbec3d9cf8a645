//! Runs the model check. `cargo xtask model-check` builds this with optimisations and calls it.

use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use simulator::{Explored, Opening};

/// Plays every run of three nodes and one partition that has at most so many faults.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask model-check")]
struct Options {
    /// The most faults in one run. Each further one takes about 2,000 times as long.
    #[arg(long, default_value_t = 1)]
    faults: u8,
    /// Only what follows this opening.
    #[arg(long, value_parser = PossibleValuesParser::new(Opening::ALL.map(|it| it.name)))]
    opening: Option<String>,
}

fn main() -> ExitCode {
    let Options { faults, opening } = Options::parse();
    let mut total = Explored::default();
    for chosen in
        Opening::ALL.iter().filter(|it| opening.as_ref().is_none_or(|name| name == it.name))
    {
        match explore(*chosen, faults) {
            Ok(explored) => {
                eprintln!("{}: {explored}", chosen.name);
                total += explored;
            }
            Err(error) => {
                println!(
                    "{}: {}\n{error}\nfailed in the model check",
                    chosen.name,
                    error.root_cause()
                );
                return ExitCode::FAILURE;
            }
        }
    }
    println!("{total} are clean, at up to {faults} faults a run");
    ExitCode::SUCCESS
}

/// Shares out the first forks among the cores.
fn explore(opening: Opening, faults: u8) -> Result<Explored> {
    let mut forks = Vec::new();
    let mut total = opening.root()?.walk(faults, |fork| {
        forks.push(fork);
        Ok(())
    })?;
    ensure!(
        faults == 0 || !forks.is_empty(),
        "the opening leaves no step for a fault to strike at"
    );
    let forks = Mutex::new(forks);
    let lock = || forks.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || lock().pop();
    let work = || -> Result<Explored> {
        let mut explored = Explored::default();
        while let Some(fork) = next() {
            explored += fork.explore(faults).inspect_err(|_| lock().clear())?;
        }
        Ok(explored)
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        for worker in (0..cores).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            total += worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(total)
    })
}
