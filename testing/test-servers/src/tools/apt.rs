//! Debian packages, unpacked by a user who may not install them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::stdout_of;

/// The machine's apt sources with package lists of our own, as its lists may be empty or stale.
pub(super) struct Apt {
    state: TempDir,
}

impl Apt {
    pub(super) fn with_fresh_lists(scratch: &Path) -> Result<Self> {
        let apt = Self { state: TempDir::with_prefix_in("apt-", scratch)? };
        let state = apt.state.path();
        for dir in ["lists/partial", "archives/partial", "debs"] {
            fs::create_dir_all(state.join(dir))?;
        }
        // The machine's hooks tend the machine's own lists and caches.
        let settings = format!(
            "Dir::State::Lists \"{state}/lists\";\n\
             Dir::Cache \"{state}\";\n\
             Acquire::Languages \"none\";\n\
             #clear APT::Update::Pre-Invoke;\n\
             #clear APT::Update::Post-Invoke;\n\
             #clear APT::Update::Post-Invoke-Success;\n",
            state = state.display()
        );
        fs::write(state.join("apt.conf"), settings)?;
        // One dead source fails the update, while the others may well have what we need.
        if let Err(error) = stdout_of(apt.get().arg("update")) {
            eprintln!("some package lists may be missing: {error:#}");
        }
        Ok(apt)
    }

    pub(super) fn with_missing_dependencies(&self, packages: &[&str]) -> Result<BTreeSet<String>> {
        let plan = stdout_of(
            self.get().args(["install", "--simulate", "--no-install-recommends"]).args(packages),
        )?;
        let missing = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        Ok(missing.chain(packages.iter().copied()).map(str::to_owned).collect())
    }

    pub(super) fn unpack(
        &self,
        packages: impl IntoIterator<Item = impl AsRef<OsStr>>,
        root: &Path,
    ) -> Result<()> {
        let debs = self.state.path().join("debs");
        stdout_of(self.get().arg("download").args(packages).current_dir(&debs))?;
        for deb in fs::read_dir(debs)? {
            stdout_of(Command::new("dpkg").arg("--extract").arg(deb?.path()).arg(root))?;
        }
        relocate_links(root, root)
    }

    fn get(&self) -> Command {
        let mut command = Command::new("apt-get");
        command.env("LC_ALL", "C").arg("--config-file").arg(self.state.path().join("apt.conf"));
        command
    }
}

/// Points absolute links at the unpacked files: Java reaches its settings in `/etc` through some.
fn relocate_links(dir: &Path, root: &Path) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            relocate_links(&path, root)?;
        } else if let Ok(target) = fs::read_link(&path)
            && let Ok(inside) = target.strip_prefix("/")
            && root.join(inside).exists()
        {
            fs::remove_file(&path)?;
            symlink(root.join(inside), &path)?;
        }
    }
    Ok(())
}
