//! The project's automation, run as `cargo xtask TASK`.
//!
//! **Invariant:** a task sets up what it needs, skips nothing, ends with a one-line summary, and
//! exits 0 only on success.

mod bench;
mod browser;
mod cargo;
mod dist;
mod features;
mod fuzz;
mod lint;
mod manifests;
mod mutants;
mod packages;
mod released;
mod simulate;
mod snapshots;
mod suite;
mod test;
mod upgrade;

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

/// Regent's development tasks.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Times failovers beside the store's floor and Regent's peers; `--help` lists the filters.
    /// With `--replication`, measures replicated state machines beside openraft.
    #[command(disable_help_flag = true)]
    Bench {
        /// Arguments for the benchmark.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Drives the dashboard in headless Chromium. It needs node, 20 or later, and npm.
    Browser {
        /// Only the tests whose names match this.
        filter: Option<OsString>,
    },
    /// Runs rustfmt, clippy, rustdoc, ruff, gofmt, go vet, Biome and tsc, with warnings denied, and
    /// checks the manifests and the snapshot of `--help`.
    Lint,
    /// Compares the commands and flags with their snapshot, and tells additions from breaks.
    Snapshots {
        /// Makes the snapshot say what is so now.
        #[arg(long)]
        rewrite: bool,
    },
    /// Checks that each crate compiles alone, and with each of its features alone.
    Features,
    /// Has the program write this release's fixture of each stored format.
    Fixtures,
    /// Makes the release archive, unpacks it elsewhere, and runs `regent demo` from it.
    Dist {
        /// Packs an unoptimised program, which is quicker to build.
        #[arg(long)]
        dev: bool,
    },
    /// Sets up the stores and the Kafka clients, then runs every test and doctest.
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
    /// Runs real nodes and stores under faults: `[--store S] [--seed N] [--seconds N] [--unclean]
    /// [--only KIND]`.
    #[command(disable_help_flag = true)]
    Faults {
        /// Arguments for the campaign.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Has Porcupine check a replicated state machine's history under faults: `[--seed N]
    /// [--seconds N] [--only KIND]`.
    #[command(disable_help_flag = true)]
    Linearizable {
        /// Arguments for the check.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Rolls a cluster from the released commit's program to today's, under writes.
    Upgrade {
        /// A program that was built from the released commit, to spare that build.
        #[arg(long, value_name = "PROGRAM")]
        released: Option<PathBuf>,
        /// Only on this store: etcd or zookeeper.
        #[arg(long)]
        store: Option<OsString>,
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
        Task::Browser { filter } => ("browser", browser::run(filter)),
        Task::Dist { dev } => ("dist", dist::run(dev)),
        Task::Features => ("features", features::run()),
        Task::Fixtures => ("fixtures", suite::run("integration-tests", "fixtures", &[])),
        Task::Snapshots { rewrite } => ("snapshots", snapshots::run(rewrite)),
        Task::Faults { args } => ("faults", suite::run("integration-tests", "faults", &args)),
        Task::Kafka { args } => ("kafka", suite::run("kafka-tests", "kafka-tests", &args)),
        Task::Fuzz { target, seconds } => ("fuzz", fuzz::run(target.as_deref(), seconds)),
        Task::Linearizable { args } => {
            ("linearizable", suite::run("linearizable", "linearizable", &args))
        }
        Task::Lint => ("lint", lint::run()),
        Task::Mutants { only } => ("mutants", mutants::run(only.as_deref())),
        Task::Simulate { args } => ("simulate", simulate::run("simulate", &args)),
        Task::ModelCheck { args } => ("model-check", simulate::run("model-check", &args)),
        Task::Test { args } => ("test", test::run(&args)),
        Task::Upgrade { released, store } => ("upgrade", upgrade::run(released, store)),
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
