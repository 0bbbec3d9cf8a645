//! The programs of the latest release.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use test_servers::stdout_of;

use crate::cargo;

const RELEASED: &str = "a3b423b55753602b55ae377ccc375f505175b83c";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Profile {
    Debug,
    Release,
}

/// Builds a package's program once, and keeps only that of its build.
pub(crate) fn build(package: &str, profile: Profile) -> Result<PathBuf> {
    let home = cargo::target_folder()?.join("released").join(RELEASED);
    let (program, source) = (home.join(package), home.join("source"));
    if program.is_file() {
        return Ok(program);
    }
    stdout_of(git().args(["cat-file", "-e", RELEASED])).ok().with_context(|| {
        format!(
            "git does not find the released commit {RELEASED} here; in a shallow clone run `git \
             fetch --unshallow`"
        )
    })?;
    fs::create_dir_all(&source)?;
    let archive = source.join("source.tar");
    stdout_of(git().args(["archive", RELEASED, "--output"]).arg(&archive))?;
    stdout_of(Command::new("tar").current_dir(&source).arg("-xf").arg(&archive))?;

    // The workspace's own target folder would have today's program overwritten.
    let (profile, folder) = match profile {
        Profile::Debug => ("dev", "target/debug"),
        Profile::Release => ("release", "target/release"),
    };
    let build =
        ["build", "--locked", "--target-dir=target", "--package", package, "--profile", profile];
    cargo::finish(cargo::command().current_dir(&source).args(build))?;
    fs::rename(source.join(folder).join(package), &program)?;
    fs::remove_dir_all(source)?;
    Ok(program)
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(cargo::workspace());
    git
}
