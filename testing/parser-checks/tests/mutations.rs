//! Each target on the same few thousand mutations of its seeds.

use std::panic::catch_unwind;

use fastrand::Rng;
use parser_checks::{TARGETS, Target};
use serde_json::{Value, json};

const CASES: usize = 3000;
const LEAST_CASES_PER_SEED: usize = 100;

/// The longest and the most negative lengths, in each encoding.
const EXTREMES: [&[u8]; 6] = [
    &[0x7f, 0xff, 0xff, 0xff],
    &[0x80, 0x00, 0x00, 0x00],
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
    &[0xff; 10],
    &[0x00; 4],
    b"2147483647",
];

fn check(target: &Target, data: &[u8]) {
    let outcome = catch_unwind(|| target.check(data));
    assert!(outcome.is_ok(), "{} fails on b\"{}\"", target.name, data.escape_ascii());
}

fn check_mutations(mutate: impl Fn(&[u8], &mut Rng) -> Option<Vec<u8>>) {
    let (mut random, mut checked) = (Rng::with_seed(1), 0);
    for target in TARGETS {
        let seeds = (target.seeds)();
        for seed in &seeds {
            let cases = 0..LEAST_CASES_PER_SEED.max(CASES / seeds.len());
            for data in cases.map_while(|_| mutate(seed, &mut random)) {
                check(target, &data);
                checked += 1;
            }
        }
    }
    assert!(checked >= CASES);
}

#[test]
fn torn_and_corrupted_input_is_coped_with() {
    check_mutations(|seed, random| {
        let mut bytes = seed.to_vec();
        for _ in 0..random.usize(..4) {
            let Some(at) = random.choice(0..bytes.len()) else { break };
            let extreme = EXTREMES[random.usize(..EXTREMES.len())];
            match random.u8(..6) {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => bytes[at] = random.u8(..),
                2 => bytes.truncate(at),
                3 => bytes.insert(at, seed[random.usize(..seed.len())]),
                4 => bytes[at..].iter_mut().zip(extreme).for_each(|(old, new)| *old = *new),
                _ => drop(bytes.splice(at..=at, extreme.iter().copied())),
            }
        }
        Some(bytes)
    });
}

#[test]
fn odd_values_anywhere_in_json_are_coped_with() {
    let oddities = json!([
        null, true, 0, 1, -1, 0.5, 65_536, i32::MAX, i32::MIN, i64::MIN, u64::MAX,
        "", "0", "../x", "://", "[:0", "é".repeat(400), [], [[]], [1, 1], {}, {"0": [1]}, {"-1": []},
    ]);
    check_mutations(|seed, random| {
        let mut json = serde_json::from_slice(seed).ok()?;
        for _ in 0..random.usize(1..3) {
            let oddity = random.choice(oddities.as_array()?)?.clone();
            *descend(&mut json, random.usize(1..5), random)? = oddity;
        }
        Some(json.to_string().into_bytes())
    });
}

/// Goes down from `json` by up to `depth` random turns.
fn descend<'a>(json: &'a mut Value, depth: usize, random: &mut Rng) -> Option<&'a mut Value> {
    let width = json.as_array().map(Vec::len).or(json.as_object().map(serde_json::Map::len));
    let (1.., Some(turn)) = (depth, random.choice(0..width.unwrap_or(0))) else {
        return Some(json);
    };
    let child = match json {
        Value::Object(fields) => fields.values_mut().nth(turn),
        other => other.get_mut(turn),
    };
    descend(child?, depth - 1, random)
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    for name in ["version", "partitions", "config", "regent", "later"] {
        Target::named("znode").unwrap().check(format!(r#"{{"{name}":{nested}}}"#).as_bytes());
    }
}
