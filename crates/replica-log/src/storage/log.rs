//! One replica's log: a single writer, and any number of readers.
//!
//! A file is open only while it is used, so an idle replica holds no file descriptor.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use cluster::{Offset, ReplicaId};
use tracing::{error, trace};

use super::folder::sync_folder;
use super::index::{Index, Span, Tip};
use super::segment::{self, Stop};
use super::{Folder, recovery};
use crate::batch::{Batch, Defect, Summary};

/// The right to change a replica's log. After an error it must not be used again.
#[derive(Debug)]
pub(crate) struct Log {
    id: ReplicaId,
    folder: Arc<Folder>,
    reader: Reader,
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
        let index = recovery::recover(folder, &id).map_err(about(&path))?;
        let reader = Reader { path: path.into(), index: Arc::new(RwLock::new(index)) };
        Ok(Self { id, folder: Arc::clone(folder), reader })
    }

    pub(crate) fn reader(&self) -> &Reader {
        &self.reader
    }

    pub(crate) fn tip(&self) -> Tip {
        self.reader.index().tip()
    }

    /// Writes `batches` under one sync, in a new segment if the last has reached `segment_bytes`.
    pub(crate) fn append(&mut self, batches: &[Batch<'_>], segment_bytes: u64) -> io::Result<()> {
        self.extend(batches, segment_bytes).inspect_err(|cause| self.folder.note_if_loss(cause))
    }

    /// Drops every batch that reaches beyond `end`.
    pub(crate) fn truncate(&mut self, end: Offset) -> io::Result<()> {
        self.cut(end).inspect_err(|cause| self.folder.note_if_loss(cause))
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
        summaries().for_each(|batch| index.push(&batch));
        Ok(())
    }

    fn cut(&mut self, end: Offset) -> io::Result<()> {
        let Some(span) = self.reader.index().span_of(end) else { return Ok(()) };
        let mut index = self.reader.index().clone();
        index.rewind(span);
        let mut batches = self.reader.scan(span)?;
        while let Some(batch) = batches.next(&mut Vec::new())?.filter(|batch| batch.end <= end) {
            index.push(&batch);
        }
        self.cut_files(&index).map_err(about(&self.reader.path))?;
        *self.index_mut() = index;
        Ok(())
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
            if let Err(cause) = undone.or_else(|_| self.folder.note_loss()) {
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
            io::Error::new(
                kind,
                format!("{}: at offset {}, {stop}", self.path.display(), self.offset),
            )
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
