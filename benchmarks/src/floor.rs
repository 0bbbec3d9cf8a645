//! The floor: the reads and fenced writes that a scenario needs, made by the bare store client.
//!
//! It reads the cluster's own tree, and writes beside it, on the same server. What it writes is
//! encoded and packed before the clock starts, and what it reads is not parsed.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use coord_api::{Op, Version};
use replica_fsm::{Assignment, BrokerEpoch};
use znodes::{Folder, Key};

use crate::layout::{Topic, VICTIM};
use crate::store::{Client, Server};

#[derive(Debug)]
pub(crate) struct Floor {
    cluster: Client,
    own: Client,
    /// Creations of the states that have a replica on the victim.
    states: Vec<Op>,
    /// `None` until they are first needed.
    states_version: Option<Version>,
    fence: Version,
}

impl Floor {
    pub(crate) fn new(server: &Server, cluster: Client, topics: &[Topic]) -> Result<Self> {
        let own = Client::connect(&server.url("floor"))?;
        own.write([Op::create(Key::ControllerEpoch.path(), "1")])?;
        let states = topics.iter().flat_map(|topic| states(topic, |it| it.contains(VICTIM)));
        let states = states.collect();
        Ok(Self { cluster, own, states, states_version: None, fence: Version::CREATED })
    }

    /// Reads who is left, and rewrites each state that names the victim.
    pub(crate) fn broker_loss(&mut self) -> Result<Duration> {
        let rewrites = self.rewrites()?;
        timed(|| {
            self.cluster.read(&[Folder::Brokers.children()])?;
            self.own.commit(&rewrites)
        })
    }

    /// Rewrites those same states, and gives the number written in a second.
    pub(crate) fn writes_a_second(&mut self) -> Result<f64> {
        let rewrites = self.rewrites()?;
        let time = timed(|| self.own.commit(&rewrites))?;
        Ok(crate::stopwatch::real(self.states.len()) / time.as_secs_f64())
    }

    /// Raises the epoch, reads every topic and state, and writes the probe's state.
    pub(crate) fn cold_failover(&mut self, probe: &Topic, partitions: usize) -> Result<Duration> {
        let election = Op::put(Key::ControllerEpoch.path(), "2", Some(self.fence));
        self.fence = self.fence.next();
        let state = self.fenced(states(probe, |_| true));
        let mut znodes = Vec::new();
        let time = timed(|| {
            self.own.write([election])?;
            znodes = self.cluster.read(&[Folder::Brokers.children(), Key::topics_and_states()])?;
            self.own.commit(&state)
        })?;
        ensure!(znodes.len() > partitions, "the floor read only {} znodes", znodes.len());
        Ok(time)
    }

    /// Creates the topic, and then its states.
    pub(crate) fn topic_creation(&self, topic: &Topic) -> Result<Duration> {
        let steps = [self.fenced([topic.znode()]), self.fenced(states(topic, |_| true))];
        timed(|| steps.iter().try_for_each(|step| self.own.commit(step)))
    }

    fn rewrites(&mut self) -> Result<Vec<Vec<Op>>> {
        if self.states_version.is_none() {
            self.own.write(self.states.iter().cloned())?;
        }
        let version = self.states_version.unwrap_or(Version::CREATED);
        self.states_version = Some(version.next());
        Ok(self.fenced(self.states.iter().filter_map(|op| match op {
            Op::Create { path, data, .. } => {
                Some(Op::put(path.clone(), data.clone(), Some(version)))
            }
            _ => None,
        })))
    }

    fn fenced(&self, ops: impl IntoIterator<Item = Op>) -> Vec<Vec<Op>> {
        self.own.pack(Some(&Op::check(Key::ControllerEpoch.path(), self.fence)), ops)
    }
}

fn states(topic: &Topic, wanted: fn(&Assignment) -> bool) -> impl Iterator<Item = Op> {
    topic.states(wanted, |_| BrokerEpoch(10))
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed())
}
