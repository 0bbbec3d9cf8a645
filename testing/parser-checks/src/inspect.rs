//! The JSON inside an Inspect request.

use cluster::inspect::Question;

/// A question means the same once it has been written again.
pub(crate) fn check_question(data: &[u8]) {
    let Ok(question) = serde_json::from_slice::<Question>(data) else { return };
    let again = serde_json::to_vec(&question).expect("what was read can be written");
    assert_eq!(serde_json::from_slice(&again).ok(), Some(question));
}

pub(crate) const QUESTIONS: &[&str] = &[
    r#"{"explain":{"topic":"orders","partition":0}}"#,
    r#"{"what_if":{"brokers":[1,2],"racks":["a"]}}"#,
    r#"{"timeline":"7-42"}"#,
    r#"{"timeline":null}"#,
    r#""concerns""#,
    r#"{"fresh_concerns":{"wait_ms":5000}}"#,
    r#""autopilot""#,
    r#""preview""#,
];
