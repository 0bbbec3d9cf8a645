//! Values that several commands take, and what to say when the command line is wrong.

use std::str::FromStr;

use anyhow::Result;
use clap::error::ErrorKind;

use crate::exit::{Exit, wrong_usage};

/// `KEY=VALUE`
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyValue {
    pub(crate) key: String,
    pub(crate) value: String,
}

impl FromStr for KeyValue {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').map(|(key, value)| (key.trim(), value)) {
            None | Some(("", _)) => Err("write KEY=VALUE"),
            Some((key, value)) => Ok(Self { key: key.to_owned(), value: value.to_owned() }),
        }
    }
}

/// Prints the help that was asked for, or fails with the mistake and clap's tip on one line.
pub(crate) fn explain(error: &clap::Error) -> Result<Exit> {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        // Whoever closed the pipe has read enough.
        let _ = error.print();
        return Ok(if error.use_stderr() { Exit::WrongUsage } else { Exit::Done });
    }
    let text = error.to_string();
    let parts: Vec<_> = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more information"))
        .map(|part| part.lines().map(str::trim).collect::<Vec<_>>().join(" "))
        .collect();
    Err(wrong_usage(format_args!("{}; see --help", parts.join("; "))))
}
