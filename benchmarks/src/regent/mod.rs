//! A cluster of Regent's own nodes.
//!
//! The victim and each controller have a process to themselves, and all other brokers share one.
//! In an [all-in-one](Size::is_all_in_one) cluster each of three processes is both.

mod child;
mod duties;
mod failures;
pub(crate) mod host;
mod under_writes;
mod workloads;
mod writers;

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;
use std::{env, slice, thread};

use anyhow::{Context, Result, bail, ensure};
use cluster::{Admin, BrokerEpoch, BrokerId, Cluster, ElectionType};
use coord_api::Op;
use test_servers::{free_port, stdout_of};
use znodes::{Folder, Key};

use self::child::Child;
use self::host::{Brief, Question, Status};
pub(crate) use self::under_writes::UnderWrites;
use crate::figures::{Measure, Peer, Scenario, Setup, Size};
use crate::floor::Floor;
use crate::goal::{Goal, Shape};
use crate::layout::{Topic, VICTIM};
use crate::plan::{Contender, DUTIES};
use crate::runtime::block_on;
use crate::stopwatch::{Activity, PATIENCE, Sample, Watched, poll, real};
use crate::store::{Client, ETCD_QUOTA, Server};

const ELECTIONS_PER_REQUEST: usize = 20_000;
/// The probes of more nodes than this fill two cores by themselves, unless they are made rarer.
const MOST_PROBED_AT_DEFAULTS: usize = 300;
const SLOW_PROBES_MS: &str = "2500";
/// Listing the deltas is work for the store.
const BETWEEN_LISTINGS: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Regent {
    is_released: bool,
    /// With one, the cluster starts empty.
    last_duty: Option<Scenario>,
    size: Size,
    topics: Vec<Topic>,
    /// With those of the probes.
    partitions: usize,
    /// Names what is made next: a controller, or a topic.
    serial: usize,
    /// The processes of the live brokers.
    brokers: Vec<Child>,
    /// `None` in an all-in-one cluster.
    controller: Option<Child>,
    floor: Floor,
    client: Client,
    // Declared last, so that it outlives its clients.
    server: Server,
}

impl Regent {
    pub(crate) fn start(
        Setup { size, store, peer }: Setup,
        scenarios: &[Scenario],
    ) -> Result<Self> {
        let last_duty = scenarios.iter().copied().rfind(|it| DUTIES.contains(it));
        let topics = if last_duty.is_some() { Vec::new() } else { size.topics()? };
        let server = Server::start(store)?;
        let client = Client::connect(&server.url("regent"))?;
        let mut cluster = Self {
            is_released: peer == Peer::Released,
            last_duty,
            size,
            partitions: topics.iter().map(|topic| topic.assignments.len()).sum(),
            serial: 0,
            brokers: Vec::new(),
            controller: None,
            floor: Floor::new(&server, client.clone(), &topics)?,
            topics,
            client,
            server,
        };
        if size.is_all_in_one() {
            for id in size.broker_ids() {
                cluster.add_brokers(vec![(id.0, free_port()?)])?;
            }
            cluster.client.write(cluster.topics.iter().map(Topic::znode))?;
        } else {
            cluster.add_brokers(vec![(VICTIM.0, free_port()?)])?;
            cluster.add_brokers(size.broker_ids().skip(1).map(|id| (id.0, 0)).collect())?;
            cluster.seed()?;
            cluster.controller = Some(cluster.start_controller(0)?);
        }
        cluster.reach(Shape::Balanced)?;
        Ok(cluster)
    }

    fn brief(&self, nodes: Vec<(i32, u16)>, is_broker: bool) -> Result<Brief> {
        let mut settings = vec![("auto.leader.rebalance.enable".into(), "false".into())];
        if !self.is_released {
            settings.push(("store.quota.bytes".into(), ETCD_QUOTA.to_string()));
            // Nothing here would be moved, but each change of the brokers would have it all surveyed.
            settings.push(("auto.replica.repair.enable".into(), "false".into()));
            settings.push(("auto.replica.balance.enable".into(), "false".into()));
        }
        if self.size.brokers > MOST_PROBED_AT_DEFAULTS && !self.is_released {
            settings.push(("hang.detection.timeout.ms".into(), SLOW_PROBES_MS.into()));
        }
        Ok(Brief {
            store: self.server.url("regent"),
            nodes,
            is_broker,
            is_candidate: !is_broker || self.size.is_all_in_one(),
            settings,
            is_released: self.is_released,
            log_dir: None,
            variables: Vec::new(),
            port_for_questions: free_port()?,
        })
    }

    fn add_brokers(&mut self, nodes: Vec<(i32, u16)>) -> Result<()> {
        self.brokers.push(Child::start(self.brief(nodes, true)?)?);
        Ok(())
    }

    fn start_controller(&mut self, standbys: u8) -> Result<Child> {
        let id = i32::try_from(self.size.brokers + self.next_serial())?;
        let mut brief = self.brief(vec![(id, free_port()?)], false)?;
        brief.settings.push(("controller.standby.count".into(), standbys.to_string()));
        Child::start(brief)
    }

    fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    /// Stores what an earlier controller would have, which is far quicker than asking one to.
    fn seed(&self) -> Result<()> {
        let epochs = self.registrations()?;
        self.client.write([Op::create(Key::ControllerEpoch.path(), "1")])?;
        self.client.write(self.topics.iter().map(Topic::znode))?;
        let states = self.topics.iter().flat_map(|it| it.states(|_| true, |id| epochs[&id]));
        self.client.write(states)
    }

    fn registrations(&self) -> Result<BTreeMap<BrokerId, BrokerEpoch>> {
        let znodes = self.client.read(&[Folder::Brokers.children()])?;
        let epochs: BTreeMap<_, _> = (znodes.iter())
            .filter_map(|znode| match Key::parse(&znode.path)? {
                Key::Broker(id) => Some((id, BrokerEpoch(znode.stat.created.0))),
                _ => None,
            })
            .collect();
        ensure!(self.size.broker_ids().all(|id| epochs.contains_key(&id)), "a broker has gone");
        Ok(epochs)
    }

    fn admin(&self) -> Result<Admin> {
        let url = self.server.url("regent");
        Ok(block_on(async { Cluster::connect(&url).await?.admin().await })?.with_timeout(PATIENCE))
    }

    fn ask_brokers(&mut self, question: Question) -> Result<Vec<Status>> {
        self.brokers.iter_mut().map(|child| child.ask(question)).collect()
    }

    fn forget(&mut self) -> Result<()> {
        self.ask_brokers(Question::Forget).map(drop)
    }

    fn reach(&mut self, shape: Shape) -> Result<Activity> {
        self.settle(&Goal { partitions: self.partitions, shape })
    }

    /// Waits until the znodes have caught up with the deltas, which is work that a run leaves behind.
    fn await_checkpoints(&self) -> Result<()> {
        let mut behind: Vec<_> = self.topics.iter().map(|it| Key::deltas_of(&it.name)).collect();
        poll("the deltas to go", || {
            while let Some(last) = behind.last() {
                if !self.client.read(slice::from_ref(last))?.is_empty() {
                    thread::sleep(BETWEEN_LISTINGS);
                    return Ok(None);
                }
                behind.pop();
            }
            Ok(Some(()))
        })
    }

    /// How often the controller has found that a node hangs, since the last call.
    fn take_alarms(&mut self) -> Result<usize> {
        let Some(controller) = &mut self.controller else { return Ok(0) };
        let alarms = controller.ask(Question::Status)?.alarms;
        controller.ask(Question::Forget).map(|_| alarms)
    }

    fn play(&mut self, scenario: Scenario) -> Result<Vec<Sample>> {
        match scenario {
            Scenario::BrokerCrash | Scenario::BrokerReturn => {
                self.lose_broker(Scenario::BrokerCrash)
            }
            Scenario::SilentDeath | Scenario::ControlledShutdown => self.lose_broker(scenario),
            Scenario::ColdFailover if self.size.is_all_in_one() => self.lose_controlling_broker(),
            Scenario::ColdFailover | Scenario::Memory => self.lose_controller(false),
            Scenario::WarmFailover => self.lose_controller(true),
            Scenario::TopicCreation => self.create_topic(),
            Scenario::Reassignment => self.reassign(),
            Scenario::CrashDuringMove => self.crash_during_move(),
            Scenario::IsrChanges => self.change_isrs(),
            Scenario::BulkCreation => self.do_duties(),
            Scenario::Idle => self.idle(),
            _ => bail!("it is played only under writes"),
        }
    }

    /// Takes a broker's process out of those that are watched.
    fn single_out(&mut self, id: BrokerId) -> Result<Child> {
        let at = self.brokers.iter().position(|child| child.brief.nodes[0].0 == id.0);
        Ok(self.brokers.remove(at.with_context(|| format!("broker {id} is not running"))?))
    }

    /// Gives a broker that has come back its leaderships again.
    fn rebalance(&mut self, id: BrokerId) -> Result<()> {
        let partitions = self.topics.iter().flat_map(Topic::partitions);
        let preferring: Vec<_> =
            partitions.filter(|(_, it)| it.preferred() == id).map(|(name, _)| name).collect();
        let admin = self.admin()?;
        for some in preferring.chunks(ELECTIONS_PER_REQUEST) {
            block_on(admin.elect(ElectionType::Preferred, some.iter().cloned()))?;
        }
        self.reach(Shape::Balanced).map(drop)
    }
}

impl Watched for Regent {
    type Goal = Goal;

    fn lull(&self) -> Duration {
        let entries = u32::try_from(self.size.partitions * self.size.brokers).unwrap_or(u32::MAX);
        Duration::from_millis(100) + Duration::from_nanos(50) * entries
    }

    fn activity(&mut self) -> Result<Activity> {
        let statuses = self.ask_brokers(Question::Status)?;
        Ok(statuses.iter().map(|it| it.activity).fold(Activity::default(), Activity::and))
    }

    fn shortfall(&mut self, goal: &Goal) -> Result<Option<String>> {
        let statuses = self.ask_brokers(Question::Check(*goal))?;
        let held: usize = statuses.iter().map(|status| status.leaderships).sum();
        let unled = (held != goal.partitions)
            .then(|| format!("they hold {held} leaderships for {} partitions", goal.partitions));
        Ok(statuses.into_iter().find_map(|status| status.shortfall).or(unled))
    }
}

impl Contender for Regent {
    fn prepare(&mut self) -> Result<()> {
        self.await_checkpoints()
    }

    fn run(&mut self, scenario: Scenario) -> Result<Vec<Sample>> {
        let mut samples = self.play(scenario)?;
        // The floor stands once, beside today's code.
        samples.retain(|sample| !(self.is_released && sample.is_floor));
        let alarms = self.take_alarms()?;
        if self.controller.is_some() && !self.is_released && scenario != Scenario::SilentDeath {
            samples.push(Sample::new(scenario, Measure::FalseAlarms, real(alarms)));
        }
        Ok(samples)
    }
}

/// What the controller's core alone holds. It is the same in every run.
pub(crate) fn core_heap(size: Size) -> Result<Sample> {
    let mut command = Command::new(env::current_exe()?.with_file_name("core-heap"));
    command.args([size.partitions, size.brokers].map(|count| count.to_string()));
    let bytes: f64 = stdout_of(&mut command)?.trim().parse()?;
    Ok(Sample::new(Scenario::Memory, Measure::Heap, bytes / real(size.partitions)))
}
