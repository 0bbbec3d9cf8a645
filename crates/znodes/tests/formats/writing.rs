//! What is written is what Kafka writes, but for the `regent` field, which Kafka skips.

use coord_api::{CreateMode, Op};
use replica_fsm::{BrokerId, ControllerEpoch, TopicPartition};
use serde_json::{Value, json};
use znodes::{
    ClusterId, ConfigZnode, ControllerZnode, DiskFailure, ListEntry, PartitionList, Registration,
    TopicZnode, encode_controller_epoch,
};

use crate::support::{
    BROKER, CLUSTER, CONFIG, DISK_FAILURE, MOVES, STATE, TOPIC, parse_state, value, with,
};

type Rewrite = fn(&[u8]) -> Vec<u8>;

const REWRITES: [(&str, Rewrite); 4] = [
    (TOPIC, |data| TopicZnode::parse(data).unwrap().encode()),
    (STATE, |data| parse_state(data).unwrap().encode()),
    (MOVES, |data| PartitionList::parse(data).unwrap().encode()),
    (CONFIG, |data| ConfigZnode::parse(data).unwrap().encode()),
];

fn as_kafka_sees(data: &[u8]) -> Value {
    let mut json = value(data);
    json.as_object_mut().unwrap().remove("regent");
    json
}

fn notice(op: Op) -> (String, Value) {
    let Op::Create { path, data, mode: CreateMode::Sequential } = op else { panic!("{op:?}") };
    (path.to_string(), value(data))
}

#[test]
fn the_controller_is_written_in_version_one() {
    let controller = ControllerZnode::encode(BrokerId(0), 1_608_173_427_409);
    assert_eq!(controller, br#"{"version":1,"brokerid":0,"timestamp":"1608173427409"}"#);
    assert_eq!(encode_controller_epoch(ControllerEpoch(7)), b"7");
}

#[test]
fn a_broker_is_written_in_version_five() {
    let mut registration = Registration::new("b1:9092".parse().unwrap());
    registration.rack = Some("a".to_owned());
    registration.addresses.insert("app".to_owned(), "b1:7000".to_owned());
    assert_eq!(as_kafka_sees(&registration.encode(1_700_000_000_000)), value(BROKER));
}

#[test]
fn a_broker_with_tls_has_an_ssl_listener_and_no_plain_address() {
    let mut registration = Registration::new("b1:9093".parse().unwrap());
    registration.has_tls = true;
    let written = value(registration.encode(0));
    assert_eq!(written["endpoints"], json!(["SSL://b1:9093"]));
    assert_eq!(written["listener_security_protocol_map"], json!({"SSL": "SSL"}));
    assert_eq!((&written["host"], &written["port"]), (&json!(null), &json!(-1)));
}

#[test]
fn a_rewrite_changes_nothing_that_kafka_reads() {
    for (sample, rewrite) in REWRITES {
        assert_eq!(as_kafka_sees(&rewrite(sample.as_bytes())), value(sample));
    }
}

#[test]
fn a_rewrite_keeps_fields_that_it_does_not_know() {
    for (sample, rewrite) in REWRITES {
        let extended = with(sample, "a \"later\" field", json!({"list": [1, null, "é\n"]}));
        assert_eq!(as_kafka_sees(&rewrite(&extended)), value(extended));
    }
}

#[test]
fn a_rewrite_keeps_what_a_later_regent_has_added() {
    for (sample, rewrite) in REWRITES {
        let rewritten = value(rewrite(&with(sample, "regent", json!({"later": [1]}))));
        assert_eq!(rewritten["regent"]["later"], json!([1]), "{rewritten}");
    }
}

#[test]
fn a_topic_at_rest_has_both_reassignment_maps_and_empty() {
    let topic = TopicZnode::parse(br#"{"version":1,"partitions":{"0":[1]}}"#).unwrap();
    let expected = json!({"version": 3, "partitions": {"0": [1]},
        "adding_replicas": {}, "removing_replicas": {}});
    assert_eq!(value(topic.encode()), expected);
}

#[test]
fn the_recovery_state_appears_only_while_recovering() {
    let mut znode = parse_state(STATE).unwrap();
    assert_eq!(value(znode.encode()).get("leader_recovery_state"), None);
    znode.state.recovering = true;
    assert_eq!(value(znode.encode())["leader_recovery_state"], 1);
}

#[test]
fn a_reassignment_has_no_key_that_would_make_kafka_read_it_as_empty() {
    let entry = |index| {
        let partition = TopicPartition::new("t".parse().unwrap(), index);
        ListEntry::moving(&partition, &[3, 1].map(BrokerId))
    };
    let list: PartitionList = [entry(1), entry(0)].into_iter().collect();
    assert_eq!(value(list.encode_only(|position| position == 1)), value(MOVES));
}

#[test]
fn the_cluster_id_and_notices_are_written_as_kafka_writes_them() {
    assert_eq!(value(ClusterId::new("mB7uY2dKTx6Hq0sVe4Jp_A").encode()), value(CLUSTER));
    assert_eq!(
        notice(DiskFailure::post(BrokerId(2))),
        ("/log_dir_event_notification/log_dir_event_".to_owned(), value(DISK_FAILURE))
    );
    let change = json!({"version": 2, "entity_path": "topics/t"});
    assert_eq!(
        notice(znodes::ConfigEntity::Topic("t".parse().unwrap()).post_change()),
        ("/config/changes/config_change_".to_owned(), change)
    );
}
