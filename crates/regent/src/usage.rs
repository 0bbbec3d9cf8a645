//! What to say when the command line is wrong, or asks for help.

use std::env;
use std::io::ErrorKind::BrokenPipe;

use anyhow::{Context, Result};
use clap::ValueEnum;
use clap::error::ErrorKind;
use itertools::Itertools;

use crate::exit::{Exit, wrong_usage};
use crate::output::{self, Format};

/// Prints the help that was asked for, or fails with the mistake and clap's tip on one line.
pub(crate) fn explain(error: &clap::Error) -> Result<Exit> {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        match error.print() {
            // Whoever closed the pipe has read enough.
            Err(cause) if cause.kind() == BrokenPipe => {}
            printed => printed.context("cannot print the help")?,
        }
        return Ok(if error.use_stderr() { Exit::WrongUsage } else { Exit::Done });
    }
    output::remark_in(log_format().unwrap_or(Format::Text));
    let text = error.to_string();
    let mistake = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more information"))
        .map(|part| part.lines().map(str::trim).join(" "))
        .join("; ");
    Err(wrong_usage(format_args!("{mistake}; see --help")))
}

/// Clap stops at the first mistake, and `--log-format` may come after that.
fn log_format() -> Option<Format> {
    let words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut words = words.iter().flat_map(|word| word.splitn(2, '='));
    let flag = words.find(|&word| word == "--log-format").and_then(|_| words.next());
    let value = flag.map(str::to_owned).or_else(|| env::var("REGENT_LOG_FORMAT").ok())?;
    Format::from_str(&value, true).ok()
}
