//! The commands against a cluster in trouble, which the test embeds so that it can stop nodes.

use std::time::Duration;

use anyhow::ensure;
use cluster::{Change, Cluster, Node, NodeBuilder, Records, Roles, Settings};
use serde_json::json;
use test_servers::{Process, eventually};
use tokio::runtime::Runtime;

use crate::support::{Operator, each, exit_code, file};

/// Node 0 is the controller. No node answers its changes, so no follower ever catches up.
pub(crate) struct Stuck {
    runtime: Runtime,
    cluster: Cluster,
    pub(crate) operator: Operator,
    _controller: Node,
}

impl Stuck {
    pub(crate) fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let cluster = runtime.block_on(Cluster::connect("memory://")).unwrap();
        let controller = runtime.block_on(cluster.node(0).roles(Roles::Controller).join()).unwrap();
        runtime.block_on(controller.handle().ready()).unwrap();
        let operator = Operator { server: controller.handle().endpoint().to_string() };
        Self { runtime, cluster, operator, _controller: controller }
    }

    pub(crate) fn join(&self, id: i32) -> Node {
        self.join_with(id, |node| node)
    }

    pub(crate) fn join_with(
        &self,
        id: i32,
        adapt: impl FnOnce(NodeBuilder) -> NodeBuilder,
    ) -> Node {
        let mut settings = Settings::default();
        settings.set("controlled.shutdown.enable", "false").unwrap();
        // Nobody takes the changes of these nodes, which would count as a hang.
        settings.set("hang.detection.enable", "false").unwrap();
        let node = adapt(self.cluster.node(id)).roles(Roles::Broker).records(Records::Intact);
        let node = self.runtime.block_on(node.settings(settings).join()).unwrap();
        self.runtime.block_on(node.handle().ready()).unwrap();
        node
    }

    pub(crate) fn stop(&self, node: Node) {
        self.runtime.block_on(node.leave(Duration::ZERO));
    }

    fn await_leaders(&self, topic: &str, leaders: &serde_json::Value) {
        eventually("the leaders", || {
            ensure!(self.operator.described(topic, "leader") == *leaders);
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn status_and_the_filters_show_what_a_dead_node_leaves() {
    let stuck = Stuck::start();
    let (first, _second, operator) = (stuck.join(1), stuck.join(2), &stuck.operator);
    operator.json("topic create --topic fine --replica-assignment 2");
    operator.json("topic create --topic alone --replica-assignment 1");
    operator.json(
        "topic create --topic strict --replica-assignment 1:2 --config min.insync.replicas=2",
    );
    operator.json("topic create --topic lax --replica-assignment 1:2");
    stuck.stop(first);
    stuck.await_leaders("alone", &json!([null]));
    stuck.await_leaders("strict", &json!([2]));
    stuck.await_leaders("lax", &json!([2]));

    let status = operator.run("status --format json").json(3);
    assert_eq!(status["missing_nodes"], json!([1]));
    assert_eq!(
        status["problems"],
        json!([
            "1 partition offline",
            "2 partitions under-replicated",
            "2 partitions under min ISR"
        ])
    );
    let shown =
        |filters| each(&operator.json(&format!("topic describe {filters}"))["topics"], "name");
    assert_eq!(shown("--unavailable-partitions"), json!(["alone"]));
    assert_eq!(shown("--under-replicated-partitions"), json!(["lax", "strict"]));
    assert_eq!(shown("--under-min-isr-partitions"), json!(["alone", "strict"]));
    assert_eq!(
        shown("--unavailable-partitions --under-replicated-partitions"),
        json!(["alone", "lax", "strict"])
    );
}

#[test]
fn a_stuck_move_is_listed_awaited_and_cancelled() {
    let stuck = Stuck::start();
    let (_nodes, operator) = ([stuck.join(1), stuck.join(2)], &stuck.operator);
    operator.json("topic create --topic t --replica-assignment 1");
    let plan = file(r#"{"partitions":[{"topic":"t","partition":0,"replicas":[2]}]}"#);
    let plan = format!("--reassignment-json-file {}", plan.path().display());
    operator.json(&format!("reassign execute {plan}"));

    let moving =
        json!({"topic": "t", "partition": 0, "replicas": [2, 1], "adding": [2], "removing": [1]});
    assert_eq!(operator.json("reassign list"), json!({"partitions": [moving], "plan": null}));
    assert_eq!(operator.json("status")["moving_partitions"], 1);
    operator.run(&format!("reassign verify {plan}")).fails(1, "under way");

    let mut waiting =
        Process::spawn(&mut operator.command(&format!("reassign verify {plan} --wait"))).unwrap();
    let cancel =
        || operator.json(&format!("reassign cancel {plan}"))["partitions"][0]["result"].take();
    assert_eq!([cancel(), cancel()], ["cancelled", "not_needed"]);
    assert_eq!(exit_code(&mut waiting), Some(1));
    assert!(waiting.log().contains("differs"), "{}", waiting.log());
    assert_eq!(operator.described("t", "replicas"), json!([[1]]));
}

#[test]
fn an_unclean_election_on_request_is_shown_afterwards() {
    let stuck = Stuck::start();
    let (first, second, operator) = (stuck.join(1), stuck.join(2), &stuck.operator);
    operator.json(
        "topic create --topic t --replica-assignment 1:2 --config unclean.leader.election.enable=false",
    );
    stuck.stop(first);
    stuck.await_leaders("t", &json!([2]));
    stuck.stop(second);
    stuck.await_leaders("t", &json!([null]));
    let mut stale = stuck.join(1);
    stuck.runtime.spawn(async move {
        let mut held = Vec::new();
        while let Some(change) = stale.next().await {
            match change {
                Change::ReportLog(question) => question.answer(None, 0),
                other => held.push(other),
            }
        }
    });

    let outcomes = operator.json("elect --election-type unclean --all-topic-partitions");
    assert_eq!(each(&outcomes["partitions"], "result"), json!(["elected"]));
    assert_eq!(operator.described("t", "leader"), json!([1]));
    assert!(operator.run("topic describe").text().contains("offline 2; unclean election at epoch"));
}

#[test]
fn a_cluster_without_a_controller_is_unhealthy() {
    let runtime = Runtime::new().unwrap();
    let cluster = runtime.block_on(Cluster::connect("memory://")).unwrap();
    let node = runtime.block_on(cluster.node(1).roles(Roles::Broker).join()).unwrap();
    let operator = Operator { server: node.handle().endpoint().to_string() };
    assert_eq!(operator.run("status --format json").json(3)["controller"], json!(null));
    operator.run("topic list").fails(1, "yet to hear from a controller");
    operator.run("topic create --topic t --timeout 1").fails(1, "gave up after 1s");
}
