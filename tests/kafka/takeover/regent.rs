//! A running `regent takeover`.

use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use integration_tests::{Id, Metadata, Scrape, Tree, regent, same};
use serde_json::Value;
use test_servers::{PATIENCE, Process, eventually, free_port};

use crate::brokers::Brokers;

pub(super) const ID: Id = 900;

pub(super) struct Regent {
    pub(super) address: String,
    pub(super) process: Process,
}

/// The command, but for its `--listen`.
pub(super) fn command(brokers: &Brokers, id: Id) -> Command {
    let mut command = regent();
    command.args(["takeover", "--id", &id.to_string(), "--store", &brokers.store.url()]);
    command.args(["--set", "session.timeout.ms=6000"]);
    command
}

pub(super) fn free_address() -> Result<String> {
    Ok(format!("127.0.0.1:{}", free_port()?))
}

impl Regent {
    /// Returns once every broker names it as the controller.
    pub(super) fn start(brokers: &mut Brokers, id: Id) -> Result<Self> {
        let address = free_address()?;
        let process =
            Process::spawn(command(brokers, id).args(["--listen", &address]).args(Scrape::FLAGS))?;
        Self { address, process }.in_control(brokers, id)
    }

    pub(super) fn in_control(mut self, brokers: &mut Brokers, id: Id) -> Result<Self> {
        let outcome = eventually("Regent to lead", || match self.process.exit_status()? {
            Some(status) => Ok(Err(anyhow!("it ended with {status}"))),
            None => same(&agreed_controller(brokers)?.controller, &id).map(Ok),
        });
        outcome.flatten().with_context(|| self.process.log_tail())?;
        Ok(self)
    }

    /// Runs `test`, and adds the end of the log to its error.
    pub(super) fn during<T>(&mut self, test: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        test(self).with_context(|| format!("Regent logged:\n{}", self.process.log_tail()))
    }

    pub(super) fn hand_back(mut self, brokers: &mut Brokers) -> Result<()> {
        self.process.terminate()?;
        let status = self.process.wait(PATIENCE)?;
        ensure!(status.success(), "it ended with {status}:\n{}", self.process.log_tail());
        await_kafkas_controller(brokers)
    }

    /// Waits until it has exited with status 1, saying `why`.
    pub(super) fn await_failure(mut self, why: &str) -> Result<()> {
        let status = self.process.wait(PATIENCE)?;
        let log = self.process.log_tail();
        let is_explained = log.lines().last().is_some_and(|line| line.contains(why));
        ensure!(status.code() == Some(1) && is_explained, "it ended with {status}:\n{log}");
        Ok(())
    }
}

/// Waits until a broker is the controller, and no broker lists anyone but brokers.
pub(super) fn await_kafkas_controller(brokers: &mut Brokers) -> Result<()> {
    eventually("a broker to take control", || {
        let (metadata, registered) =
            (agreed_controller(brokers)?, brokers.store.read_unchecked()?.nodes());
        ensure!(registered.contains(&metadata.controller), "{} leads", metadata.controller);
        same(&metadata.nodes, &registered)
    })
}

/// A broker's metadata, if all name the controller that the store does.
fn agreed_controller(brokers: &mut Brokers) -> Result<Metadata> {
    let (tree, mut last) = (brokers.store.read_unchecked()?, None);
    for id in tree.nodes() {
        let metadata = last.insert(Metadata::of_node(brokers.broker(id)?.address())?);
        same(&metadata.controller, &tree.controller()?)?;
    }
    last.context("no broker is registered")
}

/// Fails unless every replica is on one of `real`, and in sync.
pub(super) fn check_healthy(tree: &Tree, real: &[Id]) -> Result<()> {
    for partition in tree.partitions() {
        let replicas = tree.assignment(partition)?.replicas;
        ensure!(replicas.iter().all(|id| real.contains(id)), "{partition:?} is on {replicas:?}");
    }
    tree.check_in_sync()
}

/// The kinds of fault that `doctor` finds.
pub(super) fn fault_kinds(brokers: &Brokers) -> Result<Vec<String>> {
    let mut doctor = regent();
    let output =
        doctor.args(["doctor", "--format=json", "--store", &brokers.store.url()]).output()?;
    let report: Value = serde_json::from_slice(&output.stdout).context(format!("{output:?}"))?;
    let faults = report["faults"].as_array().into_iter().flatten();
    Ok(faults.filter_map(|fault| fault["kind"].as_str().map(str::to_owned)).collect())
}
