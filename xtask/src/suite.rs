//! `cargo xtask faults`, `fixtures`, `kafka` and `linearizable`: programs that start processes and
//! print a summary.

use std::env;
use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cargo;

pub(crate) fn run(package: &str, program: &str, args: &[OsString]) -> Result<String> {
    test_servers::set_up_tools()?;
    cargo::finish(cargo::command().args([
        "build",
        "--package=regent",
        "--package",
        package,
        "--bins",
    ]))?;

    // Cargo has put both programs beside this task.
    let task = env::current_exe()?;
    let output = Command::new(task.with_file_name(program))
        .env("TESTED_PROGRAM", task.with_file_name("regent"))
        .args(args)
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot start {program}"))?;
    let summary = String::from_utf8_lossy(&output.stdout).trim_end().to_owned();
    ensure!(!summary.is_empty(), "{program} ended with {}", output.status);
    ensure!(output.status.success(), "{summary}");
    Ok(summary)
}
