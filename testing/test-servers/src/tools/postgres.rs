//! Where PostgreSQL and PgBouncer come from.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::shelf::{Source, Tool};
use super::{program, unpacked, without_variables};
use crate::{Scratch, stdout_of};

const POSTGRES: Tool = Tool {
    name: "postgres",
    sources: &[Source::Debian(&["postgresql"]), Source::CondaForge("postgresql")],
    remedy: "install PostgreSQL, 14 or later, and set POSTGRES_BIN to the folder of its programs",
};

const PGBOUNCER: Tool = Tool {
    name: "pgbouncer",
    sources: &[Source::Debian(&["pgbouncer"]), Source::CondaForge("pgbouncer")],
    remedy: "put pgbouncer on PATH",
};

const PROGRAMS: [&str; 4] = ["postgres", "initdb", "psql", "pg_basebackup"];

pub(crate) fn pgbouncer() -> Result<Command> {
    program(&PGBOUNCER, "pgbouncer", "--version")
}

/// One installation of PostgreSQL.
#[derive(Debug)]
pub(crate) struct Installation {
    /// The folder that holds all of it, or `None` for the machine's own.
    root: Option<PathBuf>,
    bin: PathBuf,
    _copy: Option<Scratch>,
}

impl Installation {
    /// The one at `POSTGRES_BIN`, or else the machine's own, or else the shelf's.
    pub(crate) fn get() -> Result<&'static Self> {
        static FOUND: OnceLock<Installation> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return Ok(found);
        }
        let found = if let Some(bin) = env::var_os("POSTGRES_BIN") {
            let bin = fs::canonicalize(bin).context("cannot find the folder POSTGRES_BIN")?;
            Self::at(bin.clone().parent(), bin)
                .with_context(|| format!("POSTGRES_BIN must hold all of {PROGRAMS:?}"))?
        } else if let Some(own) = Self::machines_own() {
            own
        } else {
            POSTGRES.provide(|root| {
                let mut bins = debian_bins(root).chain([root.join("bin")]);
                bins.find_map(|bin| Self::at(Some(root), bin))
            })?
        };
        Ok(FOUND.get_or_init(|| found))
    }

    /// The same programs in a temporary folder, for a user who may not enter the one they are in.
    pub(crate) fn public_copy(&self) -> Result<Self> {
        let root = self.root.as_ref().context("the machine's PostgreSQL is closed to its users")?;
        let copy = Scratch::new()?;
        stdout_of(Command::new("cp").arg("-a").arg(root.join(".")).arg(copy.path()))?;
        stdout_of(Command::new("chmod").args(["-R", "a+rX"]).arg(copy.path()))?;
        let bin = copy.path().join(self.bin.strip_prefix(root)?);
        for name in ["postgres", "initdb"] {
            replace_prefix(&bin.join(name), root, copy.path())?;
        }
        Ok(Self { root: Some(copy.path().to_owned()), bin, _copy: Some(copy) })
    }

    /// A command for one of its programs.
    pub(crate) fn command(&self, name: &str) -> Command {
        let mut path = self.bin.join(name);
        // Debian's clients are a package apart, which is not unpacked if the machine has it.
        if let Some(inside) = self.root.as_ref().and_then(|root| path.strip_prefix(root).ok())
            && !path.exists()
        {
            path = Path::new("/").join(inside);
        }
        let command =
            self.root.as_ref().map_or_else(|| Command::new(&path), |root| unpacked(&path, root));
        without_variables("PG", command)
    }

    fn machines_own() -> Option<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let mut bins = env::split_paths(&path).chain(debian_bins(Path::new("/")));
        bins.find_map(|bin| Self::at(None, bin))
    }

    fn at(root: Option<&Path>, bin: PathBuf) -> Option<Self> {
        let found = Self { root: root.map(Path::to_owned), bin, _copy: None };
        let runs = |name: &&str| stdout_of(found.command(name).arg("--version")).is_ok();
        PROGRAMS.iter().all(runs).then_some(found)
    }
}

/// conda writes an installation's path into its programs. Slashes pad the new one to that length.
fn replace_prefix(program: &Path, old: &Path, new: &Path) -> Result<()> {
    let [old, new] = [old, new].map(|path| path.as_os_str().as_encoded_bytes());
    let mut bytes = fs::read(program)?;
    for start in 0..bytes.len() {
        if bytes[start] == b'/' && bytes[start..].starts_with(old) {
            ensure!(new.len() <= old.len(), "TMPDIR is too long for a copy of PostgreSQL");
            bytes[start..][..old.len()].fill(b'/');
            bytes[start..][..new.len()].copy_from_slice(new);
        }
    }
    Ok(fs::write(program, bytes)?)
}

/// Debian keeps each major version apart. The newest comes first.
fn debian_bins(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = fs::read_dir(root.join("usr/lib/postgresql")).into_iter().flatten().flatten();
    let mut bins: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    bins.sort();
    bins.into_iter().rev()
}
