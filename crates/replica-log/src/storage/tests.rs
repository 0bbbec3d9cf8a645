use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use cluster::{LeaderEpoch, Offset, ReplicaId, TopicId, TopicPartition};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::meta::{Meta, Unreadable};
use super::{Folder, Log, segment};
use crate::batch::{self, Batch};

const NEVER_ROLL: u64 = u64::MAX;
const ALWAYS_ROLL: u64 = 1;

/// A folder whose node has joined, with one replica.
struct Bench {
    folder: Arc<Folder>,
    log: Log,
    dir: TempDir,
}

fn id() -> ReplicaId {
    let partition = TopicPartition::new("orders".parse().unwrap(), 0);
    ReplicaId { topic_id: TopicId([7; 16]), partition }
}

impl Bench {
    /// With a batch of one record for each of `epochs`.
    fn new(epochs: &[i32], segment_bytes: u64) -> Self {
        let dir = TempDir::new().unwrap();
        let folder = Arc::new(Folder::open(dir.path()).unwrap());
        let mut bench = Self { log: Log::open(&folder, id()).unwrap(), folder, dir };
        bench.join();
        for &epoch in epochs {
            bench.append(&["x"], epoch, 0, segment_bytes);
        }
        bench
    }

    fn join(&self) {
        self.folder.edit_meta(|meta| meta.intact = true).unwrap();
        self.folder.edit_meta(|meta| meta.damaged.clear()).unwrap();
    }

    fn append(&mut self, values: &[&str], epoch: i32, timestamp: i64, segment_bytes: u64) {
        let bytes = batch::encode(values, timestamp).unwrap();
        let mut batch = Batch::take(&mut &bytes[..]).unwrap();
        batch.stamp(self.log.tip().end, LeaderEpoch(epoch));
        self.log.append(&[batch], segment_bytes).unwrap();
    }

    fn segment(&self, base: i64) -> PathBuf {
        segment::path(&self.folder.replica_path(&id()), Offset(base))
    }

    /// Whether the replica is intact after a restart, and where the log ends.
    fn restart(&mut self) -> (bool, i64) {
        self.folder.close();
        self.folder = Arc::new(Folder::open(self.dir.path()).unwrap());
        self.log = Log::open(&self.folder, id()).unwrap();
        let is_intact = self.folder.meta(|meta| meta.intact && !meta.damaged.contains(&id()));
        (is_intact, self.log.tip().end.0)
    }

    fn bases(&self, from: i64, until: i64, max_bytes: usize, at_least_one: bool) -> Vec<i64> {
        let bytes = self.log.reader().read(Offset(from)..Offset(until), max_bytes, at_least_one);
        Batch::all(&bytes.unwrap().records).unwrap().iter().map(|it| it.summary().base.0).collect()
    }
}

#[test]
fn a_tail_torn_at_any_byte_is_cut_and_is_no_loss() {
    let mut bench = Bench::new(&[0, 0], NEVER_ROLL);
    let whole = fs::read(bench.segment(0)).unwrap();
    for length in whole.len() / 2..whole.len() {
        fs::write(bench.segment(0), &whole[..length]).unwrap();
        assert_eq!(bench.restart(), (true, 1), "torn at {length}");
        bench.append(&["x"], 0, 0, NEVER_ROLL);
        assert_eq!(fs::read(bench.segment(0)).unwrap(), whole);
    }
    fs::write(bench.segment(0), [&whole[..], &[0; 4096]].concat()).unwrap();
    assert_eq!(bench.restart(), (true, 2), "room that was never filled");
}

#[test]
fn any_flipped_bit_is_found_even_in_the_last_batch() {
    let bench = Bench::new(&[3], NEVER_ROLL);
    let whole = fs::read(bench.segment(0)).unwrap();
    for bit in 0..whole.len() * 8 {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let outcome = segment::read_entry(&mut &bytes[..], &mut Vec::new());
        assert!(matches!(outcome, Err(segment::Stop::Damaged(_))), "bit {bit}: {outcome:?}");
    }
}

#[test]
fn damage_is_a_loss_until_a_join_and_its_bytes_are_kept_aside() {
    for nth in 0..3_u8 {
        let mut bench = Bench::new(&[0, 0, 0], NEVER_ROLL);
        let mut bytes = fs::read(bench.segment(0)).unwrap();
        let at = bytes.len() / 3 * usize::from(nth) + 14;
        bytes[at] ^= 1;
        fs::write(bench.segment(0), &bytes).unwrap();
        assert!(bench.log.reader().read(Offset(0)..Offset(3), 1000, true).is_err());

        assert_eq!(bench.restart(), (false, nth.into()));
        assert_eq!(bench.restart(), (false, nth.into()), "the repair must not hide the loss");
        assert_eq!(fs::read(bench.segment(0).with_extension("1.damaged")).unwrap(), bytes);
        bench.join();
        assert_eq!(bench.restart(), (true, nth.into()));
    }
}

#[test]
fn a_missing_or_short_segment_or_a_missing_folder_is_a_loss() {
    for base in 0..3 {
        let mut bench = Bench::new(&[0, 0, 0], ALWAYS_ROLL);
        fs::remove_file(bench.segment(base)).unwrap();
        assert_eq!(bench.restart(), (false, base));
        bench.join();
        bench.append(&["y"], 1, 0, ALWAYS_ROLL);
        assert_eq!(bench.restart(), (true, base + 1));
    }
    for length in [0, 30] {
        let mut bench = Bench::new(&[0, 0, 0], ALWAYS_ROLL);
        fs::File::options().write(true).open(bench.segment(1)).unwrap().set_len(length).unwrap();
        assert_eq!(bench.restart(), (false, 1));
    }
    let mut bench = Bench::new(&[0], NEVER_ROLL);
    fs::remove_dir_all(bench.folder.replica_path(&id())).unwrap();
    assert_eq!(bench.restart(), (false, 0));
}

#[test]
fn a_short_newest_segment_is_a_loss_once_the_writer_has_seen_it() {
    let mut bench = Bench::new(&[0, 0], NEVER_ROLL);
    fs::File::options().write(true).open(bench.segment(0)).unwrap().set_len(30).unwrap();
    assert!(bench.log.truncate(Offset(1)).is_err());
    assert_eq!(bench.restart(), (false, 0));
}

#[test]
fn a_removed_replica_is_no_loss() {
    let mut bench = Bench::new(&[0, 0], ALWAYS_ROLL);
    bench.folder.remove_replica(&id()).unwrap();
    assert_eq!(bench.restart(), (true, 0));
}

#[test]
fn truncation_leaves_what_recovery_would_find() {
    let value = "x".repeat(20_000);
    let mut bench = Bench::new(&[], 0);
    for nth in 0..12 {
        bench.append(&[&value, "y"], nth / 3, nth.into(), 110_000);
    }
    for end in (0..=24).rev() {
        bench.log.truncate(Offset(end)).unwrap();
        let index = bench.log.reader().index().clone();
        assert_eq!(bench.restart(), (true, end - end % 2), "only whole batches stay");
        assert_eq!(*bench.log.reader().index(), index);
    }
}

#[test]
fn reads_keep_to_their_offsets_and_byte_limits() {
    let value = "x".repeat(20_000);
    let mut bench = Bench::new(&[], 0);
    for timestamp in [10, 20, 15, 40, 30, 30, 30, 30, 30, 50] {
        bench.append(&[&value, "y"], 0, timestamp, 110_000);
    }
    for from in 0..20 {
        assert_eq!(bench.bases(from, 20, 1, true), [from - from % 2]);
        assert_eq!(bench.bases(from, 20, 1, false), [0; 0]);
    }
    assert_eq!(bench.bases(3, 8, 1 << 20, false), [2, 4, 6]);
    assert_eq!(bench.bases(3, 20, 50_000, false), [2, 4]);
    assert_eq!(bench.bases(20, 20, 1 << 20, true), [0; 0]);

    let first = |time| bench.log.reader().first_reaching(time).unwrap().map(|it| it.base.0);
    let found = [0, 10, 15, 21, 40, 41, 51].map(first);
    assert_eq!(found, [Some(0), Some(0), Some(2), Some(6), Some(6), Some(18), None]);
}

#[test]
fn a_read_keeps_no_memory_for_what_it_leaves_out() {
    let mut bench = Bench::new(&[0], NEVER_ROLL);
    bench.append(&[&"x".repeat(500_000), "y"], 0, 0, NEVER_ROLL);
    for (from, until, max_bytes) in [(0, 3, 1), (0, 3, 1000), (2, 3, 1), (0, 1, 1 << 20)] {
        let found = bench.log.reader().read(Offset(from)..Offset(until), max_bytes, false).unwrap();
        assert!(found.records.capacity() < 1000, "{from}..{until} within {max_bytes}");
        assert_eq!(
            found.scanned > 1000,
            from == 2,
            "only a batch begun before `from` is read in vain"
        );
    }
}

#[test]
fn a_follower_is_cut_to_exactly_the_shared_prefix() {
    let cases: [(&[i32], &[i32], i64); 7] = [
        (&[1, 1, 2], &[1, 1], 2),
        (&[1, 1], &[], 0),
        (&[], &[1], 0),
        (&[1, 3], &[1, 1, 1], 1),
        (&[2, 2], &[1, 1, 1], 0),
        (&[1, 1, 3], &[1, 2, 2], 1),
        (&[0, 1, 1, 3, 5], &[0, 0, 2, 4, 4], 1),
    ];
    for (leaders, followers, shared) in cases {
        let leader = Bench::new(leaders, NEVER_ROLL).log.reader().index().clone();
        let mut follower = Bench::new(followers, NEVER_ROLL);
        while let Some(divergence) = leader.divergence(follower.log.tip()) {
            let end = follower.log.reader().index().last_shared(divergence);
            assert!(end < follower.log.tip().end);
            follower.log.truncate(end).unwrap();
        }
        assert_eq!(follower.log.tip().end, Offset(shared), "{leaders:?} and {followers:?}");
    }
}

#[test]
fn a_batch_that_does_not_continue_the_log_is_not_written() {
    let mut bench = Bench::new(&[2], NEVER_ROLL);
    let bytes = batch::encode(&["x"], 0).unwrap();
    for (base, epoch) in [(0, 2), (2, 2), (1, 1)] {
        let mut batch = Batch::take(&mut &bytes[..]).unwrap();
        batch.stamp(Offset(base), LeaderEpoch(epoch));
        assert!(bench.log.append(&[batch], NEVER_ROLL).is_err());
    }
    assert_eq!(bench.restart(), (true, 1));
}

#[test]
fn the_meta_file_keeps_its_format() {
    let replicas = [(id(), Offset(9))].into();
    let meta = Meta {
        node: Some(1.into()),
        cluster: Some("c".into()),
        intact: true,
        replicas,
        ..Meta::default()
    };
    let body = concat!(
        r#"{"node":1,"cluster":"c","intact":true,"replicas":[{"topic_id":"BwcHBwcHBwcHBwcHBwcHBw","#,
        r#""topic":"orders","partition":0,"newest_segment":9}]}"#,
        "\n"
    );
    let text = format!("replica-log 1 {:08x}\n{body}", crc32c::crc32c(body.as_bytes()));
    assert_eq!(meta.clone().encode().unwrap(), text);
    assert_eq!(Meta::decode(text.as_bytes()), Ok(meta));
    assert_eq!(Meta::decode(text.replace(":9", ":8").as_bytes()), Err(Unreadable::Damaged));
}

#[test]
fn a_reader_that_knows_no_damaged_replicas_finds_their_node_not_intact() {
    let meta = Meta { intact: true, damaged: [id()].into(), ..Meta::default() };
    let text = meta.clone().encode().unwrap();
    assert!(text.contains(r#""intact":false"#), "{text}");
    assert_eq!(Meta::decode(text.as_bytes()), Ok(meta.clone()));

    let text = Meta { intact: false, ..meta }.encode().unwrap();
    assert!(!Meta::decode(text.as_bytes()).unwrap().intact);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_bytes_yield_a_batch_that_was_not_written(
        edits in vec((0..146_usize, any::<u8>()), 0..4),
        length in 0..200_usize,
        noise in vec(any::<u8>(), 0..80),
    ) {
        let written = batch::encode(&["x"], 0).unwrap();
        let mut bytes = Vec::new();
        for _ in 0..2 {
            segment::write_entry(&mut bytes, &Batch::take(&mut &written[..]).unwrap()).unwrap();
        }
        for (at, byte) in edits {
            bytes[at] = byte;
        }
        bytes.truncate(length);
        bytes.extend(noise);
        let (mut input, mut found) = (&bytes[..], Vec::new());
        while let Ok(Some(_)) = segment::read_entry(&mut input, &mut found) {
            prop_assert_eq!(&std::mem::take(&mut found), &written);
        }
        prop_assert_eq!(Meta::decode(&bytes), Err(Unreadable::Damaged));
    }
}
