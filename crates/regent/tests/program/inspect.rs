//! `explain`, `what-if` and the timeline, on embedded nodes that the tests can stop.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use cluster::inspect::{Cause, Subject};
use cluster::{BrokerId, Cluster, Node, Records, Settings};
use serde_json::{Value, json};
use test_servers::eventually;
use tokio::runtime::Runtime;

use crate::support::{Operator, each};

/// Nodes 1 and 2 are in rack `a`, and 3 in `b`. Node 1 is the controller. No node answers its
/// changes, so no follower ever catches up.
struct Site {
    nodes: BTreeMap<i32, Node>,
    operator: Operator,
    cluster: Cluster,
    runtime: Runtime,
}

impl Site {
    fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let cluster = runtime.block_on(Cluster::connect("memory://")).unwrap();
        let mut settings = Settings::default();
        settings.set("controlled.shutdown.enable", "false").unwrap();
        // Nobody takes the changes of these nodes, which would count as a hang.
        settings.set("hang.detection.enable", "false").unwrap();
        settings.set("auto.leader.rebalance.enable", "false").unwrap();
        let join = |(id, rack)| {
            let node = cluster.node(id).rack(rack).records(Records::Intact);
            let node = runtime.block_on(node.settings(settings.clone()).join()).unwrap();
            runtime.block_on(node.handle().ready()).unwrap();
            (id, node)
        };
        let nodes = BTreeMap::from([(1, "a"), (2, "a"), (3, "b")].map(join));
        let operator = Operator { server: nodes[&3].handle().endpoint().to_string() };
        Self { nodes, operator, cluster, runtime }
    }

    fn stop(&mut self, id: i32) {
        self.runtime.block_on(self.nodes.remove(&id).unwrap().leave(Duration::ZERO));
    }

    /// The explanation of partition 0, once it is in this state.
    fn explained(&self, topic: &str, health: &str) -> Value {
        eventually(health, || {
            let it = self.operator.json(&format!("explain --topic {topic} --partition 0"));
            let is_stored =
                !each(&it["pending"], "kind").as_array().unwrap().contains(&json!("store"));
            ensure!(it["health"] == health && is_stored, "{it}");
            Ok(it)
        })
        .unwrap()
    }
}

fn unix_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis().try_into().unwrap()
}

#[test]
fn explain_tells_of_an_election_and_after_a_failover_of_what_is_left() {
    let (began, mut site) = (unix_millis(), Site::start());
    site.operator.json("topic create --topic t --replica-assignment 2:3:1");
    site.operator.json("topic create --topic alone --replica-assignment 2");
    site.stop(2);

    let it = site.explained("t", "under_replicated");
    assert_eq!(each(&it["replicas"], "verdict"), json!(["gone", "leads", "in_sync"]));
    assert_eq!(each(&it["decisions"], "kind"), json!(["clean_election", "first_leader"]));
    let election = &it["decisions"][0];
    assert_eq!(election["cause"], json!({"event": "broker_went", "broker": 2}));
    assert_eq!(each(&election["passed_over"], "verdict"), json!(["gone", "not_chosen"]));
    assert!((began - 1000..unix_millis() + 1000).contains(&election["at_ms"].as_u64().unwrap()));
    assert_eq!(it["pending"][0]["since_ms"], election["at_ms"]);
    let ran = site.operator.run("explain --topic t --partition 0");
    for line in [
        "t-0 is led by broker 3, and under-replicated, with 2 of 3 replicas in sync.\n",
        " ago): leader 2 -> 3, ISR 3,1\n    Because:      broker 2 went\n",
        "    Passed over:  broker 2: not registered\n",
        "    To free it:   Start broker 2.\n",
    ] {
        assert!(ran.text().contains(line), "{line:?} is not in:\n{}", ran.stdout);
    }

    assert_eq!(site.explained("alone", "offline")["pending"][0]["or_earlier"], false);
    site.stop(1);
    let it = site.explained("alone", "offline");
    assert_eq!((&it["controller"], &it["decisions"]), (&json!(3), &json!([])));
    assert_eq!(it["history_text"], "It starts with this controller's election.");
    assert!(it["history_since_ms"].as_u64() >= election["at_ms"].as_u64().map(|at| at - 1));
    let wait = &it["pending"][0];
    assert_eq!(
        [&wait["kind"], &wait["brokers"], &wait["or_earlier"]],
        [&json!("leader"), &json!([2]), &json!(true)]
    );
}

#[test]
fn what_if_foretells_the_loss_of_a_rack_and_changes_nothing() {
    let mut site = Site::start();
    let operator = &site.operator;
    operator.json("topic create --topic t --replica-assignment 1:3,3:2,1:2");
    operator.json(
        "topic create --topic strict --replica-assignment 3:1 --config min.insync.replicas=2",
    );
    let before = operator.json("topic describe");

    let it = operator.json("what-if --fail-rack a");
    assert_eq!(it, operator.json("what-if --fail-broker 2 --fail-broker 1"));
    assert_eq!((&it["failed"], &it["controller_fails"]), (&json!([1, 2]), &json!(true)));
    assert_eq!(each(&it["partitions"], "fate"), json!(["offline", "under_min_isr", "moved"]));
    assert_eq!(each(&it["partitions"], "partition"), json!([2, 0, 0]));
    assert_eq!(each(&it["partitions"], "leader"), json!([null, 3, 3]));
    let ran = operator.run("what-if --fail-rack a");
    let headline = "If brokers 1 and 2 failed, 1 partition would go offline, 2 would fall under \
                    min.insync.replicas, 4 would become under-replicated and 1 would change leader cleanly.\n";
    assert!(ran.text().starts_with(headline), "{}", ran.stdout);
    assert_eq!(operator.json("topic describe"), before);

    site.stop(2);
    site.stop(1);
    site.explained("strict", "under_min_isr");
    eventually("the leaders", || {
        ensure!(site.operator.described("t", "leader") == json!([3, 3, null]));
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_long_forecast_is_brief_in_text_unless_all_is_asked_for() {
    let Site { operator, .. } = &Site::start();
    operator
        .json(&format!("topic create --topic t --replica-assignment {}", ["2:3"; 25].join(",")));
    let rows = |text: &str| text.lines().filter(|line| line.starts_with("t-")).count();
    let brief = operator.run("what-if --fail-broker 2");
    assert!(rows(brief.text()) == 20 && brief.text().contains("and 5 more; --all"), "{brief:?}");
    assert_eq!(rows(operator.run("what-if --fail-broker 2 --all").text()), 25);
}

#[test]
fn what_is_unknown_is_named() {
    let Site { operator, .. } = &Site::start();
    operator.json("topic create --topic t --replica-assignment 1");
    operator.run("explain --topic u --partition 0").fails(1, "topic `u` does not exist");
    operator.run("explain --topic t --partition 1").fails(1, "partition t-1 does not exist");
    operator.run("explain --topic t").fails(2, "--partition");
    operator.run("what-if --fail-broker 1,7").fails(1, "broker 7 is not registered");
    operator.run("what-if --fail-rack \u{1b}c").fails(1, r#"is in rack "\u{1b}c""#);
    operator.run("what-if").fails(2, "--fail-broker");
}

#[test]
fn the_timeline_goes_on_from_a_cursor_and_shows_the_gap_of_a_failover() {
    let mut site = Site::start();
    site.operator
        .json(&format!("topic create --topic t --replica-assignment {}", ["2:3"; 50].join(",")));
    let admin = site.runtime.block_on(site.cluster.admin()).unwrap();
    let first = site.runtime.block_on(admin.timeline(None)).unwrap();
    assert_eq!(first.entries[0].text, "node 1: elected controller at epoch 1");

    site.stop(2);
    let failover = eventually("the summary", || {
        let timeline = site.runtime.block_on(admin.timeline(Some(first.cursor)))?;
        let tallies = timeline.entries.iter().filter_map(|entry| entry.tally);
        ensure!(tallies.map(|tally| tally.elected).sum::<usize>() == 50);
        Ok(timeline)
    })
    .unwrap();
    let [.., went, summary] = &failover.entries[..] else { panic!("{failover:?}") };
    assert!(!failover.has_gap && failover.entries.iter().all(|entry| entry.id > first.cursor));
    assert!(failover.entries.len() < 5 && went.id < summary.id, "{failover:?}");
    let about = failover.entries.iter().filter(|entry| entry.subject == Subject::Broker);
    assert_eq!(about.map(|entry| entry.broker).next_back(), Some(Some(BrokerId(2))));
    assert_eq!(
        (summary.cause, summary.partitions.len()),
        (Some(Cause::BrokerWent(BrokerId(2))), 5)
    );

    site.stop(1);
    let next = site.runtime.block_on(admin.timeline(Some(failover.cursor))).unwrap();
    assert_eq!((next.controller, next.has_gap), (BrokerId(3), true));
}
