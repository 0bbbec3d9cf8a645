//! Reading a replica's folder at start, and telling a crash from a loss.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use cluster::{Offset, ReplicaId};
use tracing::{info, warn};

use super::folder::{create_folder, sync_folder};
use super::index::Index;
use super::segment::{self, Stop};
use super::{Folder, aside, committed};

/// What a crash cannot explain.
#[derive(Debug, thiserror::Error)]
enum Damage {
    #[error("the segment that begins at offset {0} is missing")]
    Missing(Offset),
    #[error("at offset {0}, {1}")]
    Unreadable(Offset, Stop),
    #[error("the log ends before offset {0}, up to which it was committed")]
    Shortened(Offset),
}

/// Leaves the replica's folder holding its longest sound prefix, synced and listed. Also says how
/// far that is known to be committed.
pub(super) fn recover(folder: &Folder, id: &ReplicaId) -> io::Result<(Index, Offset)> {
    let path = folder.replica_path(id);
    let listed = folder.meta(|meta| meta.replicas.get(id).copied());
    let bases = if path.try_exists()? { segment::list(&path)? } else { Vec::new() };
    let (index, damage) = scan_segments(&path, &bases, listed)?;
    let (end, committed) = (index.tip().end, committed::read(&path)?);
    let damage = damage.or((committed > end).then_some(Damage::Shortened(committed)));
    let active = index.active();
    let active_path = segment::path(&path, active.base);

    if let Some(damage) = &damage {
        // Before the repair, which removes the evidence. Nothing was promised of an unlisted one.
        if listed.is_some() {
            folder.note_loss(id)?;
        }
        warn!(
            "{} may have lost records: in {}, {damage}; it keeps what lies before offset {end} and \
             copies the rest from its leader; check the disk, then delete any *.damaged files there",
            id.partition,
            path.display(),
        );
        if committed > end {
            committed::forget(&path)?;
        }
        for &base in bases.iter().rev().filter(|&&base| base > active.base) {
            let file = segment::path(&path, base);
            fs::rename(&file, aside::free_name(&file, aside::DAMAGED))?;
        }
    }

    create_folder(&path)?;
    let file = File::options().append(true).create(true).open(&active_path)?;
    let excess = file.metadata()?.len().saturating_sub(active.bytes);
    if excess > 0 {
        if damage.is_some() {
            let copy = aside::free_name(&active_path, aside::DAMAGED);
            fs::copy(&active_path, &copy)?;
            File::open(copy)?.sync_all()?;
            sync_folder(&path)?;
        } else {
            info!(
                "{}: cut {excess} bytes of an unfinished write from the end of the log",
                id.partition
            );
        }
        file.set_len(active.bytes)?;
    }
    // A killed process leaves writes that can be read, yet would not outlast a power cut.
    file.sync_all()?;
    sync_folder(&path)?;
    if listed != Some(active.base) {
        folder.edit_meta(|meta| _ = meta.replicas.insert(id.clone(), active.base))?;
    }
    Ok((index, committed.min(end)))
}

/// Indexes the segments up to the first fault. Changes nothing.
fn scan_segments(
    path: &Path,
    bases: &[Offset],
    listed: Option<Offset>,
) -> io::Result<(Index, Option<Damage>)> {
    let mut index = Index::default();
    for (nth, &base) in bases.iter().enumerate() {
        let end = index.tip().end;
        if base != end {
            return Ok((index, Some(Damage::Missing(end))));
        }
        if nth > 0 {
            index.roll();
        }
        match index_segment(BufReader::new(File::open(segment::path(path, base))?), &mut index) {
            Ok(()) => {}
            Err(Stop::Torn) if nth + 1 == bases.len() => {}
            Err(Stop::Io(cause)) => return Err(cause),
            Err(stop) => {
                let damage = Damage::Unreadable(index.tip().end, stop);
                return Ok((index, Some(damage)));
            }
        }
    }
    let missing = listed.filter(|newest| bases.last() < Some(newest));
    Ok((index, missing.map(Damage::Missing)))
}

pub(super) fn index_segment(mut input: impl BufRead, index: &mut Index) -> Result<(), Stop> {
    let mut bytes = Vec::new();
    while let Some(batch) = segment::read_entry(&mut input, &mut bytes)? {
        index.tip().after(&batch)?;
        index.push(&batch);
        bytes.clear();
    }
    Ok(())
}
