//! The journal, by which the writes of many replicas share one sync.
//!
//! An entry is a sealed head that names the replica and its generation, and then a segment's entry.
//! A journal file is deleted once the replicas' own segments have all that it holds.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use cluster::{PartitionIndex, TopicId};
use tracing::warn;

use super::folder::{about, sync_folder};
use super::generation::Generation;
use super::meta::Edit;
use super::segment::{self, SEAL_BYTES, Stop};
use super::{Folder, Log, aside};
use crate::batch::Batch;
use crate::{ShardId, lock};

const PREFIX: &str = "journal-";
pub(super) const HEAD_BYTES: usize = 28;
const BUFFER_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) generation: Generation,
    pub(super) batch: Batch,
}

/// One journal file. After an error nothing more may be appended to it.
#[derive(Debug)]
pub(crate) struct Journal {
    path: PathBuf,
    output: BufWriter<File>,
    bytes: u64,
}

impl Journal {
    /// Begins a file that comes after all that the folder has.
    pub(crate) fn create(folder: &Folder) -> io::Result<Self> {
        folder.raise_format()?;
        let number = list(folder.path())?.last().map_or(0, |(last, _)| last.saturating_add(1));
        let path = folder.path().join(format!("{PREFIX}{number}"));
        let file = File::create_new(&path).map_err(about(&path))?;
        sync_folder(folder.path()).map_err(about(&path))?;
        Ok(Self { path, output: BufWriter::with_capacity(BUFFER_BYTES, file), bytes: 0 })
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Writes `batches` under one sync.
    pub(crate) fn append<'a>(
        &mut self,
        batches: impl Iterator<Item = (&'a Log, &'a Batch)>,
    ) -> io::Result<()> {
        let mut bytes = self.bytes;
        let attempt = || {
            for (log, batch) in batches {
                write_entry(&mut self.output, log.id().into(), log.generation(), batch)?;
                bytes += (SEAL_BYTES + HEAD_BYTES) as u64;
                bytes += segment::entry_bytes(batch.header());
            }
            self.output.flush()?;
            self.output.get_ref().sync_data()
        };
        attempt().map(|()| self.bytes = bytes).map_err(about(&self.path))
    }

    /// Ends the file at what was synced, and gives its path.
    pub(crate) fn close(self) -> PathBuf {
        let (file, _unwritten) = self.output.into_parts();
        // What this fails to take away was never acknowledged, and is checked when it is read.
        let _ = file.set_len(self.bytes);
        self.path
    }
}

/// Reads the folder's journals, and lets `open_logs` take in what they hold. They are then deleted,
/// unless some replica has yet to take its part.
pub(crate) fn replay_journals<T>(folder: &Folder, open_logs: impl FnOnce() -> T) -> io::Result<T> {
    let (mut journaled, mut files) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for (_, path) in list(folder.path())? {
        let bytes = fs::read(&path).map_err(about(&path))?;
        match read_entries(&bytes, |id, entry| journaled.entry(id).or_default().push(entry)) {
            Ok(()) | Err(Stop::Torn) => files.push((path, false)),
            Err(defect) => {
                // Nothing says whose records the damage has taken.
                folder.edit_meta(Edit::ClearIntact)?;
                warn!(
                    "any replica may have lost records: in {}, {defect}; they copy what they lack \
                     from their leaders; check the disk, and keep the *.damaged files there if an \
                     unclean election follows",
                    path.display()
                );
                files.push((path, true));
            }
        }
    }
    *lock(&folder.journaled) = journaled;
    let logs = open_logs();
    let mut unclaimed = lock(&folder.journaled);
    unclaimed.retain(|&id, _| folder.replica_path(id).exists());
    if unclaimed.is_empty() {
        for (path, is_damaged) in files {
            if is_damaged {
                fs::rename(&path, aside::damaged_name(&path))?;
            } else {
                fs::remove_file(path)?;
            }
        }
    }
    Ok(logs)
}

fn list(folder: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let number =
            path.file_name().and_then(|it| it.to_str()?.strip_prefix(PREFIX)?.parse().ok());
        files.extend(number.map(|number| (number, path)));
    }
    files.sort_unstable();
    Ok(files)
}

pub(super) fn write_entry(
    output: &mut impl Write,
    id: ShardId,
    generation: Generation,
    batch: &Batch,
) -> io::Result<()> {
    let mut head = [0; HEAD_BYTES];
    let mut fields = &mut head[..];
    fields.put_slice(&id.topic_id.0);
    fields.put_i32(id.partition.0);
    fields.put_u64(generation.0);
    output.write_all(&segment::seal(&head))?;
    output.write_all(&head)?;
    segment::write_entry(output, batch)
}

/// Passes on every sound entry, also those after damage, and gives the first flaw.
///
/// A record's bytes may look like an entry, but cannot have a replica's random generation.
pub(super) fn read_entries(
    mut input: &[u8],
    mut found: impl FnMut(ShardId, Entry),
) -> Result<(), Stop> {
    let mut outcome = Ok(());
    loop {
        let from = input;
        match read_entry(&mut input) {
            Ok(Some((id, entry))) => found(id, entry),
            Ok(None) => return outcome,
            Err(Stop::Torn) if outcome.is_ok() => return Err(Stop::Torn),
            Err(flaw) => (input, outcome) = (skip_to_seal(&from[1..]), outcome.and(Err(flaw))),
        }
    }
}

fn read_entry(input: &mut &[u8]) -> Result<Option<(ShardId, Entry)>, Stop> {
    let Some(head) = segment::read_sealed::<HEAD_BYTES>(input)? else { return Ok(None) };
    let (mut fields, mut bytes) = (&head[..], Vec::new());
    let topic_id = TopicId(fields.get_u128().to_be_bytes());
    let id = ShardId { topic_id, partition: PartitionIndex(fields.get_i32()) };
    let generation = Generation(fields.get_u64());
    let header = segment::read_entry(input, &mut bytes)?.ok_or(Stop::Torn)?;
    Ok(Some((id, Entry { generation, batch: Batch::checked(header, bytes) })))
}

/// What is left from the first sealed head on.
fn skip_to_seal(bytes: &[u8]) -> &[u8] {
    let is_sealed = |it: &[u8]| it[..SEAL_BYTES] == segment::seal(&it[SEAL_BYTES..]);
    bytes.windows(SEAL_BYTES + HEAD_BYTES).position(is_sealed).map_or(&[], |at| &bytes[at..])
}
