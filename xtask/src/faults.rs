//! `cargo xtask faults`

use std::env;
use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cargo;

pub(crate) fn run(args: &[OsString]) -> Result<String> {
    test_servers::set_up_tools()?;
    let status = cargo::command()
        .args(["build", "--package=regent", "--package=integration-tests", "--bins"])
        .status()
        .context("cannot run `cargo build`")?;
    ensure!(status.success(), "the build ended with {status}");

    // Cargo has put both programs beside this task.
    let task = env::current_exe()?;
    let output = Command::new(task.with_file_name("faults"))
        .env("TESTED_PROGRAM", task.with_file_name("regent"))
        .args(args)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start the campaign")?;
    let verdict = String::from_utf8_lossy(&output.stdout).trim_end().to_owned();
    ensure!(!verdict.is_empty(), "the campaign ended with {}", output.status);
    ensure!(output.status.success(), "{verdict}");
    Ok(verdict)
}
