//! A node's log folder: harming it, and cutting its power.
//!
//! Each node runs with the `preload` library, which keeps an image of all that it syncs. A power
//! cut makes the folder anew from those images alone.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use integration_tests::{build_library, copy_folder};
use test_servers::stdout_of;

pub(crate) struct Disk {
    folder: PathBuf,
    images: PathBuf,
    copy: PathBuf,
    library: PathBuf,
}

impl Disk {
    /// Creates `folder`. The images and the copy lie beside it.
    pub(crate) fn create(folder: &Path) -> Result<Self> {
        fs::create_dir(folder)?;
        // The library compares it with the paths that the kernel gives.
        let folder = folder.canonicalize()?;
        let (images, copy) = (folder.with_extension("synced"), folder.with_extension("copy"));
        fs::create_dir(&images)?;
        Ok(Self { folder, images, copy, library: build_library("preload")? })
    }

    /// What a process needs in its environment for its syncs to count.
    pub(crate) fn variables(&self) -> Vec<(&'static str, OsString)> {
        vec![
            ("LD_PRELOAD", self.library.clone().into()),
            ("POWER_CUT_FOLDER", self.folder.clone().into()),
            ("POWER_CUT_IMAGES", self.images.clone().into()),
        ]
    }

    /// From now on no sync ends.
    pub(crate) fn switch_off(&self) -> Result<()> {
        Ok(fs::write(self.images.join("off"), "")?)
    }

    /// Leaves only what was synced, and returns how many bytes the folder has shrunk by.
    pub(crate) fn drop_unsynced(&self) -> Result<u64> {
        ensure!(self.images.join("folder-root").exists(), "no sync of the log folder was seen");
        let before = size_of(&self.folder)?;
        fs::remove_dir_all(&self.folder)?;
        self.rebuild("folder-root", &self.folder)?;
        self.sync_all()?;
        Ok(before.saturating_sub(size_of(&self.folder)?))
    }

    /// The node must be paused, for the copy to be of one moment.
    pub(crate) fn take_copy(&self) -> Result<()> {
        copy_folder(&self.folder, &self.copy)
    }

    pub(crate) fn put_copy_back(&self) -> Result<()> {
        fs::remove_dir_all(&self.folder)?;
        fs::rename(&self.copy, &self.folder).context("no copy was taken")?;
        self.sync_all()
    }

    /// Cuts the end off a replica's newest segment, and returns how many bytes that was.
    pub(crate) fn shorten(&self, replica: &str, percent: u64) -> Result<u64> {
        let mut files = entries(&self.folder.join(replica))?;
        files.retain(|file| file.extension().is_some_and(|it| it == "log"));
        let newest = files.iter().max().with_context(|| format!("{replica} has no segment"))?;
        let length = fs::metadata(newest)?.len();
        let cut = (length * percent).div_ceil(100);
        File::options().write(true).open(newest)?.set_len(length - cut)?;
        self.sync_all().map(|()| cut)
    }

    pub(crate) fn delete(&self, replica: &str) -> Result<()> {
        fs::remove_dir_all(self.folder.join(replica))?;
        self.sync_all()
    }

    /// Takes the images anew, or a later power cut would undo what was done to the folder.
    fn sync_all(&self) -> Result<()> {
        fs::remove_dir_all(&self.images)?;
        fs::create_dir(&self.images)?;
        self.sync(&with_descendants(&self.folder)?)
    }

    fn sync(&self, paths: &[PathBuf]) -> Result<()> {
        stdout_of(Command::new("sync").args(paths).envs(self.variables())).map(drop)
    }

    /// What has a synced name but was never synced itself comes back empty.
    fn rebuild(&self, image: &str, path: &Path) -> Result<()> {
        let kept = self.images.join(image);
        let bytes = if kept.exists() { fs::read(kept)? } else { Vec::new() };
        if image.starts_with("file-") {
            return Ok(fs::write(path, bytes)?);
        }
        fs::create_dir(path)?;
        String::from_utf8(bytes)?.lines().try_for_each(|line| {
            let (image, name) = line.split_once(' ').context("a folder's image is unreadable")?;
            self.rebuild(image, &path.join(name))
        })
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn with_descendants(path: &Path) -> Result<Vec<PathBuf>> {
    let mut all = vec![path.to_owned()];
    if path.is_dir() {
        for entry in entries(path)? {
            all.extend(with_descendants(&entry)?);
        }
    }
    Ok(all)
}

fn size_of(folder: &Path) -> Result<u64> {
    let files = with_descendants(folder)?.into_iter().filter(|path| path.is_file());
    files.map(|file| Ok(fs::metadata(file)?.len())).sum()
}

#[cfg(test)]
mod tests {
    use test_servers::Scratch;

    use super::*;

    #[test]
    fn a_power_cut_keeps_only_synced_bytes_under_synced_names() -> Result<()> {
        let scratch = Scratch::new()?;
        let disk = Disk::create(&scratch.path().join("logs"))?;
        let path = |name: &str| disk.folder.join(name);
        let long = "x".repeat(100_000);
        for name in ["grown", "replaced", "deleted", "unsynced"] {
            fs::write(path(name), "old")?;
        }
        disk.sync(&["grown", "replaced", "deleted", ""].map(path))?;
        for text in [long.clone(), format!("{long}synced")] {
            fs::write(path("grown"), text)?;
            disk.sync(&[path("grown")])?;
        }
        fs::write(path("grown"), format!("{long}synced, and more"))?;
        fs::write(path("draft"), "new")?;
        fs::write(path("unnamed"), "new")?;
        disk.sync(&["draft", "unnamed"].map(path))?;
        fs::rename(path("draft"), path("replaced"))?;
        fs::remove_file(path("deleted"))?;

        // The second cut finds nothing to drop.
        for _ in 0..2 {
            disk.drop_unsynced()?;
            assert_eq!(fs::read_to_string(path("grown"))?, format!("{long}synced"));
            assert_eq!(fs::read_to_string(path("replaced"))?, "old");
            assert_eq!(fs::read_to_string(path("deleted"))?, "old");
            assert_eq!(fs::read_to_string(path("unsynced"))?, "");
            assert!(!path("unnamed").exists());
        }
        Ok(())
    }
}
