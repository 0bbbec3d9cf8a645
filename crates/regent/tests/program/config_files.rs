//! Properties files as people save them, and as they bring them from Kafka.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use test_servers::{Process, free_port};

use crate::support::{
    Operator, Ran, await_log, file, latin1, regent, run, saved_every_way, saved_unreadably,
    word_after,
};

const FLAGS: &str = "--id 1 --store memory:// --listen 127.0.0.1:0";
const SECRET: &str = "opensesame";

fn start(flags: &str, content: impl AsRef<[u8]>) -> (Process, Operator) {
    let config = file(content);
    let mut command = regent(&format!("node {flags} --config"));
    let node = Process::spawn(command.arg(config.path())).unwrap();
    let server = word_after(&node, "registered at ");
    await_log(&node, "loaded");
    (node, Operator { server })
}

fn only_node(operator: &Operator) -> Value {
    operator.run("reassign list").text();
    operator.json("status")["nodes"][0].clone()
}

fn refused(command: &str, content: impl AsRef<[u8]>) -> Ran {
    let config = file(content);
    let mut ran = run(regent(command).arg("--config").arg(config.path()));
    ran.stderr = ran.stderr.replace(config.path().to_str().unwrap(), "FILE");
    assert!(!ran.stderr.contains(SECRET), "{ran:#?}");
    ran
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "# Für Zürich\n\n! Old\nbroker.rack  : Zürich\\u002d\\\n    S\\u00fcd \n\n\
                num\\.partitions 2\ndelete.topic.enable=FALSE\ndelete.topic.enable = false\n";
    let latin1_comment = latin1(&text.replace(": Zü", ": Z\\u00fc"));
    for content in saved_every_way(text).into_iter().chain([latin1_comment]) {
        let (node, operator) = start(FLAGS, content);
        operator.run("topic create --topic t").text();
        assert_eq!(operator.described("t", "partition"), json!([0, 1]));
        assert_eq!(only_node(&operator)["rack"], "Zürich-Süd");
        operator.run("topic delete --topic t").fails(1, "delete.topic.enable");
        assert!(!node.log().contains("WARN regent"), "{}", node.log());
    }
}

#[test]
fn a_value_in_another_encoding_is_refused_with_its_line_and_the_remedy() {
    for content in saved_unreadably("broker.rack=Zürich\n") {
        refused(&format!("node {FLAGS}"), content)
            .fails(2, "FILE:1: this is not UTF-8 text; save the file as UTF-8");
    }
}

#[test]
fn a_password_in_another_encoding_is_refused_with_its_line_and_the_remedy() {
    for content in saved_unreadably("Zürich\n") {
        let password = file(content);
        let mut node = regent(&format!("node {FLAGS} --store-user u --store-password-file"));
        run(node.arg(password.path()))
            .fails(2, "--store-password-file:1: this is not UTF-8 text; save the file as UTF-8");
    }
}

#[test]
fn a_brokers_file_describes_the_node_and_the_rest_is_listed_once_by_name() {
    let (logs, port) = (TempDir::new().unwrap(), free_port().unwrap());
    let content = format!(
        "node.id=4\nbroker.id=4\nprocess.roles=Broker, Controller\nbroker.rack=\n\
         listeners=CONTROLLER://:9093, PLAINTEXT://127.0.0.1:{port}\n\
         advertised.listeners=PLAINTEXT://localhost:{port}\ncontroller.listener.names=CONTROLLER\n\
         listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,\\\n  \
           SASL_SSL:SASL_SSL\n\
         log.dirs={}\nzookeeper.connection.timeout.ms=1\nlog.retention.hours=1\n\
         log.retention.hours=2\nlog.retension.ms=3\nacme.token={SECRET}\n{SECRET}.{SECRET}\n\
         listener.name.a.ssl.key.password={SECRET}\nzookeeper.set.acl=false\n",
        logs.path().display()
    );
    let (node, operator) = start("--store memory://", content);
    let described = only_node(&operator);
    assert_eq!(
        [&described["id"], &described["address"], &described["rack"]],
        [&json!(4), &json!(format!("localhost:{port}")), &Value::Null]
    );
    assert!(logs.path().join("meta").exists());
    let log = node.log();
    for words in [
        &format!("of listeners only 127.0.0.1:{port} is used"),
        "do not apply here: listener.name.a.ssl.key.password, log.retention.hours, \
         zookeeper.connection.timeout.ms, zookeeper.set.acl\n",
        "log.retension.ms (line 14; did you mean Kafka's log.retention.ms?), acme.token (line 15)",
    ] {
        assert_eq!(log.matches(words).count(), 1, "{words} in {log}");
    }
    assert!(!log.contains(SECRET), "{log}");
}

#[test]
fn flags_win_over_the_file_whose_losers_are_listed() {
    let content = "broker.id=-1\nlisteners=PLAINTEXT://:9092\nprocess.roles=controller\n";
    let (node, operator) = start(FLAGS, content);
    let described = only_node(&operator);
    assert_eq!((&described["id"], &described["holds_replicas"]), (&json!(1), &json!(false)));
    assert!(node.log().contains("do not apply here: broker.id, listeners\n"), "{}", node.log());
}

#[test]
fn a_file_that_asks_for_security_never_gives_a_plaintext_node() {
    for (content, words) in [
        ("listeners=SSL://127.0.0.1:0", "2: this asks for SSL"),
        ("listeners=PLAINTEXT://127.0.0.1:0, ssl://127.0.0.1:0", "2: this asks for SSL"),
        ("advertised.listeners=SSL://a:1", "2: this asks for SSL"),
        ("security.inter.broker.protocol=SSL", "2: this asks for SSL"),
        ("listeners=IN://a:1\nlistener.security.protocol.map=in : ssl", "2: this asks for SSL"),
        ("listener.security.protocol.map=PLAINTEXT:SSL", "2: this asks for SSL"),
        ("listeners=SASL_PLAINTEXT://127.0.0.1:0", "2: listeners asks for SASL"),
        (
            "listener.security.protocol.map=IN:SASL_SSL\ninter.broker.listener.name=IN",
            "3: inter.broker.listener.name asks for SASL",
        ),
        ("listeners=IN://127.0.0.1:0", "2: listeners has a listener whose security is not known"),
        (
            "listeners=IN://a:1\nlistener.security.protocol.map=IN:PLAINTEXT,IN:SSL",
            "3: listener.security.protocol.map gives IN two protocols",
        ),
        ("listners=SSL://127.0.0.1:0", "2: there is no setting called \"listners\""),
        ("authorizer.class.name=a.B", "2: authorizer.class.name would protect nothing"),
        ("zookeeper.set.acl=TRUE", "2: zookeeper.set.acl would protect nothing"),
        ("zookeeper.ssl.client.enable=true", "2: zookeeper.ssl.client.enable would protect"),
    ] {
        let content = format!("ssl.key.password={SECRET}\n{content}\n");
        for command in [&format!("node {FLAGS}"), "up --port 0"] {
            refused(command, &content).fails(2, &format!("FILE:{words}"));
        }
    }
}

#[test]
fn what_is_ambiguous_or_wrong_is_refused_with_its_line() {
    for (content, words) in [
        (
            "num.partitions=1\r\n\r\nnum.partitions=2",
            "3: num.partitions differs from num.partitions at line 1",
        ),
        ("broker.id=1\nnode.id=2", "2: node.id differs from broker.id at line 1"),
        ("session.timeout.ms=900\nzookeeper.session.timeout.ms=800", "2: zookeeper.session"),
        (
            "\nnum.partitons=1",
            "2: there is no setting called \"num.partitons\"; did you mean num.partitions?",
        ),
        ("unclean.leader.election=false", "did you mean unclean.leader.election.enable?"),
        ("Broker_Rack=a", "did you mean broker.rack?"),
        ("num.partitions=", "1: num.partitions cannot be \"\""),
        ("broker.rack=\"a\"", "1: the value of broker.rack is in quotes"),
        ("broker.rack=a # east", "1: the value of broker.rack has a comment after it"),
        ("broker.rack=east\u{a0}wing", "1: the value of broker.rack holds a no-break space"),
        ("log.dirs=/dev/null/a, /dev/null/b", "1: log.dirs cannot be"),
        ("process.roles=boss", "1: process.roles cannot be \"boss\""),
        ("advertised.listeners=PLAINTEXT://:1", "1: advertised.listeners cannot be"),
        (
            "advertised.listeners=A://a:1,B://a:2\nlistener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT",
            "a node has one port",
        ),
        ("log.dirs=C:\\users", "1: \\u must be followed"),
        ("ssl.key.password=\nopensesame", "2: this is no setting"),
        (
            "zookeeper.connect=a.b:1,\nc.d:1/kafka",
            "1: the value of zookeeper.connect ends in a comma",
        ),
        ("broker.rack=a\\\nssl.key.password=opensesame", "1: the value of broker.rack runs on"),
        (
            "num.partitions=1\\\nssl.key.password = opensesame",
            "1: the value of num.partitions runs on",
        ),
        ("{\"num.partitions\": 2}", "FILE:1: "),
    ] {
        refused(&format!("node {FLAGS}"), content).fails(2, words);
    }
    refused("node", "broker.id=-1").fails(2, "FILE:1: broker.id cannot be \"-1\"");
    refused("node --id 1 --store memory://", "advertised.listeners=PLAINTEXT://a:1")
        .fails(2, "FILE has no listeners; add that, or give --listen");
    refused("node", "broker.id=1")
        .fails(2, "FILE has no zookeeper.connect; add that, or give --store");
}

#[test]
fn a_password_that_has_lost_its_separator_is_not_logged() {
    let (node, _) = start(FLAGS, "ssl.keystore.passwordhunter2");
    await_log(&node, "an empty one (line 1; did you mean Kafka's ssl.keystore.password?)");
    assert!(!node.log().contains("hunter2"), "{}", node.log());
}

#[test]
fn a_file_over_a_cap_is_refused() {
    let node = format!("node {FLAGS}");
    refused(&node, "#".repeat((1 << 20) + 1)).fails(2, "it is larger than 1 MiB");
    refused(&node, "a.b=1\n".repeat(2001)).fails(2, "FILE:2001: there are over 2000 settings");
    refused(&node, format!("listeners={}", "a,".repeat(9000))).fails(2, "listeners is over 16 KiB");
    run(regent(&node).args(["--config", "/dev/zero"])).fails(2, "it is larger than 1 MiB");
}

#[test]
fn a_kafka_brokers_log_folder_is_left_alone() {
    let logs = TempDir::new().unwrap();
    fs::write(logs.path().join("meta.properties"), "broker.id=1\n").unwrap();
    let content = format!("log.dirs={}", logs.path().display());
    refused(&format!("node {FLAGS}"), &content).fails(1, "is Kafka's");
    assert_eq!(logs.path().read_dir().unwrap().count(), 1);
}
