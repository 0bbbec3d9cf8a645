//! Every administration command, against `regent up`.

use serde_json::json;

use crate::degraded::Stuck;
use crate::support::{each, file, regent, run, up};

#[test]
fn status_shows_a_healthy_cluster() {
    let (_up, operator) = up("--port 0");
    let status = operator.json("status");
    assert_eq!(each(&status["nodes"], "id"), json!([1, 2, 3]));
    assert_eq!(each(&status["nodes"], "leaders"), json!([2, 2, 2]));
    assert_eq!((&status["healthy"], &status["partitions"]), (&json!(true), &json!(6)));
    let controller = format!("Controller:  node {}, epoch 1\n", status["controller"]);
    assert!(operator.run("status").text().contains(&controller));
}

#[test]
fn a_topic_is_created_and_deleted_once() {
    let (_up, operator) = up("--port 0");
    let create = "topic create --topic t --partitions 2 --replication-factor 2";
    assert_eq!(operator.run(create).text(), "Created topic t.\n");
    operator.run(create).fails(1, "exists already");
    assert_eq!(operator.json(&format!("{create} --if-not-exists"))["result"], "already_exists");
    assert_eq!(operator.run("topic list").text(), "orders\nt\n");
    operator.run("topic create --topic u --replication-factor 4 --if-not-exists").fails(1, "`u`");

    assert_eq!(operator.json("topic delete --topic t"), json!({"topic": "t", "result": "deleted"}));
    operator.run("topic delete --topic t").fails(1, "does not exist");
    operator.run("topic describe --topic t").fails(1, "no topic `t`");
    assert_eq!(operator.json("topic delete --topic t --if-exists")["result"], "not_found");
    assert_eq!(operator.json("topic list"), json!({"topics": ["orders"]}));
}

#[test]
fn a_description_has_the_documented_fields() {
    let stuck = Stuck::start();
    let (_first, _second, operator) = (stuck.join(1), stuck.join(2), &stuck.operator);
    operator.json("topic create --topic t --replica-assignment 2:1 --config min.insync.replicas=2");
    let description = operator.json("topic describe --topic t");
    let id = description["topics"][0]["id"].as_str().unwrap();
    let no_log = |id| json!({"broker": id, "size_bytes": null, "lag": null, "log_dir": null});
    let partition = json!({
        "partition": 0, "leader": 2, "leader_epoch": 0, "replicas": [2, 1], "isr": [2, 1],
        "min_isr": 2, "eligible": [], "offline": [], "adding": [], "removing": [],
        "last_unclean_election": null, "logs": [no_log(2), no_log(1)],
    });
    let topic = json!({
        "name": "t", "id": id, "partition_count": 1, "replication_factor": 2,
        "config": {"min.insync.replicas": "2"}, "ignored_config": [], "partitions": [partition],
    });
    assert_eq!(description, json!({"topics": [topic]}));
    assert_eq!(
        operator.run("topic describe --topic t").text().lines().collect::<Vec<_>>(),
        [
            &format!("Topic t: 1 partition, replication factor 2, id {id}"),
            "  min.insync.replicas=2",
            "PARTITION  LEADER  EPOCH  REPLICAS  ISR",
            "0          2       0      2,1       2,1",
        ]
    );
}

#[test]
fn a_topic_grows_and_changes_its_settings() {
    let (_up, operator) = up("--port 0");
    operator.json("topic create --topic t --replica-assignment 1:2 --config retention.ms=5");
    operator.json("topic alter --topic t --replica-assignment 1:2,3:1");
    assert_eq!(operator.described("t", "replicas"), json!([[1, 2], [3, 1]]));
    operator.run("topic alter --topic t --replica-assignment 2:1").fails(1, "adds none");
    operator.run("topic alter --topic t --partitions 1").fails(1, "`t`");
    operator.run("topic alter --topic t --partitions 9 --config typo=1").fails(1, "`typo`");

    operator.json(
        "topic alter --topic t --partitions 3 --config flush.ms=7 --delete-config retention.ms",
    );
    let topic = &operator.json("topic describe --topic t")["topics"][0];
    assert_eq!(
        (&topic["partition_count"], &topic["config"]),
        (&json!(3), &json!({"flush.ms": "7"}))
    );
}

#[test]
fn a_list_may_have_spaces_around_its_commas() {
    let (_up, operator) = up("--port 0");
    let json = |arguments: &str, list: &str| {
        let mut command = regent(arguments);
        run(command.args([list, "--format", "JSON", "--bootstrap-server", &operator.server]))
            .json(0)
    };
    json("topic create --topic t --config flush.ms=1 --replica-assignment", "1:2, 2 : 1");
    json("topic alter --topic t --delete-config", "segment.ms, flush.ms");
    assert_eq!(operator.json("topic describe --topic t")["topics"][0]["config"], json!({}));
    assert_eq!(json("what-if --fail-broker", "1 , 2")["failed"], json!([1, 2]));
    let servers = format!("{0}, {0}", operator.server);
    run(regent("status").env("REGENT_BOOTSTRAP_SERVER", servers)).text();
}

#[test]
fn text_from_the_cluster_cannot_steer_the_terminal() {
    let (_up, operator) = up("--port 0");
    operator.json("topic alter --topic orders --config message.format.version=a\u{1b}[2J\u{202e}b");
    assert!(operator.run("topic describe").text().contains(r"=a\u{1b}[2J\u{202e}b"));
    assert!(operator.run("topic describe --format json").text().contains(r"a\u001b[2J\u202eb"));
}

#[test]
fn the_printed_plan_undoes_a_reassignment() {
    let (_up, operator) = up("--port 0");
    operator.json("topic create --topic t --replica-assignment 1:2");
    let plan = file(r#"{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[3,2]}]}"#);
    let plan = format!("--reassignment-json-file {}", plan.path().display());
    operator.run(&format!("reassign verify {plan}")).fails(1, "neither placed");

    let executed = operator.run(&format!("reassign execute {plan} --wait"));
    assert_eq!(operator.described("t", "replicas"), json!([[3, 2]]));
    assert_eq!(operator.json(&format!("reassign verify {plan}"))["complete"], true);

    let undo = file(executed.text().lines().last().unwrap());
    let undo = undo.path().display();
    operator.json(&format!("reassign execute --reassignment-json-file {undo} --wait"));
    assert_eq!(operator.described("t", "replicas"), json!([[1, 2]]));
}

#[test]
fn a_partly_refused_plan_exits_1_and_reports_each_partition() {
    let (_up, operator) = up("--port 0");
    let plan = file(
        r#"{"partitions":[{"topic":"orders","partition":0,"replicas":[1,2,3]},
                          {"topic":"orders","partition":1,"replicas":[1,2,9]}]}"#,
    );
    let plan = plan.path().display();
    let ran =
        operator.run(&format!("reassign execute --reassignment-json-file {plan} --format json"));
    ran.fails(1, "1 of 2 partitions failed");
    assert_eq!(each(&ran.json(1)["partitions"], "result"), json!(["started", "refused"]));
}

#[test]
fn preferred_leaders_are_elected_by_name_by_file_and_all_at_once() {
    let (_up, operator) = up("--port 0");
    operator.json("topic create --topic t --replica-assignment 1:2,1:2,1:2");
    let reversed = [0, 1, 2].map(|it| json!({"topic": "t", "partition": it, "replicas": [2, 1]}));
    let plan = file(json!({"partitions": reversed}).to_string());
    operator.json(&format!(
        "reassign execute --wait --reassignment-json-file {}",
        plan.path().display()
    ));
    assert_eq!(operator.described("t", "leader"), json!([1, 1, 1]));

    let elect = |scope: &str| {
        let outcomes = operator.json(&format!("elect --election-type PREFERRED {scope}"));
        each(&outcomes["partitions"], "result")
    };
    assert_eq!(elect("--topic t --partition 0"), json!(["elected"]));
    let two = file(json!({"partitions": reversed[..2]}).to_string());
    let two = format!("--path-to-json-file {}", two.path().display());
    assert_eq!(elect(&two), json!(["not_needed", "elected"]));
    assert_eq!(elect("--all-topic-partitions"), json!(["elected"]));
    assert_eq!(operator.described("t", "leader"), json!([2, 2, 2]));
    operator.run("elect --election-type Unclean --topic x --partition 0").fails(1, "`x`");
}
