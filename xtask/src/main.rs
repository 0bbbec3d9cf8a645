//! The project's automation, run as `cargo xtask TASK`.
//!
//! **Invariant:** a task sets up what it needs, skips nothing, ends with a one-line summary, and
//! exits 0 only on success.

mod bench;
mod cargo;
mod fuzz;
mod lint;
mod mutants;
mod simulate;
mod suite;
mod test;

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

/// Regent's development tasks.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Times failovers beside the store's floor and Regent's peers; `--help` lists the filters.
    #[command(disable_help_flag = true)]
    Bench {
        /// Arguments for the benchmark.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Runs rustfmt, clippy, rustdoc and ruff, with warnings denied.
    Lint,
    /// Sets up etcd, ZooKeeper and the Kafka clients, then runs every test and doctest.
    Test {
        /// Arguments for `cargo test`, such as `-p coord-etcd watch -- --no-capture`.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Fuzzes each parser with libFuzzer, which needs a C++ compiler.
    Fuzz {
        /// Only this target.
        target: Option<String>,
        /// How long to run each target.
        #[arg(long, default_value = "15")]
        seconds: NonZeroU32,
    },
    /// Breaks the real code in one way at a time, and requires the simulator to notice.
    Mutants {
        /// Only the faults with this in their name.
        only: Option<String>,
    },
    /// Plays every run of a small cluster, up to a number of faults: `[--faults N] [--opening NAME]`.
    #[command(disable_help_flag = true)]
    ModelCheck {
        /// Arguments for the model check.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Simulates a cluster under faults: `[--from SEED] [--seeds N] [--trace]`.
    #[command(disable_help_flag = true)]
    Simulate {
        /// Arguments for the simulator.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Runs real nodes and stores under faults: `[--store S] [--seed N] [--seconds N] [--unclean]`.
    #[command(disable_help_flag = true)]
    Faults {
        /// Arguments for the campaign.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Tests with Apache Kafka's brokers and tools, from Maven: `[--quick] [FILTER]`.
    #[command(disable_help_flag = true)]
    Kafka {
        /// Arguments for the tests.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let started = Instant::now();
    let (name, outcome) = match Task::parse() {
        Task::Bench { args } => ("bench", bench::run(&args)),
        Task::Faults { args } => ("faults", suite::run("integration-tests", "faults", &args)),
        Task::Kafka { args } => ("kafka", suite::run("kafka-tests", "kafka-tests", &args)),
        Task::Fuzz { target, seconds } => ("fuzz", fuzz::run(target.as_deref(), seconds)),
        Task::Lint => ("lint", lint::run()),
        Task::Mutants { only } => ("mutants", mutants::run(only.as_deref())),
        Task::Simulate { args } => ("simulate", simulate::run("simulate", &args)),
        Task::ModelCheck { args } => ("model-check", simulate::run("model-check", &args)),
        Task::Test { args } => ("test", test::run(&args)),
    };
    let seconds = started.elapsed().as_secs();
    match outcome {
        Ok(summary) => {
            println!("{name}: ok in {seconds} s: {summary}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            println!("{name}: FAILED in {seconds} s: {error:#}");
            ExitCode::FAILURE
        }
    }
}
