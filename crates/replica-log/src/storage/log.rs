//! One replica's log: a single writer, and any number of readers.
//!
//! A file is open only while it is used, so an idle replica holds no file descriptor.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use cluster::{Offset, ReplicaId};
use tracing::{debug, error, trace};

use super::folder::sync_folder;
use super::index::{Index, Span, Tip};
use super::segment::{self, Stop};
use super::{Folder, aside, committed, recovery};
use crate::batch::{Batch, Defect, Summary};

/// The right to change a replica's log. After an error it must not be used again.
#[derive(Debug)]
pub(crate) struct Log {
    id: ReplicaId,
    folder: Arc<Folder>,
    reader: Reader,
    /// What its `committed` file was last given.
    committed: Offset,
}

/// A view of what is synced. What it reads during a truncation may be an error, or stale.
#[derive(Clone, Debug)]
pub(crate) struct Reader {
    path: Arc<Path>,
    /// Never held during I/O.
    index: Arc<RwLock<Index>>,
}

/// What a read returns, and what it cost.
#[derive(Debug, Default)]
pub(crate) struct Found {
    pub(crate) records: Vec<u8>,
    /// The bytes of every batch that was read, returned or not.
    pub(crate) scanned: usize,
}

impl Log {
    /// Recovers the replica, or creates it.
    pub(crate) fn open(folder: &Arc<Folder>, id: ReplicaId) -> io::Result<Self> {
        let path = folder.replica_path(&id);
        let (index, committed) = recovery::recover(folder, &id).map_err(about(&path))?;
        let reader = Reader { path: path.into(), index: Arc::new(RwLock::new(index)) };
        Ok(Self { id, folder: Arc::clone(folder), reader, committed })
    }

    pub(crate) fn reader(&self) -> &Reader {
        &self.reader
    }

    pub(crate) fn tip(&self) -> Tip {
        self.reader.index().tip()
    }

    /// Writes `batches` under one sync, in a new segment if the last has reached `segment_bytes`.
    pub(crate) fn append(&mut self, batches: &[Batch<'_>], segment_bytes: u64) -> io::Result<()> {
        let extended = self.extend(batches, segment_bytes);
        extended.inspect_err(|cause| self.folder.note_if_loss(&self.id, cause))
    }

    /// The stored lower bound of the high watermark.
    pub(crate) fn committed(&self) -> Offset {
        self.committed
    }

    /// Raises that bound. If that fails the old one still holds, so it is no error.
    pub(crate) fn store_committed(&mut self, offset: Offset) {
        self.committed = self.committed.max(offset.min(self.tip().end));
        if let Err(cause) = committed::raise(&self.reader.path, self.committed) {
            debug!(replica = %self.id, %cause, "cannot store the high watermark");
        }
    }

    /// Drops every batch that reaches beyond `end`. They are kept until the next such cut, if there
    /// is room.
    pub(crate) fn truncate(&mut self, end: Offset) -> io::Result<()> {
        let copy = self.reader.path.join(aside::LAST_CUT);
        self.cut(end, |log, kept| {
            if let Err(cause) = log.copy_beyond(kept, &copy) {
                debug!(replica = %log.id, %cause, "cannot keep what is cut");
            }
            Ok(())
        })
    }

    /// As [`truncate`](Self::truncate), but keeps the batches for good, and says where.
    pub(crate) fn truncate_keeping(&mut self, end: Offset) -> io::Result<PathBuf> {
        let copy = aside::free_name(&self.reader.segment(end), aside::CUT);
        self.cut(end, |log, kept| log.copy_beyond(kept, &copy))?;
        Ok(copy)
    }

    fn extend(&mut self, batches: &[Batch<'_>], segment_bytes: u64) -> io::Result<()> {
        if batches.is_empty() {
            return Ok(());
        }
        let summaries = || batches.iter().map(Batch::summary);
        summaries().try_fold(self.tip(), |tip, it| tip.after(&it)).map_err(io::Error::other)?;
        if self.reader.index().active().bytes >= segment_bytes.max(1) {
            self.roll().map_err(about(&self.reader.path))?;
        }
        let active = self.reader.index().active();
        let path = self.reader.segment(active.base);
        self.write(&path, active.bytes, batches).map_err(about(&path))?;
        trace!(bytes = summaries().map(|it| it.bytes).sum::<usize>(), "synced");
        let mut index = self.index_mut();
        for batch in summaries() {
            index.push(&batch);
        }
        Ok(())
    }

    fn cut(
        &mut self,
        end: Offset,
        keep: impl FnOnce(&Self, &Index) -> io::Result<()>,
    ) -> io::Result<()> {
        let cut = || {
            let Some(index) = self.index_up_to(end)? else { return Ok(None) };
            keep(self, &index).map_err(about(&self.reader.path))?;
            if index.tip().end < self.committed {
                committed::forget(&self.reader.path).map_err(about(&self.reader.path))?;
            }
            self.cut_files(&index).map_err(about(&self.reader.path))?;
            Ok(Some(index))
        };
        if let Some(index) = cut().inspect_err(|cause| self.folder.note_if_loss(&self.id, cause))? {
            self.committed = self.committed.min(index.tip().end);
            *self.index_mut() = index;
        }
        Ok(())
    }

    /// The index without the batches that reach beyond `end`; `None` if there are none.
    fn index_up_to(&self, end: Offset) -> io::Result<Option<Index>> {
        let Some(span) = self.reader.index().span_of(end) else { return Ok(None) };
        let mut index = self.reader.index().clone();
        index.rewind(span);
        let mut batches = self.reader.scan(span)?;
        while let Some(batch) = batches.next(&mut Vec::new())?.filter(|batch| batch.end <= end) {
            index.push(&batch);
        }
        Ok(Some(index))
    }

    /// Writes all that follows the `kept` part to one file, in a segment's format.
    fn copy_beyond(&self, kept: &Index, path: &Path) -> io::Result<()> {
        let attempt = || {
            let (last, mut copy) = (kept.active(), File::create(path)?);
            for base in segment::list(&self.reader.path)?.into_iter().filter(|&it| it >= last.base)
            {
                let mut file = File::open(self.reader.segment(base))?;
                file.seek(SeekFrom::Start(if base == last.base { last.bytes } else { 0 }))?;
                io::copy(&mut file, &mut copy)?;
            }
            copy.sync_all()?;
            sync_folder(&self.reader.path)
        };
        // Half a copy would pass for a whole one, and keep the disk full.
        attempt().inspect_err(|_| _ = fs::remove_file(path))
    }

    fn write(&self, path: &Path, synced: u64, batches: &[Batch<'_>]) -> io::Result<()> {
        let file = File::options().append(true).open(path)?;
        if file.metadata()?.len() != synced {
            let text = "something else has changed the file's size";
            return Err(io::Error::new(ErrorKind::InvalidData, text));
        }
        let attempt = || {
            let mut output = BufWriter::new(&file);
            batches.iter().try_for_each(|batch| segment::write_entry(&mut output, batch))?;
            output.flush()?;
            file.sync_data()
        };
        attempt().inspect_err(|_| {
            // After a failed sync the cache shows bytes that the disk lacks, and later syncs
            // succeed. So the next start must not find them, or must not trust them.
            let undone = file.set_len(synced).and_then(|()| file.sync_all());
            if let Err(cause) = undone.or_else(|_| self.folder.note_loss(&self.id)) {
                error!(
                    "cannot undo a failed write to {}: {cause}; restart the machine before the node",
                    path.display()
                );
            }
        })
    }

    fn roll(&mut self) -> io::Result<()> {
        let base = self.tip().end;
        File::create_new(self.reader.segment(base))?.sync_all()?;
        sync_folder(&self.reader.path)?;
        self.list_newest(base)?;
        self.index_mut().roll();
        Ok(())
    }

    /// Works from the end, so that a crash at any point leaves a sound log.
    fn cut_files(&self, wanted: &Index) -> io::Result<()> {
        let last = wanted.active();
        if last.base != self.reader.index().active().base {
            self.list_newest(last.base)?;
            let bases = segment::list(&self.reader.path)?;
            for &base in bases.iter().rev().take_while(|&&base| base > last.base) {
                fs::remove_file(self.reader.segment(base))?;
                sync_folder(&self.reader.path)?;
            }
        }
        let file = File::options().write(true).open(self.reader.segment(last.base))?;
        file.set_len(last.bytes)?;
        file.sync_all()
    }

    fn list_newest(&self, base: Offset) -> io::Result<()> {
        self.folder.edit_meta(|meta| _ = meta.replicas.insert(self.id.clone(), base))
    }

    fn index_mut(&mut self) -> RwLockWriteGuard<'_, Index> {
        self.reader.index.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reader {
    pub(crate) fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Batches of one segment, from the one that holds the first of `offsets`, within `max_bytes`.
    /// With `at_least_one`, the first may be larger.
    pub(crate) fn read(
        &self,
        offsets: Range<Offset>,
        max_bytes: usize,
        at_least_one: bool,
    ) -> io::Result<Found> {
        let Some(span) = self.index().span_of(offsets.start) else { return Ok(Found::default()) };
        let (mut batches, mut records, mut scanned) = (self.scan(span)?, Vec::new(), 0);
        while batches.offset < offsets.end {
            let before = records.len();
            let room = if at_least_one && before == 0 {
                usize::MAX
            } else {
                max_bytes.saturating_sub(before)
            };
            // A head does not say where its batch ends, so an earlier one is read whatever its size.
            let most = if batches.offset < offsets.start { usize::MAX } else { room };
            let Some(batch) = batches.next_within(most, &mut records)? else { break };
            scanned += batch.bytes;
            if batch.end <= offsets.start {
                records.clear();
            } else if batch.end > offsets.end || batch.bytes > room {
                records.truncate(before);
                break;
            }
        }
        // An answer keeps the whole allocation alive until it is sent.
        records.shrink_to_fit();
        Ok(Found { records, scanned })
    }

    /// The first batch with a record from `timestamp` or later.
    pub(crate) fn first_reaching(&self, timestamp: i64) -> io::Result<Option<Summary>> {
        let Some(span) = self.index().span_reaching(timestamp) else { return Ok(None) };
        let mut batches = self.scan(span)?;
        while let Some(batch) = batches.next(&mut Vec::new())? {
            if batch.latest_timestamp >= timestamp {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    fn scan(&self, Span { segment, from }: Span) -> io::Result<Scan> {
        let path = self.segment(segment.base);
        let mut file = File::open(&path).map_err(about(&path))?;
        file.seek(SeekFrom::Start(from.position)).map_err(about(&path))?;
        let input = BufReader::new(file).take(segment.bytes - from.position);
        Ok(Scan { path, input, offset: from.offset })
    }

    fn segment(&self, base: Offset) -> PathBuf {
        segment::path(&self.path, base)
    }
}

/// Reads batches that are known to be there, so anything else is an error.
struct Scan {
    path: PathBuf,
    input: io::Take<BufReader<File>>,
    offset: Offset,
}

impl Scan {
    fn next(&mut self, output: &mut Vec<u8>) -> io::Result<Option<Summary>> {
        self.next_within(usize::MAX, output)
    }

    /// A batch larger than `max_bytes` is left unread, and ends the scan.
    fn next_within(
        &mut self,
        max_bytes: usize,
        output: &mut Vec<u8>,
    ) -> io::Result<Option<Summary>> {
        self.step(max_bytes, output).map_err(|stop| {
            let kind =
                if let Stop::Io(cause) = &stop { cause.kind() } else { ErrorKind::InvalidData };
            let text = format!("{}: at offset {}, {stop}", self.path.display(), self.offset);
            io::Error::new(kind, text)
        })
    }

    fn step(&mut self, max_bytes: usize, output: &mut Vec<u8>) -> Result<Option<Summary>, Stop> {
        if self.input.limit() == 0 {
            return Ok(None);
        }
        let head = segment::read_head(&mut self.input)?.ok_or(Stop::Torn)?;
        if Batch::size(&head)? > max_bytes {
            return Ok(None);
        }
        let batch = segment::read_rest(&mut self.input, &head, output)?;
        if batch.base != self.offset {
            return Err(Defect::OutOfSequence.into());
        }
        self.offset = batch.end;
        Ok(Some(batch))
    }
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}
