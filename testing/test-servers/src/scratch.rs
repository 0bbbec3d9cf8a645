//! Folders that cannot outlive their test.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::process::AtExit;

/// A temporary folder, removed when this is dropped or the test process dies.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _reaper: AtExit,
}

impl Scratch {
    /// Creates an empty one.
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        Ok(Self { _reaper: AtExit::reaper(folder.path())?, path: folder.keep() })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}
