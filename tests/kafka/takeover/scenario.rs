//! All that happens to a cluster, under load.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use integration_tests::{Assignment, Id, move_list, same};
use test_servers::Kafka;

use super::clients::{auto_create, tool};
use super::load::{Load, TOPICS};
use super::regent::{ID, Regent, await_kafkas_controller, check_healthy};
use crate::Args;
use crate::brokers::Brokers;

const ALL: [Id; 3] = [1, 2, 3];
const SETTINGS: [(&str, &str); 3] =
    [("num.partitions", "6"), ("default.replication.factor", "3"), ("min.insync.replicas", "2")];

pub(super) fn loses_no_record(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    Brokers::start(kafka, &ALL, &SETTINGS)?.run(|brokers| {
        let bootstrap = brokers.bootstrap();
        await_kafkas_controller(brokers)?;
        for topic in TOPICS {
            auto_create(brokers.broker(1)?.address(), topic)?;
        }
        let mut load = Load::start(kafka, bootstrap.clone())?;
        let mut after = |step: &str, brokers: &Brokers, is_whole: bool| {
            if is_whole {
                brokers.await_tree("all to be in sync", |tree| check_healthy(tree, &ALL))?;
            }
            load.await_progress().with_context(|| format!("after {step}"))
        };
        after("the start", brokers, true)?;

        let mut regent = Regent::start(brokers, ID)?;
        regent.during(|regent| {
            after("the takeover", brokers, true)?;
            brokers.kill(1)?;
            after("a kill", brokers, false)?;
            brokers.broker(1)?.start()?;
            after("its return", brokers, true)?;
            for id in ALL {
                brokers.broker(id)?.stop()?;
                brokers.broker(id)?.start()?;
                after("a restart", brokers, true)?;
            }
            for topic in ["first", "second"] {
                auto_create(&regent.address, topic)?;
            }
            for replicas in [&[3, 1][..], &[2, 3], &[1, 2, 3]] {
                reassign(kafka, brokers, replicas)?;
                after("a reassignment", brokers, true)?;
            }
            tool(kafka, "TopicCommand", &bootstrap, "--delete --topic first")?;
            brokers.await_tree("the deletion", |tree| tree.lacks("/brokers/topics/first"))?;
            let groups = tool(
                kafka,
                "consumer.group.ConsumerGroupCommand",
                &bootstrap,
                "--list --timeout 60000",
            )?;
            same(&groups, &"readers\n")?;
            let transactions = tool(kafka, "TransactionsCommand", &bootstrap, "list")?;
            same(&transactions.matches("mover").count(), &1)?;
            same(&brokers.store.read_unchecked()?.controller()?, &ID)?;
            after("a deletion", brokers, true)
        })?;
        regent.hand_back(brokers)?;
        after("the hand-back", brokers, true)?;

        let mut regent = Regent::start(brokers, ID)?;
        regent.during(|_| after("the second takeover", brokers, true))?;
        regent.process.kill()?;
        await_kafkas_controller(brokers)?;
        after("Regent's death", brokers, true)?;

        let args = "--describe --under-replicated-partitions";
        same(&tool(kafka, "TopicCommand", &bootstrap, args)?, &"")?;
        let [plain, transactional] = load.verify()?;
        Ok(Some(format!(
            "takeover kept {plain} acknowledged and {transactional} committed records"
        )))
    })
}

/// Moves a partition of each busy topic with Kafka's tool, under a throttle that it then lifts.
fn reassign(kafka: &Kafka, brokers: &Brokers, replicas: &[Id]) -> Result<()> {
    let moves = TOPICS.map(|topic| ((topic, 0), replicas));
    let mut plan = tempfile::NamedTempFile::new()?;
    write!(plan, "{}", move_list(&moves))?;
    let run = |action| {
        let args = format!("{action} --reassignment-json-file {}", plan.path().display());
        tool(kafka, "reassign.ReassignPartitionsCommand", &brokers.bootstrap(), &args)
    };
    run("--execute --throttle 10000000")?;
    for (partition, _) in moves {
        brokers.await_tree("the move", |tree| {
            same(&tree.assignment(partition)?, &Assignment::at_rest(replicas))
        })?;
    }
    let said = run("--verify")?;
    ensure!(said.contains("Clearing broker-level throttles") && !said.contains("Error"), "{said}");
    Ok(())
}
