//! A backup on disk.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind};
use std::path::Path;

use coord_api::ZPath;
use frame_file::ReadError;
use replica_fsm::TopicId;

use super::Backup;

/// Why a backup was not saved. Each message speaks of the file as "it".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum SaveError {
    #[error("it is no regular file; choose another name")]
    NoFile,
    #[error("it exists, and is no backup; choose another name")]
    NoBackup,
    #[error("it holds a backup {0}; check the store's URL, and then choose another name")]
    WouldLose(&'static str),
    #[error(
        "it has {kind} format {found}, and this Regent writes format {newest}; choose another name"
    )]
    Newer { kind: &'static str, found: u32, newest: u32 },
    #[error("what was written does not read back; check the disk")]
    Garbled,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Backup {
    /// Puts the file at `path` in one step, once it is synced and has been read back. Only its owner
    /// may read it, as a tree may hold secrets. This blocks.
    ///
    /// It does not replace a backup that this one may be no substitute for.
    pub fn save(&self, path: &Path) -> Result<(), SaveError> {
        // A link stays, and its target is replaced.
        let path = match fs::canonicalize(path) {
            Ok(path) => self.may_replace(&path).map(|()| path)?,
            Err(cause) if cause.kind() == ErrorKind::NotFound => std::path::absolute(path)?,
            Err(cause) => return Err(cause.into()),
        };
        let folder = path.parent().ok_or(SaveError::NoFile)?;
        let draft = tempfile::Builder::new().prefix(".regent-backup-").tempfile_in(folder)?;
        self.write(BufWriter::new(draft.as_file()))?;
        draft.as_file().sync_all()?;
        if !Self::read(BufReader::new(draft.reopen()?)).is_ok_and(|read| read == *self) {
            return Err(SaveError::Garbled);
        }
        draft.persist(&path).map_err(io::Error::from)?;
        Ok(File::open(folder)?.sync_all()?)
    }

    /// Nodes that outlive a wiped store put its id back, and a timer would back that up.
    fn may_replace(&self, path: &Path) -> Result<(), SaveError> {
        if !path.is_file() {
            return Err(SaveError::NoFile);
        }
        let old = match Self::read(BufReader::new(File::open(path)?)) {
            Ok(old) => old,
            Err(ReadError::Newer { kind, found, newest }) => {
                return Err(SaveError::Newer { kind, found, newest });
            }
            Err(ReadError::Foreign { .. } | ReadError::OtherKind { .. }) => {
                return Err(SaveError::NoBackup);
            }
            Err(ReadError::Io(cause)) => return Err(cause.into()),
            Err(_) => return Ok(()),
        };
        let cluster_id = old.contents().cluster_id;
        if cluster_id.is_some() && cluster_id != self.contents().cluster_id {
            return Err(SaveError::WouldLose("of another cluster"));
        }
        let (earlier, present) = (old.topic_ids(), self.topic_ids());
        if !earlier.is_empty() && earlier.is_disjoint(&present) {
            return Err(SaveError::WouldLose("with topics, none of which the store has"));
        }
        Ok(())
    }

    /// Names alone would not do, as a service may well create its topics anew in a wiped store.
    fn topic_ids(&self) -> BTreeSet<(&ZPath, Option<TopicId>)> {
        self.topics().map(|(path, topic)| (path, topic.and_then(|it| it.id))).collect()
    }
}
