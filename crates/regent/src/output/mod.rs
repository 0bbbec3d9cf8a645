//! All that the program prints, but for logs and progress.

mod remarks;
mod safe;
mod stderr;
mod text;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
pub(crate) use cluster::words::counted;
use serde::Serialize;

pub(crate) use self::remarks::{fail, remark, remark_in, warn};
pub(crate) use self::safe::Safe;
pub(crate) use self::stderr::Stderr;
pub(crate) use self::text::{Joined, Known, Table, conditions, span};

/// How a command prints its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

impl Format {
    /// Both forms come from one value, so they cannot disagree. Its fields are a public interface.
    pub(crate) fn print(self, result: &(impl Display + Serialize)) -> Result<()> {
        match self {
            Self::Text => print(result),
            Self::Json => print_json(result),
        }
    }
}

pub(crate) fn print_json(result: &impl Serialize) -> Result<()> {
    print(safe::json_line(&serde_json::to_string(result)?))
}

/// Writes a result to standard output, as it is.
///
/// A reader that has gone, as `head` does, is no failure: the command still finishes its work.
pub(crate) fn print(text: impl Display) -> Result<()> {
    // On a terminal, what was said before must show before.
    Stderr::drain();
    let mut stdout = BufWriter::new(io::stdout().lock());
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
