use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use cluster::{LeaderEpoch, Offset, ReplicaId, TopicId, TopicPartition};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use replication_core::History;
use tempfile::TempDir;

use super::meta::{Edit, Head, Meta, Unreadable};
use super::{BLOCK_BYTES, Folder, Journal, Log, Position, replay_journals, segment};
use crate::batch::Batch;

const NEVER_ROLL: u64 = u64::MAX;
const ALWAYS_ROLL: u64 = 1;

/// A folder whose node has joined, with one replica.
struct Bench {
    folder: Arc<Folder>,
    log: Log,
    history: History,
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
        let (log, state) = Log::open(&folder, id(), segment_bytes).unwrap();
        let mut bench = Self { log, history: state.history, folder, dir };
        bench.join();
        for &epoch in epochs {
            bench.append(&["x"], epoch, 0, segment_bytes);
        }
        bench
    }

    fn join(&self) {
        self.folder.edit_meta(Edit::Join { node: 1.into(), cluster: None }).unwrap();
        self.folder.edit_meta(Edit::ClearDamaged(id())).unwrap();
    }

    fn append(&mut self, values: &[&str], epoch: i32, timestamp: i64, segment_bytes: u64) {
        let end = self.append_in_memory(values, epoch, timestamp).header().extent.end;
        self.log.set_segment_bytes(segment_bytes);
        self.log.files().flush(end).unwrap();
        while self.log.evict() {}
    }

    fn append_in_memory(&mut self, values: &[&str], epoch: i32, timestamp: i64) -> Batch {
        let batch = Batch::of(values, timestamp).unwrap();
        let batch = batch.stamp(self.history.tip().end, LeaderEpoch(epoch));
        self.history.append(&batch.header().extent).unwrap();
        self.log.append(batch.clone());
        batch
    }

    /// Writes a batch for each of `epochs` to a new journal file alone, and gives that file.
    fn journal(&mut self, epochs: &[i32]) -> PathBuf {
        let batches: Vec<_> =
            epochs.iter().map(|&it| self.append_in_memory(&["x"], it, 0)).collect();
        let mut journal = Journal::create(&self.folder).unwrap();
        journal.append(batches.iter().map(|batch| (&self.log, batch))).unwrap();
        journal.close()
    }

    fn truncate(&mut self, end: i64) {
        self.history.truncate(self.log.files().truncate(Offset(end)).unwrap());
    }

    fn snapshot(&self, end: i64, content: &[u8]) {
        let mut history = self.history.clone();
        history.truncate(Offset(end));
        let mut draft = self.log.files().draft_snapshot(&history).unwrap();
        draft.write(&self.log, |output| output.write_all(content)).unwrap();
        assert!(self.log.files().keep_snapshot(&draft).unwrap().is_some());
    }

    fn snapshot_content(&self) -> (i64, Vec<u8>) {
        let ((end, mut body), mut content) =
            (self.log.open_snapshot().unwrap().unwrap(), Vec::new());
        body.read_to_end(&mut content).unwrap();
        (end.0, content)
    }

    fn segment(&self, base: i64) -> PathBuf {
        segment::path(self.log.path(), Offset(base))
    }

    /// Whether the replica is intact after a restart, and where the log ends.
    fn restart(&mut self) -> (bool, i64) {
        self.folder.close();
        self.folder = Arc::new(Folder::open(self.dir.path()).unwrap());
        let open = || Log::open(&self.folder, id(), NEVER_ROLL).unwrap();
        let (log, state) = replay_journals(&self.folder, open).unwrap();
        (self.log, self.history) = (log, state.history);
        let is_intact = self.folder.meta(|meta| meta.intact && !meta.damaged.contains(&id()));
        (is_intact, self.history.tip().end.0)
    }

    fn bases(&self, from: i64, until: i64, max_bytes: usize, at_least_one: bool) -> Vec<i64> {
        let found = self.log.read(Offset(from)..Offset(until), max_bytes, at_least_one).unwrap();
        Batch::all(found.records.into())
            .unwrap()
            .iter()
            .map(|it| it.header().extent.base.0)
            .collect()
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
        assert!(bench.log.read(Offset(0)..Offset(3), 1000, true).is_err());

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
    assert!(bench.log.files().truncate(Offset(1)).is_err());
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
        bench.truncate(end);
        let index = bench.log.contents().index.clone();
        assert_eq!(bench.restart(), (true, end - end % 2), "only whole batches stay");
        assert_eq!(bench.log.contents().index, index);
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

    let first = |time| bench.log.first_reaching(time).unwrap().map(|it| it.extent.base.0);
    let found = [0, 10, 15, 21, 40, 41, 51].map(first);
    assert_eq!(found, [Some(0), Some(0), Some(2), Some(6), Some(6), Some(18), None]);
}

#[test]
fn a_read_keeps_no_memory_for_what_it_leaves_out() {
    let mut bench = Bench::new(&[0], NEVER_ROLL);
    bench.append(&[&"x".repeat(500_000), "y"], 0, 0, NEVER_ROLL);
    for (from, until, max_bytes) in [(0, 3, 1), (0, 3, 1000), (2, 3, 1), (0, 1, 1 << 20)] {
        let found = bench.log.read(Offset(from)..Offset(until), max_bytes, false).unwrap();
        assert!(found.records.capacity() < 1000, "{from}..{until} within {max_bytes}");
        assert_eq!(
            found.scanned > 1000,
            from == 2,
            "only a batch begun before `from` is read in vain"
        );
    }
}

#[test]
fn what_only_the_journal_has_is_recovered_up_to_a_tear_at_any_byte() {
    let length = fs::metadata(Bench::new(&[0], NEVER_ROLL).journal(&[0, 1])).unwrap().len();
    for kept in 0..=length {
        let mut bench = Bench::new(&[0], NEVER_ROLL);
        let journal = bench.journal(&[0, 1]);
        fs::File::options().write(true).open(&journal).unwrap().set_len(kept).unwrap();
        let end = 1 + i64::try_from(kept * 2 / length).unwrap();
        assert_eq!(bench.restart(), (true, end), "torn at {kept}");
        assert!(!journal.exists());
        assert_eq!(bench.restart(), (true, end));
    }
}

#[test]
fn a_damaged_journal_or_a_gap_before_it_is_a_loss() {
    let mut bench = Bench::new(&[0], NEVER_ROLL);
    let journal = bench.journal(&[0, 0]);
    let mut bytes = fs::read(&journal).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&journal, &bytes).unwrap();
    assert_eq!(bench.restart(), (false, 2));
    assert_eq!(fs::read(journal.with_extension("1.damaged")).unwrap(), bytes);

    let mut bench = Bench::new(&[0], NEVER_ROLL);
    fs::remove_file(bench.journal(&[0])).unwrap();
    bench.journal(&[0]);
    assert_eq!(bench.restart(), (false, 1));
}

#[test]
fn damage_at_any_byte_of_one_replicas_entry_costs_the_others_nothing() {
    let mut other = id();
    other.partition.partition.0 += 1;
    for flipped in 0.. {
        let mut bench = Bench::new(&[0], NEVER_ROLL);
        let (neighbour, _) = Log::open(&bench.folder, other.clone(), NEVER_ROLL).unwrap();
        let theirs = Batch::of(&["x"], 0).unwrap().stamp(Offset(0), LeaderEpoch(0));
        let ours = bench.append_in_memory(&["x"], 0, 0);
        let mut journal = Journal::create(&bench.folder).unwrap();
        journal.append([(&neighbour, &theirs), (&bench.log, &ours)].into_iter()).unwrap();
        let path = journal.close();
        let mut bytes = fs::read(&path).unwrap();
        if flipped == bytes.len() / 2 {
            return;
        }
        bytes[flipped] ^= 1;
        fs::write(&path, &bytes).unwrap();
        assert_eq!(bench.restart(), (false, 2), "at byte {flipped}");
    }
}

#[test]
fn the_journal_brings_back_nothing_that_was_cut_or_removed() {
    let mut bench = Bench::new(&[0], NEVER_ROLL);
    bench.journal(&[0, 0, 0]);
    bench.truncate(1);
    bench.journal(&[2]);
    assert_eq!(bench.restart(), (true, 2));
    assert_eq!(bench.history.tip().last_epoch, Some(LeaderEpoch(2)));

    let mut bench = Bench::new(&[], NEVER_ROLL);
    bench.journal(&[0]);
    bench.folder.remove_replica(&id()).unwrap();
    Log::open(&bench.folder, id(), NEVER_ROLL).unwrap();
    assert_eq!(bench.restart(), (true, 0));
}

#[test]
fn the_journal_is_kept_until_a_replica_that_meta_has_lost_is_opened() {
    let mut bench = Bench::new(&[0], NEVER_ROLL);
    let journal = bench.journal(&[0]);
    bench.folder.close();
    fs::remove_file(bench.dir.path().join("meta")).unwrap();
    replay_journals(&Folder::open(bench.dir.path()).unwrap(), || ()).unwrap();
    assert!(journal.exists());
    assert_eq!(bench.restart(), (false, 2));
}

#[test]
fn after_a_roll_has_failed_records_stay_in_the_journal_and_out_of_the_old_segment() {
    let mut bench = Bench::new(&[0, 0], NEVER_ROLL);
    bench.journal(&[0]);
    bench.snapshot(2, b"");
    let [obstacle, meta] = ["meta.new", "meta"].map(|name| bench.dir.path().join(name));
    let saved = fs::read(&meta).unwrap();
    fs::remove_file(&meta).unwrap();
    fs::create_dir(&obstacle).unwrap();
    assert!(bench.log.files().roll().is_err());
    fs::remove_dir(&obstacle).unwrap();
    fs::write(&meta, saved).unwrap();
    assert!(bench.log.files().flush(Offset(3)).is_err());
    assert_eq!(bench.restart(), (true, 3));
}

#[test]
fn a_snapshot_of_any_size_trims_whole_segments_and_keeps_the_epochs() {
    for size in (65_500..65_540).chain([0, 200_000]) {
        let mut bench = Bench::new(&[0, 1, 1, 4], 100);
        let (history, content) = (bench.history.clone(), vec![7; size]);
        bench.snapshot(3, &content);
        assert_eq!((bench.log.start(), bench.segment(0).exists()), (Offset(2), false));
        assert_eq!(bench.restart(), (true, 4));
        assert_eq!((bench.snapshot_content(), &bench.history), ((3, content), &history));
        assert_eq!(
            (bench.bases(0, 4, 1000, true), bench.bases(2, 4, 1000, true)),
            (vec![], vec![2, 3])
        );
    }
}

#[test]
fn a_snapshot_that_is_damaged_short_or_missing_is_a_loss_and_the_rest_is_kept_aside() {
    let harms: [fn(&mut Vec<u8>); 4] = [
        |it| it[40] ^= 1,
        |it| it[BLOCK_BYTES + 9] ^= 1,
        |it| it.truncate(BLOCK_BYTES),
        Vec::clear,
    ];
    for harm in harms {
        let mut bench = Bench::new(&[0, 0, 0], ALWAYS_ROLL);
        bench.snapshot(2, &vec![7; 100_000]);
        let path = bench.log.path().join("snapshot");
        let mut bytes = fs::read(&path).unwrap();
        harm(&mut bytes);
        if bytes.is_empty() { fs::remove_file(&path) } else { fs::write(&path, &bytes) }.unwrap();
        assert!(bench.log.read_snapshot(Position::default(), 9).is_err());
        assert_eq!(bench.restart(), (false, 0));
        assert!(bench.segment(2).with_extension("1.damaged").exists());
        bench.join();
        assert_eq!(bench.restart(), (true, 0));
    }
}

#[test]
fn a_snapshot_that_a_cut_has_overtaken_is_dropped() {
    let mut bench = Bench::new(&[0, 0], ALWAYS_ROLL);
    let mut draft = bench.log.files().draft_snapshot(&bench.history).unwrap();
    draft.write(&bench.log, |_| Ok(())).unwrap();
    bench.truncate(1);
    assert!(bench.log.files().keep_snapshot(&draft).unwrap().is_none());
    assert_eq!(bench.restart(), (true, 1));
}

#[test]
fn a_copy_resumes_after_a_restart_refuses_damage_and_replaces_the_log() {
    let (leader, mut follower) = (Bench::new(&[0, 0, 1], NEVER_ROLL), Bench::new(&[], NEVER_ROLL));
    let content: Vec<_> = (0..=250).cycle().take(200_000).collect();
    leader.snapshot(3, &content);
    follower.journal(&[0]);
    let mut copy = follower.log.files().copy_snapshot().unwrap();
    assert!(copy.append(&leader.log.read_snapshot(copy.next(), 3).unwrap()).unwrap());

    let part = fs::File::options().write(true).open(follower.log.path().join("snapshot.part"));
    part.unwrap().set_len(3 * BLOCK_BYTES as u64 - 1).unwrap();
    let mut copy = follower.log.files().copy_snapshot().unwrap();
    copy.resume().unwrap();
    assert_eq!(copy.next().block, 2);
    let mut blocks = leader.log.read_snapshot(copy.next(), 9).unwrap();
    assert!(!copy.append(&blocks[BLOCK_BYTES..]).unwrap(), "one is left out");
    blocks[BLOCK_BYTES + 99] ^= 1;
    assert!(!copy.append(&blocks).unwrap());
    blocks[BLOCK_BYTES + 99] ^= 1;
    assert!(copy.append(&blocks).unwrap() && copy.is_whole());

    assert_eq!(copy.history().unwrap().as_ref(), Some(&leader.history));
    follower.log.files().install(&copy, Offset(3)).unwrap();
    assert_eq!(follower.restart(), (true, 3));
    assert_eq!(follower.snapshot_content(), (3, content));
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
    assert_eq!(meta.encode().unwrap(), body.as_bytes());
    let first = in_first_format(body.as_bytes());
    assert_eq!(Meta::decode(first.as_bytes()), Ok((meta, 1)));
    assert_eq!(Meta::decode(first.replace(":9", ":8").as_bytes()), Err(Unreadable::Damaged));

    let edits = r#"{"mark_damaged":"orders-0@BwcHBwcHBwcHBwcHBwcHBw"}
{"clear_damaged":"orders-0@BwcHBwcHBwcHBwcHBwcHBw"}
{"unlist":"orders-0@BwcHBwcHBwcHBwcHBwcHBw"}
{"list":["orders-0@BwcHBwcHBwcHBwcHBwcHBw",12]}
{"join":{"node":2,"cluster":null}}
"clear_intact"
"#;
    let body = [body, edits].concat();
    let head =
        format!("replica-log 2 {:08x} {:020}\n", crc32c::crc32c(body.as_bytes()), body.len());
    assert_eq!(Head::of(body.as_bytes()).line(), head);
    let replicas = [(id(), Offset(12))].into();
    let edited = Meta { node: Some(2.into()), replicas, ..Meta::default() };
    assert_eq!(Meta::decode((head + &body).as_bytes()), Ok((edited, 2)));
}

fn in_first_format(body: &[u8]) -> String {
    format!("replica-log 1 {:08x}\n{}", crc32c::crc32c(body), str::from_utf8(body).unwrap())
}

#[test]
fn a_folder_of_the_first_format_says_so_no_longer_once_it_has_a_journal() {
    let mut bench = Bench::new(&[0], NEVER_ROLL);
    let meta = bench.dir.path().join("meta");
    fs::write(&meta, in_first_format(&bench.folder.meta(Meta::encode).unwrap())).unwrap();
    assert_eq!(bench.restart(), (true, 1));
    assert!(fs::read_to_string(&meta).unwrap().starts_with("replica-log 1"));
    bench.journal(&[0]);
    assert!(fs::read_to_string(&meta).unwrap().starts_with("replica-log 2"));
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
        let written = Batch::of(&["x"], 0).unwrap();
        let mut bytes = Vec::new();
        for _ in 0..2 {
            segment::write_entry(&mut bytes, &written).unwrap();
        }
        for (at, byte) in edits {
            bytes[at] = byte;
        }
        bytes.truncate(length);
        bytes.extend(noise);
        let (mut input, mut found) = (&bytes[..], Vec::new());
        while let Ok(Some(_)) = segment::read_entry(&mut input, &mut found) {
            prop_assert_eq!(&std::mem::take(&mut found), written.bytes());
        }
        prop_assert_eq!(Meta::decode(&bytes), Err(Unreadable::Damaged));
    }
}
