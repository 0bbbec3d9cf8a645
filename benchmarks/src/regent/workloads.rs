//! Scenarios in which the controller is given work. Each leaves the cluster as large as it found it.

use std::collections::{BTreeMap, HashMap};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cluster::{
    Assignment, BrokerEpoch, BrokerId, NewTopic, PartitionEpoch, PartitionIndex, TopicId,
    TopicPartition,
};
use futures_util::future::try_join_all;
use replica_fsm::{IsrProposal, Member};
use tokio::task::JoinHandle;
use wire::Connection;
use znodes::{Key, StateZnode};

use super::Regent;
use super::host::{Question, Status};
use crate::figures::{Measure, Scenario};
use crate::goal::Shape;
use crate::layout::{REPLICAS, Topic, VICTIM};
use crate::runtime::{block_on, spawn};
use crate::stopwatch::{PATIENCE, Sample, Stamp, Timeline, poll, real};

/// As many as a node sends.
const PROPOSALS_PER_REQUEST: usize = 4096;
const TOPICS_WITH_ISR_CHANGES: usize = 25;
/// The kernel counts CPU time in hundredths of a second, which this makes 0.05% of a core.
const IDLE_TIME: Duration = Duration::from_secs(20);

type Proposal = (TopicId, PartitionIndex, IsrProposal);

impl Regent {
    pub(super) fn create_topic(&mut self) -> Result<Vec<Sample>> {
        let (topic, admin) = (self.size.new_topic(self.next_serial())?, self.admin()?);
        let lists = topic.assignments.iter().map(|it| it.replicas().iter().copied());
        let request = NewTopic::explicit(topic.name.as_str(), lists);
        self.forget()?;

        let fault = Some(Stamp::now());
        block_on(admin.create_topic(request))?;
        self.partitions += topic.assignments.len();
        let activity = self.reach(Shape::Balanced)?;
        let scenario = Scenario::TopicCreation;
        let mut samples = Timeline { fault, noticed: None, activity }.samples(scenario)?;

        let floor = self.floor.topic_creation(&topic)?;
        samples.push(Sample::time(scenario, Measure::Reaction, floor).of_the_floor());
        block_on(admin.delete_topic(topic.name.as_str()))?;
        self.partitions -= topic.assignments.len();
        self.reach(Shape::Balanced)?;
        Ok(samples)
    }

    pub(super) fn reassign(&mut self) -> Result<Vec<Sample>> {
        let (fault, request) = self.start_move()?;
        block_on(request)??;
        let activity = self.reach(Shape::Balanced)?;
        let removals = self.count(|status| status.removals)?;
        ensure!(removals >= self.size.partitions, "only {removals} replicas were removed");
        Timeline { fault: Some(fault), noticed: None, activity }.samples(Scenario::Reassignment)
    }

    /// A move changes no leader, so every new one is due to the crash.
    pub(super) fn crash_during_move(&mut self) -> Result<Vec<Sample>> {
        let mut victim = self.single_out(VICTIM)?;
        let gone = self.client.tripwire(Key::Broker(VICTIM).path())?;
        let (_, request) = self.start_move()?;
        // Each move makes several changes, so this is early in it, with the most work queued.
        let moves = self.size.partitions;
        poll("the move", || Ok((self.count(|it| it.changes)? >= moves).then_some(())))?;
        let removals = self.count(|status| status.removals)?;

        let fault = Some(Stamp::now());
        victim.process.kill()?;
        let noticed = Some(gone.tripped()?);
        block_on(request)??;
        let activity = self.reach(Shape::LedWithout(VICTIM.0))?;
        ensure!(removals < moves * 3 / 4, "the move was nearly over before the crash");
        ensure!(activity.first_led > fault, "a leader changed before the crash");

        self.bring_back(victim)?;
        Timeline { fault, noticed, activity }.samples(Scenario::CrashDuringMove)
    }

    /// Asks that each partition's last replica be swapped for a broker other than the victim.
    pub(super) fn start_move(&mut self) -> Result<(Stamp, JoinHandle<Result<()>>)> {
        ensure!(self.size.brokers > REPLICAS + 1, "a move needs five brokers or more");
        let others: Vec<_> = self.size.broker_ids().filter(|&id| id != VICTIM).collect();
        let assignments = self.topics.iter_mut().flat_map(|topic| &mut topic.assignments);
        for (number, assignment) in assignments.enumerate() {
            let mut in_turn = others.iter().cycle().skip(number % others.len());
            let newcomer = in_turn.find(|&&id| !assignment.contains(id));
            let staying = &assignment.replicas()[..REPLICAS - 1];
            *assignment = Assignment::new(staying.iter().chain(newcomer).copied())?;
        }
        let targets = self.topics.iter().flat_map(Topic::partitions);
        let targets: Vec<_> = targets.map(|(name, target)| (name, target.clone())).collect();
        let admin = self.admin()?;
        self.forget()?;
        let request = async move {
            let results = admin.reassign(targets).await?;
            Ok(results.into_values().collect::<Result<(), _>>()?)
        };
        Ok((Stamp::now(), spawn(request)))
    }

    /// Drops a follower from many ISRs in their leaders' names. The leaders then add it again.
    pub(super) fn change_isrs(&mut self) -> Result<Vec<Sample>> {
        let before = self.some_states()?;
        let mut by_leader: HashMap<Member, Vec<Proposal>> = HashMap::new();
        for (partition, (znode, partition_epoch)) in &before {
            let state = &znode.state;
            let leader = state.leader.and_then(|id| state.member(id)).context("no leader")?;
            let follower = state.isr.iter().find(|&&member| member != leader);
            let isr = state.isr.iter().filter(|&member| Some(member) != follower);
            let proposal = IsrProposal {
                leader_epoch: state.leader_epoch,
                partition_epoch: *partition_epoch,
                isr: isr.map(|member| (member.id, Some(member.epoch))).collect(),
                recovering: false,
            };
            let topic = znode.topic_id.context("a state names no topic")?;
            by_leader.entry(leader).or_default().push((topic, partition.partition, proposal));
        }
        let controller = self.controller.as_ref().context("this needs more than three brokers")?;
        let address = format!("127.0.0.1:{}", controller.brief.nodes[0].1);
        self.forget()?;

        let started = Stamp::now();
        block_on(try_join_all(by_leader.iter().map(|(&by, all)| propose(&address, by, all))))?;
        let ended = self.reach(Shape::Balanced)?.last_applied.context("nothing happened")?;

        let rose_twice =
            |(old, new): (&(_, PartitionEpoch), (_, PartitionEpoch))| new.1.0 == old.1.0 + 2;
        self.await_checkpoints()?;
        let mut pairs = before.values().zip(self.some_states()?.into_values());
        ensure!(pairs.all(rose_twice), "not every ISR shrank and grew once");
        let rate = real(2 * before.len()) / ended.since(started).as_secs_f64();
        let sample = |rate| Sample::new(Scenario::IsrChanges, Measure::Rate, rate);
        Ok(vec![sample(rate), sample(self.floor.writes_a_second()?).of_the_floor()])
    }

    /// Gives the controller no work at all, and measures what probes and sessions cost the busiest
    /// node that has a process to itself. Nodes that share one share its wake-ups, and seem cheaper.
    pub(super) fn idle(&self) -> Result<Vec<Sample>> {
        let children = self.brokers.iter().chain(&self.controller);
        let alone: Vec<_> = children.filter(|child| child.brief.nodes.len() == 1).collect();
        let used = || alone.iter().map(|child| child.cpu_time()).collect::<Result<Vec<_>>>();
        let (started, before) = (Instant::now(), used()?);
        let statements = self.server.count_statements(|| thread::sleep(IDLE_TIME))?;
        let spent = used()?.into_iter().zip(before).map(|(now, then)| now.saturating_sub(then));
        let cores = spent.max().unwrap_or_default().div_duration_f64(started.elapsed());
        let mut samples = vec![Sample::new(Scenario::Idle, Measure::Cpu, 100.0 * cores)];
        if let Some(count) = statements {
            let rate = real(count) / IDLE_TIME.as_secs_f64();
            samples.push(Sample::new(Scenario::Idle, Measure::Statements, rate));
        }
        Ok(samples)
    }

    fn some_states(&self) -> Result<BTreeMap<TopicPartition, (StateZnode, PartitionEpoch)>> {
        let topics = self.topics.iter().take(TOPICS_WITH_ISR_CHANGES);
        let selects: Vec<_> = topics.map(|topic| Key::states_of(&topic.name)).collect();
        let parse = |znode: coord_api::Znode| {
            let Some(Key::State(partition)) = Key::parse(&znode.path) else {
                bail!("{} is no state", znode.path);
            };
            let state = StateZnode::parse(&znode.data, |_: BrokerId| BrokerEpoch(0))?;
            let epoch = state.partition_epoch(Some(znode.stat.version));
            Ok((partition, (state, epoch)))
        };
        self.client.read(&selects)?.into_iter().map(parse).collect()
    }

    fn count(&mut self, part: fn(&Status) -> usize) -> Result<usize> {
        Ok(self.ask_brokers(Question::Status)?.iter().map(part).sum())
    }
}

async fn propose(controller: &str, leader: Member, proposals: &[Proposal]) -> Result<()> {
    let mut connection = Connection::open(controller, "benchmark", PATIENCE).await?;
    for some in proposals.chunks(PROPOSALS_PER_REQUEST) {
        let results = kafka_api::alter_isr(&mut connection, leader, some).await?;
        if let Some(code) = results.into_iter().find_map(Result::err) {
            bail!("an ISR change was refused with {code}");
        }
    }
    Ok(())
}
