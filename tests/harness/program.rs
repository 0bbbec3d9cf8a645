//! The program under test.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde_json::Value;
use test_servers::stdout_of;

use crate::SLOW_HANG_DETECTION;

/// `cargo xtask test` names the program that it has built along with the workspace's tests.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("TESTED_PROGRAM") {
    Some(path) => path.into(),
    None => build_program().expect("the program builds"),
});

/// A command for `regent`, free of the developer's own settings.
pub fn regent() -> Command {
    regent_under(None, &[])
}

/// A command for `regent up`, with [`SLOW_HANG_DETECTION`].
pub fn regent_up() -> Command {
    let mut up = regent();
    up.arg("up").args(SLOW_HANG_DETECTION.map(|(name, value)| format!("--set={name}={value}")));
    up
}

/// As [`regent`], under the shell's `ulimit` with each of these options. `program` runs in
/// place of the one under test.
pub(crate) fn regent_under(program: Option<&Path>, caps: &[&str]) -> Command {
    let program = program.unwrap_or_else(|| &PROGRAM);
    let mut regent = Command::new(program);
    if !caps.is_empty() {
        let script = format!(r#"ulimit {} && exec "$0" "$@""#, caps.join(" && ulimit "));
        regent = Command::new("/bin/sh");
        regent.args(["-c", &script]).arg(program);
    }
    remove_variables(&mut regent, "REGENT_");
    regent.env("REGENT_LOG", "info,state_change=debug,tasks=debug");
    regent
}

/// Cargo builds no other package's program for a test, and one that lies around may be stale.
fn build_program() -> Result<PathBuf> {
    build("regent", |message| message["executable"].as_str())
}

/// Builds a package of the workspace that is a shared library, and returns its file.
pub fn build_library(package: &str) -> Result<PathBuf> {
    build(package, |message| {
        message["filenames"][0].as_str().filter(|_| message["target"]["kind"][0] == "cdylib")
    })
}

fn build(package: &str, file_in: fn(&Value) -> Option<&str>) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    cargo.args(["build", "--package", package, "--message-format=json-render-diagnostics"]);
    // These describe the tests' own package, and would make build scripts run again.
    remove_variables(&mut cargo, "CARGO_PKG_");
    remove_variables(&mut cargo, "CARGO_MANIFEST_");
    stdout_of(&mut cargo)?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| file_in(&message).map(PathBuf::from))
        .with_context(|| format!("cargo named no file of {package}"))
}

fn remove_variables(command: &mut Command, prefix: &str) {
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(prefix.as_bytes()) {
            command.env_remove(name);
        }
    }
}
