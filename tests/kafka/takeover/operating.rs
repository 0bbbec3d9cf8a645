//! What Regent's own tools say and do over Kafka's brokers.

use anyhow::{Result, ensure};
use integration_tests::{Assignment, Id, JOBS, Plan, Scrape, Tree, same};
use serde_json::{Value, json};
use test_servers::{Kafka, PATIENCE, Process, eventually, stdout_of};
use wire::ErrorCode;

use super::clients::{auto_create, create, tool};
use super::load::{Load, TOPICS};
use super::regent::{ID, Regent, await_kafkas_controller, check_healthy, fault_kinds};
use crate::Args;
use crate::brokers::Brokers;
use crate::reports::{admin, compare, status};

const SETTINGS: [(&str, &str); 3] =
    [("num.partitions", "4"), ("default.replication.factor", "3"), ("min.insync.replicas", "2")];
/// Bytes a second. Under it no move of a partition with ballast ends.
const TRICKLE: u32 = 1000;

pub(super) fn reports_as_kafka_does(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    Brokers::start(kafka, &[1, 2, 3], &SETTINGS)?.run(|brokers| {
        let one = brokers.broker(1)?.address().to_owned();
        await_kafkas_controller(brokers)?;
        auto_create(&one, "orders")?;
        let mut regent = Regent::start(brokers, ID)?;
        regent.during(|regent| {
            same(&create(&regent.address, "jobs", &[3, 2], &[])?, &ErrorCode::NONE)?;
            follow_a_slow_move(kafka, brokers, &one)?;

            brokers.broker(2)?.stop()?;
            brokers.broker(3)?.stop()?;
            let (tree, status) = await_comparison(kafka, brokers, &one)?;
            same(&status["under_min_isr_partitions"], &5)?;
            same(&status["controller_epoch"], &tree.controller_epoch()?)?;
            let gauges = [("under_min_isr_partitions", 5), ("healthy", 0)];
            Scrape::await_values(|| regent.process.log(), ID, &gauges)?;
            let overview = Scrape::json(&regent.process.log(), "/api/overview")?;
            ensure!(overview.to_string().contains("5 partitions under min ISR"), "{overview}");
            Ok(())
        })?;

        // Kafka's own controller does not tell its epoch.
        regent.hand_back(brokers)?;
        let (_, status) = await_comparison(kafka, brokers, &one)?;
        same(&status["under_min_isr_partitions"], &5)?;
        let said = String::from_utf8(admin(&one, "status").output()?.stdout)?;
        ensure!(said.contains("stuck deletions") && said.contains("strays"), "{said}");
        same(&status["controller_epoch"], &Value::Null).map(|()| None)
    })
}

/// Has Kafka's tool move `jobs` from brokers 3 and 2 to 1 and 2.
fn follow_a_slow_move(kafka: &Kafka, brokers: &Brokers, bootstrap: &str) -> Result<()> {
    add_ballast(kafka, bootstrap, "jobs")?;
    let plan = Plan::moving(JOBS, &[1, 2])?;
    let kafkas = |flags| tool(kafka, "reassign.ReassignPartitionsCommand", bootstrap, flags);
    let start = format!("--execute --throttle {TRICKLE} {plan}");
    kafkas(&start)?;
    let (_, status) = await_comparison(kafka, brokers, bootstrap)?;
    same(&(&status["moving_partitions"], &status["healthy"]), &(&json!(1), &json!(true)))?;

    let again = stdout_of(&mut admin(bootstrap, &format!("reassign execute {plan}")))?;
    // The store keeps the old replicas in the new order, as a cancel would leave them.
    ensure!(again.contains(r#""replicas":[2,3]"#), "that is no undo plan: {again}");
    let verify = format!("reassign verify {plan}");
    let unfinished = admin(bootstrap, &verify).output()?;
    ensure!(String::from_utf8_lossy(&unfinished.stdout).contains("progress"), "{unfinished:?}");

    let mut waiting = Process::spawn(admin(bootstrap, &verify).arg("--wait"))?;
    let hurry = format!("--execute --additional --throttle 100000000 {plan}");
    kafkas(&hurry)?;
    ensure!(waiting.wait(PATIENCE)?.success(), waiting.log_tail());
    same(&brokers.store.read_unchecked()?.assignment(JOBS)?, &Assignment::at_rest(&[1, 2]))
}

fn await_comparison(kafka: &Kafka, brokers: &Brokers, bootstrap: &str) -> Result<(Tree, Value)> {
    eventually("both tools to agree", || {
        let tree = brokers.store.read_unchecked()?;
        compare(kafka, bootstrap, &tree).map(|status| (tree, status))
    })
}

/// More than one fetch takes, as a broker's first fetch is not held back.
fn add_ballast(kafka: &Kafka, bootstrap: &str, topic: &str) -> Result<()> {
    let mut producer = kafka.tool("org.apache.kafka.tools.ProducerPerformance")?;
    let flags = format!(
        "--topic {topic} --num-records 50 --record-size 100000 --throughput -1 \
         --producer-props bootstrap.servers={bootstrap} acks=all"
    );
    stdout_of(producer.args(flags.split(' '))).map(drop)
}

/// In mid-drain one takeover is killed, and a second hands back. A third finishes it.
pub(super) fn drains_under_a_throttle(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    const STAYING: [Id; 3] = [1, 2, 3];
    Brokers::start(kafka, &[1, 2, 3, 4], &SETTINGS)?.run(|brokers| {
        let one = brokers.broker(1)?.address().to_owned();
        await_kafkas_controller(brokers)?;
        TOPICS.into_iter().try_for_each(|topic| auto_create(&one, topic))?;
        let mut load = Load::start(kafka, brokers.bootstrap())?;
        load.await_progress()?;

        let mut first = Regent::start(brokers, ID)?;
        let drain = |flags: &str| stdout_of(&mut admin(&one, &format!("drain --broker 4 {flags}")));
        first.during(|first| {
            same(&create(&first.address, "jobs", &[4, 1], &[])?, &ErrorCode::NONE)?;
            add_ballast(kafka, &one, "jobs")?;
            drain(&format!("--execute --throttle {TRICKLE} --detach"))?;
            brokers.await_tree("the move of `jobs`", |tree| {
                same(&tree.assignment(JOBS)?.removing, &[4])
            })?;
            check_throttled(&brokers.store.read_unchecked()?)?;
            load.await_progress()?;
            // Had the brokers not heard of the throttle, it would have ended by now.
            same(&brokers.store.read_unchecked()?.assignment(JOBS)?.removing, &[4])
        })?;
        first.process.kill()?;
        await_kafkas_controller(brokers)?;
        ensure!(fault_kinds(brokers)?.contains(&"leftover_throttle".to_owned()));

        Regent::start(brokers, ID + 1)?.hand_back(brokers)?;
        check_unthrottled(&brokers.store.read_unchecked()?)?;

        let mut last = Regent::start(brokers, ID)?;
        last.during(|_| {
            brokers.await_tree("the throttle to be set again", check_throttled)?;
            same(&status(&one)?["plan"]["throttle"], &TRICKLE)?;
            stdout_of(&mut admin(&one, "drain --cancel"))?;
            brokers.await_tree("the throttle to be cleared", check_unthrottled)?;
            drain("--execute --throttle 50000000")?;
            let tree = brokers.store.read_unchecked()?;
            check_unthrottled(&tree)?;
            brokers.await_tree("broker 4 to be empty", |tree| check_healthy(tree, &STAYING))?;
            let said = broker_settings(kafka, &one)?;
            ensure!(!said.contains("throttled"), "{said}");
            brokers.broker(4)?.stop()?;
            load.await_progress()?;
            same(&status(&one)?["problems"], &json!([]))
        })?;
        last.hand_back(brokers)?;
        let [plain, transactional] = load.verify()?;
        Ok(Some(format!("a drain kept {plain} acknowledged and {transactional} committed records")))
    })
}

fn check_throttled(tree: &Tree) -> Result<()> {
    let rate = &tree.json("/config/brokers/4")?["config"]["leader.replication.throttled.rate"];
    same(rate, &TRICKLE.to_string())
}

fn check_unthrottled(tree: &Tree) -> Result<()> {
    for (path, znode) in tree.znodes.iter().filter(|(path, _)| path.starts_with("/config/")) {
        ensure!(!znode.data.contains("throttled"), "{path} holds {}", znode.data);
    }
    same(&tree.below("/regent/throttles").count(), &0)
}

/// What the brokers themselves say is set for them.
fn broker_settings(kafka: &Kafka, bootstrap: &str) -> Result<String> {
    let mut tool = kafka.tool("kafka.admin.ConfigCommand")?;
    stdout_of(tool.args([
        "--bootstrap-server",
        bootstrap,
        "--describe",
        "--entity-type",
        "brokers",
    ]))
}
