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
mod exit;
mod health;
mod http;
mod input;
mod logging;
mod member;
mod outcomes;
mod output;
mod plan;
mod recordless;
mod settings;
mod signals;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use crate::commands::Command;
use crate::exit::Exit;

/// Kafka's controller: elects one among a cluster's nodes, which decides who leads each partition.
#[derive(Debug, Parser)]
#[command(name = "regent", version, after_help = "New here? Try `regent up` or `regent demo`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => run(cli.command),
        Err(error) => arguments::explain(&error),
    };
    outcome.unwrap_or_else(|error| Exit::after(&error)).into()
}

fn run(command: Command) -> Result<Exit> {
    logging::start(command.default_log_filter())?;
    let runtime = tokio::runtime::Runtime::new().context("cannot start the program's threads")?;
    let outcome = runtime.block_on(command.run());
    // Dropping the runtime would wait for a name look-up or a disk that hangs.
    runtime.shutdown_background();
    outcome
}
