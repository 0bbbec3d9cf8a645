//! The folder in which a state machine may keep its state.
//!
//! It counts only while a mark lies beside it. So a crash during a restore or a wipe leaves nothing
//! that could pass for a state.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::storage::{damaged_name, sync_folder};

#[derive(Debug)]
pub(super) struct StateFolder(PathBuf);

impl StateFolder {
    pub(super) fn of(replica: &Path) -> Self {
        Self(replica.join("state"))
    }

    pub(super) fn create(&self) -> io::Result<&Path> {
        fs::create_dir_all(&self.0).map(|()| self.0.as_path())
    }

    /// The folder, if a restore into it has ended.
    pub(super) fn restored(&self) -> io::Result<Option<&Path>> {
        Ok((self.mark().try_exists()? && self.0.try_exists()?).then_some(&self.0))
    }

    pub(super) fn mark_restored(&self) -> io::Result<()> {
        if self.0.try_exists()? {
            File::create(self.mark())?;
        }
        Ok(())
    }

    pub(super) fn wipe(&self) -> io::Result<()> {
        self.unmark()?;
        unless_missing(fs::remove_dir_all(&self.0)).map(drop)
    }

    /// Keeps a state that has commands which the log lacks, and says where.
    pub(super) fn set_aside(&self) -> io::Result<PathBuf> {
        self.unmark()?;
        let aside = damaged_name(&self.0);
        fs::rename(&self.0, &aside).map(|()| aside)
    }

    fn unmark(&self) -> io::Result<()> {
        if unless_missing(fs::remove_file(self.mark()))? {
            sync_folder(&self.0.with_file_name(""))?;
        }
        Ok(())
    }

    fn mark(&self) -> PathBuf {
        self.0.with_extension("restored")
    }
}

/// Says whether it was there.
fn unless_missing(removal: io::Result<()>) -> io::Result<bool> {
    match removal {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
        removal => removal.map(|()| true),
    }
}
