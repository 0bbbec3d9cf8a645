//! Feeds the decoder bytes that no honest peer would send.

use bytes::Bytes;
use fastrand::Rng;

use super::sample::{Sample, sample};
use crate::{Fault, Message, RequestHeader};

const ROUNDS: usize = 100;

/// The longest and the most negative lengths, in each encoding.
const EXTREMES: [&[u8]; 5] = [
    &[0x7f, 0xff, 0xff, 0xff],
    &[0x80, 0x00, 0x00, 0x00],
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
    &[0xff; 10],
    &[0x00; 4],
];

pub(super) fn check<M: Message + Sample>() {
    for version in M::VERSIONS {
        let mut rng = Rng::with_seed(version.unsigned_abs().into());
        let valid = sample::<M>(version, 0).encode(version).unwrap();
        for _ in 0..ROUNDS {
            let noise = (0..rng.usize(..64)).map(|_| rng.u8(..) >> rng.u8(..8)).collect();
            assert_refused_or_stable::<M>(&noise, version);
            if !valid.is_empty() {
                assert_refused_or_stable::<M>(&mutate(&valid, &mut rng), version);
                let cut = valid.slice(..rng.usize(..valid.len()));
                assert_eq!(M::decode(&cut, version).unwrap_err().fault, Fault::Truncated);
            }
        }
    }
}

fn mutate(valid: &[u8], rng: &mut Rng) -> Bytes {
    let mut bytes = valid.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..3) {
            0 => bytes[at] ^= 1 << rng.u8(..8),
            1 => bytes[at] = rng.u8(..),
            _ => drop(bytes.splice(at..=at, EXTREMES[rng.usize(..EXTREMES.len())].to_vec())),
        }
    }
    bytes.into()
}

/// Whatever is accepted must encode again, to bytes that mean the same.
fn assert_refused_or_stable<M: Message>(bytes: &Bytes, version: i16) {
    if let Ok(message) = M::decode(bytes, version) {
        let again = message.encode(version).unwrap();
        assert_eq!(M::decode(&again, version), Ok(message), "v{version} of {bytes:?}");
    }
}

#[test]
fn a_header_is_refused_or_leaves_a_suffix_as_the_body() {
    let valid = b"\x00\x03\x00\x09\x00\x00\x00\x01\x00\x02me\x01\x05\x01xbody";
    let mut rng = Rng::with_seed(1);
    let frames = (0..2000).map(|_| mutate(valid, &mut rng));
    let accepted = frames.filter_map(|frame| Some((RequestHeader::split(&frame).ok()?, frame)));
    let accepted: Vec<_> = accepted.collect();
    assert!(!accepted.is_empty());
    for ((header, body), frame) in accepted {
        assert!(header.api_key.versions().contains(&header.api_version));
        assert!(frame.ends_with(&body));
    }
}
