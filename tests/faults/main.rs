//! A fault campaign: real nodes on a three-member store, harmed at random under an outside client.
//!
//! **Invariant:** a run succeeds only if it injected faults, had records acknowledged, and passed
//! every check. A seed fixes the faults and their timing, though not the processes' own races.

mod campaign;
mod damage;
mod disk;
mod footprint;
mod history;
mod ledger;
mod plan;
mod quota;
mod saved;

use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, thread};

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};
use integration_tests::Kind;

use crate::campaign::Summary;
use crate::plan::Scenario;

/// How long a run may take to start, and to finish once its time is up.
const GRACE: Duration = Duration::from_mins(10);

/// Runs real nodes on a three-member store under seeded faults, and checks what comes of it.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask faults")]
struct Args {
    /// The store to run on [default: all at once]
    #[arg(long)]
    store: Option<Kind>,
    /// Picks the faults [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// For how long to begin new rounds of faults, on each store
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// Turns unclean election on, varies the minimum ISR, and accepts the losses that a recorded
    /// unclean election explains
    #[arg(long)]
    unclean: bool,
    /// Plays only rounds of this kind
    #[arg(long)]
    only: Option<Scenario>,
}

/// All that decides one campaign. It prints as the command that repeats it.
#[derive(Clone, Copy, Debug)]
struct Run {
    store: Kind,
    seed: u64,
    duration: Duration,
    unclean: bool,
    only: Option<Scenario>,
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { store, seed, duration, unclean, only } = self;
        let (seconds, unclean) = (duration.as_secs(), if *unclean { " --unclean" } else { "" });
        write!(f, "cargo xtask faults --store {store} --seed {seed} --seconds {seconds}{unclean}")?;
        match only.and_then(|scenario| scenario.to_possible_value()) {
            Some(scenario) => write!(f, " --only {}", scenario.get_name()),
            None => Ok(()),
        }
    }
}

/// Progress goes to standard error, and the one line of the verdict to standard output.
fn main() -> ExitCode {
    let Args { store, seed, seconds, unclean, only } = Args::parse();
    let seed = seed.unwrap_or_else(seed_from_clock);
    let duration = Duration::from_secs(seconds.into());
    let stores = store.map_or(Kind::value_variants().to_vec(), |store| vec![store]);
    // A campaign mostly waits, and one that is slowed down only meets more faults.
    let campaigns: Vec<_> = stores
        .into_iter()
        .map(|store| Run { store, seed, duration, unclean, only })
        .inspect(|run| eprintln!("to repeat this run: {run}"))
        .map(|run| (run, start(run)))
        .collect();
    let deadline = Instant::now() + duration + GRACE;
    let (mut verdicts, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for (run, outcome) in campaigns {
        verdicts.push(match await_outcome(&outcome, deadline) {
            Ok(summary) => format!("{}: {summary}", run.store),
            Err(error) => {
                eprintln!("{error:?}");
                status = ExitCode::FAILURE;
                format!("{}: {error}; to repeat: {run}", run.store)
            }
        });
    }
    println!("seed {seed}; {}", verdicts.join("; "));
    status
}

fn start(run: Run) -> Receiver<Result<Summary>> {
    let (sender, outcome) = mpsc::channel();
    thread::spawn(move || drop(sender.send(campaign::run(run))));
    outcome
}

/// A campaign that hangs is left behind, and its processes die with this one.
fn await_outcome(outcome: &Receiver<Result<Summary>>, deadline: Instant) -> Result<Summary> {
    match outcome.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
        Ok(outcome) => outcome,
        Err(RecvTimeoutError::Timeout) => bail!("it overran its time by {GRACE:?}"),
        Err(RecvTimeoutError::Disconnected) => bail!("a check panicked, as shown above"),
    }
}

fn seed_from_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros().into()
}
