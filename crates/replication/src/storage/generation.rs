//! A replica's generation, which tells its entries in the journal from those of a log that has
//! since been cut or replaced.
//!
//! It is the name of an empty file, so changing it takes no room on a full disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::folder::sync_folder;

const PREFIX: &str = "generation-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation(pub(super) u64);

impl Generation {
    pub(super) fn find(replica: &Path) -> io::Result<Option<Self>> {
        for entry in fs::read_dir(replica)? {
            let name = entry?.file_name();
            let digits = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
            if let Some(number) = digits.and_then(|it| u64::from_str_radix(it, 16).ok()) {
                return Ok(Some(Self(number)));
            }
        }
        Ok(None)
    }

    /// It is durable once the replica's folder is synced.
    pub(super) fn create(replica: &Path) -> io::Result<Self> {
        let first = Self(getrandom::u64()?);
        File::create(first.path(replica)).map(|_| first)
    }

    /// Voids the replica's entries in the journal.
    pub(super) fn renew(self, replica: &Path) -> io::Result<Self> {
        let next = Self(getrandom::u64()?);
        fs::rename(self.path(replica), next.path(replica))?;
        sync_folder(replica).map(|()| next)
    }

    fn path(self, replica: &Path) -> PathBuf {
        replica.join(format!("{PREFIX}{:016x}", self.0))
    }
}
