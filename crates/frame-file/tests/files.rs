//! Whole, cut, damaged and foreign files.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use frame_file::{Format, ReadError, Reader, Writer};

const NOTES: Format = Format::new("notes", 2);
const WORDS: [&str; 3] = ["one", "two", "six"];

/// The file, and where its header and each frame end.
fn file(format: Format) -> (Vec<u8>, Vec<usize>) {
    let mut writer = Writer::new(Vec::new(), format).unwrap();
    let mut ends = vec![writer.get_mut().len()];
    for word in WORDS {
        let size = writer.append(&word).unwrap();
        ends.push(ends.last().unwrap() + size);
    }
    (writer.into_inner(), ends)
}

fn read(bytes: &[u8]) -> (Vec<String>, Result<(), ReadError>) {
    let mut words = Vec::new();
    let ending = Reader::new(bytes, NOTES).and_then(|mut reader| {
        while let Some(word) = reader.read()? {
            words.push(word);
        }
        Ok(())
    });
    (words, ending)
}

#[test]
fn a_file_that_is_cut_anywhere_gives_its_whole_frames() {
    let (bytes, ends) = file(NOTES);
    for length in 0..=bytes.len() {
        let (words, ending) = read(&bytes[..length]);
        assert_eq!(words, WORDS[..ends[1..].iter().filter(|&&end| end <= length).count()]);
        match ending {
            Ok(()) => assert!(ends.contains(&length)),
            Err(ReadError::Cut { at }) => assert!(at == length as u64 && !ends.contains(&length)),
            Err(other) => panic!("at {length}: {other}"),
        }
    }
}

#[test]
fn no_flipped_bit_goes_unnoticed_or_passes_for_a_cut() {
    let (bytes, _) = file(NOTES);
    for bit in 0..8 * bytes.len() {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let (words, ending) = read(&damaged);
        assert_eq!(words, WORDS[..words.len()]);
        assert!(matches!(ending, Err(ReadError::Damaged { .. } | ReadError::Foreign { .. })));
    }
}

#[test]
fn a_dropped_frame_is_damage() {
    let (mut bytes, ends) = file(NOTES);
    bytes.drain(ends[1]..ends[2]);
    assert!(matches!(read(&bytes), (words, Err(ReadError::Damaged { .. })) if words == ["one"]));
}

#[test]
fn another_kind_or_a_newer_version_is_refused_by_name() {
    let refusal = |bytes: &[u8]| read(bytes).1.unwrap_err().to_string();
    assert!(refusal(b"{}").starts_with("it is no notes"));
    assert!(refusal(&file(Format::new("diary", 1)).0).starts_with("it is a diary, not a notes"));
    assert!(refusal(&file(Format::new("notes", 3)).0).starts_with("it has notes format 3"));
    let (older, _) = file(Format::new("notes", 1));
    assert_eq!(Reader::new(&older[..], NOTES).unwrap().version(), 1);
}

#[test]
fn a_string_that_claims_more_than_memory_holds_is_damage() {
    let mut writer = Writer::new(Vec::new(), NOTES).unwrap();
    writer.append(&(1_u64 << 60)).unwrap();
    assert!(matches!(read(&writer.into_inner()).1, Err(ReadError::Damaged { .. })));
}
