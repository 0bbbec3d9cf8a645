//! Reading batches that the index says are there, so that anything else is an error.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use cluster::Offset;
use replication_core::OutOfSequence;

use super::folder::about;
use super::index::Span;
use super::segment::{self, Stop};
use crate::batch::Header;

pub(super) struct Scan {
    path: PathBuf,
    input: io::Take<BufReader<File>>,
    /// Where the next batch begins.
    pub(super) offset: Offset,
}

impl Scan {
    pub(super) fn new(replica: &Path, Span { segment, from }: Span) -> io::Result<Self> {
        let path = segment::path(replica, segment.base);
        let mut file = File::open(&path).map_err(about(&path))?;
        file.seek(SeekFrom::Start(from.position)).map_err(about(&path))?;
        let input = BufReader::new(file).take(segment.bytes - from.position);
        Ok(Self { path, input, offset: from.offset })
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Header>> {
        self.next_within(usize::MAX, &mut Vec::new())
    }

    /// Appends the batch to `output`. One larger than `max_bytes` is left unread, and ends the scan.
    pub(super) fn next_within(
        &mut self,
        max_bytes: usize,
        output: &mut Vec<u8>,
    ) -> io::Result<Option<Header>> {
        self.step(max_bytes, output).map_err(|stop| {
            let text = format!("{}: at offset {}, {stop}", self.path.display(), self.offset);
            io::Error::new(io::Error::from(stop).kind(), text)
        })
    }

    fn step(&mut self, max_bytes: usize, output: &mut Vec<u8>) -> Result<Option<Header>, Stop> {
        if self.input.limit() == 0 {
            return Ok(None);
        }
        let head = segment::read_sealed(&mut self.input)?.ok_or(Stop::Torn)?;
        if Header::size(&head)? > max_bytes {
            return Ok(None);
        }
        let batch = segment::read_rest(&mut self.input, &head, output)?;
        if batch.extent.base != self.offset {
            return Err(OutOfSequence.into());
        }
        self.offset = batch.extent.end;
        Ok(Some(batch))
    }
}
