//! A disk that runs full, by strace's fault injection, which needs no root.
//!
//! strace looks an open file's path up at each call, so renaming the data folder starts the fault.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{DATA, Postgres, account};
use crate::tools;

/// The name of the data folder while the disk is full.
const FULL: &str = "full";

const WRITES: &str = "pwrite64,pwritev,fallocate";

/// The numbers that the first tables and indexes of a new server get, which name their files.
const FILE_NUMBERS: Range<u32> = 16_384..17_000;

impl Postgres {
    /// Starts one whose disk can be [filled](Self::fill_disk).
    pub fn start_fillable() -> Result<Self> {
        let mut server = Self::start()?;
        let number =
            server.psql("SELECT oid FROM pg_database WHERE datname = current_database()")?;
        server.fillable_database = Some(number.trim().parse()?);
        server.shut_down()?;
        server.restart().map(|()| server)
    }

    /// Fails each write to the file of a table or an index with `ENOSPC`, so that none can grow.
    /// The write-ahead log has room, and so does a page that is not yet full.
    pub fn fill_disk(&self) -> Result<()> {
        ensure!(self.fillable_database.is_some(), "it was not started as fillable");
        let home = self.home.path();
        fs::rename(home.join(DATA), home.join(FULL))?;
        Ok(symlink(FULL, home.join(DATA))?)
    }

    /// Undoes [`fill_disk`](Self::fill_disk).
    pub fn free_disk(&self) -> Result<()> {
        let home = self.home.path();
        fs::remove_file(home.join(DATA))?;
        Ok(fs::rename(home.join(FULL), home.join(DATA))?)
    }
}

/// Runs `postgres` under strace. With `-D` the server is still the process that is started.
pub(super) fn traced(postgres: &Command, home: &Path, database: u32) -> Result<Command> {
    let mut strace = tools::strace()?;
    strace
        .current_dir(home)
        .args(account::is_root().then_some("-unobody"))
        .args(["-D", "-f", "--seccomp-bpf", "-o", "/dev/null"])
        .args([format!("-etrace={WRITES}"), format!("-einject={WRITES}:error=ENOSPC")]);
    let folder = home.canonicalize()?.join(format!("{FULL}/base/{database}"));
    for number in FILE_NUMBERS {
        strace.arg("-P").arg(folder.join(number.to_string()));
    }
    tools::trace(&mut strace, postgres);
    Ok(strace)
}
