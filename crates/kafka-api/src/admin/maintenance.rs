//! Asking for permission to stop a node.

use std::time::Duration;

use controller_proto::inspect::{AutopilotStatus, Question};
use controller_proto::{AutopilotRequest, Maintenance};
use replica_fsm::BrokerId;
use wire::ErrorCode;

use super::call::AdminCall;
use super::{Admin, AdminError};

const ASK_EVERY: Duration = Duration::from_millis(100);
/// With less time left than this, the last refusal says more than a timeout would.
const LEAST_TIME_TO_ASK: Duration = Duration::from_millis(500);
const TIME_TO_WITHDRAW: Duration = Duration::from_secs(5);

impl Admin {
    /// Waits until a node can stop safely, and has its leaderships moved away.
    ///
    /// It can if every partition keeps its minimum ISR and a candidate for controller remains, without
    /// it and without every other node in maintenance. If that is not so within the
    /// [timeout](Self::with_timeout), the error has the code `NOT_ENOUGH_REPLICAS` and gives the reason.
    /// A call that fails takes up to five seconds more to withdraw any grant that it has brought about.
    ///
    /// ```no_run
    /// # async fn example(admin: kafka_api::Admin) -> Result<(), kafka_api::AdminError> {
    /// admin.begin_maintenance(kafka_api::Maintenance::of(3).until_restart()).await?;
    /// # Ok(()) }
    /// ```
    pub async fn begin_maintenance(&self, asked: Maintenance) -> Result<(), AdminError> {
        let mut call = AdminCall::new(self);
        let before: AutopilotStatus = call.inspect_autopilot(&Question::Autopilot).await?;
        let Err(error) = await_grant(&mut call, asked).await else { return Ok(()) };
        let was_granted = before.maintenance.iter().any(|it| it.broker == asked.broker);
        if was_granted || error.code() == ErrorCode::CLUSTER_AUTHORIZATION_FAILED {
            return Err(error);
        }
        // The controller judges a grant again once it is stored, so a failure can leave one behind,
        // and that would keep other nodes from stopping.
        let brief = self.clone().with_timeout(TIME_TO_WITHDRAW);
        match brief.end_maintenance(asked.broker).await {
            Ok(()) => Err(error.with_outcome_unknown(false)),
            Err(_) => Err(error.with_outcome_unknown(true)),
        }
    }

    /// Ends a node's maintenance, if it has any. Its leaderships return soon after.
    pub async fn end_maintenance(&self, broker: BrokerId) -> Result<(), AdminError> {
        AdminCall::new(self).manage(&AutopilotRequest::EndMaintenance(broker)).await
    }
}

/// Asks until the node may stop, or the call's time is up.
async fn await_grant(call: &mut AdminCall<'_>, asked: Maintenance) -> Result<(), AdminError> {
    let mut has_warned = false;
    loop {
        match call.manage(&AutopilotRequest::BeginMaintenance(asked)).await {
            Err(error)
                if error.code() == ErrorCode::NOT_ENOUGH_REPLICAS
                    && call.time_left() > LEAST_TIME_TO_ASK =>
            {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("waiting for permission to stop: {error}");
                }
                tokio::time::sleep(ASK_EVERY).await;
            }
            outcome => return outcome,
        }
    }
}
