//! Any bytes give an error that fits in a log, or a value that survives a rewrite.

use std::fmt::Debug;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use replica_fsm::TopicName;
use serde_json::{Value, json};
use znodes::{
    ClusterId, ConfigZnode, DiskFailure, Leaving, PartitionList, Registration, Seat, TopicZnode,
    Unreadable, parse_controller_epoch,
};

use crate::support::{
    BROKER, CLUSTER, CONFIG, CONTROLLER, DISK_FAILURE, MOVES, STATE, TOPIC, fixed_cases,
    parse_state, value, with,
};

const LONGEST_CAUSE: usize = 300;

fn assert_brief<T>(result: Result<T, Unreadable>) -> Option<T> {
    result.inspect_err(|cause| assert!(cause.to_string().chars().count() <= LONGEST_CAUSE)).ok()
}

fn assert_stable<T: Debug + PartialEq>(
    data: &[u8],
    parse: fn(&[u8]) -> Result<T, Unreadable>,
    encode: fn(&T) -> Vec<u8>,
) {
    if let Some(read) = assert_brief(parse(data)) {
        assert_eq!(parse(&encode(&read)), Ok(read));
    }
}

fn assert_every_parser_copes(data: &[u8]) {
    assert_stable(data, |data| parse_state(data), znodes::StateZnode::encode);
    assert_stable(data, TopicZnode::parse, TopicZnode::encode);
    assert_stable(data, Registration::parse, |it| it.encode(0));
    assert_stable(data, ConfigZnode::parse, ConfigZnode::encode);
    assert_stable(data, PartitionList::parse, PartitionList::encode);
    assert_stable(data, ClusterId::parse, ClusterId::encode);
    assert_stable(data, Leaving::parse, |it| it.encode());
    assert_brief(Seat::parse(data));
    assert_brief(DiskFailure::parse(data));
    assert_brief(parse_controller_epoch(data));
    for entry in PartitionList::parse(data).unwrap_or_default().entries {
        assert_brief(entry.replicas());
        if let Some(named) = assert_brief(entry.partition()) {
            assert!(named.topic.as_str().parse::<TopicName>().is_ok());
        }
    }
}

fn any_sample() -> impl Strategy<Value = Value> {
    let kafkas = [CONTROLLER, BROKER, TOPIC, STATE, MOVES, CONFIG, CLUSTER, DISK_FAILURE];
    let additions = [
        (BROKER, json!({"addresses": {"app": "b1:1"}, "lost_records": false, "intact_since": 4})),
        (TOPIC, json!({"retiring_replicas": {"0": [7, 8]}, "deleting": true})),
        (
            STATE,
            json!({"registrations": [[1, 5]], "eligible": [[3, 6]], "min_isr": 2,
                "releasing": [1, 5], "unclean_epoch": 2, "unclean_log_end": 9}),
        ),
    ];
    let ours = additions.map(|(sample, regent)| value(with(sample, "regent", regent)));
    select(kafkas.map(value).into_iter().chain(ours).collect::<Vec<_>>())
}

fn any_oddity() -> impl Strategy<Value = Value> {
    let oddities = json!([
        null, true, 0, 1, -1, 0.5, 65_536, i32::MAX, i32::MIN, i64::MIN, u64::MAX,
        "", "0", "../x", "://", "[:0", "é".repeat(400), [], [[]], [1, 1], {}, {"0": [1]}, {"-1": []},
    ]);
    select(oddities.as_array().unwrap().clone())
}

/// Follows `way` down from `json`, for as long as there is somewhere to go.
fn descend<'a>(json: &'a mut Value, way: &[Index]) -> &'a mut Value {
    let width = json.as_array().map(Vec::len).or(json.as_object().map(serde_json::Map::len));
    let ([turn, rest @ ..], Some(width @ 1..)) = (way, width) else { return json };
    let child = match json {
        Value::Object(fields) => fields.values_mut().nth(turn.index(width)),
        other => other.get_mut(turn.index(width)),
    };
    descend(child.unwrap(), rest)
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    for name in ["version", "partitions", "config", "regent", "later"] {
        assert_every_parser_copes(format!(r#"{{"{name}":{nested}}}"#).as_bytes());
    }
}

proptest! {
    #![proptest_config(fixed_cases(2_000))]

    #[test]
    fn random_bytes_are_coped_with(data in vec(any::<u8>(), 0..40)) {
        assert_every_parser_copes(&data);
    }

    #[test]
    fn torn_and_corrupted_text_is_coped_with(json in any_sample(), at: Index, byte in 0..128_u8) {
        let mut data = json.to_string().into_bytes();
        let at = at.index(data.len());
        assert_every_parser_copes(&data[..at]);
        data[at] = byte;
        assert_every_parser_copes(&data);
    }

    #[test]
    fn odd_values_anywhere_are_coped_with(
        mut json in any_sample(),
        edits in vec((vec(any::<Index>(), 1..5), any_oddity()), 1..3),
    ) {
        for (way, oddity) in edits {
            *descend(&mut json, &way) = oddity;
        }
        assert_every_parser_copes(json.to_string().as_bytes());
    }
}
