//! A disk that hangs on demand, and a network that loses packets.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use test_servers::Scratch;

use crate::build_library;

/// The variables with which a process loses one in a hundred of the packets that reach it.
pub fn packet_loss() -> Result<Vec<(&'static str, OsString)>> {
    Ok(vec![("LD_PRELOAD", build_library("preload")?.into()), ("DROP_ONE_PACKET_IN", "100".into())])
}

/// Holds up every sync of the processes that have its [variables](Self::variables).
#[derive(Debug)]
pub struct SyncStall {
    library: PathBuf,
    folder: Scratch,
}

impl SyncStall {
    pub fn new() -> Result<Self> {
        Ok(Self { library: build_library("preload")?, folder: Scratch::new()? })
    }

    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        vec![
            ("LD_PRELOAD", self.library.clone().into()),
            ("STALL_SYNCS_WHILE", self.switch().into()),
        ]
    }

    pub fn begin(&self) -> Result<()> {
        Ok(fs::write(self.switch(), "")?)
    }

    pub fn end(&self) -> Result<()> {
        Ok(fs::remove_file(self.switch())?)
    }

    fn switch(&self) -> PathBuf {
        self.folder.path().join("stalled")
    }
}
