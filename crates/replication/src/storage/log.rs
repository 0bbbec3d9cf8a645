//! One replica's log, as its readers and its appender see it.
//!
//! Its latest batches are in memory, so appending does no I/O. They reach its segments when it is
//! [flushed](Files::flush). A file is open only while it is used, so an idle replica holds none.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use cluster::{Offset, ReplicaId};
use replication_core::{LogState, Producers, SequenceError, Sequenced};

use super::files::{Files, Written};
use super::folder::about;
use super::generation::Generation;
use super::index::{Index, SegmentInfo};
use super::scan::Scan;
use super::snapshot::{self, Body, Position, Stored};
use super::{Folder, recovery};
use crate::batch::{Batch, Batches, Header};
use crate::lock;

const NEAR_THE_END: usize = 4;

/// What it reads during a cut may be an error, or stale.
#[derive(Debug)]
pub(crate) struct Log {
    id: ReplicaId,
    pub(super) path: PathBuf,
    pub(super) folder: Arc<Folder>,
    /// Never held during I/O.
    contents: Mutex<Contents>,
    /// Held by whoever changes a file.
    written: Mutex<Written>,
}

#[derive(Debug)]
pub(super) struct Contents {
    /// What the segments hold, all of which is synced.
    pub(super) index: Index,
    /// All later batches, and perhaps some of the segments' last.
    pub(super) recent: VecDeque<Batch>,
    /// The end of the segments at the last [eviction](Log::evict).
    pub(super) evictable: Offset,
    pub(super) producers: Producers,
    pub(super) snapshot: Option<Stored>,
    pub(super) generation: Generation,
    pub(super) segment_bytes: u64,
}

/// What a read returns, and what it cost.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Found {
    /// Whole batches.
    pub records: Vec<u8>,
    /// The bytes of every batch that was read from the disk, returned or not.
    pub scanned: usize,
}

impl Contents {
    pub(super) fn append(&mut self, batch: Batch) {
        if let Some(sequenced) = batch.header().producer {
            self.producers.append(sequenced, batch.header().offsets());
        }
        self.recent.push_back(batch);
    }

    /// The batches in memory that have some of `offsets`, and reach no further.
    pub(super) fn recent(&self, offsets: Range<Offset>) -> impl Iterator<Item = &Batch> {
        // Nearly every read is of the last few, and a binary search would miss the cache at each step.
        let is_earlier = |batch: &Batch| batch.header().extent.end <= offsets.start;
        let first = match self.recent.iter().rev().take(NEAR_THE_END).position(is_earlier) {
            Some(later) => self.recent.len() - later,
            None => self.recent.partition_point(is_earlier),
        };
        self.recent.range(first..).take_while(move |it| it.header().extent.end <= offsets.end)
    }

    fn has_in_memory(&self, offset: Offset) -> bool {
        self.index.offsets().end <= offset
            || self.recent.front().is_some_and(|first| first.header().extent.base <= offset)
    }
}

impl Log {
    /// Recovers the replica, or creates it. A segment takes no more writes once it has `segment_bytes`.
    pub(crate) fn open(
        folder: &Arc<Folder>,
        id: ReplicaId,
        segment_bytes: u64,
    ) -> io::Result<(Self, LogState)> {
        let (log, state) = Self::recover(folder, id, segment_bytes)?;
        log.files().finish_recovery()?;
        Ok((log, state))
    }

    /// As [`open`](Self::open), less [the part](Files::finish_recovery) that needs room on the disk.
    pub(crate) fn recover(
        folder: &Arc<Folder>,
        id: ReplicaId,
        segment_bytes: u64,
    ) -> io::Result<(Self, LogState)> {
        let path = folder.replica_path(&id);
        let found = recovery::recover(folder, &id, segment_bytes).map_err(about(&path))?;
        let (contents, written) = (Mutex::new(found.contents), Mutex::new(found.written));
        Ok((Self { id, path, folder: Arc::clone(folder), contents, written }, found.state))
    }

    pub(crate) fn id(&self) -> &ReplicaId {
        &self.id
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Waits for the right to change its files.
    pub(crate) fn files(&self) -> Files<'_> {
        Files::new(self, lock(&self.written))
    }

    pub(super) fn contents(&self) -> MutexGuard<'_, Contents> {
        lock(&self.contents)
    }

    pub(super) fn generation(&self) -> Generation {
        self.contents().generation
    }

    pub(crate) fn set_segment_bytes(&self, segment_bytes: u64) {
        self.contents().segment_bytes = segment_bytes;
    }

    /// Adds a batch that continues the log.
    pub(crate) fn append(&self, batch: Batch) {
        self.contents().append(batch);
    }

    /// Where a producer's batch lies already, or `None` if it may be appended.
    pub(crate) fn find_retry(
        &self,
        batch: Sequenced,
    ) -> Result<Option<Range<Offset>>, SequenceError> {
        self.contents().producers.check(batch)
    }

    /// Frees the memory of what was in the segments at the last call. Says whether any such is left.
    pub(crate) fn evict(&self) -> bool {
        let mut contents = self.contents();
        let flushed = contents.index.offsets().end;
        let evictable = std::mem::replace(&mut contents.evictable, flushed);
        let count = contents.recent(Offset(0)..evictable).count();
        contents.recent.drain(..count);
        if contents.recent.is_empty() {
            contents.recent = VecDeque::new();
        }
        evictable < flushed
    }

    /// Its first offset.
    pub(crate) fn start(&self) -> Offset {
        self.contents().index.offsets().start
    }

    /// The size of its segments and its snapshot, once all is flushed.
    pub(crate) fn bytes(&self) -> u64 {
        let contents = self.contents();
        let unflushed = contents.recent(contents.index.offsets().end..Offset(i64::MAX));
        let unflushed: u64 = unflushed.map(|it| super::segment::entry_bytes(it.header())).sum();
        contents.index.bytes() + unflushed + contents.snapshot.map_or(0, |it| it.bytes)
    }

    pub(crate) fn snapshot_bytes(&self) -> u64 {
        self.contents().snapshot.map_or(0, |snapshot| snapshot.bytes)
    }

    pub(crate) fn segments(&self) -> Vec<SegmentInfo> {
        self.contents().index.segments()
    }

    /// As [`read`](Self::read), if that needs no I/O.
    pub(crate) fn read_recent(
        &self,
        offsets: Range<Offset>,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Option<Batches> {
        let (contents, mut bytes) = (self.contents(), 0);
        let fits = |batch: &&Batch| {
            let is_first = bytes == 0;
            bytes += batch.header().bytes;
            bytes <= max_bytes || (is_first && at_least_one)
        };
        let is_recent = contents.has_in_memory(offsets.start);
        is_recent.then(|| contents.recent(offsets).take_while(fits).cloned().collect())
    }

    /// No less than what a [`read`](Self::read) from the segments could find.
    pub(crate) fn stored_bytes_from(&self, offset: Offset) -> u64 {
        let span = self.contents().index.span_of(offset);
        span.map_or(0, |span| span.segment.bytes - span.from.position)
    }

    /// Batches from the one that holds the first of `offsets`, within `max_bytes`. With
    /// `at_least_one`, the first may be larger. There are none if that offset has been trimmed.
    pub(crate) fn read(
        &self,
        offsets: Range<Offset>,
        max_bytes: usize,
        at_least_one: bool,
    ) -> io::Result<Found> {
        if let Some(batches) = self.read_recent(offsets.clone(), max_bytes, at_least_one) {
            return Ok(Found::from(&batches[..]));
        }
        let Some(span) = self.contents().index.span_of(offsets.start) else {
            return Ok(Found::default());
        };
        let Some(mut batches) =
            self.unless_trimmed(Scan::new(&self.path, span), span.from.offset)?
        else {
            return Ok(Found::default());
        };
        let (mut records, mut scanned) = (Vec::new(), 0);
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
            if batch.extent.end <= offsets.start {
                records.clear();
            } else if batch.extent.end > offsets.end || batch.bytes > room {
                records.truncate(before);
                break;
            }
        }
        // An answer keeps the whole allocation alive until it is sent.
        records.shrink_to_fit();
        Ok(Found { records, scanned })
    }

    /// The first batch with a record from `timestamp` or later.
    pub(crate) fn first_reaching(&self, timestamp: i64) -> io::Result<Option<Header>> {
        let is_late = |batch: &Header| batch.latest_timestamp >= timestamp;
        loop {
            let contents = self.contents();
            let Some(span) = contents.index.span_reaching(timestamp) else {
                let unflushed = contents.recent(contents.index.offsets().end..Offset(i64::MAX));
                return Ok(unflushed.map(|batch| *batch.header()).find(is_late));
            };
            drop(contents);
            let opened = self.unless_trimmed(Scan::new(&self.path, span), span.from.offset)?;
            let Some(mut batches) = opened else { continue };
            while let Some(batch) = batches.next()? {
                if is_late(&batch) {
                    return Ok(Some(batch));
                }
            }
            return Ok(None);
        }
    }

    /// Where the snapshot ends, and what stands for its records, if there is a snapshot.
    pub(crate) fn open_snapshot(&self) -> io::Result<Option<(Offset, Body)>> {
        let _files = self.files();
        let has_snapshot = self.contents().snapshot.is_some();
        has_snapshot
            .then(|| snapshot::open(&self.path).map(|(it, body)| (it.tip().end, body)))
            .transpose()
    }

    /// Up to `count` blocks of the snapshot for a follower: from `next` on, or from the start if that
    /// is of another snapshot.
    pub(crate) fn read_snapshot(&self, next: Position, count: usize) -> io::Result<Vec<u8>> {
        let files = self.files();
        let Some(stored) = self.contents().snapshot else { return Ok(Vec::new()) };
        let file = snapshot::open_file(&self.path)?;
        drop(files);
        snapshot::read_blocks(file, stored, next, count).map_err(about(&self.path))
    }

    /// A segment may be deleted between finding it in the index and opening it.
    fn unless_trimmed<T>(&self, opened: io::Result<T>, offset: Offset) -> io::Result<Option<T>> {
        opened.map(Some).or_else(|cause| if offset < self.start() { Ok(None) } else { Err(cause) })
    }
}

impl From<&[Batch]> for Found {
    fn from(batches: &[Batch]) -> Self {
        let mut records = Vec::with_capacity(batches.iter().map(|it| it.header().bytes).sum());
        for batch in batches {
            records.extend_from_slice(batch.bytes());
        }
        Self { records, scanned: 0 }
    }
}
