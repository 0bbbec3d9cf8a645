//! Makes appended batches durable, with one sync for all that arrived during the last.
//!
//! If they are all of one replica, they go straight to its segment. Otherwise they go to the
//! journal, and reach their segments at the next checkpoint.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use cluster::{Offset, Work};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::{debug, trace};

use super::{Driver, Key};
use crate::batch::Batch;
use crate::lock;
use crate::storage::{Journal, side_by_side};

/// What the journal holds is in memory too.
const CHECKPOINT_BYTES: u64 = 16 << 20;
const CHECKPOINT_AGE: Duration = Duration::from_secs(5);
/// With this much in the journal, writes wait for a checkpoint.
const MOST_JOURNAL_BYTES: u64 = 4 * CHECKPOINT_BYTES;

/// The batches that wait for the next sync.
#[derive(Default)]
pub(crate) struct Unsynced {
    pub(super) batches: Vec<(Key, Batch)>,
    /// Their share of the memory that such batches may take.
    pub(crate) room: Vec<OwnedSemaphorePermit>,
    has_syncer: bool,
}

#[derive(Default)]
pub(super) struct Journals {
    since_checkpoint: Mutex<Journaled>,
    /// Held during a checkpoint, so that files are deleted in order.
    checkpointing: Mutex<()>,
}

#[derive(Default)]
struct Journaled {
    open: Option<Journal>,
    closed: Vec<PathBuf>,
    /// How far each replica that is in those files reaches.
    ends: BTreeMap<Key, Offset>,
    began: Option<Instant>,
}

impl Unsynced {
    pub(crate) fn len(&self) -> usize {
        self.batches.len()
    }

    /// Whether the caller is to [start] one.
    pub(super) fn needs_syncer(&mut self) -> bool {
        !self.batches.is_empty() && !std::mem::replace(&mut self.has_syncer, true)
    }

    fn take(&mut self) -> (Vec<(Key, Batch)>, Vec<OwnedSemaphorePermit>) {
        self.has_syncer = !self.batches.is_empty();
        (std::mem::take(&mut self.batches), std::mem::take(&mut self.room))
    }
}

impl Journals {
    fn is_full(&self) -> bool {
        lock(&self.since_checkpoint)
            .open
            .as_ref()
            .is_some_and(|it| it.bytes() >= MOST_JOURNAL_BYTES)
    }

    /// It says no while a write is under way, as the caller must not wait for the disk.
    pub(super) fn is_checkpoint_due(&self) -> bool {
        let journaled = self.since_checkpoint.try_lock();
        journaled.is_ok_and(|it| it.began.is_some_and(|at| at.elapsed() >= CHECKPOINT_AGE))
    }
}

/// Syncs on a blocking thread for as long as there are batches.
pub(super) fn start(driver: &Arc<Driver>) {
    let owner = Arc::clone(driver);
    driver.disk.spawn(move |folder| {
        let (mut batches, mut room) = owner.with(|state| state.unsynced.take());
        while !batches.is_empty() {
            folder.check_open()?;
            if owner.journals.is_full() {
                checkpoint(&owner);
            }
            let synced = sync(&owner, batches);
            drop(room);
            (batches, room) = owner.with(|state| {
                for (key, end) in synced {
                    state.engine.synced(&key, end);
                    let committed = key.with_leadership(|leadership| {
                        leadership.appended(end);
                        leadership.high_watermark()
                    });
                    state.engine.commit(&key, committed.unwrap_or_default());
                    key.set_synced(end);
                    state.touch(&key);
                }
                state.unsynced.take()
            });
        }
        Ok(())
    });
}

/// Gives how far each replica is now synced. The others have failed.
fn sync(driver: &Arc<Driver>, mut batches: Vec<(Key, Batch)>) -> Vec<(Key, Offset)> {
    batches.retain(|(key, _)| !key.has_failed());
    batches.sort_by(|(a, _), (b, _)| a.cmp(b));
    let last_of_each = batches.chunk_by(|(a, _), (b, _)| a == b).filter_map(<[_]>::last);
    let ends: Vec<_> =
        last_of_each.map(|(key, it)| (key.clone(), it.header().extent.end)).collect();
    let _progress = driver.node.track(Work::Disk);
    let written = match &ends[..] {
        [] => Ok(()),
        [(key, end)] => key.log.files().flush(*end),
        _ => journal(driver, &batches, &ends),
    };
    trace!(batches = batches.len(), "synced");
    let Err(cause) = written else { return ends };
    for (key, _) in &ends {
        driver.fail(key, &cause);
    }
    Vec::new()
}

fn journal(
    driver: &Arc<Driver>,
    batches: &[(Key, Batch)],
    ends: &[(Key, Offset)],
) -> io::Result<()> {
    let mut journaled = lock(&driver.journals.since_checkpoint);
    journaled.began.get_or_insert_with(Instant::now);
    let mut file =
        journaled.open.take().map_or_else(|| Journal::create(&driver.disk.folder), Ok)?;
    let before = file.bytes();
    if let Err(cause) = file.append(batches.iter().map(|(key, batch)| (&key.log, batch))) {
        journaled.closed.push(file.close());
        return Err(cause);
    }
    let after = journaled.open.insert(file).bytes();
    journaled.ends.extend(ends.iter().cloned());
    drop(journaled);
    if (before + 1..=after).contains(&CHECKPOINT_BYTES) {
        start_checkpoint(driver);
    }
    Ok(())
}

/// Runs a [`checkpoint`] on a blocking thread.
pub(super) fn start_checkpoint(driver: &Arc<Driver>) -> JoinHandle<io::Result<()>> {
    let owner = Arc::clone(driver);
    driver.disk.spawn(move |_| {
        checkpoint(&owner);
        Ok(())
    })
}

/// Flushes what the journal holds to the replicas' segments, and deletes it. This blocks.
pub(super) fn checkpoint(driver: &Arc<Driver>) {
    let _turn = lock(&driver.journals.checkpointing);
    let Journaled { open, mut closed, ends, .. } =
        std::mem::take(&mut *lock(&driver.journals.since_checkpoint));
    closed.extend(open.map(Journal::close));
    let are_flushed = side_by_side(ends.into_iter(), |(key, end)| {
        let _progress = driver.node.track(Work::Disk);
        let flushed = key.log.files().flush(end);
        driver.with(|state| state.touch(&key));
        flushed.inspect_err(|cause| driver.fail(&key, cause)).is_ok()
    });
    // Otherwise they are left for the next start, which finds that replica's records in them.
    if !are_flushed.contains(&false) {
        for path in closed {
            if let Err(cause) = fs::remove_file(&path) {
                debug!(%cause, "cannot delete {}", path.display());
            }
        }
    }
}
