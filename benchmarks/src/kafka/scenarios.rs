//! The scenarios, as far as Kafka has them.

use anyhow::{Context, Result};
use cluster::BrokerId;
use coord_api::Op;
use znodes::Key;

use super::Kafka;
use super::client::Client;
use super::log::Sign;
use super::nodes::Node;
use crate::figures::Scenario;
use crate::goal::Shape;
use crate::layout::{Topic, VICTIM};
use crate::stopwatch::{PATIENCE, Sample, Stamp, Timeline, poll};
use crate::store::Tripwire;

/// The victim while the usual one is the controller. It holds no probe.
const OTHER_VICTIM: i32 = VICTIM.0 + 2;

impl Kafka {
    /// For a failover, the broker is the one that is also the controller.
    pub(super) fn lose_broker(&mut self, scenario: Scenario) -> Result<Vec<Sample>> {
        let controller = self.controller()?.context("there is no controller")?;
        let (id, key) = match scenario {
            Scenario::ColdFailover | Scenario::FrozenController => {
                (controller, Some(Key::Controller))
            }
            _ if controller == VICTIM.0 => (OTHER_VICTIM, None),
            _ => (VICTIM.0, None),
        };
        let gone = self.tripwire(&key.unwrap_or(Key::Broker(BrokerId(id))))?;
        let victim = self.take_down(id)?.jvm.process()?;

        let fault = Some(Stamp::now());
        match scenario {
            Scenario::SilentDeath | Scenario::FrozenBroker | Scenario::FrozenController => {
                victim.pause()?;
            }
            Scenario::ControlledShutdown => victim.terminate()?,
            _ => victim.kill()?,
        }
        let gone = gone.map(Tripwire::tripped).transpose()?;
        let mut noticed = None;
        if scenario != Scenario::ControlledShutdown {
            noticed = Some(gone.map_or_else(|| self.await_sign(Sign::Fenced), Ok)?);
        }
        self.reach(Shape::Without(id))?;

        if scenario == Scenario::ControlledShutdown {
            self.take_down(id)?.jvm.process()?.wait(PATIENCE)?;
            // The broker closes its logs before it deregisters, and that is no part of a handover.
            // KRaft has no such later step: it fences the broker before that stops.
            self.signs.retain(|&(at, sign)| sign == Sign::Led || gone.is_none_or(|gone| at < gone));
        }
        Timeline { fault, noticed, activity: self.activity_seen() }.samples(scenario)
    }

    /// Changes the controller, with every broker alive, and then has the new one create a probe.
    ///
    /// Kafka 3.9's is deposed by deleting `/controller`, since its crash would take a broker along.
    /// A takeover holds no election, so every peer's reaction starts once its winner is seated.
    pub(super) fn lose_controller(&mut self) -> Result<Vec<Sample>> {
        let probe = Topic::probe(self.next_serial())?;
        let mut fault = None;
        let seated = self.tripwire(&Key::ControllerEpoch)?;
        if let Some(mut takeover) = self.takeover.take() {
            takeover.kill()?;
            self.start_takeover()?;
        } else if let Some((client, _)) = &self.zookeeper {
            client.write([Op::Delete { path: Key::Controller.path(), version: None }])?;
        }
        let noticed = if let Some(((client, _), seated)) = self.zookeeper.as_ref().zip(seated) {
            let seated = seated.tripped()?;
            client.write([probe.znode()])?;
            seated
        } else {
            fault = Some(Stamp::now());
            self.replace_kraft_controller(&probe)?
        };
        self.partitions += 1;
        let activity = self.reach(Shape::Balanced)?;
        Timeline { fault, noticed: Some(noticed), activity }
            .samples_of_probe(Scenario::ColdFailover)
    }

    /// Gives the time at which the winner became active.
    fn replace_kraft_controller(&mut self, probe: &Topic) -> Result<Stamp> {
        let id = self.controller()?.context("there is no controller")?;
        let broker = self.live_brokers().next().context("no broker runs")?;
        let mut admin = Client::connect(broker.jvm.address())?;
        self.take_down(id)?.jvm.kill()?;
        admin.create(probe)?;
        self.await_sign(Sign::Active)
    }

    pub(super) fn create_topic(&mut self) -> Result<Vec<Sample>> {
        let (topic, mut admin) = (self.size.new_topic(self.next_serial())?, self.admin()?);

        let fault = Some(Stamp::now());
        admin.create(&topic)?;
        self.partitions += topic.assignments.len();
        let activity = self.reach(Shape::Balanced)?;

        admin.delete(&topic)?;
        self.partitions -= topic.assignments.len();
        Timeline { fault, noticed: None, activity }.samples(Scenario::TopicCreation)
    }

    /// Stops watching a node, until it is revived.
    fn take_down(&mut self, id: i32) -> Result<&mut Node> {
        let node = self.nodes.iter_mut().find(|node| node.id == id).context("no such node")?;
        node.is_live = false;
        Ok(node)
    }

    fn tripwire(&self, key: &Key) -> Result<Option<Tripwire>> {
        self.zookeeper.as_ref().map(|(client, _)| client.tripwire(key.path())).transpose()
    }

    /// When the sign was last logged in this run, once it has been.
    fn await_sign(&mut self, wanted: Sign) -> Result<Stamp> {
        poll(&format!("a controller to log {wanted:?}"), || {
            self.follow()?;
            Ok(self.signs.iter().filter(|(_, sign)| *sign == wanted).map(|&(at, _)| at).max())
        })
    }
}
