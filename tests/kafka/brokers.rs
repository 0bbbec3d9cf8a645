//! A cluster of Kafka's brokers on ZooKeeper.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use integration_tests::{Id, JOBS, Kind, Store, Tree, regent, same, sorted};
use test_servers::{Broker, Kafka, eventually, stdout_of};

use crate::{Args, Case};

pub(crate) const CASES: &[Case] =
    &[Case { name: "brokers::survive_a_kill", is_quick: false, run: survive_a_kill }];

pub(crate) struct Brokers {
    pub(crate) store: Store,
    by_id: BTreeMap<Id, Broker>,
}

impl Brokers {
    /// Starts brokers under a new chroot, and returns once all serve.
    pub(crate) fn start(kafka: &Kafka, ids: &[Id], settings: &[(&str, &str)]) -> Result<Self> {
        let store = Store::shared(Kind::ZooKeeper);
        let connect = store.connect_string();
        let settings = [&[("zookeeper.connect", &*connect)], settings].concat();
        let mut by_id = BTreeMap::new();
        for &id in ids {
            by_id.entry(id).or_insert(kafka.broker(id, &settings)?).spawn()?;
        }
        by_id.values_mut().try_for_each(Broker::await_service)?;
        Ok(Self { store, by_id })
    }

    pub(crate) fn broker(&mut self, id: Id) -> Result<&mut Broker> {
        self.by_id.get_mut(&id).with_context(|| format!("there is no broker {id}"))
    }

    /// Every broker's address, for `--bootstrap-server`.
    pub(crate) fn bootstrap(&self) -> String {
        self.by_id.values().map(Broker::address).collect::<Vec<_>>().join(",")
    }

    /// Reads the store until `condition` holds.
    pub(crate) fn await_tree<T>(
        &self,
        what: &str,
        condition: impl Fn(&Tree) -> Result<T>,
    ) -> Result<T> {
        eventually(what, || condition(&self.store.read_unchecked()?))
    }

    /// Sends SIGKILL, and waits until the registration has gone, so that it can start again.
    pub(crate) fn kill(&mut self, id: Id) -> Result<()> {
        self.broker(id)?.kill()?;
        self.await_tree("its session to end", |tree| tree.lacks(&format!("/brokers/ids/{id}")))
    }

    /// Runs `test`. If it fails, the tree and the logs go to a folder that the error names.
    pub(crate) fn run<T>(mut self, test: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        test(&mut self).map_err(|error| match self.save_logs() {
            Ok(folder) => error.context(format!("the brokers' logs are in {}", folder.display())),
            Err(second) => error.context(format!("cannot save the brokers' logs: {second:#}")),
        })
    }

    fn save_logs(&self) -> Result<PathBuf> {
        let folder = tempfile::Builder::new().prefix("regent-logs-").tempdir()?.keep();
        for (id, broker) in &self.by_id {
            fs::write(folder.join(format!("{id}.log")), broker.log())?;
        }
        fs::write(folder.join("tree"), self.store.read_unchecked()?.to_string())?;
        Ok(folder)
    }
}

/// Kafka alone, whose tree `doctor` must find sound. Any other failure is the machine's or the
/// harness's.
fn survive_a_kill(kafka: &Kafka, _: &Args) -> Result<Option<String>> {
    Brokers::start(kafka, &[1, 2], &[])?.run(|brokers| {
        let said = stdout_of(
            kafka
                .tool("org.apache.kafka.tools.TopicCommand")?
                .args(["--bootstrap-server", &brokers.bootstrap()])
                .args(["--create", "--topic", "jobs", "--replica-assignment", "1:2"]),
        )?;
        ensure!(said.contains("Created topic jobs"), "it said {said:?}");
        brokers.await_tree("a leader", Tree::check_in_sync)?;
        brokers.kill(1)?;
        brokers.await_tree("a new leader", |tree| same(&tree.state(JOBS)?.leader, &2))?;
        brokers.broker(1)?.start()?;
        brokers.await_tree("its return", |tree| same(&sorted(&tree.state(JOBS)?.isr), &[1, 2]))?;
        stdout_of(regent().args(["doctor", "--store", &brokers.store.url()]))?;
        brokers.broker(2)?.stop()?;
        same(&brokers.store.read_unchecked()?.state(JOBS)?.leader, &1)?;
        Ok(None)
    })
}
