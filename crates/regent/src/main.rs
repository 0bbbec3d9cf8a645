//! The `regent` program: runs nodes, and administers their cluster.
//!
//! **Invariant:** the program decides nothing about a cluster. It turns arguments into calls on the
//! public API of `cluster`, and their results into text, so whatever it does a service can do too.
//!
//! Results go to standard output, all else to standard error. A failure is one line and an exit
//! status.

// These macros panic on a closed pipe. `output` does not.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod arguments;
mod client;
mod commands;
mod dashboard;
mod exit;
mod freezable;
mod hosted;
mod http;
mod input;
mod logging;
mod metrics;
mod observation;
mod outcomes;
mod output;
mod recordless;
mod running_node;
mod settings;
mod signals;
mod store_access;
mod store_security;
mod tls;
mod usage;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use crate::commands::Command;
use crate::exit::Exit;
use crate::output::{Format, Stderr};

/// Kafka's controller: elects one among a cluster's nodes, which decides who leads each partition.
#[derive(Debug, Parser)]
#[command(name = "regent", version, after_help = "New here? Try `regent up` or `regent demo`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to write the log, which goes to standard error
    #[arg(long, env = "REGENT_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    #[arg(global = true, ignore_case = true, display_order = 1000)]
    log_format: Format,
}

fn main() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(error) => usage::explain(&error),
    };
    // This makes room for the line that says why the program has failed.
    Stderr::drain();
    let exit = outcome.unwrap_or_else(|error| Exit::after(&error));
    Stderr::drain();
    ExitCode::from(exit as u8)
}

fn run(Cli { command, log_format }: Cli) -> Result<Exit> {
    output::remark_in(log_format);
    logging::start(command.default_log_filter(), log_format)?;
    allow_more_open_files();
    let runtime = tokio::runtime::Runtime::new().context("cannot start the program's threads")?;
    let outcome = runtime.block_on(command.run());
    // Dropping the runtime would wait for a name look-up or a disk that hangs.
    runtime.shutdown_background();
    outcome
}

/// The usual soft limit of 1,024 is too low for a controller, and it is ours to raise.
fn allow_more_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!(%cause, "cannot raise the limit on open files");
    }
}
