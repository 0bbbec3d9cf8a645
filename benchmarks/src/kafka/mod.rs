//! Kafka's released brokers, under Kafka 3.9's controller, under Regent's, or under KRaft.
//!
//! Their logs say when they applied what, and their metadata whether they are done.

mod client;
mod log;
mod nodes;
mod scenarios;

use std::env;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cluster::{BrokerId, Cluster};
use takeover::{Port, Takeover};
use test_servers::{Process, eventually, free_port};
use znodes::{ControllerZnode, Key};

use self::client::Client;
use self::log::Sign;
use self::nodes::Node;
use crate::figures::{Peer, Scenario, Setup, Size, Store};
use crate::goal::{Goal, Shape};
use crate::layout::Topic;
use crate::plan::Contender;
use crate::runtime::block_on;
use crate::stopwatch::{Activity, Sample, Stamp, Watched, poll};
use crate::store::{self, Server};

const FIRST_TAKEOVER_ID: usize = 500;

#[derive(Debug)]
pub(crate) struct Kafka {
    size: Size,
    topics: Vec<Topic>,
    /// With those of the probes.
    partitions: usize,
    /// Names what is made next: a controller, or a topic.
    serial: usize,
    nodes: Vec<Node>,
    /// What live nodes have logged in this run.
    signs: Vec<(Stamp, Sign)>,
    /// The KRaft controller that last said that it is active.
    active: Option<(Stamp, i32)>,
    takeover: Option<Process>,
    /// `None` with KRaft.
    zookeeper: Option<(store::Client, Server)>,
}

impl Kafka {
    pub(crate) fn start(Setup { size, peer, store }: Setup) -> Result<Self> {
        let (nodes, zookeeper) = if store == Store::Raft {
            (nodes::on_kraft(size)?, None)
        } else {
            let server = Server::start(store)?;
            let client = store::Client::connect(&server.url("kafka"))?;
            let connect = format!("{}/kafka", server.address());
            (nodes::on_zookeeper(size, &connect)?, Some((client, server)))
        };
        let mut cluster = Self {
            size,
            topics: size.topics()?,
            partitions: size.partitions,
            serial: 0,
            nodes,
            signs: Vec::new(),
            active: None,
            takeover: None,
            zookeeper,
        };
        cluster.revive()?;
        for topic in &cluster.topics {
            // The controller may not have heard of every broker yet.
            eventually("a topic's creation", || cluster.admin()?.create(topic))?;
        }
        if peer == Peer::Takeover {
            cluster.reach(Shape::Whole)?;
            let id = cluster.start_takeover()?;
            poll("the takeover", || Ok((cluster.controller()? == Some(id)).then_some(())))?;
        }
        Ok(cluster)
    }

    /// Starts or wakes every node that is down.
    fn revive(&mut self) -> Result<()> {
        let mut down: Vec<_> = self.nodes.iter_mut().filter(|node| !node.is_live).collect();
        down.iter_mut().try_for_each(|node| node.revive())?;
        down.iter_mut().try_for_each(|node| node.await_service())
    }

    /// Starts a process that [takes over](take_over), and gives its id.
    fn start_takeover(&mut self) -> Result<i32> {
        let id = i32::try_from(FIRST_TAKEOVER_ID + self.next_serial())?;
        let (_, server) = self.zookeeper.as_ref().context("KRaft cannot be taken over")?;
        let mut command = Command::new(env::current_exe()?);
        command.args([
            "takeover",
            &server.url("kafka"),
            &id.to_string(),
            &free_port()?.to_string(),
        ]);
        self.takeover = Some(Process::spawn(&mut command)?);
        Ok(id)
    }

    fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    fn controller(&mut self) -> Result<Option<i32>> {
        self.follow()?;
        let Some((client, _)) = &self.zookeeper else { return Ok(self.active.map(|(_, id)| id)) };
        let seat = client.read(&[Key::Controller.select()])?.pop();
        let seat = seat.map(|znode| ControllerZnode::parse(&znode.data)).transpose()?;
        Ok(seat.and_then(|seat| seat.holder).map(|id| id.0))
    }

    fn live_brokers(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_broker && node.is_live)
    }

    fn admin(&self) -> Result<Client> {
        let broker = self.live_brokers().next().context("no broker runs")?;
        Client::connect(broker.jvm.address())?.follow_to_controller()
    }

    fn reach(&mut self, shape: Shape) -> Result<Activity> {
        self.settle(&Goal { partitions: self.partitions, shape })
    }

    /// Reads the live nodes' logs to their ends.
    fn follow(&mut self) -> Result<()> {
        for node in self.nodes.iter_mut().filter(|node| node.is_live) {
            let signs = node.signs()?;
            let victories = signs.iter().filter(|(_, sign)| *sign == Sign::Active);
            self.active = self.active.max(victories.map(|&(at, _)| (at, node.id)).max());
            self.signs.extend(signs);
        }
        if let Some(process) = &mut self.takeover {
            ensure!(process.exit_status()?.is_none(), "the takeover ended: {}", process.log_tail());
        }
        Ok(())
    }

    fn activity_seen(&self) -> Activity {
        let activities = self.signs.iter().filter_map(|&(at, sign)| match sign {
            Sign::Led => Some(Activity::led(at)),
            Sign::Applied => Some(Activity::applied(at)),
            Sign::Fenced | Sign::Active => None,
        });
        activities.fold(Activity::default(), Activity::and)
    }
}

impl Watched for Kafka {
    type Goal = Goal;

    fn lull(&self) -> Duration {
        Duration::from_millis(700)
    }

    fn activity(&mut self) -> Result<Activity> {
        self.follow()?;
        Ok(self.activity_seen())
    }

    fn shortfall(&mut self, goal: &Goal) -> Result<Option<String>> {
        for node in self.live_brokers() {
            if let Some(why) = Client::connect(node.jvm.address())?.shortfall(*goal)? {
                return Ok(Some(format!("broker {}: {why}", node.id)));
            }
        }
        Ok(None)
    }
}

impl Contender for Kafka {
    fn prepare(&mut self) -> Result<()> {
        self.revive()?;
        self.reach(Shape::Whole)?;
        if self.shortfall(&Goal { partitions: self.partitions, shape: Shape::Balanced })?.is_some()
        {
            let mut admin = self.admin()?;
            self.topics.iter().try_for_each(|topic| admin.elect_preferred(topic))?;
            self.reach(Shape::Balanced)?;
        }
        Ok(())
    }

    fn run(&mut self, scenario: Scenario) -> Result<Vec<Sample>> {
        self.follow()?;
        self.signs.clear();
        match scenario {
            Scenario::ColdFailover if !self.size.is_all_in_one() => self.lose_controller(),
            Scenario::BrokerCrash
            | Scenario::SilentDeath
            | Scenario::FrozenBroker
            | Scenario::FrozenController
            | Scenario::ControlledShutdown
            | Scenario::ColdFailover => self.lose_broker(scenario),
            Scenario::TopicCreation => self.create_topic(),
            _ => bail!("it is not played with Kafka"),
        }
    }
}

/// What `regent takeover` does, until the process is killed.
pub(crate) fn take_over(store: &str, id: BrokerId, port: u16) -> Result<()> {
    block_on(async {
        let ports = vec![Port::new(format!("127.0.0.1:{port}").parse()?)];
        let takeover = Takeover::new(&Cluster::connect(store).await?, id, ports);
        Ok(takeover.prepare().await?.lead_until(std::future::pending()).await?)
    })
}
