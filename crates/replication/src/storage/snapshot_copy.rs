//! A follower's copy of its leader's snapshot, which outlasts a broken connection and a restart.

use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use replication_core::History;

use super::folder::about;
use super::snapshot::{self, Block, Body, Position, Stored};

const NAME: &str = "snapshot.part";

#[derive(Debug)]
pub(crate) struct SnapshotCopy {
    file: File,
    path: PathBuf,
    last: Option<Block>,
}

impl SnapshotCopy {
    pub(super) fn open(replica: &Path) -> io::Result<Self> {
        let path = replica.join(NAME);
        let file = File::options().read(true).append(true).create(true).open(&path);
        Ok(Self { file: file.map_err(about(&path))?, path, last: None })
    }

    /// Keeps the blocks that an earlier try has left, for as far as they are sound.
    pub(crate) fn resume(&mut self) -> io::Result<()> {
        let (mut input, mut content) = (BufReader::new(self.file.try_clone()?), Vec::new());
        while let Ok(Some(block)) = Block::read(&mut input, &mut content)
            && block.follows(self.last)
            && !self.is_whole()
        {
            self.last = Some(block);
        }
        self.file.set_len(self.last.map_or(0, |last| last.ends().bytes)).map_err(about(&self.path))
    }

    /// The block to ask for.
    pub(crate) fn next(&self) -> Position {
        self.last.map(Block::next).unwrap_or_default()
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.last.is_some_and(Block::is_last)
    }

    /// Adds blocks that continue the copy, or begin another. Says whether they were sound.
    pub(crate) fn append(&mut self, blocks: &[u8]) -> io::Result<bool> {
        let (mut input, mut content) = (blocks, Vec::new());
        let Ok(Some(first)) = Block::read(&mut input, &mut content) else { return Ok(false) };
        let mut last = first;
        while !input.is_empty() {
            match Block::read(&mut input, &mut content) {
                Ok(Some(block)) if block.at == last.next() && !last.is_last() => last = block,
                _ => return Ok(false),
            }
        }
        if first.at.block == 0 {
            self.discard()?;
        } else if first.at != self.next() || self.is_whole() {
            return Ok(false);
        }
        let written = self.file.write_all(blocks).and_then(|()| self.file.sync_data());
        if let Err(cause) = written {
            // After a failed sync the cache shows bytes that the disk lacks.
            return self.discard().and(Err(about(&self.path)(cause)));
        }
        self.last = Some(last);
        Ok(true)
    }

    /// The history that a whole copy begins with, unless that makes no sense.
    pub(crate) fn history(&mut self) -> io::Result<Option<History>> {
        self.file.sync_all().and_then(|()| self.file.rewind()).map_err(about(&self.path))?;
        Ok(Body::open(BufReader::new(&self.file)).ok().map(|(history, _)| history))
    }

    pub(crate) fn discard(&mut self) -> io::Result<()> {
        self.last = None;
        self.file.set_len(0).map_err(about(&self.path))
    }

    pub(super) fn put_in_place(&self, replica: &Path) -> io::Result<Stored> {
        let last = self.last.filter(|last| last.is_last());
        let last = last.ok_or_else(|| io::Error::other("the snapshot's copy is not whole"))?;
        snapshot::put_in_place(&self.path, replica).map(|()| last.ends())
    }
}
