//! `cargo xtask bench`

use std::env;
use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cargo;

pub(crate) fn run(args: &[OsString]) -> Result<String> {
    cargo::finish(cargo::command().args(["build", "--release", "--package=benchmarks", "--bins"]))?;

    // Cargo has put it in a folder beside this task's.
    let program = env::current_exe()?.with_file_name("../release/benchmarks");
    let output = Command::new(program).args(args).stderr(Stdio::inherit()).output();
    let output = output.context("cannot start the benchmark")?;
    let report = String::from_utf8_lossy(&output.stdout);
    let report = report.trim_end();
    let (tables, summary) = report.rsplit_once('\n').unwrap_or(("", report));
    println!("{tables}");
    ensure!(!summary.is_empty(), "the benchmark ended with {}", output.status);
    ensure!(output.status.success(), "{summary}");
    Ok(summary.to_owned())
}
