//! Passes requests from clients and brokers to the core, but refuses those that would break Kafka's
//! brokers.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use cluster::Metadata;
use controller_core::inspect::{Finding, Question};
use controller_core::{
    Answer, BalanceRequest, Envelope, Layout, OrderRefusal, Outcome, Request, RequestError,
    Response,
};
use kafka_api::Host;
use replica_fsm::{BrokerId, TopicPartition};
use wire::messages::{AlterConfigsRequest, AlterConfigsResource, AlterableConfig};
use wire::{Connection, ErrorCode};
use znodes::Folder;

use crate::Error;
use crate::channel::topics_besides;
use crate::dial::dial_any;
use crate::term::Shared;

const TOPIC_RESOURCE: i8 = 2;

/// Nothing tells of a change, as the view is made on demand.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// What stands behind the port for one listener. Orders are never ours.
#[derive(Debug)]
pub(crate) struct ControllerHost {
    pub(crate) shared: Arc<Shared>,
    pub(crate) listener: String,
}

impl Host for ControllerHost {
    fn id(&self) -> BrokerId {
        self.shared.id
    }

    fn metadata(&self) -> Arc<Metadata> {
        Arc::new(self.shared.view_at(&self.listener))
    }

    async fn metadata_changed(&self, since_version: u64) {
        while self.shared.view_version() == since_version {
            tokio::time::sleep(LOOK_EVERY).await;
            self.shared.refresh_view().await;
        }
    }

    fn order(&self, _: Envelope) -> Answer {
        Answer::Refused(OrderRefusal::NotRegistered)
    }

    async fn call(&self, requests: Vec<Request>) -> Vec<Outcome> {
        if let [Request::Balance(request)] = &requests[..] {
            return vec![self.balance(request).await];
        }
        let mut results = Vec::with_capacity(requests.len());
        let mut validator = Validator { shared: &self.shared, approved: &[] };
        for request in &requests {
            results.push(validator.validate(request).await);
        }
        let admitted = requests.into_iter().zip(&results).filter(|(_, result)| result.is_ok());
        let admitted = admitted.map(|(request, _)| request).collect();
        let mut outcomes = self.shared.core.call(admitted).await.into_iter();
        let mut next = || outcomes.next().unwrap_or(Err(RequestError::NotController));
        results.into_iter().map(|result| result.and_then(|()| next())).collect()
    }

    async fn inspect(&self, question: Question) -> Result<Finding, RequestError> {
        self.shared.core.inspect(question).await
    }
}

impl ControllerHost {
    /// A throttle is set before its plan starts, and is gone before the plan is said to have ended.
    async fn balance(&self, request: &BalanceRequest) -> Outcome {
        let Shared { throttles, claim, core, .. } = &*self.shared;
        let _starting = match request {
            BalanceRequest::StartThrottled(plan, rate) => {
                Some(throttles.set_for(claim, plan, *rate).await.map_err(unthrottled)?)
            }
            _ => None,
        };
        let outcome = core.call(vec![Request::Balance(request.clone())]).await.pop();
        let response = outcome.unwrap_or(Err(RequestError::NotController))?;
        if let Response::Balancing(balancing) = &response
            && balancing.plan.as_ref().is_some_and(|plan| !plan.stage.is_active())
        {
            throttles.catch_up(claim).await.map_err(unthrottled)?;
        }
        Ok(response)
    }
}

fn unthrottled(error: Error) -> RequestError {
    match error {
        Error::Deposed(_) => RequestError::NotController,
        other => RequestError::Store(format!("cannot set or clear the throttle: {other}")),
    }
}

struct Validator<'a> {
    shared: &'a Shared,
    /// The settings that last passed validation. The topics of one request often share them.
    approved: &'a [(String, String)],
}

impl<'a> Validator<'a> {
    async fn validate(&mut self, request: &'a Request) -> Result<(), RequestError> {
        let Request::CreateTopic { topic, layout, config, .. } = request else { return Ok(()) };
        // A new topic may name brokers that are down, so the core would accept a takeover's id.
        if let Layout::Explicit(lists) = layout {
            for (index, list) in (0..).zip(lists) {
                if let Some(&broker) =
                    list.replicas().iter().find(|id| self.shared.takeover_ids.0.contains(id))
                {
                    let partition = TopicPartition::new(topic.clone(), index);
                    return Err(RequestError::BrokerNotLive { partition, broker });
                }
            }
        }
        if !config.is_empty() && config != self.approved {
            let unfit = |cause| RequestError::ConfigUnfit { topic: topic.clone(), cause };
            self.validate_config(config).await.map_err(unfit)?;
            self.approved = config;
        }
        Ok(())
    }

    /// Brokers do not check the settings that they read from the store, but will validate settings
    /// for a topic that they know. If there is no such topic, only the core's own checks apply.
    async fn validate_config(&self, config: &[(String, String)]) -> Result<(), String> {
        let Shared { claim, registrations, control_listener, security, .. } = self.shared;
        let mut stored = claim.session.children(&Folder::Topics.path()).await.map_err(unchecked)?;
        let Some(model) = stored.pop() else { return Ok(()) };
        let addresses = registrations.borrow().shuffled(control_listener);
        let mut broker = dial_any(&security.transport, addresses).await.map_err(unchecked)?;
        if let Some(result) = validate_on(&mut broker, model, config).await {
            return result;
        }
        // That topic is being deleted, or has yet to start. Listing all of the broker's costs more.
        let mut known = topics_besides(&mut broker, &[].into()).await.map_err(unchecked)?;
        let Some(model) = known.pop() else { return Ok(()) };
        let result = validate_on(&mut broker, model.name.to_string(), config).await;
        result.unwrap_or_else(|| Err(unchecked("the topic to try them on has just gone")))
    }
}

/// Has `broker` validate `config` for the topic `model`. `None` if it does not know that topic.
async fn validate_on(
    broker: &mut Connection,
    model: String,
    config: &[(String, String)],
) -> Option<Result<(), String>> {
    let setting = |(name, value): &(String, String)| AlterableConfig {
        name: name.clone(),
        value: Some(value.clone()),
        ..Default::default()
    };
    let resources = vec![AlterConfigsResource {
        resource_type: TOPIC_RESOURCE,
        resource_name: model,
        configs: config.iter().map(setting).collect(),
        ..Default::default()
    }];
    let request = AlterConfigsRequest { resources, validate_only: true, ..Default::default() };
    let result = match broker.call(&request, 2).await {
        Ok(response) => response.responses.into_iter().next()?,
        Err(error) => return Some(Err(unchecked(error))),
    };
    match result.error_code {
        ErrorCode::NONE => Some(Ok(())),
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => None,
        code => Some(Err(result.error_message.unwrap_or_else(|| code.to_string()))),
    }
}

fn unchecked(cause: impl Display) -> String {
    format!("none could be asked ({cause}); try again")
}
