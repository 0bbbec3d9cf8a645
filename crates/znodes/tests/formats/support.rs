//! Znodes as Kafka 3.9 writes them.

use proptest::test_runner::{Config, RngSeed};
use replica_fsm::{BrokerEpoch, BrokerId};
use serde_json::Value;
use znodes::{StateZnode, Unreadable};

pub(crate) const CONTROLLER: &str =
    r#"{"version":2,"brokerid":1,"timestamp":"1700000000000","kraftControllerEpoch":-1}"#;
pub(crate) const BROKER: &str = r#"{"version":5,"host":"b1","port":9092,
    "endpoints":["PLAINTEXT://b1:9092"],"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},
    "jmx_port":-1,"timestamp":"1700000000000","rack":"a","features":{}}"#;
pub(crate) const TOPIC: &str = r#"{"version":3,"topic_id":"Xk3pT0aVQ9-m7cRz1LwN5g",
    "partitions":{"0":[3,1,2]},"adding_replicas":{"0":[3]},"removing_replicas":{"0":[2]}}"#;
pub(crate) const STATE: &str =
    r#"{"version":1,"leader":1,"leader_epoch":4,"controller_epoch":7,"isr":[2,1]}"#;
pub(crate) const MOVES: &str =
    r#"{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[3,1]}]}"#;
pub(crate) const CONFIG: &str =
    r#"{"version":1,"config":{"unclean.leader.election.enable":"true"}}"#;
pub(crate) const CLUSTER: &str = r#"{"version":"1","id":"mB7uY2dKTx6Hq0sVe4Jp_A"}"#;
pub(crate) const DISK_FAILURE: &str = r#"{"version":1,"broker":2,"event":1}"#;

/// The registration taken for an ISR member that has none stored.
pub(crate) const ASSUMED: BrokerEpoch = BrokerEpoch(77);

pub(crate) fn parse_state(data: impl AsRef<[u8]>) -> Result<StateZnode, Unreadable> {
    StateZnode::parse(data.as_ref(), |_| ASSUMED)
}

pub(crate) fn value(data: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(data.as_ref()).unwrap()
}

/// `sample` with one field set.
pub(crate) fn with(sample: &str, name: &str, field: Value) -> Vec<u8> {
    let mut json = value(sample);
    json[name] = field;
    json.to_string().into_bytes()
}

pub(crate) fn numbers(ids: &[BrokerId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}

/// The same cases on every run, unless `PROPTEST_CASES` asks for more.
pub(crate) fn fixed_cases(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(0x5eed);
    Config { cases, rng_seed, failure_persistence: None, ..Config::default() }
}
