//! `cargo xtask browser`: the tests in `tests/browser`, against the real program.

use std::env;
use std::ffi::OsString;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::cargo;

/// People read the one on standard error, and this task the other.
const REPORTERS: [&str; 4] = [
    "--test-reporter=spec",
    "--test-reporter-destination=stderr",
    "--test-reporter=tap",
    "--test-reporter-destination=stdout",
];

pub(crate) fn run(filter: Option<OsString>) -> Result<String> {
    let mut node = test_servers::playwright()?;
    cargo::finish(cargo::command().args(["build", "--package=regent"]))?;

    let etcd = test_servers::Etcd::start()?;
    let output = node
        .env("TEST_ETCD", etcd.address())
        .current_dir(cargo::workspace())
        // Cargo has put the program beside this task.
        .env("TESTED_PROGRAM", env::current_exe()?.with_file_name("regent"))
        .args(REPORTERS)
        .args(filter.into_iter().flat_map(|filter| ["--test-name-pattern".into(), filter]))
        .arg("tests/browser/main.mjs")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run node")?;
    let report = String::from_utf8_lossy(&output.stdout);
    let count = |label: &str| {
        let line = report.lines().find_map(|line| line.strip_prefix(label)?.parse::<u32>().ok());
        line.with_context(|| format!("node ended with {} and no tally", output.status))
    };
    let (passed, failed) = (count("# pass ")?, count("# fail ")? + count("# cancelled ")?);
    let tally = format!("{passed} passed, {failed} failed in Chromium");
    ensure!(output.status.success() && passed > 0, "{tally}");
    Ok(tally)
}
