//! The part of [`crate::fuzzing`] that is about files.

#![expect(clippy::missing_panics_doc, reason = "a check is there to panic")]

use cluster::{LeaderEpoch, Offset, ReplicaId, TopicId, TopicPartition};

use super::index::Index;
use super::meta::{self, Meta};
use super::recovery::index_segment;
use super::segment::{self, SEAL_BYTES};
use crate::batch::Batch;
use crate::fuzzing::{batches, fix_batch_crc};

/// A segment file. What recovery keeps is a prefix that we could have written, and can be found.
pub fn check_segment(data: &[u8]) {
    let mut fixed = data.to_vec();
    let mut rest = &mut fixed[..];
    while let Some(after) = fix_entry_crc(rest) {
        rest = after;
    }
    for file in [data, &fixed] {
        let mut index = Index::default();
        let is_whole = index_segment(file, &mut index).is_ok();
        let kept = &file[..usize::try_from(index.active().bytes).expect("it is in memory")];
        assert_eq!(is_whole, kept == file);

        let (mut input, mut read, mut rewritten) = (kept, Vec::new(), Vec::new());
        while let Some(batch) = segment::read_entry(&mut input, &mut read).expect("it was kept") {
            let span = index.span_of(batch.base).expect("it is in the log");
            assert!(span.from.position <= rewritten.len() as u64);
            let batch = Batch::take(&mut &read[..]).expect("it was checked");
            segment::write_entry(&mut rewritten, &batch).expect("it is in memory");
            read.clear();
        }
        assert_eq!(rewritten, kept);
    }
}

fn fix_entry_crc(bytes: &mut [u8]) -> Option<&mut [u8]> {
    let (seal, batch) = bytes.split_first_chunk_mut::<SEAL_BYTES>()?;
    fix_batch_crc(batch);
    let head = batch.first_chunk()?;
    *seal = segment::seal(head);
    let size = Batch::size(head).ok()?;
    batch.get_mut(size..)
}

/// A segment of several batches and epochs.
pub fn segments() -> Vec<Vec<u8>> {
    let (mut file, mut end) = (Vec::new(), Offset(0));
    for (bytes, epoch) in batches().iter().zip([0, 0, 3]) {
        let mut batch = Batch::take(&mut &bytes[..]).expect("our own batch");
        batch.stamp(end, LeaderEpoch(epoch));
        end = batch.summary().end;
        segment::write_entry(&mut file, &batch).expect("it is in memory");
    }
    vec![file]
}

/// A meta file. What is accepted survives a rewrite.
pub fn check_meta(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let fixed = meta::with_first_line(text.split_once('\n').map_or("", |(_, body)| body));
    for meta in [data, fixed.as_bytes()].map(Meta::decode).into_iter().flatten() {
        let again = meta.clone().encode().expect("what was read can be written");
        assert_eq!(Meta::decode(again.as_bytes()), Ok(meta));
    }
}

/// The meta files of a new folder and of a used one.
pub fn metas() -> Vec<Vec<u8>> {
    let partition = TopicPartition::new("t".parse().expect("a valid name"), 0);
    let replicas = [(ReplicaId { topic_id: TopicId([7; 16]), partition }, Offset(9))].into();
    let used = Meta {
        node: Some(1.into()),
        cluster: Some("c".into()),
        intact: true,
        replicas,
        ..Meta::default()
    };
    [Meta::default(), used].map(|meta| meta.encode().expect("plain data").into_bytes()).into()
}
