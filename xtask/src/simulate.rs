//! `cargo xtask simulate` and `cargo xtask model-check`

use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cargo;

/// One of the simulator's programs, built with optimisations and with every assertion on.
pub(crate) fn simulator(program: &str) -> Command {
    let mut command = cargo::command();
    command.args([
        "run",
        "--quiet",
        "--profile=simulate",
        "--package=simulator",
        "--bin",
        program,
        "--",
    ]);
    command
}

pub(crate) fn run(program: &str, args: &[OsString]) -> Result<String> {
    let output = simulator(program).args(args).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run cargo")?;
    let report = String::from_utf8_lossy(&output.stdout);
    let mut lines = report.trim_end().lines();
    let summary = lines.next_back().context("it did not run")?;
    for line in lines {
        println!("{line}");
    }
    ensure!(output.status.success(), "{summary}");
    Ok(summary.to_owned())
}
