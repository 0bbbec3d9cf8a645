//! Running cargo from within `cargo run`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use test_servers::stdout_of;

pub(crate) fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The cargo that started this task, at the workspace's root.
pub(crate) fn command() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace());
    // These describe xtask itself. A build script that tracks one would run again, and rebuild
    // its dependents, at each switch between `cargo xtask` and plain `cargo`.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// Cargo on a package that stands outside the workspace, in `folder`.
pub(crate) fn outside(folder: &str, verb: &str, target_folder: &Path) -> Result<Command> {
    // Starting from the workspace's lock, it has the same versions and no lock to go stale.
    let folder = workspace().join(folder);
    fs::copy(workspace().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let mut cargo = command();
    cargo.args([verb, "--manifest-path"]).arg(folder.join("Cargo.toml"));
    cargo.arg("--target-dir").arg(target_folder);
    Ok(cargo)
}

/// Runs a build in the user's sight.
pub(crate) fn finish(cargo: &mut Command) -> Result<()> {
    let status = cargo.status().context("cannot run cargo")?;
    ensure!(status.success(), "the build ended with {status}");
    Ok(())
}

pub(crate) fn target_folder() -> Result<PathBuf> {
    let task = env::current_exe()?;
    Ok(task.ancestors().nth(2).context("this task is in no target folder")?.to_owned())
}

/// The triple of the machine that cargo builds for.
pub(crate) fn host() -> Result<String> {
    let version = stdout_of(command().arg("-vV"))?;
    let host = version.lines().find_map(|line| line.strip_prefix("host: "));
    Ok(host.context("cargo does not name its host")?.to_owned())
}
