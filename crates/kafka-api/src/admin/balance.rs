//! Planning a rebalance, a drain or a new replication factor, and having the controller carry it out.

use std::num::{NonZeroU16, NonZeroU64};

use balancer::{BalancePlan, ClusterLayout, PlanError};
use controller_proto::{BalanceRequest, Balancing, NewPlan, UnderWay};
use node_core::Metadata;
use replica_fsm::{BrokerId, PlanId, TopicName};
use wire::ErrorCode;
use wire::messages::{self, BalanceResponse};

use super::call::{AdminCall, garbled};
use super::{Admin, AdminError};
use crate::convert::balance::{read_response, write_request};
use crate::refusal::{Refusal, check};

impl Admin {
    /// The drained brokers, and how far the latest plan has come.
    ///
    /// Under Kafka's own controller this and all calls about plans give `UNSUPPORTED_VERSION`.
    pub async fn balancing(&self) -> Result<Balancing, AdminError> {
        ask(&mut AdminCall::reading(self), &BalanceRequest::Describe).await
    }

    /// Plans to even out replicas and leaders, and to mend rack spread. It changes nothing.
    ///
    /// ```no_run
    /// # async fn example(admin: kafka_api::Admin) -> Result<(), Box<dyn std::error::Error>> {
    /// let plan = admin.plan_rebalance().await?;
    /// admin.start_plan(&plan, 5.try_into()?).await?;
    /// while admin.balancing().await?.plan.is_some_and(|plan| plan.stage.is_active()) {
    ///     tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn plan_rebalance(&self) -> Result<BalancePlan, AdminError> {
        let layout = self.layout().await?;
        plan(move || layout.rebalance()).await
    }

    /// Plans to take every replica off `brokers`, which may be down. It changes nothing.
    pub async fn plan_drain(
        &self,
        brokers: impl IntoIterator<Item = BrokerId>,
    ) -> Result<BalancePlan, AdminError> {
        let brokers: Vec<_> = brokers.into_iter().collect();
        let mut layout = self.layout().await?;
        // No metadata shows a broker that is down, and holds only topics that are being deleted.
        if brokers.iter().any(|&id| !layout.knows(id)) {
            let stuck = self.concerns().await?.unwrap_or_default().stuck_deletions;
            for &id in stuck.iter().flat_map(|it| &it.brokers).filter(|id| brokers.contains(id)) {
                layout.mark_drained(id);
            }
        }
        plan(move || layout.drain(brokers)).await
    }

    /// Plans to give each partition of `topic` this many replicas. It changes nothing.
    pub async fn plan_replication_factor(
        &self,
        topic: &str,
        factor: NonZeroU16,
    ) -> Result<BalancePlan, AdminError> {
        let topic: TopicName = topic.parse()?;
        let layout = self.layout().await?;
        plan(move || layout.set_replication_factor(&topic, factor)).await
    }

    /// Hands a plan to the controller, and waits until it is stored, not until it ends.
    ///
    /// It is refused whole if another is under way (`REASSIGNMENT_IN_PROGRESS`), or if one of its
    /// partitions has changed since it was made (`INVALID_UPDATE_VERSION`).
    pub async fn start_plan(
        &self,
        plan: &BalancePlan,
        max_moves_per_broker: NonZeroU16,
    ) -> Result<PlanId, AdminError> {
        let plan = new_plan(plan, max_moves_per_broker);
        let id = plan.id;
        ask(&mut AdminCall::new(self), &BalanceRequest::Start(plan)).await.map(|_| id)
    }

    /// As [`start_plan`](Self::start_plan), and until the plan ends each broker sends, and fetches, at
    /// most `bytes_a_second` for the replicas that are being added.
    pub async fn start_throttled_plan(
        &self,
        plan: &BalancePlan,
        max_moves_per_broker: NonZeroU16,
        bytes_a_second: NonZeroU64,
    ) -> Result<PlanId, AdminError> {
        let plan = new_plan(plan, max_moves_per_broker);
        let id = plan.id;
        let request = BalanceRequest::StartThrottled(plan, bytes_a_second);
        ask(&mut AdminCall::new(self), &request).await.map(|_| id)
    }

    /// Has a plan start no more moves. Those that have ended stay so, and so do its drain marks.
    pub async fn cancel_plan(&self, id: PlanId, under_way: UnderWay) -> Result<(), AdminError> {
        ask(&mut AdminCall::new(self), &BalanceRequest::Cancel(id, under_way)).await.map(drop)
    }

    /// Lets a drained broker be given replicas again. It moves nothing back.
    pub async fn undrain(&self, broker: BrokerId) -> Result<(), AdminError> {
        ask(&mut AdminCall::new(self), &BalanceRequest::Undrain(broker)).await.map(drop)
    }

    async fn layout(&self) -> Result<ClusterLayout, AdminError> {
        Ok(self.layout_and_metadata().await?.0)
    }

    /// The cluster as its controller has it. Another node's view is too stale to plan on.
    pub(super) async fn layout_and_metadata(
        &self,
    ) -> Result<(ClusterLayout, Metadata), AdminError> {
        let mut call = AdminCall::reading(self);
        let drained = ask(&mut call, &BalanceRequest::Describe).await?.drained;
        let metadata = loop {
            let metadata = self.best_metadata(&mut call).await?;
            if metadata.controller.is_some() && metadata.is_complete {
                break metadata;
            }
            let message = "no controller has loaded the cluster; see `regent status`";
            call.retry_after(Refusal::new(ErrorCode::NOT_CONTROLLER, message)).await?;
        };
        let mut layout = ClusterLayout::default();
        for id in drained {
            layout.mark_drained(id);
        }
        for node in metadata.nodes.iter().filter(|node| node.holds_replicas && !node.leaving) {
            layout.add_broker(node.id, node.rack.as_deref());
        }
        for info in metadata.partitions() {
            let (name, is_led) = (info.partition.clone(), info.leader.is_some());
            layout.add_partition(name, info.topic_id, &info.assignment, is_led);
        }
        Ok((layout, metadata))
    }
}

/// A large plan takes too long for a thread that other tasks share.
pub(super) async fn plan(
    planner: impl FnOnce() -> Result<BalancePlan, PlanError> + Send + 'static,
) -> Result<BalancePlan, AdminError> {
    match tokio::task::spawn_blocking(planner).await {
        Ok(plan) => Ok(plan?),
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}

fn new_plan(plan: &BalancePlan, max_moves_per_broker: NonZeroU16) -> NewPlan {
    // Small enough for any reader of JSON to hold exactly.
    let id = PlanId(fastrand::i64(1..1 << 53));
    let (mut drains, mut moves) = (plan.drains.clone(), plan.moves.clone());
    drains.sort_unstable();
    moves.sort_by(|a, b| a.partition.cmp(&b.partition));
    NewPlan { id, max_moves_per_broker, drains, moves }
}

async fn ask(call: &mut AdminCall<'_>, request: &BalanceRequest) -> Result<Balancing, AdminError> {
    call.require::<messages::BalanceRequest>().await?;
    let read = |response: BalanceResponse| {
        check(response.error_code, response.error_message.clone())?;
        read_response(&response).map_err(garbled)
    };
    call.ask(|attempt| write_request(request, attempt.timeout_ms), read).await
}
