//! Terms that end without a hand-back.

use anyhow::{Result, ensure};
use integration_tests::{JOBS, Scrape, same};
use test_servers::{Kafka, stdout_of};
use wire::ErrorCode;

use super::clients::{create, producer_id};
use super::regent::{
    ID, Regent, await_kafkas_controller, check_healthy, command, fault_kinds, free_address,
};
use crate::Args;
use crate::brokers::Brokers;

pub(super) fn is_deposed(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    Brokers::start(kafka, &[1, 2], &[])?.run(|brokers| {
        let first = Regent::start(brokers, ID)?;
        same(&create(&first.address, "jobs", &[1, 2], &[])?, &ErrorCode::NONE)?;
        same(&producer_id(brokers.broker(1)?.address())?, &0)?;
        let counts =
            [("activecontrollercount", 1), ("activebrokercount", 2), ("globaltopiccount", 1)];
        Scrape::await_values(|| first.process.log(), ID, &counts)?;

        // By another takeover, with no broker's term in between.
        let epoch = brokers.store.read_unchecked()?.controller_epoch()?;
        let second = Regent::start(brokers, ID + 1)?;
        first.await_failure("deposed")?;
        same(&brokers.store.read_unchecked()?.controller_epoch()?, &(epoch + 1))?;

        // By an operator.
        brokers.store.delete("/controller")?;
        second.await_failure("deposed")?;
        await_kafkas_controller(brokers)?;

        // By a pause. It wakes to a broker's death that its successor has dealt with.
        let mut third = Regent::start(brokers, ID)?;
        third.process.pause()?;
        brokers.kill(1)?;
        await_kafkas_controller(brokers)?;
        let led = brokers.await_tree("a new leader", |tree| {
            // Kafka's controller may store the ISR first, and the leader in a write of its own.
            let state = tree.state(JOBS)?;
            same(&(state.leader, &state.isr[..]), &(2, &[2][..]))?;
            Ok(state)
        })?;
        third.process.resume()?;
        third.await_failure("deposed")?;
        same(&brokers.store.read_unchecked()?.state(JOBS)?, &led)?;
        brokers.broker(1)?.start()?;
        brokers.await_tree("its return", |tree| check_healthy(tree, &[1, 2])).map(|()| None)
    })
}

/// Topics that are created between a crash and the next controller keep the crashed one's id.
pub(super) fn sweeps_after_a_crash(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    let settings = [("num.partitions", "3"), ("default.replication.factor", "2")];
    Brokers::start(kafka, &[1, 2], &settings)?.run(|brokers| {
        Regent::start(brokers, ID)?.process.kill()?;
        for topic in ["jobs", "doomed"] {
            super::clients::mention(brokers.broker(1)?.address(), topic)?;
        }
        await_kafkas_controller(brokers)?;
        brokers.await_tree("Kafka to start both", |tree| {
            tree.state(JOBS).and(tree.state(("doomed", 2)))
        })?;
        let haunted = check_healthy(&brokers.store.read_unchecked()?, &[1, 2]);
        ensure!(haunted.is_err_and(|why| why.to_string().contains("900")), "there is no ghost");
        let faults = fault_kinds(brokers)?;
        ensure!(faults.contains(&"takeover_replica".to_owned()), "doctor finds {faults:?}");
        let said =
            stdout_of(command(brokers, ID + 1).args(["--listen", &free_address()?, "--check"]))?;
        ensure!(said.contains("id 900 is an earlier takeover's"), "{said}");
        // Kafka's controller would wait for the ghost for ever.
        brokers.store.put("/admin/delete_topics/doomed", "")?;

        let mut successor = Regent::start(brokers, ID + 1)?;
        successor.during(|_| {
            brokers.await_tree("the sweep", |tree| {
                tree.lacks("/brokers/topics/doomed")?;
                check_healthy(tree, &[1, 2])
            })
        })?;
        successor.hand_back(brokers)?;
        same(&brokers.store.read_unchecked()?.below("/regent/takeovers").count(), &0).map(|()| None)
    })
}
