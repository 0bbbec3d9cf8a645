//! The part of [`crate::fuzzing`] that is about files.

#![expect(clippy::missing_panics_doc, reason = "a check is there to panic")]

use cluster::{LeaderEpoch, Offset, ReplicaId, TopicId, TopicPartition};
use replication_core::History;

use super::generation::Generation;
use super::journal;
use super::meta::{self, Edit, Head, Meta};
use super::recovery::{Prefix, index_segment};
use super::segment::{self, SEAL_BYTES};
use super::snapshot::{Block, Body, Position};
use crate::batch::{Batch, Header};
use crate::fuzzing::{batches, fix_batch_crc};
use crate::{ShardId, encoding};

/// A segment file. What recovery keeps is a prefix that we could have written, and can be found.
pub fn check_segment(data: &[u8]) {
    let mut fixed = data.to_vec();
    let mut rest = &mut fixed[..];
    while let Some(after) = fix_entry_crc(rest) {
        rest = after;
    }
    for file in [data, &fixed] {
        let mut prefix = Prefix::default();
        let is_whole = index_segment(file, &mut prefix).is_ok();
        let index = prefix.index;
        let kept = &file[..usize::try_from(index.active().bytes).expect("it is in memory")];
        assert_eq!(is_whole, kept == file);

        let (mut input, mut read, mut rewritten) = (kept, Vec::new(), Vec::new());
        while let Some(batch) = segment::read_entry(&mut input, &mut read).expect("it was kept") {
            let span = index.span_of(batch.extent.base).expect("it is in the log");
            assert!(span.from.position <= rewritten.len() as u64);
            let batch = Batch::checked(batch, std::mem::take(&mut read));
            segment::write_entry(&mut rewritten, &batch).expect("it is in memory");
        }
        assert_eq!(rewritten, kept);
    }
}

fn fix_entry_crc(bytes: &mut [u8]) -> Option<&mut [u8]> {
    let (seal, batch) = bytes.split_first_chunk_mut::<SEAL_BYTES>()?;
    fix_batch_crc(batch);
    let head: &[u8; crate::batch::HEAD_BYTES] = batch.first_chunk()?;
    *seal = segment::seal(head);
    let size = Header::size(head).ok()?;
    batch.get_mut(size..)
}

/// A segment of several batches and epochs.
pub fn segments() -> Vec<Vec<u8>> {
    let mut file = Vec::new();
    for batch in stamped_batches() {
        segment::write_entry(&mut file, &batch).expect("it is in memory");
    }
    vec![file]
}

fn stamped_batches() -> Vec<Batch> {
    let mut end = Offset(0);
    let stamp = |(bytes, epoch): (Vec<u8>, _)| {
        let batch =
            Batch::take(&mut bytes.into()).expect("our own batch").stamp(end, LeaderEpoch(epoch));
        end = batch.header().extent.end;
        batch
    };
    batches().into_iter().zip([0, 0, 3]).map(stamp).collect()
}

/// A journal file. The entries that are found lie in it in that order, and make a prefix of it
/// unless it is damaged.
pub fn check_journal(data: &[u8]) {
    let mut fixed = data.to_vec();
    let mut rest = &mut fixed[..];
    while let Some(after) = fix_seal::<{ journal::HEAD_BYTES }>(rest).and_then(fix_entry_crc) {
        rest = after;
    }
    for file in [data, &fixed] {
        let (mut rest, mut found_bytes) = (file, 0);
        let read = journal::read_entries(file, |id, entry| {
            let mut rewritten = Vec::new();
            journal::write_entry(&mut rewritten, id, entry.generation, &entry.batch)
                .expect("it is in memory");
            let at = rest.windows(rewritten.len()).position(|it| it == rewritten);
            rest = &rest[at.expect("an entry is in the file") + rewritten.len()..];
            found_bytes += rewritten.len();
        });
        assert_eq!(read.is_ok(), found_bytes == file.len());
        let is_damaged = matches!(read, Err(segment::Stop::Damaged(_)));
        assert!(is_damaged || found_bytes + rest.len() == file.len());
    }
}

/// A journal with entries of several replicas.
pub fn journals() -> Vec<Vec<u8>> {
    let mut file = Vec::new();
    for (batch, index) in stamped_batches().iter().zip(0..) {
        let id = ShardId { topic_id: TopicId([7; 16]), partition: index.into() };
        journal::write_entry(&mut file, id, Generation(9), batch).expect("it is in memory");
    }
    vec![file]
}

/// Seals the head that `bytes` begin with, and returns what follows it.
fn fix_seal<const N: usize>(bytes: &mut [u8]) -> Option<&mut [u8]> {
    let (seal, rest) = bytes.split_first_chunk_mut::<SEAL_BYTES>()?;
    let (head, rest) = rest.split_first_chunk_mut::<N>()?;
    *seal = segment::seal(head);
    Some(rest)
}

/// A snapshot file, and the content of one. What is accepted is whole, and has a history that a log
/// could have.
pub fn check_snapshot(data: &[u8]) {
    for file in [data, &one_block(&data[..data.len().min(60_000)])] {
        let Ok((history, body)) = Body::open(file) else { continue };
        assert_eq!(history.divergence(history.tip()), None);
        if let Ok(stored) = body.finish() {
            assert_eq!(stored.bytes, file.len() as u64);
        }
    }
}

/// A snapshot's content, and its file.
pub fn snapshots() -> Vec<Vec<u8>> {
    let mut history = History::default();
    for batch in stamped_batches() {
        history.append(&batch.header().extent).expect("they are in a row");
    }
    let content = encoding::encode(&(history, "state")).expect("plain data");
    vec![one_block(&content), content]
}

fn one_block(content: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    Block::write(&mut file, Position { snapshot: 7, block: 0 }, content).expect("it is in memory");
    file
}

/// A meta file. What is accepted survives a rewrite.
pub fn check_meta(data: &[u8]) {
    let fixed = meta_file(meta::split_line(data).map_or(&[], |(_, body)| body));
    for (meta, _) in [data, &fixed].map(Meta::decode).into_iter().flatten() {
        let rewritten = meta_file(&meta.encode().expect("it is plain data"));
        assert_eq!(Meta::decode(&rewritten), Ok((meta, meta::FORMAT)));
    }
}

/// The meta files of a new folder, of a used one, and of one with every kind of edit.
pub fn metas() -> Vec<Vec<u8>> {
    let partition = TopicPartition::new("t".parse().expect("a valid name"), 0);
    let id = ReplicaId { topic_id: TopicId([7; 16]), partition };
    let used = Meta {
        node: Some(1.into()),
        cluster: Some("c".into()),
        intact: true,
        replicas: [(id.clone(), Offset(9))].into(),
        ..Meta::default()
    };
    let [new, used] = [Meta::default(), used].map(|it| it.encode().expect("it is plain data"));
    let edits = [
        Edit::Join { node: 1.into(), cluster: Some("c".into()) },
        Edit::ClearIntact,
        Edit::Unlist(id.clone()),
        Edit::List(id.clone(), Offset(12)),
        Edit::ClearDamaged(id.clone()),
        Edit::MarkDamaged(id),
    ];
    let edits = edits.map(|edit| edit.encode().expect("it is plain data")).concat();
    [&new, &used, &[&used[..], &edits].concat()].map(|body| meta_file(body)).into()
}

fn meta_file(body: &[u8]) -> Vec<u8> {
    [Head::of(body).line().as_bytes(), body].concat()
}
