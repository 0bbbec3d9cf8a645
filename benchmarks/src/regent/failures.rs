//! Scenarios in which a broker or the controller goes. Each leaves the cluster as it found it.

use anyhow::{Context, Result, bail, ensure};
use cluster::BrokerId;
use znodes::Key;

use super::Regent;
use super::child::Child;
use super::host::{Brief, Office, Question};
use crate::figures::{Measure, Scenario};
use crate::goal::Shape;
use crate::layout::{Topic, VICTIM};
use crate::stopwatch::{PATIENCE, Sample, Stamp, Timeline, Watched, megabytes, poll, real};

/// For a silent death of which only the reaction matters.
const SHORT_SESSION_MS: &str = "2000";

impl Regent {
    /// A crash also gives the figures of the broker's return.
    pub(super) fn lose_broker(&mut self, scenario: Scenario) -> Result<Vec<Sample>> {
        let is_all_in_one = self.size.is_all_in_one();
        let id = if is_all_in_one { self.broker_that_serves(false)? } else { VICTIM };
        if scenario == Scenario::SilentDeath && !is_all_in_one {
            self.shorten_victims_session()?;
        }
        let mut victim = self.single_out(id)?;
        let gone = self.client.tripwire(Key::Broker(id).path())?;
        self.forget()?;

        let fault = Some(Stamp::now());
        match scenario {
            Scenario::SilentDeath => victim.process.pause()?,
            Scenario::ControlledShutdown => victim.tell(Question::Leave)?,
            _ => victim.process.kill()?,
        }
        let mut noticed = Some(gone.tripped()?);
        if scenario == Scenario::ControlledShutdown {
            noticed = None;
            ensure!(victim.process.wait(PATIENCE)?.success(), "{}", victim.process.log_tail());
        }
        let activity = self.reach(Shape::Without(id.0))?;
        let mut samples = Timeline { fault, noticed, activity }.samples(scenario)?;

        let floor = self.floor.broker_loss()?;
        samples.push(Sample::time(scenario, Measure::Reaction, floor).of_the_floor());
        let comeback = self.bring_back(victim)?;
        if scenario == Scenario::BrokerCrash {
            samples.extend(comeback.samples(Scenario::BrokerReturn)?);
        }
        Ok(samples)
    }

    /// In an all-in-one cluster, the controller takes its partitions with it.
    pub(super) fn lose_controlling_broker(&mut self) -> Result<Vec<Sample>> {
        let id = self.broker_that_serves(true)?;
        let mut victim = self.single_out(id)?;
        let vacated = self.client.tripwire(Key::Controller.path())?;
        self.forget()?;

        let fault = Some(Stamp::now());
        victim.process.kill()?;
        let noticed = Some(vacated.tripped()?);
        let activity = self.reach(Shape::Without(id.0))?;

        self.bring_back(victim)?;
        Timeline { fault, noticed, activity }.samples(Scenario::ColdFailover)
    }

    /// The failover is over once a topic that was asked for after the crash is known to all.
    ///
    /// A cold one also gives the memory of the controller that it leaves.
    pub(super) fn lose_controller(&mut self, warm: bool) -> Result<Vec<Sample>> {
        let (scenario, readiness) = if warm {
            (Scenario::WarmFailover, Office::StandingBy)
        } else {
            (Scenario::ColdFailover, Office::Waiting)
        };
        let mut victim = self.controller.take().context("this needs more than three brokers")?;
        let mut successor = self.start_controller(warm.into())?;
        poll("a successor", || Ok((successor.office()? == readiness).then_some(())))?;
        self.await_metadata_of(&mut successor)?;
        // Every broker is told that the successor has joined.
        self.reach(Shape::Balanced)?;
        let probe = Topic::probe(self.next_serial())?;
        let vacated = self.client.tripwire(Key::Controller.path())?;
        self.forget()?;

        let fault = Some(Stamp::now());
        victim.process.begin_to_kill()?;
        self.client.write([probe.znode()])?;
        let noticed = Some(vacated.tripped()?);
        self.partitions += 1;
        let activity = self.reach(Shape::Balanced)?;
        let mut samples = Timeline { fault, noticed, activity }.samples_of_probe(scenario)?;

        let office = successor.office()?;
        ensure!(office == Office::Serving { warm }, "the successor is {office:?}");
        self.await_metadata_of(&mut successor)?;
        if !warm {
            let resident = 1e6 * megabytes(successor.resident_bytes()?) / real(self.partitions);
            samples.push(Sample::new(Scenario::Memory, Measure::Resident, resident));
            let floor = self.floor.cold_failover(&probe, self.partitions)?;
            samples.push(Sample::time(scenario, Measure::Reaction, floor).of_the_floor());
        }
        self.controller = Some(successor);
        Ok(samples)
    }

    /// Starts a broker's process anew, and times it until it is back in every ISR.
    pub(super) fn bring_back(&mut self, victim: Child) -> Result<Timeline> {
        let nodes = victim.brief.nodes.clone();
        drop(victim);
        self.start_again(self.brief(nodes, true)?)
    }

    fn start_again(&mut self, brief: Brief) -> Result<Timeline> {
        let id = BrokerId(brief.nodes[0].0);
        let registered = self.client.tripwire(Key::Broker(id).path())?;
        self.forget()?;
        let fault = Some(Stamp::now());
        self.brokers.push(Child::start(brief)?);
        let noticed = Some(registered.tripped()?);
        let activity = self.reach(Shape::Whole)?;
        self.rebalance(id)?;
        Ok(Timeline { fault, noticed, activity })
    }

    /// Under the load of other scenarios, so short a session might run out. Nobody probes the
    /// victim, since the reaction to a demotion would be over before the session's end is timed.
    fn shorten_victims_session(&mut self) -> Result<()> {
        let mut victim = self.single_out(VICTIM)?;
        victim.tell(Question::Leave)?;
        victim.process.wait(PATIENCE)?;
        let mut brief = victim.brief;
        brief.settings.push(("session.timeout.ms".into(), SHORT_SESSION_MS.into()));
        brief.settings.push(("hang.detection.enable".into(), "false".into()));
        self.start_again(brief).map(drop)
    }

    /// A node without replicas is told the metadata too, and must not be at that in the next run.
    fn await_metadata_of(&self, controller: &mut Child) -> Result<()> {
        let lull = self.lull();
        poll("a controller's own node to fall quiet", || {
            let last = controller.ask(Question::Status)?.activity.last_applied;
            Ok(last.filter(|&at| Stamp::now().since(at) >= lull).map(drop))
        })
    }

    fn broker_that_serves(&mut self, serves: bool) -> Result<BrokerId> {
        for child in &mut self.brokers {
            if matches!(child.office()?, Office::Serving { .. }) == serves {
                return Ok(BrokerId(child.brief.nodes[0].0));
            }
        }
        bail!("no broker is the controller")
    }
}
