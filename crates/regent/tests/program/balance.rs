//! `rebalance`, `drain` and `undrain`.

use serde_json::{Value, json};
use test_servers::Process;

use crate::degraded::Stuck;
use crate::support::{Operator, await_log, each, exit_code, file, regent, run, up};

/// One field of each node in `status`.
fn nodes(operator: &Operator, field: &str) -> Value {
    each(&operator.json("status")["nodes"], field)
}

fn without_sample(operator: &Operator) {
    for topic in operator.run("topic list").text().lines() {
        operator.json(&format!("topic delete --topic {topic}"));
    }
}

#[test]
fn a_rebalance_prints_a_plan_file_and_changes_nothing_until_it_is_executed() {
    let (_up, operator) = up("--port 0");
    without_sample(&operator);
    operator.json("topic create --topic t --replica-assignment 1:2,1:2,1:2");

    let shown = operator.run("rebalance");
    let plan: Value = serde_json::from_str(shown.text()).unwrap();
    assert_eq!(plan.as_object().unwrap().keys().collect::<Vec<_>>(), ["partitions", "version"]);
    for words in ["3 -> 2    3 -> 1", "0 -> 2    0 -> 1", "2 replicas to copy", "Add --execute"] {
        assert!(shown.stderr.contains(words), "{shown:#?}");
    }
    let detailed = operator.json("rebalance");
    assert_eq!((&detailed["partitions"], &detailed["copies"]), (&plan["partitions"], &json!(2)));
    assert_eq!(detailed["brokers"][2]["after"], json!({"replicas": 2, "leaders": 1}));
    assert_eq!(nodes(&operator, "replicas"), json!([3, 3, 0]));

    let progress = &operator.json("rebalance --execute --max-moves-per-broker 1")["progress"];
    assert_eq!((&progress["stage"], &progress["done"]), (&json!("finished"), &progress["total"]));
    // Both forms are plan files. Executing one again also waits until every node has heard.
    for text in [shown.stdout, detailed.to_string()] {
        let saved = file(text);
        let path = saved.path().display();
        operator.json(&format!("reassign execute --wait --reassignment-json-file {path}"));
    }
    assert_eq!(nodes(&operator, "replicas"), json!([2, 2, 2]));
    assert_eq!(nodes(&operator, "leaders"), json!([1, 1, 1]));
    let again = operator.run("rebalance --execute");
    assert_eq!(again.text(), "{\"version\":1,\"partitions\":[]}\n");
    assert!(again.stderr.contains("Nothing needs to move."), "{again:#?}");
}

#[test]
fn a_drained_broker_gets_nothing_new_until_it_is_let_back_in() {
    let (_up, operator) = up("--port 0");
    operator.run("drain --broker 3 --execute").fails(1, "would be left with 2 of its 3 replicas");
    operator.run("drain --broker 7").fails(1, "broker 7 is not registered");
    without_sample(&operator);
    operator.json("topic create --topic t --partitions 6 --replication-factor 2");

    assert_eq!(operator.json("drain --broker 3 --execute")["copies"], 4);
    operator.json("topic create --topic u --partitions 3 --replication-factor 2");
    operator.json("topic alter --topic t --partitions 9");
    operator.run("topic create --topic v --replica-assignment 3").fails(1, "which is drained");
    let wide = "topic create --topic v --partitions 1 --replication-factor 3";
    operator.run(wide).fails(1, "let broker 3 back in");
    assert_eq!(operator.json("rebalance")["copies"], 0);
    assert_eq!(nodes(&operator, "replicas"), json!([12, 12, 0]));
    assert_eq!(operator.json("status")["drained"], json!([3]));
    assert!(operator.run("status").text().contains("Drained:     3"));

    assert_eq!(operator.json("undrain --broker 3"), json!({"broker": 3, "was_drained": true}));
    assert_eq!(operator.run("undrain --broker 3").text(), "Broker 3 is not drained.\n");
    assert_eq!(operator.json("rebalance")["copies"], 8);
}

#[test]
fn a_plan_outlives_its_command_and_can_be_followed_and_cancelled() {
    let stuck = Stuck::start();
    let (_first, second, operator) = (stuck.join(1), stuck.join(2), &stuck.operator);
    operator.json("topic create --topic t --replica-assignment 1,1,1");
    let drain = "drain --broker 1 --execute --max-moves-per-broker 2";
    let starter = Process::spawn(&mut operator.command(drain)).unwrap();
    await_log(&starter, r#"{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[2]}"#);
    drop(starter);

    let mut follower = Process::spawn(&mut operator.command(drain)).unwrap();
    await_log(&follower, "Following the plan that is under way: drain of broker 1 running");
    let listed = operator.json("reassign list");
    assert_eq!(each(&listed["partitions"], "partition"), json!([0, 1]));
    assert_eq!((&listed["plan"]["in_flight"], &listed["plan"]["total"]), (&json!(2), &json!(3)));
    operator.run("rebalance --execute").fails(1, "another plan is under way");
    operator.run("rebalance --cancel").fails(1, "`regent drain --cancel`");
    operator.run("undrain --broker 1").fails(1, "still being drained");
    stuck.stop(second);
    test_servers::eventually("the plan to wait", || {
        let status = operator.run("status").stdout;
        anyhow::ensure!(status.contains("0 of 3 moves done, 2 in flight; waits for broker 2"));
        Ok(())
    })
    .unwrap();

    assert_eq!(operator.json("drain --cancel")["progress"]["stage"], "cancelled");
    assert_eq!(exit_code(&mut follower), Some(1));
    assert_eq!(operator.json("reassign list"), json!({"partitions": [], "plan": null}));
    assert_eq!(operator.json("drain --cancel"), json!({"progress": null}));
}

#[test]
fn a_drain_fails_if_an_earlier_move_off_its_broker_is_cancelled() {
    let stuck = Stuck::start();
    let (_first, _second, operator) = (stuck.join(1), stuck.join(2), &stuck.operator);
    operator.json("topic create --topic t --replica-assignment 1");
    let plan = file(r#"{"partitions":[{"topic":"t","partition":0,"replicas":[2]}]}"#);
    let plan = format!("--reassignment-json-file {}", plan.path().display());
    operator.json(&format!("reassign execute {plan}"));
    let mut drain = Process::spawn(&mut operator.command("drain --broker 1 --execute")).unwrap();
    await_log(&drain, r#""partitions":[]"#);
    operator.json(&format!("reassign cancel {plan}"));
    assert_eq!(exit_code(&mut drain), Some(1));
    assert!(drain.log().contains("broker 1 still holds t-0"), "{}", drain.log());
}

#[test]
fn flags_that_make_no_sense_are_wrong_usage() {
    for arguments in [
        "drain",
        "drain --broker -1",
        "rebalance --execute --cancel",
        "rebalance --execute --max-moves-per-broker 0",
        "rebalance --execute --let-finish",
        "rebalance --let-finish",
        "rebalance --detach",
    ] {
        assert_eq!(run(&mut regent(arguments)).status, Some(2), "{arguments}");
    }
}
