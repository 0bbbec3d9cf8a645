//! The hash with which Kafka's default partitioner places a key.

const SEED: u32 = 0x9747_b28c;
const MULTIPLIER: u32 = 0x5bd1_e995;

/// Austin Appleby's 32-bit `MurmurHash2`, under Kafka's seed.
pub(super) fn hash(key: &[u8]) -> u32 {
    let stir = |value: u32, shift: u32| (value ^ (value >> shift)).wrapping_mul(MULTIPLIER);
    let (words, tail) = key.as_chunks();
    #[expect(clippy::cast_possible_truncation, reason = "the hash takes the length's low bits")]
    let mut state = SEED ^ key.len() as u32;
    for &word in words {
        let word = u32::from_le_bytes(word).wrapping_mul(MULTIPLIER);
        state = state.wrapping_mul(MULTIPLIER) ^ stir(word, 24);
    }
    if !tail.is_empty() {
        let rest = tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        state = (state ^ rest).wrapping_mul(MULTIPLIER);
    }
    state = stir(state, 13);
    state ^ (state >> 15)
}

#[cfg(test)]
mod tests {
    /// The values are those of `UtilsTest.testMurmur2` in Apache Kafka.
    #[test]
    fn keys_hash_as_in_kafka() {
        for (key, expected) in [
            ("21", -973_932_308),
            ("abc", 479_470_107),
            ("foobar", -790_332_482),
            ("a-little-bit-long-string", -985_981_536),
            ("a-little-bit-longer-string", -1_486_304_829),
            ("lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8", -58_897_971),
        ] {
            assert_eq!(super::hash(key.as_bytes()).cast_signed(), expected, "{key}");
        }
    }
}
