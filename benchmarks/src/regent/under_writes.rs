//! Nodes with records and default timeouts, harmed while clients write to every partition.
//!
//! Each node has a process to itself, and is a broker and a candidate.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, hint, thread};

use anyhow::{Context, Result, bail};
use cluster::{Cluster, ElectionType, NewTopic};
use integration_tests::{SyncStall, packet_loss};
use test_servers::{Process, Scratch, free_port};

use super::child::Child;
use super::host::{Brief, Office, Question};
use super::writers::Writers;
use crate::figures::{Measure, Scenario, Setup, Size};
use crate::goal::{Goal, Shape};
use crate::layout::Topic;
use crate::plan::{Contender, UNDER_WRITES};
use crate::runtime::block_on;
use crate::stopwatch::{PATIENCE, Sample, megabytes, poll, real};
use crate::store::{Client, Server};

/// A node that is back within two seconds was a false alarm, and gets a longer timeout next time.
const LEAST_FREEZE: Duration = Duration::from_secs(3);
/// A node that has just started is given longer, until it has answered once.
const FIRST_PROBES: Duration = Duration::from_millis(500);
const MACHINE_PAUSE: Duration = Duration::from_secs(3);
/// For how long writes are watched after a fault's end, which may itself hold them up.
const AFTERMATH: Duration = Duration::from_secs(3);
const BETWEEN_COUNTS: Duration = Duration::from_millis(100);
const SPINNERS_PER_CORE: usize = 2;

#[derive(Debug)]
pub(crate) struct UnderWrites {
    size: Size,
    topics: Vec<Topic>,
    endure: Option<Duration>,
    /// Each with the switch of its disk.
    nodes: Vec<(Child, SyncStall)>,
    cluster: Cluster,
    // Declared last, so that they outlive the nodes.
    server: Server,
    _logs: Scratch,
}

impl UnderWrites {
    pub(crate) fn start(
        Setup { size, store, .. }: Setup,
        scenarios: &[Scenario],
        endure: Option<Duration>,
    ) -> Result<Self> {
        let written = if scenarios.contains(&Scenario::Churn) { UNDER_WRITES } else { size };
        let (server, topics, logs) = (Server::start(store)?, written.topics()?, Scratch::new()?);
        let url = server.url("regent");
        let start = |id: cluster::BrokerId| {
            let disk = SyncStall::new()?;
            let is_lossy = scenarios.contains(&Scenario::PacketLoss);
            let brief = Brief {
                store: url.clone(),
                nodes: vec![(id.0, free_port()?)],
                is_broker: true,
                is_candidate: true,
                settings: vec![("auto.leader.rebalance.enable".into(), "false".into())],
                is_released: false,
                log_dir: Some(logs.path().join(id.to_string())),
                variables: if is_lossy { packet_loss()? } else { disk.variables() },
                port_for_questions: free_port()?,
            };
            Ok((Child::start(brief)?, disk))
        };
        let nodes = size.broker_ids().map(start).collect::<Result<_>>()?;
        Client::connect(&url)?.write(topics.iter().map(Topic::znode))?;
        let cluster = block_on(Cluster::connect(&url))?;
        Ok(Self { size, topics, endure, nodes, cluster, server, _logs: logs })
    }

    fn reach(&mut self, shape: Shape, more: usize) -> Result<()> {
        let written: usize = self.topics.iter().map(|topic| topic.assignments.len()).sum();
        let partitions = written + more;
        let check = Question::Check(Goal { partitions, shape });
        self.nodes.iter_mut().try_for_each(|(node, _)| {
            poll(&format!("every partition to be {shape:?}"), || {
                Ok(node.ask(check)?.shortfall.is_none().then_some(()))
            })
        })
    }

    fn start_writers(&self) -> Result<Writers> {
        let (directory, mut partitions) = (block_on(self.cluster.router())?, Vec::new());
        for topic in &self.topics {
            let routes = block_on(directory.topic(topic.name.as_str()))?;
            partitions.extend(topic.partitions().map(|(it, _)| (routes.clone(), it.partition)));
        }
        Writers::start(partitions.into_iter())
    }

    /// The position of the controller, or of a node that is not the controller.
    fn victim(&mut self, is_controller: bool) -> Result<usize> {
        let controller = poll("a controller", || {
            let offices = self.nodes.iter_mut().map(|(node, _)| node.office());
            let offices = offices.collect::<Result<Vec<_>>>()?;
            Ok(offices.iter().position(|office| matches!(office, Office::Serving { .. })))
        })?;
        Ok(if is_controller { controller } else { (controller + 1) % self.nodes.len() })
    }

    fn freeze(&mut self, writers: &Writers, is_controller: bool) -> Result<()> {
        let victim = self.victim(is_controller)?;
        let process = &mut self.nodes[victim].0.process;
        process.pause()?;
        thread::sleep(LEAST_FREEZE);
        writers.await_progress()?;
        process.resume()
    }

    /// The victim is then restarted, as it would remember a short stall as a false alarm.
    fn hang_disk(&mut self, writers: &Writers) -> Result<()> {
        let at = self.victim(false)?;
        let (victim, disk) = &mut self.nodes[at];
        disk.begin()?;
        writers.await_progress()?;
        victim.process.kill()?;
        disk.end()?;
        *victim = Child::start(Brief { port_for_questions: free_port()?, ..victim.brief.clone() })?;
        Ok(())
    }

    fn stop_store(&mut self, length: Duration) -> Result<()> {
        self.server.kill()?;
        thread::sleep(length);
        self.server.restart()?;
        // The outage is over only once there is a controller again.
        self.victim(true).map(drop)
    }

    fn pause_machine(&mut self) -> Result<()> {
        let nodes = self.nodes.iter_mut().map(|(node, _)| &mut node.process);
        let mut all: Vec<&mut Process> = nodes.collect();
        all.iter_mut().try_for_each(|process| process.pause())?;
        self.server.pause()?;
        thread::sleep(MACHINE_PAUSE);
        all.iter_mut().try_for_each(|process| process.resume())?;
        self.server.resume()
    }

    /// Creates a topic, waits until each node has made its logs, and deletes it.
    fn churn(&mut self) -> Result<Vec<Sample>> {
        let admin = block_on(self.cluster.admin())?.with_timeout(PATIENCE);
        let (before, started) = (self.bytes_written()?, Instant::now());
        let count = self.size.partitions;
        block_on(admin.create_topic(NewTopic::spread("churn", count.try_into()?, 3)))?;
        self.await_logs(count)?;
        self.reach(Shape::Whole, count)?;
        block_on(admin.delete_topic("churn"))?;
        self.await_logs(0)?;
        self.reach(Shape::Whole, 0)?;

        let written = self.bytes_written()?.into_iter().zip(before).map(|(now, then)| now - then);
        let written = megabytes(written.max().unwrap_or_default());
        Ok(vec![
            Sample::time(Scenario::Churn, Measure::Applied, started.elapsed()),
            Sample::new(Scenario::Churn, Measure::DiskBytes, written),
        ])
    }

    fn await_logs(&self, more: usize) -> Result<()> {
        let folders = self.nodes.iter().filter_map(|(node, _)| node.brief.log_dir.as_ref());
        for folder in folders {
            poll("a node's logs", || {
                thread::sleep(BETWEEN_COUNTS);
                let entries = fs::read_dir(folder)?.flatten();
                let logs = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
                Ok((logs.count() == UNDER_WRITES.partitions + more).then_some(()))
            })?;
        }
        Ok(())
    }

    fn bytes_written(&self) -> Result<Vec<u64>> {
        self.nodes.iter().map(|(node, _)| node.bytes_written_to_disk()).collect()
    }

    fn alarms(&mut self) -> Result<usize> {
        self.nodes.iter_mut().map(|(node, _)| Ok(node.ask(Question::Status)?.alarms)).sum()
    }
}

impl Contender for UnderWrites {
    fn prepare(&mut self) -> Result<()> {
        self.reach(Shape::Whole, 0)?;
        let all = self.topics.iter().flat_map(Topic::partitions).map(|(name, _)| name);
        block_on(block_on(self.cluster.admin())?.elect(ElectionType::Preferred, all))?;
        self.reach(Shape::Balanced, 0)?;
        thread::sleep(FIRST_PROBES);
        self.nodes.iter_mut().try_for_each(|(node, _)| node.ask(Question::Forget).map(drop))
    }

    fn run(&mut self, scenario: Scenario) -> Result<Vec<Sample>> {
        let length = self.endure.or(scenario.length()).context("it has no length");
        let writers = self.start_writers()?;
        let mut samples = Vec::new();
        match scenario {
            Scenario::Churn => samples = self.churn()?,
            Scenario::FrozenBroker => self.freeze(&writers, false)?,
            Scenario::FrozenController => self.freeze(&writers, true)?,
            Scenario::HungDisk => self.hang_disk(&writers)?,
            Scenario::StoreOutage => self.stop_store(length?)?,
            Scenario::Saturation => saturate(length?)?,
            Scenario::PacketLoss => thread::sleep(length?),
            Scenario::MachinePause => self.pause_machine()?,
            _ => bail!("it is not played under writes"),
        }
        thread::sleep(AFTERMATH);
        let tally = writers.finish()?;

        samples.extend([
            Sample::time(scenario, Measure::Pause, tally.longest_pause),
            Sample::new(scenario, Measure::FailedWrites, real(tally.failed)),
            Sample::new(scenario, Measure::Handovers, real(tally.handovers)),
        ]);
        if scenario.length().is_some()
            || matches!(scenario, Scenario::MachinePause | Scenario::Churn)
        {
            samples.push(Sample::new(scenario, Measure::FalseAlarms, real(self.alarms()?)));
        }
        Ok(samples)
    }
}

/// Keeps every core busy, with threads of the same priority as the nodes'.
fn saturate(length: Duration) -> Result<()> {
    let (spinners, is_over) =
        (SPINNERS_PER_CORE * thread::available_parallelism()?.get(), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..spinners {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    hint::spin_loop();
                }
            });
        }
        thread::sleep(length);
        is_over.store(true, Relaxed);
    });
    Ok(())
}
