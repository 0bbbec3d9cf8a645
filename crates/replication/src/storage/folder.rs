//! A node's log folder: its lock, and its meta file.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};

use cluster::ReplicaId;
use tracing::error;

use super::aside;
use super::journal::Entry;
use super::meta::{Edit, Meta};
use super::meta_file::MetaFile;
use crate::{Error, ShardId};

const LOCK: &str = "lock";
const STAMP: &str = "stamp";
/// What Kafka puts into each of its `log.dirs`.
const KAFKAS_META: &str = "meta.properties";

#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    /// Every job holds this for reading, so taking the file out waits for the last of them.
    lock: RwLock<Option<File>>,
    is_closing: AtomicBool,
    /// What the start has found in the journal, until each replica's log has it.
    pub(super) journaled: Mutex<HashMap<ShardId, Vec<Entry>>>,
    meta: MetaFile,
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let disk = |cause| Error::Disk { folder: path.to_owned(), cause };
        let path = std::path::absolute(path).map_err(disk)?;
        if path.join(KAFKAS_META).exists() {
            return Err(Error::KafkaFolder { folder: path });
        }
        create_folder(&path).map_err(disk)?;
        let lock = File::options().append(true).create(true).open(path.join(LOCK)).map_err(disk)?;
        lock.try_lock().map_err(|refusal| match refusal {
            TryLockError::WouldBlock => Error::Locked { folder: path.clone() },
            TryLockError::Error(cause) => disk(cause),
        })?;
        // A killed process may have renamed a meta file into place, and not synced that.
        sync_folder(&path).map_err(disk)?;
        Ok(Self {
            meta: MetaFile::open(&path)?,
            path,
            lock: RwLock::new(Some(lock)),
            is_closing: AtomicBool::new(false),
            journaled: Mutex::default(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn stamp_path(&self) -> PathBuf {
        self.path.join(STAMP)
    }

    pub(crate) fn error(&self, cause: io::Error) -> Error {
        Error::Disk { folder: self.path.clone(), cause }
    }

    pub(crate) fn replica_path(&self, id: impl Into<ShardId>) -> PathBuf {
        let ShardId { topic_id, partition } = id.into();
        self.path.join(format!("{topic_id}-{partition}"))
    }

    pub(crate) fn meta<T>(&self, look: impl FnOnce(&Meta) -> T) -> T {
        self.meta.look(look)
    }

    /// Edits the meta file, and returns once the edit is synced.
    pub(crate) fn edit_meta(&self, edit: Edit) -> io::Result<()> {
        self.meta.edit(edit)
    }

    /// Must come before a journal or a snapshot is written, as an earlier release would miss those.
    pub(super) fn raise_format(&self) -> io::Result<()> {
        self.meta.raise_format()
    }

    /// Has the node say, when it next joins, that this replica may have lost records.
    pub(crate) fn note_loss(&self, id: &ReplicaId) -> io::Result<()> {
        self.edit_meta(Edit::MarkDamaged(id.clone()))
    }

    /// Notes a loss if `cause` says that synced data is missing or damaged. The next start may be
    /// unable to tell, since a shortened log looks like an unfinished write.
    pub(crate) fn note_if_loss(&self, id: &ReplicaId, cause: &io::Error) {
        if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::InvalidData)
            && let Err(failure) = self.note_loss(id)
        {
            let meta = self.meta.path();
            error!(
                "cannot note a loss in {}: {failure}; delete it before a restart",
                meta.display()
            );
        }
    }

    pub(crate) fn remove_replica(&self, id: &ReplicaId) -> io::Result<()> {
        self.give_up_replica(id, |path| fs::remove_dir_all(path)).map(drop)
    }

    /// As [`remove_replica`](Self::remove_replica), but keeps the files, and says where.
    pub(crate) fn set_replica_aside(&self, id: &ReplicaId) -> io::Result<Option<PathBuf>> {
        self.give_up_replica(id, |path| {
            let aside = aside::free_name(path, aside::REMOVED);
            fs::rename(path, &aside).map(|()| aside)
        })
    }

    /// Unlists the replicas that an operator has given up, by renaming their folders to `*.removed`.
    /// One whose folder is merely missing stays listed, as that is a loss.
    pub(crate) fn unlist_renamed(&self) -> io::Result<()> {
        for id in self.meta(|meta| meta.replicas.clone()).into_keys() {
            let path = self.replica_path(&id);
            if path.with_extension(aside::REMOVED).is_dir() && !path.try_exists()? {
                self.give_up_replica(&id, |_| Ok(()))?;
            }
        }
        Ok(())
    }

    /// Whether anything has been kept aside within the replica's folder.
    pub(crate) fn holds_cuts(&self, id: &ReplicaId) -> bool {
        let mut entries = fs::read_dir(self.replica_path(id)).into_iter().flatten().flatten();
        entries.any(|entry| entry.path().extension().is_some_and(|kind| kind == aside::CUT))
    }

    fn give_up_replica<T>(
        &self,
        id: &ReplicaId,
        dispose: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let unlist = || self.edit_meta(Edit::Unlist(id.clone()));
        // First, so that a crash does not look like a loss. But a full disk needs the room first.
        let unlisted = unlist();
        let disposed = match dispose(&self.replica_path(id)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => None,
            other => Some(other?),
        };
        sync_folder(&self.path)?;
        unlisted.or_else(|_| unlist()).map(|()| disposed)
    }

    pub(crate) fn while_open<T>(&self, job: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let _open = self.lock.read().unwrap_or_else(PoisonError::into_inner);
        self.check_open().and_then(|()| job())
    }

    /// A long job asks this between its steps.
    pub(crate) fn check_open(&self) -> io::Result<()> {
        if self.is_closing.load(Ordering::SeqCst) {
            return Err(io::Error::other("the node has stopped"));
        }
        Ok(())
    }

    /// Waits for the jobs under way, refuses any more, and lets another node have the folder.
    pub(crate) fn close(&self) {
        self.close_after(|| ());
    }

    /// As [`close`](Self::close), with a last job that runs alone.
    pub(crate) fn close_after(&self, last_job: impl FnOnce()) {
        self.is_closing.store(true, Ordering::SeqCst);
        if let Some(file) = self.lock.write().unwrap_or_else(PoisonError::into_inner).take() {
            last_job();
            // Closing alone would leave it locked by any child process that is being started.
            let _ = file.unlock();
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.close();
    }
}

/// Makes a folder and any above it, durably.
pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    fs::create_dir_all(path)?;
    sync_folder(parent)
}

pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub(super) fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}
