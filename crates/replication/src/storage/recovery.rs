//! Reading a replica's folder at start, and telling a crash from a loss.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::Path;

use cluster::{Offset, ReplicaId};
use replication_core::{History, LogState, Producers};
use tracing::{info, warn};

use super::files::Written;
use super::folder::{create_folder, sync_folder};
use super::generation::Generation;
use super::index::Index;
use super::log::Contents;
use super::meta::Edit;
use super::segment::{self, Stop};
use super::snapshot::{self, Stored};
use super::{Folder, aside, committed};
use crate::batch::Batch;
use crate::lock;

/// What a crash cannot explain.
#[derive(Debug, thiserror::Error)]
enum Damage {
    #[error("the records from offset {0} on are missing")]
    Missing(Offset),
    #[error("at offset {0}, {1}")]
    Unreadable(Offset, Stop),
    #[error("the log ends before offset {0}, up to which it was committed")]
    Shortened(Offset),
    #[error("{0}")]
    Snapshot(io::Error),
}

pub(super) struct Recovered {
    /// Its recent batches are those that only the journal has.
    pub(super) contents: Contents,
    pub(super) written: Written,
    pub(super) state: LogState,
}

/// The longest sound prefix of a replica's files.
#[derive(Default)]
pub(super) struct Prefix {
    pub(super) index: Index,
    history: History,
    producers: Producers,
    snapshot: Option<Stored>,
    snapshot_end: Offset,
}

/// Leaves the replica's folder holding its longest sound prefix, synced and listed.
pub(super) fn recover(
    folder: &Folder,
    id: &ReplicaId,
    segment_bytes: u64,
) -> io::Result<Recovered> {
    let path = folder.replica_path(id);
    let listed = folder.meta(|meta| meta.replicas.get(id).copied());
    let exists = path.try_exists()?;
    let bases = if exists { segment::list(&path)? } else { Vec::new() };
    let generation = if exists { Generation::find(&path)? } else { None };
    let (mut prefix, damage) = scan(&path, &bases, listed)?;
    let (journaled, gap) = replay(folder, id, generation, &mut prefix.history);
    let (end, committed) = (prefix.history.tip().end, committed::read(&path)?);
    let damage = damage.or(gap).or((committed > end).then_some(Damage::Shortened(committed)));

    if let Some(damage) = &damage {
        // Before the repair, which removes the evidence. Nothing was promised of an unlisted one.
        if listed.is_some() {
            folder.note_loss(id)?;
        }
        warn!(
            "{} may have lost records: in {}, {damage}; it keeps what lies before offset {end} and \
             copies the rest from its leader; check the disk, and keep the *.damaged files there \
             if an unclean election follows",
            id.partition,
            path.display(),
        );
        if committed > end {
            committed::forget(&path)?;
        }
    }
    create_folder(&path)?;
    repair(&path, id, &bases, &prefix, damage.is_some())?;
    let generation = generation.map_or_else(|| Generation::create(&path), Ok)?;
    sync_folder(&path)?;
    let Prefix { index, history, producers, snapshot, snapshot_end } = prefix;
    if listed != Some(index.active().base) {
        folder.edit_meta(Edit::List(id.clone(), index.active().base))?;
    }

    let state = LogState::recovered(history, index.offsets().start, snapshot_end, committed);
    let (recent, evictable) = (VecDeque::new(), Offset(0));
    let mut contents =
        Contents { index, recent, evictable, producers, snapshot, generation, segment_bytes };
    for batch in journaled {
        contents.append(batch);
    }
    let (committed, was_damaged) = (committed.min(end), damage.is_some());
    Ok(Recovered {
        contents,
        written: Written { committed, was_damaged, ..Written::default() },
        state,
    })
}

/// Reads the snapshot, and indexes the segments up to the first fault. Changes nothing.
fn scan(
    path: &Path,
    bases: &[Offset],
    listed: Option<Offset>,
) -> io::Result<(Prefix, Option<Damage>)> {
    let checked = snapshot::open(path).and_then(|(history, body)| Ok((history, body.finish()?)));
    let (covered, snapshot, damage) = match checked {
        Ok((history, stored)) => (history, Some(stored), None),
        Err(cause) if cause.kind() == ErrorKind::NotFound => (History::default(), None, None),
        Err(cause) if cause.kind() == ErrorKind::InvalidData => {
            (History::default(), None, Some(Damage::Snapshot(cause)))
        }
        Err(cause) => return Err(cause),
    };
    let snapshot_end = covered.tip().end;
    let starting_at = |start| {
        let mut history = covered.clone();
        history.truncate(start);
        let producers =
            if start > Offset(0) { Producers::after_trim() } else { Producers::default() };
        Prefix { index: Index::starting_at(start), history, producers, snapshot, snapshot_end }
    };
    let needed = &bases[bases.partition_point(|&base| base <= snapshot_end).saturating_sub(1)..];
    let mut prefix = starting_at(needed.first().map_or(snapshot_end, |&it| it.min(snapshot_end)));
    let mut damage = damage.or(scan_segments(path, needed, &mut prefix)?);
    if prefix.index.offsets().end < snapshot_end {
        prefix = starting_at(snapshot_end);
        damage.get_or_insert(Damage::Shortened(snapshot_end));
    }
    let missing = listed.filter(|newest| bases.last() < Some(newest));
    Ok((prefix, damage.or(missing.map(Damage::Missing))))
}

fn scan_segments(path: &Path, bases: &[Offset], prefix: &mut Prefix) -> io::Result<Option<Damage>> {
    for (nth, &base) in bases.iter().enumerate() {
        let end = prefix.index.offsets().end;
        if base != end {
            return Ok(Some(Damage::Missing(end)));
        }
        if nth > 0 {
            prefix.index.roll();
        }
        match index_segment(BufReader::new(File::open(segment::path(path, base))?), prefix) {
            Ok(()) => {}
            Err(Stop::Torn) if nth + 1 == bases.len() => {}
            Err(Stop::Io(cause)) => return Err(cause),
            Err(stop) => return Ok(Some(Damage::Unreadable(prefix.index.offsets().end, stop))),
        }
    }
    Ok(None)
}

pub(super) fn index_segment(mut input: impl BufRead, prefix: &mut Prefix) -> Result<(), Stop> {
    let mut bytes = Vec::new();
    while let Some(batch) = segment::read_entry(&mut input, &mut bytes)? {
        prefix.history.append(&batch.extent)?;
        prefix.index.push(&batch);
        if let Some(sequenced) = batch.producer {
            prefix.producers.append(sequenced, batch.offsets());
        }
        bytes.clear();
    }
    Ok(())
}

/// The journal's batches that continue the log, which are added to its `history`.
fn replay(
    folder: &Folder,
    id: &ReplicaId,
    generation: Option<Generation>,
    history: &mut History,
) -> (Vec<Batch>, Option<Damage>) {
    let (journaled, mut batches) = (lock(&folder.journaled), Vec::new());
    for entry in journaled.get(&id.into()).into_iter().flatten() {
        let (extent, end) = (entry.batch.header().extent, history.tip().end);
        if generation.is_none() {
            return (batches, Some(Damage::Missing(end)));
        }
        if Some(entry.generation) != generation || extent.base < end {
            continue;
        }
        if history.append(&extent).is_err() {
            return (batches, Some(Damage::Missing(end)));
        }
        batches.push(entry.batch.clone());
    }
    (batches, None)
}

/// Takes away all but the `prefix`. What `is_damaged` is kept aside.
fn repair(
    path: &Path,
    id: &ReplicaId,
    bases: &[Offset],
    prefix: &Prefix,
    is_damaged: bool,
) -> io::Result<()> {
    let set_aside = |file: &Path| fs::rename(file, aside::damaged_name(file));
    let (start, active) = (prefix.index.offsets().start, prefix.index.active());
    for &base in bases.iter().rev().filter(|base| !(start..=active.base).contains(base)) {
        let file = segment::path(path, base);
        if is_damaged { set_aside(&file)? } else { fs::remove_file(file)? }
    }
    if prefix.snapshot.is_none() && path.join(snapshot::NAME).try_exists()? {
        set_aside(&path.join(snapshot::NAME))?;
    }
    snapshot::delete_drafts(path)?;

    let active_path = segment::path(path, active.base);
    let file = File::options().append(true).create(true).open(&active_path)?;
    let excess = file.metadata()?.len().saturating_sub(active.bytes);
    if excess > 0 {
        if is_damaged {
            let copy = aside::damaged_name(&active_path);
            fs::copy(&active_path, &copy)?;
            File::open(copy)?.sync_all()?;
            sync_folder(path)?;
        } else {
            let name = &id.partition;
            info!("{name}: cut {excess} bytes of an unfinished write from the end of the log");
        }
        file.set_len(active.bytes)?;
    }
    // A killed process leaves writes that can be read, yet would not outlast a power cut.
    file.sync_all()
}
