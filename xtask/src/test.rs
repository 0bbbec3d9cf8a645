//! `cargo xtask test`.
//!
//! A test target that needs a server has `required-features = ["server-tests"]`. So plain
//! `cargo test` leaves it out, and `--all-features` here brings it in.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fmt};

use anyhow::{Context, Result, bail};

use crate::cargo;

/// The slow tests mostly wait for sessions to expire. This many at once keep two cores busy, yet
/// starve no node of its renewals. They share one server, so more cores would not allow many more.
const TEST_THREADS: &str = "8";

pub(crate) fn run(args: &[OsString]) -> Result<String> {
    test_servers::set_up_tools()?;

    let (mut tally, mut statuses) = (Tally::default(), Vec::new());
    let mut cargo = cargo_test();
    if !names_a_package(args) {
        cargo.arg("--workspace").env("TESTED_PROGRAM", build_program(args)?);
    }
    // The simulator's tests only compute, which takes several times as long unoptimised.
    if args.iter().all(is_about_fetching) {
        let optimised = ["--package=simulator", "--profile=simulate"];
        statuses.push(count(cargo.arg("--exclude=simulator").args(args), &mut tally)?);
        statuses.push(count(cargo_test().args(optimised).args(args), &mut tally)?);
    } else {
        statuses.push(count(cargo.args(args), &mut tally)?);
    }
    match statuses.iter().find(|status| !status.success()) {
        Some(status) => bail!("{tally}; cargo ended with {status}"),
        None => Ok(tally.to_string()),
    }
}

fn cargo_test() -> Command {
    let mut cargo = cargo::command();
    cargo.args(["test", "--all-features", "--no-fail-fast"]);
    if env::var_os("RUST_TEST_THREADS").is_none() {
        cargo.env("RUST_TEST_THREADS", TEST_THREADS);
    }
    cargo
}

/// Runs `cargo test` in the user's sight, and adds its results to `tally`.
fn count(cargo: &mut Command, tally: &mut Tally) -> Result<ExitStatus> {
    let mut child = cargo.stdout(Stdio::piped()).spawn().context("cannot run `cargo test`")?;
    for line in BufReader::new(child.stdout.take().context("no pipe from cargo")?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        writeln!(io::stdout(), "{line}")?;
        tally.count(&line);
    }
    Ok(child.wait()?)
}

/// Builds `regent` for the integration tests, which would otherwise build it on their own.
///
/// `--tests` gives every dependency the features that `cargo test` will, so none is built twice.
fn build_program(args: &[OsString]) -> Result<PathBuf> {
    // Cargo has put this task where it is about to put the program.
    let program = env::current_exe()?.with_file_name("regent");
    cargo::finish(
        cargo::command()
            .args(["build", "--workspace", "--all-features", "--tests", "--bin=regent"])
            .args(args.iter().filter(|arg| is_about_fetching(arg))),
    )?;
    Ok(program)
}

/// Such an argument chooses no tests, and suits any command of cargo's.
fn is_about_fetching(arg: &OsString) -> bool {
    arg == "--locked" || arg == "--offline"
}

/// `--workspace` would override the choice.
fn names_a_package(args: &[OsString]) -> bool {
    args.iter()
        .map(|arg| arg.to_string_lossy())
        .take_while(|arg| arg != "--")
        .any(|arg| arg.starts_with("-p") || arg.starts_with("--package"))
}

/// The sum of every test binary's closing line.
#[derive(Debug, Default)]
struct Tally {
    passed: u64,
    failed: u64,
    ignored: u64,
}

impl Tally {
    fn count(&mut self, line: &str) {
        let Some(result) = line.strip_prefix("test result: ") else { return };
        let words: Vec<_> = result.split(' ').collect();
        for pair in words.windows(2) {
            match (pair[0].parse::<u64>(), pair[1]) {
                (Ok(count), "passed;") => self.passed += count,
                (Ok(count), "failed;") => self.failed += count,
                (Ok(count), "ignored;") => self.ignored += count,
                _ => {}
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} ignored", self.passed, self.failed, self.ignored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tally_sums_closing_lines_only() {
        let mut tally = Tally::default();
        tally.count("test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 9 filtered out");
        tally.count("a test printed: 5 passed; 5 failed;");
        tally.count("test result: FAILED. 4 passed; 2 failed; 0 ignored; 0 measured");
        assert_eq!(tally.to_string(), "7 passed, 2 failed, 1 ignored");
    }

    #[test]
    fn a_package_counts_only_among_cargos_own_arguments() {
        let names =
            |line: &str| names_a_package(&line.split(' ').map(Into::into).collect::<Vec<_>>());
        assert!(names("-p wire") && names("watch --package=wire"));
        assert!(!names("--profile ci") && !names("watch -- -p"));
    }
}
