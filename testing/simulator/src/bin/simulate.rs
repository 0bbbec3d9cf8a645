//! Runs seeds in a row. `cargo xtask simulate` builds this with optimisations and calls it.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use clap::Parser;
use simulator::{Coverage, Scenario};

/// Fewer seeds than this cannot be expected to reach every rare path.
const SEEDS_FOR_FULL_COVERAGE: u64 = 2000;

/// Simulates a cluster under faults, once for each seed.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask simulate")]
struct Options {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds.
    #[arg(long, default_value_t = SEEDS_FOR_FULL_COVERAGE)]
    seeds: u64,
    /// Print all that happens under each seed.
    #[arg(long)]
    trace: bool,
    /// Go on after a failure, and list every seed that fails.
    #[arg(long)]
    keep_going: bool,
}

fn main() -> ExitCode {
    let Options { from, seeds, trace, keep_going } = Options::parse();
    let end = from.saturating_add(seeds);
    for seed in (from..end).take_while(|_| trace) {
        println!("{}", Scenario::new(seed).trace().join("\n"));
    }
    #[expect(clippy::disallowed_methods, reason = "no run depends on it")]
    let began = Instant::now();
    let (coverage, failures) = run(from, end, keep_going);
    if let Some((seed, cause)) = failures.first() {
        if keep_going {
            println!("{} of {seeds} seeds failed", failures.len());
        } else {
            println!("seed {seed}: {cause}\n{}", Scenario::new(*seed).shrink(cause.clone()));
            println!("failed after {} seeds", seed - from + 1);
        }
        return ExitCode::FAILURE;
    }
    let millis = u64::try_from(began.elapsed().as_millis()).unwrap_or(u64::MAX);
    let [steps, faults] = [coverage.steps, coverage.faults].map(|count| count / seeds.max(1));
    let rate = coverage.steps * 1000 / millis.max(1);
    print!("{coverage}");
    let missed = coverage.missed();
    if seeds >= SEEDS_FOR_FULL_COVERAGE && !missed.is_empty() {
        println!("never reached: {}", missed.join("; "));
        return ExitCode::FAILURE;
    }
    println!(
        "{seeds} seeds clean, with {steps} steps and {faults} faults a seed, at {rate} steps a second"
    );
    ExitCode::SUCCESS
}

/// Runs seeds on every core, and gives those that fail, the lowest first.
fn run(from: u64, end: u64, keep_going: bool) -> (Coverage, Vec<(u64, String)>) {
    let (next, end) = (AtomicU64::new(from), AtomicU64::new(end));
    let work = || {
        let (mut coverage, mut failures) = (Coverage::default(), Vec::new());
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= end.load(Ordering::Relaxed) {
                return (coverage, failures);
            }
            match Scenario::new(seed).run() {
                Ok(reached) => coverage.add(&reached),
                Err(cause) => {
                    if keep_going {
                        println!("seed {seed}: {cause}");
                    } else {
                        end.fetch_min(seed, Ordering::Relaxed);
                    }
                    failures.push((seed, cause));
                }
            }
        }
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        let (mut total, mut all_failures) = (Coverage::default(), Vec::new());
        for worker in workers {
            let (coverage, failures) =
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            total.add(&coverage);
            all_failures.extend(failures);
        }
        all_failures.sort();
        (total, all_failures)
    })
}
