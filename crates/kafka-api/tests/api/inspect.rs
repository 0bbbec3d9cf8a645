use wire::ErrorCode;
use wire::messages::InspectRequest;

use crate::support::Script;

#[tokio::test]
async fn a_bad_question_is_refused_with_its_flaw() {
    let node = Script::start(1).await;
    let huge = format!(r#"{{"what_if":{{"racks":["{}"]}}}}"#, "x".repeat(70_000));
    for (question, words) in [
        ("", "unreadable"),
        (r#"{"explain":{"topic":"a/b","partition":0}}"#, "no topic name"),
        (r#"{"timeline":"yesterday"}"#, "no timeline cursor"),
        (r#"{"foretell":{}}"#, "unknown variant"),
        (&huge, "over 65536 bytes"),
        (r#"{"what_if":{}}"#, "nothing is said to fail"),
    ] {
        let request = InspectRequest { question: question.to_owned().into(), ..Default::default() };
        let response = node.ask(&request, 0).await;
        let message = response.error_message.unwrap();
        assert_eq!(response.error_code, ErrorCode::INVALID_REQUEST);
        assert!(message.contains(words) && response.answer.is_empty(), "{message}");
    }
}
