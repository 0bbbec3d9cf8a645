//! `autopilot`, `maintenance` and `decommission`.

use serde_json::{Value, json};

use crate::support::{regent, run, up};

fn switches(status: &Value) -> Value {
    json!(["repair", "balance"].map(|it| [&status[it]["enabled"], &status[it]["switched"]]))
}

#[test]
fn a_switch_overrides_the_setting_until_it_is_reset() {
    let (_up, operator) = up("--port 0 --set auto.replica.balance.enable=false");
    for (line, expected) in [
        ("status", json!([[true, false], [false, false]])),
        ("on --only BALANCE", json!([[true, false], [true, true]])),
        ("off", json!([[false, true], [false, true]])),
        ("reset --only repair", json!([[true, false], [false, true]])),
        ("reset", json!([[true, false], [false, false]])),
    ] {
        assert_eq!(switches(&operator.json(&format!("autopilot {line}"))), expected, "{line}");
    }
    assert!(operator.run("autopilot off").text().contains("Repair:      off, by a stored switch."));
    assert_eq!(operator.run("autopilot preview").text(), "Nothing would move.\n");
}

#[test]
fn maintenance_is_granted_listed_refused_and_ended() {
    let (_up, operator) = up("--port 0");
    let enabled = operator.json("maintenance enable --broker 2 --duration 2h --until-restart");
    assert_eq!(enabled, json!({"broker": 2, "result": "enabled"}));
    assert!(operator.run("maintenance status").text().contains("or once it has restarted"));
    assert!(operator.run("status").text().contains("Maintenance: node 2; it ends in"));
    let refused = operator.run("maintenance enable --broker 3 --timeout 3");
    let [waiting, error] = refused.stderr.lines().collect::<Vec<_>>()[..] else {
        panic!("{refused:#?}")
    };
    assert!(
        waiting.contains("waiting for permission to stop: node 3 cannot stop now"),
        "{waiting}"
    );
    assert!(error.starts_with("error: ") && error.contains("node 3 cannot stop now"), "{error}");
    assert_eq!(refused.status, Some(1));
    operator.run("maintenance enable --broker 7").fails(1, "broker 7");

    let status = &operator.json("status")["autopilot"];
    let [grant] = &status["maintenance"].as_array().unwrap()[..] else { panic!("{status}") };
    let left = grant["until_ms"].as_u64().unwrap() - status["now_ms"].as_u64().unwrap();
    assert!((3_600_000..=7_200_000).contains(&left), "{status}");
    for result in ["disabled", "not_in_maintenance"] {
        assert_eq!(operator.json("maintenance disable --broker 2")["result"], result);
    }
}

#[test]
fn a_decommission_that_has_nowhere_to_go_changes_nothing() {
    let (_up, operator) = up("--port 0");
    operator.run("decommission --broker 3").fails(1, "would be left with 2 of its 3 replicas");
    operator.run("decommission --broker 7").fails(1, "check its id");
    assert_eq!(operator.json("status")["drained"], json!([]));
}

#[test]
fn flags_that_make_no_sense_are_wrong_usage() {
    for arguments in [
        "autopilot status --only repair",
        "autopilot on --only both",
        "decommission",
        "maintenance enable",
        "maintenance enable --broker 1 --duration 0",
        "maintenance enable --broker 1 --duration soon",
        "node --id 1 --store memory:// --listen 127.0.0.1:0 --capacity 0",
        "topic alter --topic t --replication-factor 0",
        "topic alter --topic t --replication-factor 2 --partitions 9",
        "topic alter --topic t --partitions 9 --throttle 1000",
        "topic alter --topic t --config a=b --wait",
    ] {
        assert_eq!(run(&mut regent(arguments)).status, Some(2), "{arguments}");
    }
}
