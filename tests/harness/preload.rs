//! A disk that hangs on demand, a network that loses packets, and a firewall.

use std::ffi::OsString;
use std::fs;
use std::net::SocketAddr;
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

/// Keeps the processes that have its [variables](Self::variables) from making new connections.
#[derive(Debug)]
pub struct Firewall {
    library: PathBuf,
    folder: Scratch,
}

impl Firewall {
    pub fn new() -> Result<Self> {
        Ok(Self { library: build_library("preload")?, folder: Scratch::new()? })
    }

    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        vec![("LD_PRELOAD", self.library.clone().into()), ("BLOCK_PORTS_IN", self.rules().into())]
    }

    /// Blocks these addresses, and no others.
    pub fn block(&self, addresses: &[&str]) -> Result<()> {
        let ports = addresses.iter().map(|it| Ok(it.parse::<SocketAddr>()?.port().to_string()));
        Ok(fs::write(self.rules(), ports.collect::<Result<Vec<_>>>()?.join("\n"))?)
    }

    fn rules(&self) -> PathBuf {
        self.folder.path().join("blocked")
    }
}
