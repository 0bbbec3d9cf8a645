//! The log's formats, and how much it says.

use std::process::Command;

use serde_json::{Value, json};
use test_servers::Process;

use crate::support::{Operator, await_log, exit_code, regent, run, word_after};

const NODE: &str = "node --id 7 --store memory:// --listen 127.0.0.1:0";

#[test]
fn a_log_in_json_has_one_object_a_line_and_one_line_for_a_large_event() {
    let by_flag = regent(&format!("{NODE} --log-format json"));
    let mut by_variable = regent(NODE);
    by_variable.env("REGENT_LOG_FORMAT", "json");
    for mut command in [by_flag, by_variable] {
        let mut node = Process::spawn(&mut command).unwrap();
        let operator = Operator { server: word_after(&node, "registered at ") };
        operator.run("topic create --topic t --partitions 3000 --replication-factor 1").text();
        await_log(&node, "decisions");
        node.terminate().unwrap();
        assert_eq!(exit_code(&mut node), Some(0));

        let lines: Vec<Value> =
            node.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(lines.len() < 30, "{}", node.log_tail());
        let summary = lines.iter().find(|line| line["created"] == 3000).unwrap();
        assert_eq!((&summary["level"], &summary["target"]), (&json!("INFO"), &json!("controller")));
        assert_eq!(summary["spans"], json!([{"name": "node", "id": 7}]));
        assert!(summary["message"].as_str().unwrap().starts_with("3000 decisions"));
        assert!(summary["timestamp"].is_string());
    }
}

#[test]
fn an_unknown_log_format_exits_2() {
    run(&mut regent(&format!("{NODE} --log-format xml"))).fails(2, "text, json");
    run(regent(NODE).env("REGENT_LOG_FORMAT", "xml")).fails(2, "text, json");
}

#[test]
fn with_a_log_in_json_warnings_and_the_last_error_are_json_too() {
    let said = |command: &mut Command, status| -> Value {
        let ran = run(command);
        assert_eq!((ran.status, &*ran.stdout), (Some(status), ""), "{ran:#?}");
        let line = |text: &str| {
            let line: Value = text.parse().unwrap();
            assert!(line["timestamp"].is_string() && line["message"].is_string(), "{line}");
            line["level"].clone()
        };
        ran.stderr.lines().map(line).collect()
    };
    let absent = "store get /absent --store memory:// --log-format JSON";
    assert_eq!(said(regent(absent).env("REGENT_LOG", "off"), 1), json!(["WARN", "ERROR"]));
    assert_eq!(said(regent(absent).env("REGENT_LOG", "a=loud"), 2), json!(["ERROR"]));
    for wrong in ["node --idd 1 --log-format json", "--log-format=json nod"] {
        assert_eq!(said(&mut regent(wrong), 2), json!(["ERROR"]));
    }
    assert_eq!(said(regent("nod").env("REGENT_LOG_FORMAT", "json"), 2), json!(["ERROR"]));
}
