//! A disk that hangs or fails on demand, a network that loses packets, and a firewall.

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
pub struct SyncStall(ControlFile);

impl SyncStall {
    pub fn new() -> Result<Self> {
        ControlFile::new().map(Self)
    }

    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        self.0.variables("STALL_SYNCS_WHILE")
    }

    pub fn begin(&self) -> Result<()> {
        Ok(fs::write(self.0.path(), "")?)
    }

    pub fn end(&self) -> Result<()> {
        Ok(fs::remove_file(self.0.path())?)
    }
}

/// Fails some syncs of the processes that have its [variables](Self::variables).
#[derive(Debug)]
pub struct SyncFailure(ControlFile);

impl SyncFailure {
    pub fn new() -> Result<Self> {
        ControlFile::new().map(Self)
    }

    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        self.0.variables("FAIL_SYNCS_NAMED_IN")
    }

    /// Fails those of each file whose name starts with `prefix`.
    pub fn begin(&self, prefix: &str) -> Result<()> {
        Ok(fs::write(self.0.path(), prefix)?)
    }

    pub fn end(&self) -> Result<()> {
        Ok(fs::remove_file(self.0.path())?)
    }
}

/// Keeps the processes that have its [variables](Self::variables) from making new connections.
#[derive(Debug)]
pub struct Firewall(ControlFile);

impl Firewall {
    pub fn new() -> Result<Self> {
        ControlFile::new().map(Self)
    }

    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        self.0.variables("BLOCK_PORTS_IN")
    }

    /// Blocks these addresses, and no others.
    pub fn block(&self, addresses: &[&str]) -> Result<()> {
        let ports = addresses.iter().map(|it| Ok(it.parse::<SocketAddr>()?.port().to_string()));
        Ok(fs::write(self.0.path(), ports.collect::<Result<Vec<_>>>()?.join("\n"))?)
    }
}

/// A file through which a test steers the preloaded library. It does not exist at first.
#[derive(Debug)]
struct ControlFile {
    library: PathBuf,
    folder: Scratch,
}

impl ControlFile {
    fn new() -> Result<Self> {
        Ok(Self { library: build_library("preload")?, folder: Scratch::new()? })
    }

    fn variables(&self, fault: &'static str) -> Vec<(&'static str, OsString)> {
        vec![("LD_PRELOAD", self.library.clone().into()), (fault, self.path().into())]
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("control")
    }
}
