//! Planning a rebalance or a drain, and having the controller carry it out.

use std::num::NonZeroU16;

use balancer::{BalancePlan, ClusterLayout, PlanError};
use controller_proto::{BalanceRequest, Balancing, NewPlan, UnderWay};
use replica_fsm::{BrokerId, PlanId};
use wire::ErrorCode;
use wire::messages::{self, BalanceResponse};

use super::call::{AdminCall, garbled};
use super::{Admin, AdminError};
use crate::convert::balance::{read_response, write_request};
use crate::refusal::{Refusal, check};

const UNSERVED: &str = "plans and drains need Regent's own nodes, and this cluster's brokers are \
                        Kafka's; move its partitions with `regent reassign`, or with \
                        kafka-reassign-partitions.sh";

impl Admin {
    /// The drained brokers, and how far the latest plan has come.
    ///
    /// Over Kafka's brokers this and all calls about plans give `UNSUPPORTED_VERSION`.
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
        self.plan(|layout| layout.rebalance()).await
    }

    /// Plans to take every replica off `brokers`, which may be down. It changes nothing.
    pub async fn plan_drain(
        &self,
        brokers: impl IntoIterator<Item = BrokerId>,
    ) -> Result<BalancePlan, AdminError> {
        let brokers: Vec<_> = brokers.into_iter().collect();
        self.plan(|layout| layout.drain(brokers)).await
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
        // Small enough for any reader of JSON to hold exactly.
        let id = PlanId(fastrand::i64(1..1 << 53));
        let (mut drains, mut moves) = (plan.drains.clone(), plan.moves.clone());
        drains.sort_unstable();
        moves.sort_by(|a, b| a.partition.cmp(&b.partition));
        let request = BalanceRequest::Start(NewPlan { id, max_moves_per_broker, drains, moves });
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

    async fn plan(
        &self,
        planner: impl FnOnce(ClusterLayout) -> Result<BalancePlan, PlanError> + Send + 'static,
    ) -> Result<BalancePlan, AdminError> {
        let layout = self.layout().await?;
        // A large plan takes too long for a thread that other tasks share.
        match tokio::task::spawn_blocking(|| planner(layout)).await {
            Ok(plan) => Ok(plan?),
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }

    /// The cluster as its controller has it. Another node's view is too stale to plan on.
    async fn layout(&self) -> Result<ClusterLayout, AdminError> {
        let mut call = AdminCall::reading(self);
        let drained = ask(&mut call, &BalanceRequest::Describe).await?.drained;
        let metadata = loop {
            let metadata = call.best_metadata().await?;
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
        Ok(layout)
    }
}

async fn ask(call: &mut AdminCall<'_>, request: &BalanceRequest) -> Result<Balancing, AdminError> {
    if !call.is_served::<messages::BalanceRequest>().await? {
        return Err(call.refused(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, UNSERVED)));
    }
    let read = |response: BalanceResponse| {
        check(response.error_code, response.error_message.clone())?;
        read_response(&response).map_err(garbled)
    };
    call.ask(|attempt| write_request(request, attempt.timeout_ms), read).await
}
