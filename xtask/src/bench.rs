//! `cargo xtask bench`

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::cargo;
use crate::released::{self, Profile};

/// Picks the other benchmark, which is a program of its own because only it needs openraft.
const REPLICATION: &str = "--replication";

pub(crate) fn run(args: &[OsString]) -> Result<String> {
    let (package, features) = if args.iter().any(|arg| arg == REPLICATION) {
        ("replication-bench", "--features=peer")
    } else {
        ("benchmarks", "--features=")
    };
    let build = ["build", "--release", "--bins", "--package", package, features];
    cargo::finish(cargo::command().args(build))?;

    // Cargo has put it in a folder beside this task's.
    let program = env::current_exe()?.with_file_name("../release").join(package);
    if package == "benchmarks" && runs_released(args) {
        let released = released::build(package, Profile::Release)?;
        fs::copy(released, program.with_file_name("released-benchmarks"))?;
    }
    let args = args.iter().filter(|arg| *arg != REPLICATION);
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

/// Building the released commit takes minutes, so it is left out where it plainly has no part.
fn runs_released(args: &[OsString]) -> bool {
    let has = |word| args.iter().any(|arg| arg.to_string_lossy().contains(word));
    has("released") || !["--peer", "report", "help"].into_iter().any(has)
}
