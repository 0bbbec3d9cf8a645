//! `regent decommission`

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt;
use std::num::{NonZeroU16, NonZeroU64};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cluster::{Admin, AdminError, BrokerId, ErrorCode, PlanProgress, PlanStage, TopicPartition};
use serde::Serialize;
use tokio::time::{self, Instant};

use super::follow::StillHeld;
use super::{DEFAULT_MOVES_PER_BROKER, Goal, Pace, progress_of, show};
use crate::client::{Client, controllers_metadata};
use crate::output::{self, Joined, counted};

/// Each drain after the first has only what repair or a person moved under the one before.
const MOST_DRAINS: u32 = 5;
const MOST_NAMED: usize = 20;
const WATCH_EVERY: Duration = Duration::from_secs(1);
const ASK_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
pub(crate) struct Decommission {
    /// A broker to remove, which may be dead. Name dead brokers that share a partition together
    #[arg(long, required = true, value_name = "ID", value_parser = clap::value_parser!(i32).range(0..))]
    broker: Vec<i32>,
    /// Go on even if a dead broker has the only in-sync copy of a partition. What only it holds is lost
    #[arg(long)]
    accept_data_loss: bool,
    /// How many moves may add or remove a replica on one broker at a time
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MOVES_PER_BROKER)]
    max_moves_per_broker: NonZeroU16,
    /// How many bytes a second each broker may send, and may fetch, for the moves
    #[arg(long, value_name = "BYTES")]
    throttle: Option<NonZeroU64>,
    #[command(flatten)]
    client: Client,
}

#[derive(Serialize)]
struct Decommissioned {
    broker: BrokerId,
    result: Standing,
    /// The partitions that may have lost records.
    lost: Vec<TopicPartition>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    /// It is empty, and still runs.
    Drained,
    Forgotten,
}

impl Decommission {
    pub(crate) async fn run(self) -> Result<()> {
        let admin = self.client.connect().await?;
        let mut lost = Vec::new();
        self.free_stranded(&admin, &mut lost).await?;
        let drained = tokio::select! {
            drained = self.drain(&admin) => drained,
            Err(error) = self.watch_for_death(&admin, &mut lost) => Err(error),
        };
        let report = |broker, result| {
            self.client.format.print(&Decommissioned { broker, result, lost: lost.clone() })
        };
        match (drained, &self.broker[..]) {
            (Ok(()), _) => {
                for broker in self.brokers() {
                    report(broker, self.forget(&admin, broker).await?)?;
                }
                Ok(())
            }
            (Err(error), &[id]) if is_unknown_broker(&error) => {
                ensure!(
                    is_remembered(&admin, BrokerId(id)).await?,
                    "{}: it is not registered and holds no replica; check its id, unless it has \
                     been decommissioned already",
                    self.cannot()
                );
                report(BrokerId(id), Standing::Forgotten)
            }
            (Err(error), _) => Err(error),
        }
    }

    fn brokers(&self) -> BTreeSet<BrokerId> {
        self.broker.iter().copied().map(BrokerId).collect()
    }

    fn cannot(&self) -> String {
        format!("cannot {}", Goal::Decommission(self.brokers()))
    }

    /// Gets a leader for each partition that waits for the dead broker, as a drain has to copy from one.
    async fn free_stranded(&self, admin: &Admin, lost: &mut Vec<TopicPartition>) -> Result<()> {
        let plan = admin.plan_decommission(self.brokers()).await.with_context(|| self.cannot())?;
        let at_risk = plan.stranded.iter().filter(|it| it.loses_records);
        let at_risk: Vec<_> = at_risk.map(|it| it.partition.clone()).collect();
        ensure!(
            at_risk.is_empty() || self.accept_data_loss,
            "{}: it is down, and there is no leader without it for {}; start it again, or add \
             --accept-data-loss to lose the records that only it holds",
            self.cannot(),
            named(&at_risk)
        );
        if !at_risk.is_empty() {
            output::warn(format_args!(
                "electing uncleanly, which loses records: {}",
                named(&at_risk)
            ));
            lost.extend(at_risk);
        }
        if !plan.stranded.is_empty() {
            admin.give_up(&plan.stranded).await.with_context(|| self.cannot())?;
        }
        Ok(())
    }

    /// A broker that has just crashed still counts as alive, and its drain would then wait for ever.
    async fn watch_for_death(
        &self,
        admin: &Admin,
        lost: &mut Vec<TopicPartition>,
    ) -> Result<Infallible> {
        let mut was_absent = false;
        loop {
            time::sleep(WATCH_EVERY).await;
            let absent = admin.autopilot().await.with_context(|| self.cannot())?.absent;
            let is_absent = absent.iter().any(|it| self.broker.contains(&it.broker.0));
            // The second look is for the controller to have dealt with the broker's leaderships.
            if is_absent && was_absent {
                self.free_stranded(admin, lost).await?;
                return std::future::pending().await;
            }
            was_absent = is_absent;
        }
    }

    async fn drain(&self, admin: &Admin) -> Result<()> {
        for _ in 0..MOST_DRAINS {
            let progress = match self.drain_once(admin).await {
                Err(error) if error.is::<StillHeld>() => continue,
                outcome => outcome?,
            };
            output::remark(&progress);
            match progress.stage {
                PlanStage::Finished if progress.skipped == 0 => return Ok(()),
                PlanStage::Finished | PlanStage::Damaged => {}
                _ => bail!("{}: its drain was cancelled; see `regent undrain`", self.cannot()),
            }
        }
        bail!("{}: its partitions keep being moved meanwhile; run the command again", self.cannot())
    }

    async fn drain_once(&self, admin: &Admin) -> Result<PlanProgress> {
        let goal = Goal::Decommission(self.brokers());
        let latest = admin.balancing().await.with_context(|| self.cannot())?.plan;
        if let Some(active) = latest.filter(|plan| plan.stage.is_active()) {
            goal.adopt(&active, self.throttle)?;
            return progress_of(admin, active.id, true).await;
        }
        let pace =
            Pace { max_moves_per_broker: self.max_moves_per_broker, throttle: self.throttle };
        let (plan, id) = goal.start(admin, pace).await?;
        show(self.client.format, &plan);
        progress_of(admin, id.context("the plan drains no broker")?, true).await
    }

    async fn forget(&self, admin: &Admin, broker: BrokerId) -> Result<Standing> {
        let is_up = controllers_metadata(admin).await?.node(broker).is_some();
        admin.decommission(broker).await.with_context(|| self.cannot())?;
        if is_up {
            return Ok(Standing::Drained);
        }
        let deadline = Instant::now() + self.client.timeout();
        while admin.balancing().await?.drained.contains(&broker) {
            ensure!(
                Instant::now() < deadline,
                "broker {broker} is empty, but not forgotten yet; see `regent status`, and run the \
                 command again"
            );
            time::sleep(ASK_EVERY).await;
        }
        Ok(Standing::Forgotten)
    }
}

fn is_unknown_broker(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<AdminError>()
        .is_some_and(|it| it.code() == ErrorCode::BROKER_NOT_AVAILABLE)
}

/// Nothing is stored of a forgotten broker, so only the timeline tells it from a mistyped id.
async fn is_remembered(admin: &Admin, broker: BrokerId) -> Result<bool> {
    Ok(admin.timeline(None).await?.entries.iter().any(|it| it.broker == Some(broker)))
}

fn named(partitions: &[TopicPartition]) -> String {
    let (first, rest) = partitions.split_at(MOST_NAMED.min(partitions.len()));
    match rest.len() {
        0 => Joined(first).to_string(),
        more => format!("{} and {}", Joined(first), counted(more, "more partition")),
    }
}

impl fmt::Display for Decommissioned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let broker = self.broker;
        match self.result {
            Standing::Drained => writeln!(
                f,
                "Broker {broker} holds nothing, and can be stopped now. It is forgotten once it has \
                 been gone for auto.replica.repair.delay.ms."
            ),
            Standing::Forgotten => writeln!(f, "Broker {broker} is decommissioned, and forgotten."),
        }
    }
}
