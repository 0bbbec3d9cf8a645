//! Looking at the controller's own moves, and switching them.

use controller_proto::inspect::{AutopilotStatus, Preview, Question};
use controller_proto::{AutopilotRequest, Chore};
use serde::de::DeserializeOwned;
use wire::messages::{ManageRequest, ManageResponse};

use super::call::AdminCall;
use super::{Admin, AdminError};
use crate::convert::manage;
use crate::refusal::check;

impl Admin {
    /// What repair and balancing are doing, what holds them back, and who is in maintenance.
    ///
    /// Under Kafka's own controller, or that of a release without them, this and all calls about
    /// repair, balancing and maintenance give `UNSUPPORTED_VERSION`.
    pub async fn autopilot(&self) -> Result<AutopilotStatus, AdminError> {
        AdminCall::new(self).inspect_autopilot(&Question::Autopilot).await
    }

    /// What repair and balancing would move if nothing held them back. It changes nothing.
    pub async fn preview_autopilot(&self) -> Result<Preview, AdminError> {
        AdminCall::new(self).inspect_autopilot(&Question::Preview).await
    }

    /// Switches repair or balancing on or off for every controller, or with `None` leaves it to their
    /// settings again. Moves that have started run on.
    pub async fn switch_autopilot(
        &self,
        chore: Chore,
        is_on: Option<bool>,
    ) -> Result<(), AdminError> {
        AdminCall::new(self).manage(&AutopilotRequest::Switch(chore, is_on)).await
    }
}

impl AdminCall<'_> {
    /// A release that knows these questions also serves `Manage`. An earlier one would only call
    /// them unreadable.
    pub(super) async fn inspect_autopilot<T: DeserializeOwned>(
        &mut self,
        question: &Question,
    ) -> Result<T, AdminError> {
        self.require::<ManageRequest>().await?;
        self.inspect(question).await
    }

    pub(super) async fn manage(&mut self, request: &AutopilotRequest) -> Result<(), AdminError> {
        self.require::<ManageRequest>().await?;
        let message = manage::write(request).map_err(|refusal| self.refused(refusal))?;
        self.ask(
            |attempt| ManageRequest { timeout_ms: attempt.timeout_ms, ..message.clone() },
            |response: ManageResponse| check(response.error_code, response.error_message),
        )
        .await
    }
}
