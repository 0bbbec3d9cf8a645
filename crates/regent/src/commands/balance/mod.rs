//! `regent rebalance`, `drain`, `undrain` and `decommission`

mod decommission;
mod follow;
mod goal;
mod proposal;
mod undrain;

use std::num::{NonZeroU16, NonZeroU64};

use anyhow::{Context, Result, bail, ensure};
use cluster::{
    Admin, BalancePlan, Balancing, BrokerId, ErrorCode, PlanProgress, PlanStage, UnderWay,
};
use serde::Serialize;

pub(crate) use self::decommission::Decommission;
pub(super) use self::follow::progress_of;
use self::goal::is_idle;
pub(super) use self::goal::{DEFAULT_MOVES_PER_BROKER, Goal, Pace};
use self::proposal::Proposal;
pub(crate) use self::undrain::Undrain;
use crate::arguments::Trimmed;
use crate::client::Client;
use crate::output::{self, Format, Joined, counted};

#[derive(Debug, clap::Args)]
pub(crate) struct Drain {
    /// The broker to empty, which may be down. Repeat this to empty several at once
    #[arg(long = "broker", value_name = "ID", required_unless_present = "cancel")]
    #[arg(value_delimiter = ',', value_parser = Trimmed(clap::value_parser!(i32).range(0..)))]
    brokers: Vec<i32>,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("action").args(["execute", "cancel"]))]
#[expect(clippy::struct_excessive_bools, reason = "they are the command's flags")]
pub(crate) struct Options {
    /// Have the controller carry the plan out, or follow it if it is under way already. Ctrl-C stops
    /// the wait, not the plan
    #[arg(long)]
    execute: bool,
    /// How many moves may add or remove a replica on one broker at a time
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MOVES_PER_BROKER, conflicts_with = "cancel")]
    max_moves_per_broker: NonZeroU16,
    /// How many bytes a second each broker may send, and may fetch, for the moves
    #[arg(long, value_name = "BYTES", requires = "execute")]
    throttle: Option<NonZeroU64>,
    /// Stop the plan that is under way, and take back the moves that have started
    #[arg(long)]
    cancel: bool,
    /// With --cancel: let the moves that have started run to their end
    #[arg(long, requires = "action", conflicts_with = "execute")]
    let_finish: bool,
    /// Return as soon as the controller has the request
    #[arg(long, requires = "action")]
    detach: bool,
    #[command(flatten)]
    client: Client,
}

/// What `--format json` gives once the controller has been asked to act.
#[derive(Serialize)]
struct Outcome<'a> {
    #[serde(flatten)]
    proposal: Option<Proposal<'a>>,
    progress: Option<&'a PlanProgress>,
}

pub(super) async fn rebalance(options: &Options) -> Result<()> {
    options.run(&Goal::Rebalance).await
}

impl Drain {
    pub(crate) async fn run(self) -> Result<()> {
        self.options.run(&Goal::Drain(self.brokers.into_iter().map(BrokerId).collect())).await
    }
}

/// For commands that also work under Kafka's own controller, which knows no plans and no drains.
pub(super) async fn balancing(admin: &Admin) -> Result<Balancing> {
    match admin.balancing().await {
        Err(error) if error.code() == ErrorCode::UNSUPPORTED_VERSION => Ok(Balancing::default()),
        answer => answer.context("cannot ask about plans and drained brokers"),
    }
}

impl Options {
    async fn run(&self, goal: &Goal) -> Result<()> {
        let admin = self.client.connect().await?;
        let latest = admin.balancing().await.with_context(|| format!("cannot {goal}"))?.plan;
        match latest.filter(|plan| plan.stage.is_active()) {
            active if self.cancel => self.cancel(&admin, goal, active).await,
            Some(active) if self.execute => self.attach(&admin, goal, active).await,
            None if self.execute => self.start(&admin, goal).await,
            active => {
                let plan = goal.plan(&admin).await?;
                show(self.client.format, &plan);
                self.client.format.print(&Proposal::of(&plan))?;
                if let Some(active) = active {
                    output::warn(format_args!("another plan is under way: {active}"));
                } else if !is_idle(&plan) {
                    output::remark("Nothing has changed. Add --execute to carry this out.");
                }
                Ok(())
            }
        }
    }

    async fn start(&self, admin: &Admin, goal: &Goal) -> Result<()> {
        let pace =
            Pace { max_moves_per_broker: self.max_moves_per_broker, throttle: self.throttle };
        let (plan, id) = goal.start(admin, pace).await?;
        show(self.client.format, &plan);
        if self.client.format == Format::Text {
            output::print(Proposal::of(&plan))?;
        }
        let progress = match id {
            Some(id) => Some(progress_of(admin, id, !self.detach).await?),
            None => None,
        };
        self.print_outcome(Some(&plan), progress.as_ref())
    }

    async fn attach(&self, admin: &Admin, goal: &Goal, active: PlanProgress) -> Result<()> {
        goal.adopt(&active, self.throttle)?;
        self.print_outcome(None, Some(&progress_of(admin, active.id, !self.detach).await?))
    }

    async fn cancel(&self, admin: &Admin, goal: &Goal, active: Option<PlanProgress>) -> Result<()> {
        let Some(active) = active else {
            output::remark("No plan is under way.");
            return self.print_outcome(None, None);
        };
        let command = if active.drains.is_empty() { "rebalance" } else { "drain" };
        ensure!(
            goal.is_served_by(&active),
            "the plan under way is another ({active}); cancel it with `regent {command} --cancel`"
        );
        let under_way = if self.let_finish { UnderWay::LetFinish } else { UnderWay::TakeBack };
        match admin.cancel_plan(active.id, under_way).await {
            Err(error) if error.code() == ErrorCode::INVALID_REPLICA_ASSIGNMENT => bail!(
                "cannot take the started moves back: {error}, or add --let-finish to start no more"
            ),
            cancelled => cancelled.context("cannot cancel the plan")?,
        }
        let progress = progress_of(admin, active.id, !self.detach).await?;
        self.print_outcome(None, Some(&progress))?;
        if !progress.drains.is_empty() {
            let brokers = Joined(&progress.drains);
            output::remark(format_args!("Still drained: {brokers}. See `regent undrain`."));
        }
        Ok(())
    }

    fn print_outcome(
        &self,
        plan: Option<&BalancePlan>,
        progress: Option<&PlanProgress>,
    ) -> Result<()> {
        if self.client.format == Format::Json {
            output::print_json(&Outcome { proposal: plan.map(Proposal::of), progress })?;
        }
        let Some(progress) = progress else { return Ok(()) };
        match progress.stage {
            PlanStage::Cancelled if !self.cancel => bail!("{progress}"),
            PlanStage::Damaged => bail!("{progress}; run the command again for a new plan"),
            PlanStage::Finished if progress.skipped > 0 => bail!(
                "{progress}; run the command again, as {} changed meanwhile",
                counted(progress.skipped, "partition")
            ),
            _ => output::remark(progress),
        }
        Ok(())
    }
}

/// Says on standard error what a plan comes to.
pub(super) fn show(format: Format, plan: &BalancePlan) {
    if format == Format::Text {
        for line in proposal::summary(plan).lines() {
            output::remark(line);
        }
        for warning in proposal::warnings(plan) {
            output::warn(warning);
        }
    }
}
