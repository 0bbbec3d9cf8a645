//! An Apache Helix cluster: `LeaderStandby` replicas without records, placed by preference lists.
//!
//! As with Regent, the victim and each controller have a process to themselves. A process that is
//! to die is paused, and woken afterwards, so that no run meets a JVM that has yet to warm up.

mod replicas;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use coord_api::{Op, Select, ZPath};
use serde_json::{Value, json};
use test_servers::{Jars, Process, Scratch, Tuning, stdout_of};

use self::replicas::Replicas;
use crate::figures::{Scenario, Size, Store};
use crate::goal::Shape;
use crate::layout::{Topic, VICTIM};
use crate::plan::Contender;
use crate::stopwatch::{Activity, PATIENCE, Sample, Stamp, Timeline, Watched, poll};
use crate::store::{Client, Server};
use crate::tail::Tail;

const RELEASE: &str = "1.4.3";
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/java/HelixRoles.java");
/// Only reactions are timed, and a process that is paused again and again must not give up.
const OPTIONS: [&str; 2] =
    ["-Dzk.session.timeout=3000", "-Dhelixmanager.maxDisconnectThreshold=999"];
const CONTROLLERS: [&str; 2] = ["first", "second"];

#[derive(Debug)]
pub(crate) struct Helix {
    size: Size,
    serial: usize,
    replicas: Replicas,
    activity: Activity,
    crowd: (Process, Tail),
    /// `None` while it is stopped.
    victim: Option<(Process, Tail)>,
    controllers: Vec<Process>,
    client: Client,
    launcher: Launcher,
}

#[derive(Debug)]
struct Launcher {
    jars: Jars,
    classes: Scratch,
    server: Server,
}

impl Launcher {
    fn new() -> Result<Self> {
        let artifact = format!("org.apache.helix:helix-core:{RELEASE}");
        let jars = Jars::resolve(&format!("helix-{RELEASE}"), &[&artifact])?;
        let classes = Scratch::new()?;
        let mut javac = Command::new("javac");
        javac.args(["-Xlint:all", "-Werror", "-proc:none", "-cp"]).arg(jars.class_path());
        stdout_of(javac.arg("-d").arg(classes.path()).arg(SOURCE))
            .context("Helix's participants need a JDK, 11 or later, with javac on PATH")?;
        Ok(Self { jars, classes, server: Server::start(Store::Zookeeper)? })
    }

    fn command(&self, role: &str, names: impl IntoIterator<Item: ToString>) -> Result<Command> {
        let class_path = std::env::join_paths([&*self.jars.class_path(), self.classes.path()])?;
        let mut java = self.jars.java(Tuning::Stock)?;
        java.arg("-cp").arg(class_path).args(OPTIONS);
        java.args(["HelixRoles", role, self.server.address()]);
        java.args(names.into_iter().map(|name| name.to_string()));
        Ok(java)
    }

    fn start(&self, role: &str, names: impl IntoIterator<Item: ToString>) -> Result<Process> {
        let mut process = Process::spawn(&mut self.command(role, names)?)?;
        poll("Helix to connect", || {
            ensure!(process.exit_status()?.is_none(), "Helix ended: {}", process.log_tail());
            Ok(process.log().contains("connected\n").then_some(()))
        })?;
        Ok(process)
    }
}

impl Helix {
    pub(crate) fn start(size: Size) -> Result<Self> {
        let launcher = Launcher::new()?;
        stdout_of(&mut launcher.command("found", size.broker_ids())?)?;
        let mut cluster = Self {
            size,
            serial: 0,
            replicas: Replicas::default(),
            activity: Activity::default(),
            crowd: (launcher.start("hold", size.broker_ids().skip(1))?, Tail::default()),
            victim: Some((launcher.start("hold", [VICTIM])?, Tail::default())),
            controllers: Vec::new(),
            client: Client::connect(&launcher.server.url("helix"))?,
            launcher,
        };
        for name in CONTROLLERS {
            cluster.controllers.push(cluster.launcher.start("control", [name])?);
        }
        size.topics()?.iter().try_for_each(|topic| cluster.add(topic))?;
        Ok(cluster)
    }

    fn add(&mut self, topic: &Topic) -> Result<()> {
        let lists = self.replicas.add(topic);
        let ideal_state = json!({
            "id": topic.name.as_str(),
            "simpleFields": {
                "NUM_PARTITIONS": topic.assignments.len().to_string(),
                "REPLICAS": topic.assignments[0].replicas().len().to_string(),
                "REBALANCE_MODE": "SEMI_AUTO",
                "STATE_MODEL_DEF_REF": "LeaderStandby",
                "STATE_MODEL_FACTORY_NAME": "DEFAULT",
            },
            "listFields": lists,
            "mapFields": {},
        });
        self.client.write([Op::create(ideal_state_of(topic)?, ideal_state.to_string())])
    }

    fn lose_participant(&mut self, scenario: Scenario) -> Result<Vec<Sample>> {
        let (mut victim, tail) = self.victim.take().context("the victim is not running")?;
        let gone = self.client.tripwire(ZPath::new(format!("/LIVEINSTANCES/{VICTIM}"))?)?;
        self.replicas.forget(VICTIM);
        let is_silent = scenario == Scenario::SilentDeath;

        let fault = Some(Stamp::now());
        if is_silent { victim.pause() } else { victim.terminate() }?;
        let noticed = Some(gone.tripped()?).filter(|_| is_silent);
        let activity = self.settle(&Shape::Without(VICTIM.0))?;

        if is_silent {
            victim.resume()?;
            self.victim = Some((victim, tail));
        } else {
            victim.wait(PATIENCE)?;
        }
        Timeline { fault, noticed, activity }.samples(scenario)
    }

    /// The probe is added once the seat is empty, and the failover ends when it is led.
    fn lose_controller(&mut self) -> Result<Vec<Sample>> {
        let seat = ZPath::new("/CONTROLLER/LEADER")?;
        let znodes = self.client.read(&[Select::Node(seat.clone())])?;
        let holder: Value = serde_json::from_slice(&znodes.first().context("no controller")?.data)?;
        let at = CONTROLLERS.iter().position(|name| holder["id"] == *name).context("a stranger")?;
        let vacated = self.client.tripwire(seat)?;
        self.serial += 1;

        let fault = Some(Stamp::now());
        self.controllers[at].pause()?;
        let noticed = Some(vacated.tripped()?);
        self.add(&Topic::probe(self.serial)?)?;
        let activity = self.settle(&Shape::Balanced)?;

        self.controllers[at].resume()?;
        Timeline { fault, noticed, activity }.samples_of_probe(Scenario::ColdFailover)
    }

    fn create_resource(&mut self) -> Result<Vec<Sample>> {
        self.serial += 1;
        let topic = self.size.new_topic(self.serial)?;

        let fault = Some(Stamp::now());
        self.add(&topic)?;
        let activity = self.settle(&Shape::Balanced)?;

        self.client.write([Op::Delete { path: ideal_state_of(&topic)?, version: None }])?;
        self.replicas.remove(&topic);
        Timeline { fault, noticed: None, activity }.samples(Scenario::TopicCreation)
    }
}

fn ideal_state_of(topic: &Topic) -> Result<ZPath> {
    Ok(ZPath::new(format!("/IDEALSTATES/{}", topic.name))?)
}

impl Watched for Helix {
    type Goal = Shape;

    fn lull(&self) -> Duration {
        Duration::from_millis(700)
    }

    fn activity(&mut self) -> Result<Activity> {
        for (process, tail) in [&mut self.crowd].into_iter().chain(&mut self.victim) {
            let news = tail.news(process)?;
            let taken = news.lines().filter_map(|line| self.replicas.take_in(line));
            self.activity = taken.fold(self.activity, Activity::and);
        }
        Ok(self.activity)
    }

    fn shortfall(&mut self, shape: &Shape) -> Result<Option<String>> {
        Ok(self.replicas.shortfall(*shape))
    }
}

impl Contender for Helix {
    fn prepare(&mut self) -> Result<()> {
        if self.victim.is_none() {
            self.victim = Some((self.launcher.start("hold", [VICTIM])?, Tail::default()));
        }
        self.settle(&Shape::Balanced)?;
        self.activity = Activity::default();
        Ok(())
    }

    fn run(&mut self, scenario: Scenario) -> Result<Vec<Sample>> {
        match scenario {
            Scenario::SilentDeath | Scenario::ControlledShutdown => self.lose_participant(scenario),
            Scenario::ColdFailover => self.lose_controller(),
            Scenario::TopicCreation => self.create_resource(),
            _ => bail!("it is not played with Helix"),
        }
    }
}
