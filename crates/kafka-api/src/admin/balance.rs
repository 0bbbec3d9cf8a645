//! Planning a rebalance or a drain, and having the controller carry it out.

use std::num::NonZeroU16;

use balancer::{BalancePlan, PlanError, Survey};
use controller_proto::{BalanceRequest, Balancing, NewPlan, UnderWay};
use replica_fsm::{BrokerId, PlanId};
use wire::ErrorCode;
use wire::messages::{self, BalanceResponse};

use super::errand::{Errand, garbled};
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
        ask(&mut Errand::reading(self), &BalanceRequest::Describe).await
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
        self.plan(|survey| survey.rebalance()).await
    }

    /// Plans to take every replica off `brokers`, which may be down. It changes nothing.
    pub async fn plan_drain(
        &self,
        brokers: impl IntoIterator<Item = BrokerId>,
    ) -> Result<BalancePlan, AdminError> {
        let brokers: Vec<_> = brokers.into_iter().collect();
        self.plan(|survey| survey.drain(brokers)).await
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
        ask(&mut Errand::new(self), &request).await.map(|_| id)
    }

    /// Has a plan start no more moves. Those that have ended stay so, and so do its drain marks.
    pub async fn cancel_plan(&self, id: PlanId, under_way: UnderWay) -> Result<(), AdminError> {
        ask(&mut Errand::new(self), &BalanceRequest::Cancel(id, under_way)).await.map(drop)
    }

    /// Lets a drained broker be given replicas again. It moves nothing back.
    pub async fn undrain(&self, broker: BrokerId) -> Result<(), AdminError> {
        ask(&mut Errand::new(self), &BalanceRequest::Undrain(broker)).await.map(drop)
    }

    async fn plan(
        &self,
        planner: impl FnOnce(Survey) -> Result<BalancePlan, PlanError> + Send + 'static,
    ) -> Result<BalancePlan, AdminError> {
        let survey = self.survey().await?;
        // A large plan takes too long for a thread that other tasks share.
        match tokio::task::spawn_blocking(|| planner(survey)).await {
            Ok(plan) => Ok(plan?),
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }

    /// The cluster as its controller has it. Another node's view is too stale to plan on.
    async fn survey(&self) -> Result<Survey, AdminError> {
        let mut errand = Errand::reading(self);
        let drained = ask(&mut errand, &BalanceRequest::Describe).await?.drained;
        let metadata = loop {
            let metadata = errand.best_metadata().await?;
            if metadata.controller.is_some() && metadata.is_complete {
                break metadata;
            }
            let message = "no controller has loaded the cluster; see `regent status`";
            errand.outlast(Refusal::new(ErrorCode::NOT_CONTROLLER, message)).await?;
        };
        let mut survey = Survey::default();
        for id in drained {
            survey.mark_drained(id);
        }
        for node in metadata.nodes.iter().filter(|node| node.holds_replicas && !node.leaving) {
            survey.add_broker(node.id, node.rack.as_deref());
        }
        for info in metadata.partitions() {
            let (name, is_led) = (info.partition.clone(), info.leader.is_some());
            survey.add_partition(name, info.topic_id, &info.assignment, is_led);
        }
        Ok(survey)
    }
}

async fn ask(errand: &mut Errand<'_>, request: &BalanceRequest) -> Result<Balancing, AdminError> {
    if !errand.is_served::<messages::BalanceRequest>().await? {
        return Err(errand.refused(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, UNSERVED)));
    }
    let read = |response: BalanceResponse| {
        check(response.error_code, response.error_message.clone())?;
        read_response(&response).map_err(garbled)
    };
    errand.ask(|attempt| write_request(request, attempt.timeout_ms), read).await
}
