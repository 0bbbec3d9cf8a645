//! Bulk work, from an empty cluster and back to one. What it costs counts until no delta is left.

use std::num::NonZeroU16;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cluster::{Admin, AdminError, BalancePlan, BrokerId, NewTopic, PlanStage};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Regent;
use crate::figures::{Measure, Scenario};
use crate::goal::Shape;
use crate::layout::{Topic, VICTIM};
use crate::plan::DUTIES;
use crate::runtime::block_on;
use crate::stopwatch::{Sample, Stamp, megabytes, poll};

const REQUESTS_IN_FLIGHT: usize = 16;
/// As `regent drain` has by default.
const MOVES_PER_BROKER: NonZeroU16 = NonZeroU16::new(5).expect("it is not zero");
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(50);

impl Regent {
    pub(super) fn do_duties(&mut self) -> Result<Vec<Sample>> {
        let last = self.last_duty;
        let (admin, mut samples) = (self.admin()?, Vec::new());
        self.topics = self.size.topics()?;
        // Each needs what those before it leave.
        for duty in DUTIES.into_iter().take_while(|&duty| Some(duty) <= last) {
            samples.extend(self.cost(duty, &admin).with_context(|| duty.to_string())?);
        }
        Ok(samples)
    }

    fn ask_for(&mut self, duty: Scenario, admin: &Admin) -> Result<()> {
        match duty {
            Scenario::BulkCreation => self.create_halves(admin),
            Scenario::BulkGrowth => self.grow(admin),
            Scenario::Drain => carry_out(admin, &block_on(admin.plan_drain([VICTIM]))?),
            Scenario::Rebalance => {
                block_on(admin.undrain(VICTIM))?;
                carry_out(admin, &block_on(admin.plan_rebalance())?)
            }
            Scenario::BulkReassignment => block_on(self.start_move()?.1)?,
            Scenario::BulkDeletion => self.delete_all(admin),
            _ => bail!("it is no duty"),
        }
    }

    fn cost(&mut self, scenario: Scenario, admin: &Admin) -> Result<Vec<Sample>> {
        let stored = self.server.megabytes()?;
        self.take_peak()?;
        self.forget()?;

        let asked = Stamp::now();
        self.ask_for(scenario, admin)?;
        let applied = self.reach(Shape::Whole)?.last_applied.context("nothing happened")?;
        self.await_checkpoints()?;
        Ok(vec![
            Sample::time(scenario, Measure::Applied, applied.since(asked)),
            Sample::time(scenario, Measure::CatchUp, Stamp::now().since(applied)),
            Sample::new(scenario, Measure::StoreBytes, self.server.megabytes()? - stored),
            Sample::new(scenario, Measure::PeakResident, self.take_peak()?),
        ])
    }

    fn take_peak(&self) -> Result<f64> {
        let controller = self.controller.as_ref().context("this needs more than three brokers")?;
        Ok(megabytes(controller.take_peak_resident_bytes()?))
    }

    fn create_halves(&mut self, admin: &Admin) -> Result<()> {
        self.partitions = self.topics.iter().map(|topic| topic.assignments.len() / 2).sum();
        for_each(&self.topics, |topic| {
            let half = lists(topic).take(topic.assignments.len() / 2);
            admin.create_topic(NewTopic::explicit(topic.name.as_str(), half))
        })
    }

    fn grow(&mut self, admin: &Admin) -> Result<()> {
        self.partitions = self.size.partitions;
        for_each(&self.topics, |topic| {
            let total = topic.assignments.len();
            let rest = lists(topic).skip(total / 2);
            admin.add_partitions_on(topic.name.as_str(), total.try_into().unwrap_or(0), rest)
        })
    }

    fn delete_all(&mut self, admin: &Admin) -> Result<()> {
        self.partitions = 0;
        for_each(&self.topics, |topic| admin.delete_topic(topic.name.as_str()))
    }
}

fn lists(topic: &Topic) -> impl Iterator<Item = Vec<BrokerId>> {
    topic.assignments.iter().map(|it| it.replicas().to_vec())
}

fn for_each<'a, T, F>(topics: &'a [Topic], request: impl Fn(&'a Topic) -> F) -> Result<()>
where
    F: Future<Output = Result<T, AdminError>>,
{
    let answers = stream::iter(topics).map(request).buffer_unordered(REQUESTS_IN_FLIGHT);
    Ok(block_on(answers.map_ok(drop).try_collect())?)
}

fn carry_out(admin: &Admin, plan: &BalancePlan) -> Result<()> {
    block_on(admin.start_plan(plan, MOVES_PER_BROKER))?;
    poll("the plan", || {
        thread::sleep(BETWEEN_QUESTIONS);
        let progress = block_on(admin.balancing())?.plan.context("the plan has gone")?;
        let is_finished = progress.stage == PlanStage::Finished;
        ensure!(!is_finished || progress.done == progress.total, "{progress}");
        Ok(is_finished.then_some(()))
    })
}
