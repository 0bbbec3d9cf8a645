//! A snapshot file: the log's history up to some offset, and then whatever stands for its records.
//!
//! It is a row of blocks, each of which can be checked alone. So it is read, written and copied in
//! bounded memory, and a copy can be taken up again. All blocks are full but the last.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use replication_core::{History, OutOfSequence};

use super::folder::{about, sync_folder};
use super::segment::{self, SEAL_BYTES, Stop};
use crate::batch::Defect;
use crate::encoding;

pub(super) const NAME: &str = "snapshot";
const DRAFT: &str = "new";
/// The snapshot's id, the block's number, and its content's length and CRC-32C.
const HEAD_BYTES: usize = 24;
const CONTENT_BYTES: usize = 64 << 10;
pub(crate) const BLOCK_BYTES: usize = SEAL_BYTES + HEAD_BYTES + CONTENT_BYTES;
/// Left to pile up, unsynced blocks would delay the syncs of every log on the disk.
const BLOCKS_PER_SYNC: u64 = 16;

/// One block of one snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    /// Random.
    pub(crate) snapshot: u64,
    pub(crate) block: u64,
}

/// A replica's present snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stored {
    pub(super) id: u64,
    pub(super) bytes: u64,
}

/// A block that matches its checksums.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub(super) at: Position,
    pub(super) bytes: usize,
}

impl Block {
    /// Reads the next into `content`. `None` at the end of the input.
    pub(super) fn read(
        input: &mut impl BufRead,
        content: &mut Vec<u8>,
    ) -> Result<Option<Self>, Stop> {
        let Some(head) = segment::read_sealed::<HEAD_BYTES>(input)? else { return Ok(None) };
        let mut fields = &head[..];
        let at = Position { snapshot: fields.get_u64(), block: fields.get_u64() };
        let (length, crc) = (fields.get_u32() as usize, fields.get_u32());
        if length > CONTENT_BYTES {
            return Err(Defect::Checksum.into());
        }
        content.resize(length, 0);
        input.read_exact(content)?;
        if crc32c::crc32c(content) != crc {
            return Err(Defect::Checksum.into());
        }
        Ok(Some(Self { at, bytes: SEAL_BYTES + HEAD_BYTES + length }))
    }

    pub(super) fn write(output: &mut impl Write, at: Position, content: &[u8]) -> io::Result<Self> {
        let mut head = [0; HEAD_BYTES];
        let mut fields = &mut head[..];
        fields.put_u64(at.snapshot);
        fields.put_u64(at.block);
        fields.put_u32(content.len().try_into().map_err(io::Error::other)?);
        fields.put_u32(crc32c::crc32c(content));
        output.write_all(&[&segment::seal(&head)[..], &head].concat())?;
        output.write_all(content)?;
        Ok(Self { at, bytes: SEAL_BYTES + HEAD_BYTES + content.len() })
    }

    pub(super) fn is_last(self) -> bool {
        self.bytes < BLOCK_BYTES
    }

    pub(super) fn next(self) -> Position {
        Position { block: self.at.block.saturating_add(1), ..self.at }
    }

    /// Whether it comes right after `last`, or begins a snapshot if there is none.
    pub(super) fn follows(self, last: Option<Self>) -> bool {
        last.map_or(self.at.block == 0, |last| self.at == last.next())
    }

    /// The file that ends with this block.
    pub(super) fn ends(self) -> Stored {
        let earlier = self.at.block.saturating_mul(BLOCK_BYTES as u64);
        Stored { id: self.at.snapshot, bytes: earlier.saturating_add(self.bytes as u64) }
    }
}

pub(super) struct Writer {
    file: File,
    content: Vec<u8>,
    next: Position,
    bytes: u64,
}

impl Writer {
    /// Begins a draft in the replica's folder, and gives its path.
    pub(super) fn create(replica: &Path, history: &History) -> io::Result<(Self, PathBuf)> {
        let next = Position { snapshot: getrandom::u64()?, block: 0 };
        let path = replica.join(format!("{NAME}.{:016x}.{DRAFT}", next.snapshot));
        let file = File::create_new(&path).map_err(about(&path))?;
        let mut writer = Self { file, content: Vec::new(), next, bytes: 0 };
        match encoding::write(history, &mut writer) {
            Ok(()) => Ok((writer, path)),
            Err(cause) => fs::remove_file(&path).and(Err(about(&path)(cause))),
        }
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        if self.content.len() == CONTENT_BYTES {
            self.end_block()?;
        }
        self.end_block()?;
        self.file.sync_all()
    }

    pub(super) fn stored(&self) -> Stored {
        Stored { id: self.next.snapshot, bytes: self.bytes }
    }

    fn end_block(&mut self) -> io::Result<()> {
        let block = Block::write(&mut self.file, self.next, &self.content)?;
        (self.next, self.bytes) = (block.next(), block.ends().bytes);
        self.content.clear();
        if self.next.block.is_multiple_of(BLOCKS_PER_SYNC) {
            self.file.sync_data()?;
        }
        Ok(())
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.content.len() == CONTENT_BYTES {
            self.end_block()?;
        }
        let taken = bytes.len().min(CONTENT_BYTES - self.content.len());
        self.content.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The content of a snapshot's blocks. Any flaw in them is an error of the kind `InvalidData`.
#[derive(Debug)]
pub(crate) struct Body<R = BufReader<File>> {
    input: R,
    content: Vec<u8>,
    consumed: usize,
    last: Option<Block>,
    /// Whether the file was at fault, whatever its reader has made of the error.
    is_damaged: bool,
}

impl<R: BufRead> Body<R> {
    /// Reads the history, and stops where the rest begins.
    pub(super) fn open(input: R) -> io::Result<(History, Self)> {
        let mut body =
            Self { input, content: Vec::new(), consumed: 0, last: None, is_damaged: false };
        let history: History = encoding::read(&mut body)?;
        if !history.is_sound() {
            return Err(Stop::from(OutOfSequence).into());
        }
        Ok((history, body))
    }

    /// Checks the rest.
    pub(super) fn finish(mut self) -> io::Result<Stored> {
        io::copy(&mut self, &mut io::sink())?;
        let last = self.last.filter(|_| self.input.fill_buf().is_ok_and(<[u8]>::is_empty));
        Ok(last.ok_or(Stop::Damaged(Defect::Checksum))?.ends())
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    fn next_block(&mut self) -> Result<(), Stop> {
        let block = Block::read(&mut self.input, &mut self.content)?.ok_or(Stop::Torn)?;
        if !block.follows(self.last) {
            return Err(Defect::Checksum.into());
        }
        (self.last, self.consumed) = (Some(block), 0);
        Ok(())
    }
}

impl<R: BufRead> Read for Body<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_damaged {
            return Err(io::Error::new(ErrorKind::InvalidData, "the snapshot is damaged"));
        }
        if self.consumed >= self.content.len() && !self.last.is_some_and(Block::is_last) {
            self.next_block().map_err(|stop| {
                self.is_damaged = !matches!(stop, Stop::Io(_));
                let number = self.last.map_or(0, |last| last.next().block);
                let text = format!("block {number} of the snapshot {}", flaw(&stop));
                io::Error::new(io::Error::from(stop).kind(), text)
            })?;
        }
        let count = (&self.content[self.consumed..]).read(buffer)?;
        self.consumed += count;
        Ok(count)
    }
}

fn flaw(stop: &Stop) -> String {
    match stop {
        Stop::Torn => "is cut short".to_owned(),
        Stop::Damaged(_) => "does not match its checksum".to_owned(),
        Stop::Io(cause) => format!("cannot be read: {cause}"),
    }
}

pub(super) fn open_file(replica: &Path) -> io::Result<File> {
    let path = replica.join(NAME);
    File::open(&path).map_err(about(&path))
}

pub(super) fn open(replica: &Path) -> io::Result<(History, Body)> {
    Body::open(BufReader::new(open_file(replica)?))
}

/// Up to `count` checked blocks as they are stored, from `next` on if that is among them, and
/// otherwise from the first.
pub(super) fn read_blocks(
    mut file: File,
    stored: Stored,
    next: Position,
    count: usize,
) -> io::Result<Vec<u8>> {
    let is_within = next.snapshot == stored.id && next.block <= stored.bytes / BLOCK_BYTES as u64;
    let mut next = if is_within { next } else { Position { snapshot: stored.id, block: 0 } };
    let start = file.seek(SeekFrom::Start(next.block * BLOCK_BYTES as u64))?;
    let length = (stored.bytes - start).min((count * BLOCK_BYTES) as u64);
    let mut blocks = Vec::with_capacity(count * BLOCK_BYTES);
    let is_whole = file.take(length).read_to_end(&mut blocks)? as u64 == length;
    let (mut input, mut content) = (&blocks[..], Vec::new());
    loop {
        match Block::read(&mut input, &mut content) {
            Ok(Some(block)) if block.at == next => next = block.next(),
            Ok(None) if is_whole => return Ok(blocks),
            _ => {
                let text = format!("block {} of the snapshot is damaged", next.block);
                return Err(io::Error::new(ErrorKind::InvalidData, text));
            }
        }
    }
}

/// Makes a synced file the replica's snapshot.
pub(super) fn put_in_place(file: &Path, replica: &Path) -> io::Result<()> {
    fs::rename(file, replica.join(NAME)).and_then(|()| sync_folder(replica)).map_err(about(file))
}

/// Deletes what a crash has left of drafts.
pub(super) fn delete_drafts(replica: &Path) -> io::Result<()> {
    for entry in fs::read_dir(replica)? {
        let path = entry?.path();
        let is_ours = path.file_prefix().is_some_and(|prefix| prefix == NAME);
        if is_ours && path.extension().is_some_and(|kind| kind == DRAFT) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
