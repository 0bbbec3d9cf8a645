//! `cargo xtask upgrade`.

use std::ffi::OsString;
use std::fs;
use std::path::{self, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use test_servers::stdout_of;

use crate::{cargo, suite};

/// The commit of the latest release.
const RELEASED: &str = "a3b423b55753602b55ae377ccc375f505175b83c";

pub(crate) fn run(released: Option<PathBuf>, store: Option<OsString>) -> Result<String> {
    let released = match released {
        Some(program) => path::absolute(program)?,
        None => build_released()?,
    };
    ensure!(released.is_file(), "there is no program at {}", released.display());
    let mut args = vec![released.into()];
    if let Some(store) = store {
        args.extend(["--store".into(), store]);
    }
    suite::run("integration-tests", "upgrade", &args)
}

/// Builds the released program once, and keeps only that of its build.
fn build_released() -> Result<PathBuf> {
    let home = cargo::target_folder()?.join("released").join(RELEASED);
    let (program, source) = (home.join("regent"), home.join("source"));
    if program.is_file() {
        return Ok(program);
    }
    stdout_of(git().args(["cat-file", "-e", RELEASED])).ok().with_context(|| {
        format!(
            "git does not find the released commit {RELEASED} here; in a shallow clone run `git \
             fetch --unshallow`, or name a program that was built from it with --released"
        )
    })?;
    fs::create_dir_all(&source)?;
    let archive = source.join("source.tar");
    stdout_of(git().args(["archive", RELEASED, "--output"]).arg(&archive))?;
    stdout_of(Command::new("tar").current_dir(&source).arg("-xf").arg(&archive))?;

    // The workspace's own target folder would have today's program overwritten.
    let build = ["build", "--locked", "--package=regent", "--target-dir=target"];
    cargo::finish(cargo::command().current_dir(&source).args(build))?;
    fs::rename(source.join("target/debug/regent"), &program)?;
    fs::remove_dir_all(source)?;
    Ok(program)
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(cargo::workspace());
    git
}
