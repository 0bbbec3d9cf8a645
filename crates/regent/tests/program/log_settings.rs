//! What the commands tell a data plane, and what they show of it.

use anyhow::ensure;
use cluster::wire::messages::{
    DescribeLogDirsPartition, DescribeLogDirsRequest, DescribeLogDirsResponse,
    DescribeLogDirsResult, DescribeLogDirsTopic,
};
use cluster::wire::{Api, CodecError, Incoming, Reply, Service};
use cluster::{BrokerId, CopyRates, LogSettings, Node};
use serde_json::json;
use test_servers::eventually;

use crate::degraded::Stuck;

/// Holds `t-0`, or with `None` never says what it holds.
struct OneReplica(Option<DescribeLogDirsPartition>);

impl Service for OneReplica {
    fn apis(&self) -> Vec<Api> {
        vec![Api::of::<DescribeLogDirsRequest>()]
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        let Some(replica) = self.0.clone() else { return std::future::pending().await };
        let (name, log_dir, partitions) = ("t".into(), "/data".into(), vec![replica]);
        let topics = vec![DescribeLogDirsTopic { name, partitions, ..Default::default() }];
        let results = vec![DescribeLogDirsResult { log_dir, topics, ..Default::default() }];
        Ok(incoming.reply(&DescribeLogDirsResponse { results, ..Default::default() }))
    }
}

fn await_told<T: PartialEq + std::fmt::Debug>(expected: &T, told: impl Fn() -> T) {
    eventually("the node to be told", || {
        ensure!(told() == *expected, "{:?}", told());
        Ok(())
    })
    .unwrap();
}

fn log_settings(node: &Node) -> Vec<LogSettings> {
    node.handle().metadata().partitions().map(cluster::PartitionInfo::log_settings).collect()
}

#[test]
fn a_node_is_told_its_topics_settings_without_a_warning() {
    let stuck = Stuck::start();
    let (node, operator) = (stuck.join(1), &stuck.operator);
    let created = operator.run("topic create --topic t --partitions 2 --config retention.ms=5");
    assert_eq!((created.status, &*created.stderr), (Some(0), ""));
    let mut expected = LogSettings::default();
    expected.retention_ms = Some(5);
    await_told(&vec![expected; 2], || log_settings(&node));

    operator
        .json("topic alter --topic t --config max.message.bytes=9 --delete-config retention.ms");
    (expected.retention_ms, expected.max_message_bytes) = (None, Some(9));
    await_told(&vec![expected; 2], || log_settings(&node));
    operator.run("topic alter --topic t --config max.message.bytes=16777217").fails(1, "16 MiB");
}

#[test]
fn a_keyed_topic_does_not_grow() {
    let stuck = Stuck::start();
    let (_node, operator) = (stuck.join(1), &stuck.operator);
    operator.json("topic create --topic t --config keyed.enable=true");
    operator.run("topic alter --topic t --partitions 2").fails(1, "lack their data");
    operator
        .run("topic alter --topic t --replica-assignment 1,1")
        .fails(1, "create a larger topic");
    operator.json("topic alter --topic t --partitions 2 --config keyed.enable=false");
}

#[test]
fn a_drains_throttle_reaches_the_nodes_and_ends_with_it() {
    let stuck = Stuck::start();
    let (_source, target, operator) = (stuck.join(1), stuck.join(2), &stuck.operator);
    operator.json("topic create --topic t --replica-assignment 1");
    let rates = || target.handle().metadata().copy_rates(BrokerId(1));
    operator.json("drain --broker 1 --execute --detach --throttle 1000");
    await_told(&CopyRates { leader: Some(1000), follower: Some(1000) }, rates);
    operator.json("drain --broker 1 --cancel");
    await_told(&CopyRates::default(), rates);
}

#[test]
fn a_description_has_the_size_and_lag_of_each_replica_whose_node_tells() {
    let stuck = Stuck::start();
    let replica = |partition_size, offset_lag| {
        Some(DescribeLogDirsPartition { partition_size, offset_lag, ..Default::default() })
    };
    let _nodes = [
        stuck.join_with(1, |node| node.serve(OneReplica(replica(2048, 0)))),
        stuck.join_with(2, |node| node.serve(OneReplica(replica(100, 7)))),
        stuck.join(3),
        stuck.join_with(4, |node| node.serve(OneReplica(None))),
    ];
    let operator = &stuck.operator;
    operator.json("topic create --topic t --replica-assignment 2:1:3:4:5");

    let unknown = |id| json!({"broker": id, "size_bytes": null, "lag": null, "log_dir": null});
    let logs = json!([
        {"broker": 2, "size_bytes": 100, "lag": 7, "log_dir": "/data"},
        {"broker": 1, "size_bytes": 2048, "lag": 0, "log_dir": "/data"},
        unknown(3), unknown(4), unknown(5),
    ]);
    assert_eq!(operator.described("t", "logs"), json!([logs]));
    let described = operator.run("topic describe");
    for words in ["SIZE               LAG\n", "100B,2.0KiB,?,?,?  7,0,?,?,?  offline 5"] {
        assert!(described.text().contains(words), "{described:#?}");
    }
    assert_eq!(described.stderr.lines().count(), 1, "{described:#?}");
    assert!(described.stderr.contains("no sizes from broker 4;"), "{described:#?}");
}
