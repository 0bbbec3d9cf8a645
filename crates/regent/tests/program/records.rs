//! The commands that keep records: `up`, `node --log-dir` and `demo`.

use cluster::Router;
use replica_log::Client;
use tempfile::TempDir;
use test_servers::Process;

use crate::support::{Operator, await_log, exit_code, regent, run, up, word_after};

#[tokio::main]
async fn assert_keeps_a_record(operator: &Operator, topic: &str) {
    let routes = Router::new([operator.server.parse().unwrap()]).topic(topic).await.unwrap();
    let mut client = Client::new(routes);
    let offset = client.produce(0, &["hello"]).await.unwrap();
    let records = client.read(0, offset).await.unwrap();
    assert_eq!(records[0].value.as_deref(), Some(&b"hello"[..]));
}

#[test]
fn the_sample_topic_keeps_records() {
    let (_up, operator) = up("--port 0");
    assert_keeps_a_record(&operator, "orders");
}

#[test]
fn a_log_folder_keeps_records_for_one_node_of_one_cluster() {
    let folder = TempDir::new().unwrap();
    let node = |arguments: &str| {
        let mut command =
            regent(&format!("node --store memory:// --listen 127.0.0.1:0 {arguments}"));
        command.arg("--log-dir").arg(folder.path());
        command
    };
    let mut first = Process::spawn(&mut node("--id 1")).unwrap();
    let operator = Operator { server: word_after(&first, "registered at ") };
    await_log(&first, "loaded");
    operator.json("topic create --topic t");
    assert_keeps_a_record(&operator, "t");

    run(&mut node("--id 1")).fails(1, "another node is using");
    first.terminate().unwrap();
    assert_eq!(exit_code(&mut first), Some(0));
    run(&mut node("--id 2")).fails(1, "belongs to node 1");
    run(node("--id 1").env("REGENT_LOG", "off")).fails(1, "belongs to cluster");
}

#[test]
fn the_demo_comes_out_right_and_leaves_nothing_behind() {
    let temporary = TempDir::new().unwrap();
    let demo = run(regent("demo").env("TMPDIR", temporary.path()));
    for line in [
        "/controller_epoch = 3",
        "safe: 300 records acknowledged at acks=all, 300 read back, none lost",
        "risky: 300 records acknowledged at acks=all, 200 read back, 100 lost",
        "node 3 is demoted: it answers no probes from nodes 1 and 2",
        "safe: 400 records acknowledged at acks=all, 400 read back, none lost",
        "Every step came out right.",
    ] {
        assert!(demo.text().contains(line), "{line:?} is not in:\n{}", demo.stdout);
    }
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}
