use std::io::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const HEAD_BYTES: usize = 21;

fn encode(values: &[impl AsRef<[u8]>], timestamp: i64) -> Result<Vec<u8>, Defect> {
    Batch::of(values, timestamp).map(|batch| batch.bytes().to_vec())
}

fn check(bytes: &[u8]) -> Result<Batch, Unfit> {
    take(Bytes::copy_from_slice(bytes), Batch::DEFAULT_MOST_BYTES).and_then(check_records)
}

/// Changes a batch as a client could, with a CRC to match.
fn altered(mut bytes: Vec<u8>, at: usize, new: &[u8]) -> Vec<u8> {
    bytes[at..at + new.len()].copy_from_slice(new);
    let crc = crc32c::crc32c(&bytes[HEAD_BYTES..]);
    bytes[17..HEAD_BYTES].copy_from_slice(&crc.to_be_bytes());
    bytes
}

#[test]
fn each_kind_of_unfit_batch_is_refused_for_its_own_reason() {
    let good = encode(&["a", "b"], 7).unwrap();
    let with = |at, new: &[u8]| altered(good.clone(), at, new);
    let cases = [
        (Vec::new(), Defect::Incomplete.into()),
        (good[..good.len() - 1].to_vec(), Defect::Incomplete.into()),
        ([&good[..good.len() - 1], &[9]].concat(), Defect::Checksum.into()),
        (good.repeat(2), Unfit::NotAlone),
        (with(8, &[0xff; 4]), Defect::TooLarge.into()),
        (with(8, &[0; 4]), Defect::Malformed.into()),
        (with(16, &[1]), Defect::OldFormat.into()),
        (with(22, &[5]), Defect::Malformed.into()),
        (with(22, &[0x10]), Unfit::Transactional),
        (with(22, &[0x20]), Unfit::Transactional),
        (with(26, &[2]), Defect::Malformed.into()),
        (with(43, &[0; 8]), Defect::Malformed.into()),
        (with(61, &[0x7e]), Defect::Malformed.into()),
        (with(57, &[0; 4]), Defect::Malformed.into()),
        (encode(&[vec![0; 1 << 20]], 7).unwrap(), Unfit::TooLarge(Batch::DEFAULT_MOST_BYTES)),
    ];
    for (nth, (bytes, defect)) in cases.into_iter().enumerate() {
        assert_eq!(check(&bytes).err(), Some(defect), "case {nth}");
    }
    assert_eq!(encode(&[vec![0; Batch::MOST_BYTES]], 7), Err(Defect::TooLarge));
}

#[test]
fn a_compressed_batch_without_a_greatest_timestamp_must_decompress_within_the_bound() {
    let unstamped = altered(encode(&["a"], 7).unwrap(), 35, &(-1_i64).to_be_bytes());
    assert_eq!(check(&unstamped).unwrap().header().latest_timestamp, 7);
    for codec in 1..=4 {
        let garbled = altered(unstamped.clone(), 22, &[codec]);
        assert_eq!(check(&garbled).err(), Some(Unfit::Undecodable), "codec {codec}");
    }
    // Snappy's block begins with its length, and this one claims 4 GiB.
    assert_eq!(codec::decompress(2, &[0xff, 0xff, 0xff, 0xff, 0x0f, 0]), None);
    for (size, is_taken) in [(1 << 20, true), ((1 << 20) + 1, false)] {
        let mut zeros = lz4_flex::frame::FrameEncoder::new(Vec::new());
        zeros.write_all(&vec![0; size]).unwrap();
        assert_eq!(codec::decompress(3, &zeros.finish().unwrap()).is_some(), is_taken);
    }
}

#[test]
fn an_append_time_is_left_as_it_is() {
    let appended = altered(altered(encode(&["a"], 7).unwrap(), 22, &[8]), 35, &9_i64.to_be_bytes());
    assert_eq!(check(&appended).unwrap().header().latest_timestamp, 9);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn values_come_back_as_they_went_in(values in vec(vec(any::<u8>(), 0..140), 1..4)) {
        let bytes = encode(&values, 7).unwrap();
        let batch = Batch::take(&mut bytes.into()).unwrap();
        let mut found = Vec::new();
        walk_records(batch.records(), batch.header().count, |_, value| found.extend(value));
        prop_assert_eq!(found, values);
    }
}
