//! What a plan is for, and getting one started.

use std::collections::BTreeSet;
use std::fmt;
use std::num::{NonZeroU16, NonZeroU64};

use anyhow::{Context, Result, ensure};
use cluster::{
    Admin, AdminError, BalancePlan, BrokerId, ErrorCode, PlanId, PlanProgress, PlanStage, TopicName,
};

use crate::output::{self, Joined};

pub(crate) const DEFAULT_MOVES_PER_BROKER: NonZeroU16 = NonZeroU16::new(5).unwrap();
/// The controller's own moves can overtake a plan while it is being made.
const MOST_PLANNINGS: u32 = 8;

pub(crate) enum Goal {
    Rebalance,
    Drain(BTreeSet<BrokerId>),
    Decommission(BTreeSet<BrokerId>),
    ReplicationFactor(TopicName, NonZeroU16),
}

/// How fast a plan runs.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) max_moves_per_broker: NonZeroU16,
    pub(crate) throttle: Option<NonZeroU64>,
}

impl Goal {
    pub(super) async fn plan(&self, admin: &Admin) -> Result<BalancePlan> {
        let plan = match self {
            Self::Rebalance => admin.plan_rebalance().await,
            Self::Drain(brokers) => admin.plan_drain(brokers.clone()).await,
            Self::Decommission(brokers) => {
                admin.plan_decommission(brokers.clone()).await.map(|it| it.drain)
            }
            Self::ReplicationFactor(topic, factor) => {
                admin.plan_replication_factor(topic.as_str(), *factor).await
            }
        };
        plan.with_context(|| format!("cannot {self}"))
    }

    /// Plans, and hands the plan to the controller. One that has nothing to do gets no id.
    pub(crate) async fn start(
        &self,
        admin: &Admin,
        pace: Pace,
    ) -> Result<(BalancePlan, Option<PlanId>)> {
        let mut retries = 1..MOST_PLANNINGS;
        loop {
            let plan = self.plan(admin).await?;
            if is_idle(&plan) {
                return Ok((plan, None));
            }
            match pace.start(admin, &plan).await {
                Err(error) if is_stale(&error) && retries.next().is_some() => {}
                started => {
                    return Ok((plan, Some(started.with_context(|| format!("cannot {self}"))?)));
                }
            }
        }
    }

    /// Fails unless following the `active` plan reaches this goal.
    pub(super) fn adopt(&self, active: &PlanProgress, throttle: Option<NonZeroU64>) -> Result<()> {
        ensure!(
            self.is_served_by(active) && active.stage == PlanStage::Running,
            "cannot {self}: another plan is under way ({active}); wait for it, or cancel it"
        );
        output::remark(format_args!("Following the plan that is under way: {active}"));
        if throttle.is_some() && throttle != active.throttle {
            output::warn("its throttle stays as it is; cancel the plan to start it with another");
        }
        Ok(())
    }

    pub(super) fn is_served_by(&self, plan: &PlanProgress) -> bool {
        match self {
            Self::Rebalance => plan.drains.is_empty(),
            Self::Drain(brokers) | Self::Decommission(brokers) => {
                !plan.drains.is_empty() && brokers.iter().all(|id| plan.drains.contains(id))
            }
            // A stored plan does not say which topic it is for.
            Self::ReplicationFactor(..) => false,
        }
    }
}

impl Pace {
    async fn start(self, admin: &Admin, plan: &BalancePlan) -> Result<PlanId, AdminError> {
        match self.throttle {
            Some(rate) => admin.start_throttled_plan(plan, self.max_moves_per_broker, rate).await,
            None => admin.start_plan(plan, self.max_moves_per_broker).await,
        }
    }
}

/// A drain has its mark to store, even if nothing moves.
pub(super) fn is_idle(plan: &BalancePlan) -> bool {
    plan.moves.is_empty() && plan.drains.is_empty()
}

fn is_stale(error: &AdminError) -> bool {
    error.code() == ErrorCode::INVALID_UPDATE_VERSION
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rebalance => f.write_str("rebalance"),
            Self::Drain(brokers) if brokers.is_empty() => f.write_str("cancel the drain"),
            Self::Drain(brokers) => write!(f, "drain broker {}", Joined(brokers)),
            Self::Decommission(brokers) => write!(f, "decommission broker {}", Joined(brokers)),
            Self::ReplicationFactor(topic, _) => {
                write!(f, "change the replication factor of topic `{topic}`")
            }
        }
    }
}
