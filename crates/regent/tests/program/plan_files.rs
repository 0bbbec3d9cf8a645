//! Plan files as people save them.

use serde_json::json;
use test_servers::free_port;

use crate::support::{Operator, Ran, each, file, latin1, saved_every_way, saved_unreadably, up};

const PLAN: &str = r#"{"version": 1, "note": "Zürich", "partitions": [

  {"topic": "t", "partition": 0, "replicas": [1, 2], "log_dirs": ["any", "any"]},
  {"replicas": [2, 3], "partition": 1, "topic": "t"}
]}
"#;
const CURRENT: &str = "Current partition replica assignment";
const PROPOSED: &str = "Proposed partition reassignment configuration";

const VERIFY: &str = "reassign verify --format json --reassignment-json-file";
const ELECT: &str = "elect --format json --election-type preferred --path-to-json-file";

fn with(operator: &Operator, command: &str, content: impl AsRef<[u8]>) -> Ran {
    let saved = file(content);
    let mut ran = operator.run(&format!("{command} {}", saved.path().display()));
    ran.stderr = ran.stderr.replace(saved.path().to_str().unwrap(), "FILE");
    ran
}

fn nobody() -> Operator {
    Operator { server: format!("127.0.0.1:{}", free_port().unwrap()) }
}

#[test]
fn a_plan_reads_the_same_however_it_was_saved_and_whatever_prose_surrounds_it() {
    let (_up, operator) = up("--port 0");
    operator.json("topic create --topic t --replica-assignment 1:2,2:3");
    let surrounded = [
        format!("{PROPOSED}\n{PLAN}"),
        format!("{CURRENT}\n\n{PLAN}\nSave this for a rollback\nSuccessfully started t-0,t-1\n"),
        format!("[2026-01-01 00:00:00,000] WARN no class \"Logger\"\n  {PLAN}"),
        format!("// From the wiki\n```json\n{PLAN}```\n"),
    ];
    let mut contents = saved_every_way(PLAN);
    contents.extend(surrounded.map(String::into_bytes));
    contents.push([latin1("Für Zürich\n"), PLAN.into(), latin1("Grüße\n")].concat());
    for content in contents {
        let verified = with(&operator, VERIFY, &content);
        assert_eq!(each(&verified.json(0)["partitions"], "planned"), json!([[1, 2], [2, 3]]));
        assert_eq!(verified.stderr, "");
        let elected = with(&operator, ELECT, &content).json(0);
        assert_eq!(each(&elected["partitions"], "partition"), json!([0, 1]));
    }

    let placed = with(&operator, VERIFY, PLAN.replace("any", "/disk1"));
    assert_eq!(placed.json(0)["complete"], true);
    assert!(placed.stderr.starts_with("warning: FILE: log_dirs is ignored"), "{placed:#?}");
}

#[test]
fn a_plan_in_another_encoding_is_refused_with_its_line_and_the_remedy() {
    for content in saved_unreadably(&format!("{PROPOSED}\n{PLAN}")) {
        with(&nobody(), VERIFY, content)
            .fails(2, "FILE:2: this is not UTF-8 text; save the file as UTF-8");
    }
}

#[test]
fn an_ambiguous_plan_is_refused_with_its_line() {
    for (content, words) in [
        (
            format!("{CURRENT}\n{PLAN}\n{PROPOSED}\n{PLAN}"),
            "FILE:9: there are two plans, at lines 2 and 9",
        ),
        (format!("{CURRENT}\n{PLAN}\n{PROPOSED}\n"), "FILE:8: no plan follows this heading"),
        (PLAN.replace(r#""]},"#, r#""]}]},"#), "FILE:4: the plan ended at line 3"),
        (format!("\n# {PLAN}"), "FILE:2: no plan starts here"),
        (PLAN.replace("\"partition\": 1", "\"partition\": 0"), "FILE:4:52: t-0 is listed a second"),
        (
            format!("{PROPOSED}\n{}", PLAN.replace("\"log_dirs\"", "\"replicas\"")),
            "FILE:4:63: duplicate field `replicas`; keep one",
        ),
        (PLAN.replace("\n]}", "\n], \"partitions\": []}"), "FILE:5:15: duplicate field"),
    ] {
        for command in [VERIFY, ELECT] {
            with(&nobody(), command, content.replace('\n', "\r\n")).fails(2, words);
        }
    }
}

#[test]
fn a_wrong_plan_is_refused_whole_with_its_line_and_a_remedy() {
    for (content, place, words) in [
        (String::new(), "1", r#"no plan starts here; write {"partitions""#),
        (r#"[{"topic":"t","partition":0}]"#.into(), "1", "no plan starts here"),
        (r#"{"topics":[{"topic":"t"}]}"#.into(), "1", "missing field `partitions`; write"),
        (r#"{"partitions":[]}"#.into(), "1", "lists no partition"),
        (r#"{"partitions":[["t",0,[1]]]}"#.into(), "1", "expected an object"),
        (PLAN.replace("1, \"note", "2, \"note"), "1", "has version 2"),
        (PLAN.replace("\"t\"}", "\"t\"},"), "5", "this is no JSON: trailing comma"),
        (PLAN.replace("\n]}\n", ""), "4", "the file ends within the plan"),
        (PLAN.replace("\"replicas\": [2, 3],", ""), "4", "t-1: it has no replicas"),
        (PLAN.replace("[2, 3]", "[2, 2]"), "4", "t-1: broker 2 is named twice"),
        (PLAN.replace("[2, 3]", "[\"2\"]"), "4", r#"string "2", expected a whole number"#),
        (PLAN.replace(": 0,", ": -1,"), "3", "partition -1 is negative"),
        (PLAN.replace("\"t\",", "\"t \","), "3", "no topic name"),
        (PLAN.replace("\"t\",", "\"t\0\","), "3", "this is not UTF-8 text"),
    ] {
        let ran = with(&nobody(), VERIFY, content);
        ran.fails(2, &format!("FILE:{place}:"));
        ran.fails(2, words);
    }
}

#[test]
fn a_plan_over_the_cap_is_refused_unread() {
    let sparse = file("");
    for size in [(256 << 20) + 1, 1 << 40] {
        sparse.as_file().set_len(size).unwrap();
        let command = format!("{VERIFY} {}", sparse.path().display());
        nobody().run(&command).fails(2, "it is larger than 256 MiB");
    }
}
