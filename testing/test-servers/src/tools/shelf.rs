//! The `target/tools` directory: each tool is set up there once, whole or not at all.

use std::env;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::apt::Apt;
use super::maven;
use crate::stdout_of;

pub(super) struct Tool<'a> {
    /// Its directory on the shelf.
    pub(super) name: &'a str,
    /// Tried in order.
    pub(super) sources: &'a [Source<'a>],
    /// What a person can do when every source fails.
    pub(super) remedy: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source<'a> {
    /// Debian packages, with the dependencies that this machine lacks.
    Debian(&'static [&'static str]),
    /// Debian packages whose dependencies go unused.
    DebianAlone(&'static [&'static str]),
    CondaForge(&'static str),
    PyPi(&'static [&'static str]),
    Npm(&'static str),
    /// Jars and all that they need at run time, each named `GROUP:ARTIFACT:VERSION`.
    Maven(&'a [&'a str]),
}

impl Tool<'_> {
    /// What `find` finds in the tool's directory, which is filled first if need be.
    pub(super) fn provide<T>(&self, find: impl Fn(&Path) -> Option<T>) -> Result<T> {
        let tools = tools_dir();
        let root = tools.join(self.name);
        // Written last, so that an interrupted set-up is not mistaken for a finished one.
        let stamp = root.join(".complete");
        let finished = || stamp.exists().then(|| find(&root)).flatten();
        if let Some(found) = finished() {
            return Ok(found);
        }
        let _lock =
            lock(&tools, self.name).with_context(|| format!("cannot lock {}", root.display()))?;
        if let Some(found) = finished() {
            return Ok(found);
        }

        let mut failures = String::new();
        for source in self.sources {
            eprintln!("setting up {} from {source:?}", root.display());
            let installed = source.install(&tools, &root);
            match installed.and_then(|()| find(&root).context("what it holds does not run here")) {
                Ok(found) => {
                    File::create(&stamp)?;
                    return Ok(found);
                }
                Err(error) => write!(failures, "\n  {source:?}: {error:#}")?,
            }
        }
        bail!("cannot set up {}; {}. Tried:{failures}", self.name, self.remedy)
    }
}

impl Source<'_> {
    fn install(self, tools: &Path, root: &Path) -> Result<()> {
        if root.exists() {
            fs::remove_dir_all(root)?;
        }
        match self {
            Self::Debian(packages) => {
                let apt = Apt::with_fresh_lists(tools)?;
                apt.unpack(&apt.with_missing_dependencies(packages)?, root)
            }
            Self::DebianAlone(packages) => Apt::with_fresh_lists(tools)?.unpack(packages, root),
            Self::CondaForge(package) => stdout_of(
                Command::new("micromamba")
                    .env("MAMBA_ROOT_PREFIX", tools.join("mamba"))
                    .args(["create", "--yes", "--quiet", "--override-channels"])
                    .args(["--channel", "conda-forge", package, "--prefix"])
                    .arg(root),
            )
            .map(drop),
            Self::PyPi(requirements) => stdout_of(
                Command::new("python3")
                    .args(["-m", "pip", "install", "--quiet", "--target"])
                    .arg(root)
                    .args(requirements),
            )
            .map(drop),
            Self::Npm(package) => stdout_of(
                Command::new("npm")
                    .args(["install", "--no-save", "--ignore-scripts", "--no-audit", "--no-fund"])
                    .args([package, "--prefix"])
                    .arg(root),
            )
            .map(drop),
            Self::Maven(artifacts) => maven::copy_jars(artifacts, root),
        }
    }
}

fn tools_dir() -> PathBuf {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    let target = env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    workspace.unwrap_or(Path::new(".")).join(target).join("tools")
}

/// Keeps out other threads and processes until the file is dropped. Each tool has a lock of its
/// own, as setting one up may need another.
fn lock(tools: &Path, name: &str) -> Result<File> {
    fs::create_dir_all(tools)?;
    let file = File::create(tools.join(format!(".{name}.lock")))?;
    file.lock()?;
    Ok(file)
}
