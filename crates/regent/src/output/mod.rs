//! All that the program prints, but for logs and progress.

mod safe;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};

pub(crate) use self::safe::Safe;

/// Writes a result to standard output, as it is.
pub(crate) fn print(text: impl Display) -> Result<()> {
    to_stdout(|stdout| write!(stdout, "{text}"))
}

/// Writes one line to standard error, whatever characters `text` holds.
pub(crate) fn remark(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(format!("{}\n", Safe(text)).as_bytes());
}

/// A reader that has gone, as `head` does, is no failure: the command still finishes its work.
fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
