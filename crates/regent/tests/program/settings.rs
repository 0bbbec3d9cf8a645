//! Where settings come from, and which source wins.

use test_servers::Process;

use crate::support::{Operator, await_log, file, regent, run, word_after};

const NODE: &str = "node --id 1 --store memory:// --listen 127.0.0.1:0";

fn operator_of(node: &Process) -> Operator {
    Operator { server: word_after(node, "registered at ") }
}

#[test]
fn flags_win_over_variables_which_win_over_the_file() {
    let config = file("\u{feff}# From Windows\r\nnum.parti\\\r\n   tions : 2\r\n");
    for (variable, flag, expected) in
        [(None, "", 2), (Some("3"), "", 3), (Some("3"), "--set num.partitions=4", 4)]
    {
        let mut command = regent(&format!("{NODE} {flag}"));
        command.arg("--config").arg(config.path());
        command.envs(variable.map(|count| ("REGENT_NUM_PARTITIONS", count)));
        let node = Process::spawn(&mut command).unwrap();
        let operator = operator_of(&node);
        operator.run("topic create --topic t").text();
        assert_eq!(operator.json("topic describe")["topics"][0]["partition_count"], expected);
    }
}

#[test]
fn variables_stand_in_for_flags_and_strangers_are_ignored() {
    let mut command = regent("node --id 7");
    command.envs([
        ("REGENT_ID", "1"),
        ("REGENT_STORE", "memory://"),
        ("REGENT_LISTEN", "127.0.0.1:0"),
        ("REGENT_RACK", "east"),
        ("REGENT_ROLES", "controller"),
        ("REGENT_SERVICE_HOST", "set by Kubernetes"),
    ]);
    let node = Process::spawn(&mut command).unwrap();
    await_log(&node, "loaded");
    let operator = operator_of(&node);
    operator.run("reassign list").text();
    let node = &operator.json("status")["nodes"][0];
    assert_eq!((&node["id"], &node["rack"]), (&7.into(), &"east".into()));
    assert_eq!(node["holds_replicas"], false);
}

#[test]
fn a_wrong_setting_names_its_source_and_what_was_meant() {
    run(regent(NODE).args(["--set", "sesion.timeout.ms=1"]))
        .fails(2, "did you mean session.timeout.ms?");
    run(regent(NODE).env("REGENT_DELETE_TOPIC_ENABLED", "false"))
        .fails(2, "did you mean REGENT_DELETE_TOPIC_ENABLE?");
    run(regent(NODE).env("REGENT_SESSION_TIMEOUT_MS", "soon"))
        .fails(2, "REGENT_SESSION_TIMEOUT_MS: session.timeout.ms cannot be \"soon\"");
    run(regent(NODE).env("REGENT_LOG", "wire=loud")).fails(2, "REGENT_LOG");
    run(regent(NODE).args(["--set", "node.id=1"])).fails(2, "node.id is no setting here; use --id");
    run(regent(NODE).args(["--set", "log.retention.ms=1"])).fails(2, "does not apply here");
    let twice =
        [("REGENT_SESSION_TIMEOUT_MS", "900"), ("REGENT_ZOOKEEPER_SESSION_TIMEOUT_MS", "800")];
    run(regent(NODE).envs(twice)).fails(2, "the same setting; keep one");
}

#[test]
fn the_reference_lists_every_setting() {
    let reference = include_str!("../../../../docs/settings.md");
    for name in cluster::Settings::names() {
        assert!(reference.contains(&format!("`{name}`")), "docs/settings.md lacks {name}");
    }
}
