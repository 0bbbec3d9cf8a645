//! Carries steps out on Kafka's brokers, under either controller.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use integration_tests::{Id, Metadata, Tree, partition_list, regent, same};
use test_servers::{Broker, Kafka, Process, eventually, free_port};

use super::recording::Turn;
use super::requests::AdminClient;
use super::view::{self, ELECTIONS, View};
use super::{BROKERS, rest};
use crate::brokers::Brokers;
use crate::reports;

/// No timer decides anything, and followers and shutdowns do not dawdle.
const SETTINGS: [(&str, &str); 6] = [
    ("auto.leader.rebalance.enable", "false"),
    ("zookeeper.session.timeout.ms", "60000"),
    ("replica.lag.time.max.ms", "600000"),
    ("replica.fetch.wait.max.ms", "100"),
    ("replica.fetch.backoff.ms", "50"),
    ("controlled.shutdown.retry.backoff.ms", "50"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Controller {
    Kafka,
    Regent,
}

pub(super) struct Stage<'a> {
    kafka: &'a Kafka,
    controller: Controller,
    brokers: &'a mut Brokers,
    /// Each `regent takeover` so far. The last is in control.
    takeovers: Vec<Takeover>,
    running: BTreeSet<Id>,
    /// The controller epoch that the steps so far have led to.
    epoch: i32,
}

struct Takeover {
    address: String,
    process: Process,
}

impl Stage<'_> {
    /// Runs `play` on new brokers.
    pub(super) fn run<T>(
        kafka: &Kafka,
        controller: Controller,
        play: impl FnOnce(&mut Stage) -> Result<T>,
    ) -> Result<T> {
        Brokers::start(kafka, &BROKERS, &SETTINGS)?.run(|brokers| {
            let epoch = brokers.await_tree("a controller", Tree::controller_epoch)?;
            let (takeovers, running) = (Vec::new(), BROKERS.into());
            let mut stage = Stage { kafka, controller, brokers, takeovers, running, epoch };
            let outcome = stage.open().and_then(|()| play(&mut stage));
            match stage.takeovers.last() {
                Some(last) => {
                    outcome.context(format!("Regent logged:\n{}", last.process.log_tail()))
                }
                None => outcome,
            }
        })
    }

    fn open(&mut self) -> Result<()> {
        self.settle()?;
        if self.controller == Controller::Regent {
            self.replace_controller()?;
            self.settle()?;
        }
        Ok(())
    }

    pub(super) fn take(&mut self, step: &str) -> Result<Turn> {
        let refusal = self.perform(step).with_context(|| format!("cannot `{step}`"))?;
        let view = self.settle().with_context(|| format!("after `{step}`"))?;
        self.compare_reports().with_context(|| format!("in the tools' reports after `{step}`"))?;
        Ok(Turn { step: step.to_owned(), refusal, view })
    }

    fn compare_reports(&mut self) -> Result<()> {
        let &id = self.running.first().context("no broker runs")?;
        let tree = self.brokers.store.read_unchecked()?;
        reports::compare(self.kafka, self.brokers.broker(id)?.address(), &tree).map(drop)
    }

    fn perform(&mut self, step: &str) -> Result<Option<String>> {
        let controller = self.brokers.store.read_unchecked()?.controller()?;
        match step.split(' ').collect::<Vec<_>>()[..] {
            ["start", id] => {
                self.running.insert(id.parse()?);
                self.brokers.broker(id.parse()?)?.start()?;
            }
            ["leave", id] => self.take_down(id.parse()?, controller)?.stop()?,
            ["kill", id] => self.kill(id.parse()?, controller)?,
            ["rm", "/controller"] => self.replace_controller()?,
            ["put", path, ref data @ ..] => self.brokers.store.put(path, data.concat())?,
            ref request => {
                let desk = match self.takeovers.last() {
                    Some(Takeover { address, .. }) => AdminClient { address, waits: true },
                    None => AdminClient {
                        address: self.brokers.broker(controller)?.address(),
                        waits: false,
                    },
                };
                let code = desk.ask(request)?;
                return Ok(code.is_error().then(|| code.to_string()));
            }
        }
        Ok(None)
    }

    /// The epoch rises by just one, so no broker can be the controller between two takeovers.
    fn replace_controller(&mut self) -> Result<()> {
        self.epoch += 1;
        if self.controller == Controller::Kafka {
            return self.brokers.store.delete("/controller");
        }
        self.takeovers.last_mut().map_or(Ok(()), |last| last.process.kill())?;
        let (id, address) = (900 + self.takeovers.len(), format!("127.0.0.1:{}", free_port()?));
        let process = Process::spawn(
            regent()
                .args(["takeover", "--id", &id.to_string(), "--listen", &address])
                .args(["--store", &self.brokers.store.url(), "--set", "session.timeout.ms=60000"])
                .args(["--set", "unclean.leader.election.hold.ms=0", "--set", "brake.hold.ms=0"]),
        )?;
        self.takeovers.push(Takeover { address, process });
        Ok(())
    }

    fn take_down(&mut self, id: Id, controller: Id) -> Result<&mut Broker> {
        self.running.remove(&id);
        self.epoch += i32::from(id == controller);
        self.brokers.broker(id)
    }

    /// Removes the broker's znodes as the end of its session would, without the wait for that.
    fn kill(&mut self, id: Id, controller: Id) -> Result<()> {
        self.take_down(id, controller)?.kill()?;
        self.brokers.store.delete(&format!("/brokers/ids/{id}"))?;
        if id == controller {
            self.brokers.store.delete("/controller")?;
        }
        Ok(())
    }

    /// Waits until the cluster looks at rest, and still looks the same once the controller has
    /// worked off a later request, and so whatever came before that.
    fn settle(&mut self) -> Result<View> {
        eventually("the cluster to settle", || {
            let view = self.view_at_rest()?;
            self.brokers.store.put(ELECTIONS, partition_list(&[]))?;
            self.brokers.await_tree("the controller", |tree| tree.lacks(ELECTIONS))?;
            ensure!(self.view_at_rest()? == view, "it is still changing");
            Ok(view)
        })
    }

    fn view_at_rest(&mut self) -> Result<View> {
        let tree = self.brokers.store.read_unchecked()?;
        same(&tree.controller_epoch()?, &self.epoch).context("in /controller_epoch")?;
        let view = view::of_tree(&tree)?;
        rest::check_store(&tree, &view, &self.running, self.controller)?;
        for &id in &self.running {
            let metadata = Metadata::of_node(self.brokers.broker(id)?.address())?;
            rest::check_metadata(&tree, &view, &metadata)
                .with_context(|| format!("broker {id} has yet to hear"))?;
        }
        Ok(view)
    }
}
