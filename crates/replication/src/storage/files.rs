//! Every change to a replica's files.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::MutexGuard;

use cluster::Offset;
use replication_core::{History, Producers};
use tracing::{debug, error};

use super::folder::{about, sync_folder};
use super::generation::Generation;
use super::index::Index;
use super::meta::Edit;
use super::scan::Scan;
use super::snapshot::{self, Stored};
use super::{Log, SnapshotCopy, aside, committed, recovery, segment};
use crate::batch::Batch;
use crate::lock;

/// How many files a trim keeps open, so that freeing their room holds up no write.
const MOST_DEFERRED_FILES: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Written {
    /// What the `committed` file was last given.
    pub(super) committed: Offset,
    /// Its folder's name may by now be another log's.
    pub(super) is_removed: bool,
    /// A new segment may or may not be there, so the last one must not grow.
    pub(super) has_failed_to_roll: bool,
    /// Its journal may have entries beyond the damage that recovery has cut away.
    pub(super) was_damaged: bool,
}

/// The right to change a replica's files.
pub(crate) struct Files<'a> {
    log: &'a Log,
    written: MutexGuard<'a, Written>,
}

/// A snapshot that is being written. Dropping it deletes it.
pub(crate) struct Draft {
    writer: snapshot::Writer,
    path: PathBuf,
    generation: Generation,
    end: Offset,
}

impl<'a> Files<'a> {
    pub(super) fn new(log: &'a Log, written: MutexGuard<'a, Written>) -> Self {
        Self { log, written }
    }

    /// Writes the batches before `end` to the segments, under one sync.
    pub(crate) fn flush(&mut self, end: Offset) -> io::Result<()> {
        let contents = self.log.contents();
        let batches: Vec<_> = contents.recent(contents.index.offsets().end..end).cloned().collect();
        let is_full = contents.index.active().bytes >= contents.segment_bytes;
        drop(contents);
        if batches.is_empty() || self.written.is_removed {
            return Ok(());
        }
        if self.written.has_failed_to_roll {
            return Err(about(&self.log.path)(io::Error::other(
                "a new segment could not be begun",
            )));
        }
        if is_full {
            self.roll()?;
        }
        let active = self.log.contents().index.active();
        let path = self.segment(active.base);
        self.checked(self.write(&path, active.bytes, &batches).map_err(about(&path)))?;
        let mut contents = self.log.contents();
        for batch in &batches {
            contents.index.push(batch.header());
        }
        Ok(())
    }

    /// Moves what recovery has found in the journal to the segments. Until then the log must not change.
    pub(crate) fn finish_recovery(&mut self) -> io::Result<()> {
        self.flush(Offset(i64::MAX))?;
        if std::mem::take(&mut self.written.was_damaged) {
            self.void_journal()?;
        }
        lock(&self.log.folder.journaled).remove(&self.log.id().into());
        self.log.contents().recent = VecDeque::new();
        Ok(())
    }

    /// Begins a new segment, unless the last is empty.
    pub(crate) fn roll(&mut self) -> io::Result<()> {
        let contents = self.log.contents();
        let (base, is_empty) = (contents.index.offsets().end, contents.index.active().bytes == 0);
        drop(contents);
        if !is_empty && !self.written.is_removed {
            let created = self.checked(self.create_segment(base).map_err(about(&self.log.path)));
            created.inspect_err(|_| self.written.has_failed_to_roll = true)?;
            self.log.contents().index.roll();
        }
        Ok(())
    }

    /// Raises the stored lower bound of the high watermark. If that fails the old one still holds.
    pub(crate) fn store_committed(&mut self, offset: Offset) {
        if offset > self.written.committed && !self.written.is_removed {
            self.written.committed = offset;
            if let Err(cause) = committed::raise(&self.log.path, offset) {
                debug!(replica = %self.log.id(), %cause, "cannot store the high watermark");
            }
        }
    }

    /// Drops every batch that reaches beyond `end`, and says where the log then ends. They are kept
    /// until the next such cut, if there is room.
    pub(crate) fn truncate(&mut self, end: Offset) -> io::Result<Offset> {
        let copy = self.log.path.join(aside::LAST_CUT);
        self.cut(end, |files, kept| {
            if let Err(cause) = files.copy_beyond(kept, &copy) {
                debug!(replica = %files.log.id(), %cause, "cannot keep what is cut");
            }
            Ok(())
        })
    }

    /// As [`truncate`](Self::truncate), but keeps the batches for good, and also says where.
    pub(crate) fn truncate_keeping(&mut self, end: Offset) -> io::Result<(Offset, PathBuf)> {
        let copy = aside::free_name(&self.segment(end), aside::CUT);
        Ok((self.cut(end, |files, kept| files.copy_beyond(kept, &copy))?, copy))
    }

    /// Sets the whole replica aside, says where, and goes on with an empty log.
    pub(crate) fn start_afresh(&mut self) -> io::Result<Option<PathBuf>> {
        let Log { folder, path, .. } = self.log;
        self.flush(Offset(i64::MAX))?;
        let aside = folder.set_replica_aside(self.log.id()).map_err(about(path))?;
        let segment_bytes = self.log.contents().segment_bytes;
        let empty = recovery::recover(folder, self.log.id(), segment_bytes).map_err(about(path))?;
        (*self.log.contents(), *self.written) = (empty.contents, empty.written);
        Ok(aside)
    }

    /// Leaves the files alone from now on, as they are about to be deleted or set aside.
    pub(crate) fn give_up(&mut self) {
        self.written.is_removed = true;
    }

    /// Begins a snapshot of the records that `history` ends with.
    pub(crate) fn draft_snapshot(&mut self, history: &History) -> io::Result<Draft> {
        self.check_not_removed()?;
        self.log.folder.raise_format()?;
        let (writer, path) = snapshot::Writer::create(&self.log.path, history)?;
        Ok(Draft { writer, path, generation: self.log.generation(), end: history.tip().end })
    }

    /// Makes a finished draft the replica's snapshot, and deletes the segments that it covers. Does
    /// nothing if the log has been cut or replaced meanwhile.
    ///
    /// Their room is freed when the returned files are dropped, which may take a while.
    pub(crate) fn keep_snapshot(&mut self, draft: &Draft) -> io::Result<Option<Vec<File>>> {
        if self.written.is_removed || draft.generation != self.log.generation() {
            return Ok(None);
        }
        self.flush(draft.end)?;
        let replaced = snapshot::open_file(&self.log.path).ok();
        snapshot::put_in_place(&draft.path, &self.log.path)?;
        let mut contents = self.log.contents();
        contents.snapshot = Some(draft.writer.stored());
        contents.index.trim(draft.end);
        drop(contents);
        let deleted = self.delete_trimmed_segments().map_err(about(&self.log.path))?;
        Ok(Some(deleted.into_iter().chain(replaced).collect()))
    }

    /// Takes up the copying of a leader's snapshot where it was left.
    pub(crate) fn copy_snapshot(&mut self) -> io::Result<SnapshotCopy> {
        self.check_not_removed()?;
        self.log.folder.raise_format()?;
        SnapshotCopy::open(&self.log.path)
    }

    /// Puts a whole copy of a snapshot that ends at `end` in place of the log.
    pub(crate) fn install(&mut self, copy: &SnapshotCopy, end: Offset) -> io::Result<()> {
        self.flush(Offset(i64::MAX))?;
        self.void_journal()?;
        // A crash between these two looks like a gap, and so like a loss. It was out of sync anyway.
        self.create_segment(end).map_err(about(&self.log.path))?;
        let stored: Stored = copy.put_in_place(&self.log.path)?;
        let mut contents = self.log.contents();
        (contents.index, contents.snapshot) = (Index::starting_at(end), Some(stored));
        contents.producers = Producers::after_trim();
        contents.recent.clear();
        drop(contents);
        self.delete_trimmed_segments().map(drop).map_err(about(&self.log.path))
    }

    /// All must be flushed, as the journal is of no use to this replica afterwards.
    fn void_journal(&mut self) -> io::Result<()> {
        let next = self.log.generation().renew(&self.log.path).map_err(about(&self.log.path))?;
        self.log.contents().generation = next;
        Ok(())
    }

    fn cut(
        &mut self,
        end: Offset,
        keep: impl FnOnce(&Self, &Index) -> io::Result<()>,
    ) -> io::Result<Offset> {
        self.flush(Offset(i64::MAX))?;
        let Some(index) = self.checked(self.index_up_to(end))? else {
            return Ok(self.log.contents().index.offsets().end);
        };
        let (end, path) = (index.offsets().end, &self.log.path);
        self.checked(keep(self, &index).map_err(about(path)))?;
        self.void_journal()?;
        if end < self.written.committed {
            committed::forget(path).map_err(about(path))?;
            self.written.committed = Offset(0);
        }
        self.checked(self.cut_segments(&index).map_err(about(path)))?;
        let mut contents = self.log.contents();
        (contents.index, contents.evictable) = (index, end);
        contents.producers.truncate(end);
        contents.recent.clear();
        Ok(end)
    }

    /// The index without the batches that reach beyond `end`; `None` if there are none.
    fn index_up_to(&self, end: Offset) -> io::Result<Option<Index>> {
        let mut index = self.log.contents().index.clone();
        let Some(span) = index.span_of(end) else { return Ok(None) };
        index.rewind(span);
        let mut batches = Scan::new(&self.log.path, span)?;
        while let Some(batch) = batches.next()?.filter(|batch| batch.extent.end <= end) {
            index.push(&batch);
        }
        Ok(Some(index))
    }

    /// Writes all that follows the `kept` part to one file, in a segment's format.
    fn copy_beyond(&self, kept: &Index, path: &Path) -> io::Result<()> {
        let attempt = || {
            let (last, mut copy) = (kept.active(), File::create(path)?);
            for base in segment::list(&self.log.path)?.into_iter().filter(|&it| it >= last.base) {
                let mut file = File::open(self.segment(base))?;
                file.seek(SeekFrom::Start(if base == last.base { last.bytes } else { 0 }))?;
                io::copy(&mut file, &mut copy)?;
            }
            copy.sync_all()?;
            sync_folder(&self.log.path)
        };
        // Half a copy would pass for a whole one, and keep the disk full.
        attempt().inspect_err(|_| _ = fs::remove_file(path))
    }

    fn write(&self, path: &Path, synced: u64, batches: &[Batch]) -> io::Result<()> {
        let file = File::options().append(true).open(path)?;
        if file.metadata()?.len() != synced {
            let text = "something else has changed the file's size";
            return Err(io::Error::new(ErrorKind::InvalidData, text));
        }
        let attempt = || {
            let mut output = BufWriter::with_capacity(64 << 10, &file);
            batches.iter().try_for_each(|batch| segment::write_entry(&mut output, batch))?;
            output.flush()?;
            file.sync_data()
        };
        attempt().inspect_err(|_| {
            // After a failed sync the cache shows bytes that the disk lacks, and later syncs
            // succeed. So the next start must not find them, or must not trust them.
            let undone = file.set_len(synced).and_then(|()| file.sync_all());
            if let Err(cause) = undone.or_else(|_| self.log.folder.note_loss(self.log.id())) {
                error!(
                    "cannot undo a failed write to {}: {cause}; restart the machine before the node",
                    path.display()
                );
            }
        })
    }

    fn create_segment(&self, base: Offset) -> io::Result<()> {
        File::create(self.segment(base))?.sync_all()?;
        sync_folder(&self.log.path)?;
        self.list_newest(base)
    }

    /// Works from the end, so that a crash at any point leaves a sound log.
    fn cut_segments(&self, wanted: &Index) -> io::Result<()> {
        let last = wanted.active();
        if last.base != self.log.contents().index.active().base {
            self.list_newest(last.base)?;
            let bases = segment::list(&self.log.path)?;
            for &base in bases.iter().rev().take_while(|&&base| base > last.base) {
                fs::remove_file(self.segment(base))?;
                sync_folder(&self.log.path)?;
            }
        }
        let file = File::options().write(true).open(self.segment(last.base))?;
        file.set_len(last.bytes)?;
        file.sync_all()
    }

    fn delete_trimmed_segments(&self) -> io::Result<Vec<File>> {
        let (start, mut still_open) = (self.log.start(), Vec::new());
        for base in segment::list(&self.log.path)?.into_iter().take_while(|&base| base < start) {
            if still_open.len() < MOST_DEFERRED_FILES {
                still_open.push(File::open(self.segment(base))?);
            }
            fs::remove_file(self.segment(base))?;
        }
        Ok(still_open)
    }

    fn list_newest(&self, base: Offset) -> io::Result<()> {
        self.log.folder.edit_meta(Edit::List(self.log.id().clone(), base))
    }

    fn checked<T>(&self, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|cause| self.log.folder.note_if_loss(self.log.id(), cause))
    }

    fn check_not_removed(&self) -> io::Result<()> {
        if self.written.is_removed { Err(io::Error::other("it has been removed")) } else { Ok(()) }
    }

    fn segment(&self, base: Offset) -> PathBuf {
        segment::path(&self.log.path, base)
    }
}

impl Draft {
    /// Has `fill` write the snapshot's content, and syncs it.
    pub(crate) fn write(
        &mut self,
        log: &Log,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        fill(&mut WhileOpen(&mut self.writer, log))?;
        self.writer.finish().map_err(about(&self.path))
    }

    pub(crate) fn end(&self) -> Offset {
        self.end
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// A node that stops does not wait for a large snapshot.
struct WhileOpen<'a>(&'a mut snapshot::Writer, &'a Log);

impl Write for WhileOpen<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.folder.check_open()?;
        self.0.write(bytes).map_err(about(&self.1.path))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
