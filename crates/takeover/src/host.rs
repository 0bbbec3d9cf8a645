//! Puts clients' and brokers' requests to the core, less those that Kafka's brokers could not bear.

use std::sync::Arc;

use cluster::Metadata;
use controller_core::{Answer, Envelope, Layout, OrderRefusal, Outcome, Request, RequestError};
use kafka_api::Host;
use replica_fsm::{BrokerId, TopicPartition};
use wire::ErrorCode;
use wire::messages::{AlterConfigsRequest, AlterConfigsResource, AlterableConfig};
use znodes::Folder;

use crate::reign::Shared;
use crate::roster::dial_any;

const TOPIC_RESOURCE: i8 = 2;

#[derive(Debug)]
pub(crate) struct ControllerHost(pub(crate) Arc<Shared>);

/// Requests for metadata are relayed and orders are never ours, so only `call` is of use.
impl Host for ControllerHost {
    fn id(&self) -> BrokerId {
        self.0.id
    }

    fn metadata(&self) -> Arc<Metadata> {
        Arc::default()
    }

    async fn metadata_changed(&self, _: u64) {
        std::future::pending::<()>().await;
    }

    fn order(&self, _: Envelope) -> Answer {
        Answer::Refused(OrderRefusal::NotRegistered)
    }

    async fn call(&self, requests: Vec<Request>) -> Vec<Outcome> {
        let mut verdicts = Vec::with_capacity(requests.len());
        let mut judge = Judge { shared: &self.0, approved: &[] };
        for request in &requests {
            verdicts.push(judge.admit(request).await);
        }
        let admitted = requests.into_iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok());
        let admitted = admitted.map(|(request, _)| request).collect();
        let mut outcomes = self.0.core.call(admitted).await.into_iter();
        let mut next = || outcomes.next().unwrap_or(Err(RequestError::NotController));
        verdicts.into_iter().map(|verdict| verdict.and_then(|()| next())).collect()
    }
}

struct Judge<'a> {
    shared: &'a Shared,
    /// The settings last found fit. The topics of one request often have the same.
    approved: &'a [(String, String)],
}

impl<'a> Judge<'a> {
    async fn admit(&mut self, request: &'a Request) -> Result<(), RequestError> {
        let Request::CreateTopic { topic, layout, config, .. } = request else { return Ok(()) };
        // A new topic may name brokers that are down, so the core would let a ghost pass.
        if let Layout::Explicit(lists) = layout {
            for (index, list) in (0..).zip(lists) {
                if let Some(&broker) =
                    list.replicas().iter().find(|id| self.shared.ghosts.0.contains(id))
                {
                    let partition = TopicPartition::new(topic.clone(), index);
                    return Err(RequestError::BrokerNotLive { partition, broker });
                }
            }
        }
        if !config.is_empty() && config != self.approved {
            let unfit = |cause| RequestError::ConfigUnfit { topic: topic.clone(), cause };
            self.try_out(config).await.map_err(unfit)?;
            self.approved = config;
        }
        Ok(())
    }

    /// Brokers trust the settings that they find in the store. But they will say whether some
    /// would suit a topic that exists. With no such topic, the core's own checks must do.
    async fn try_out(&self, config: &[(String, String)]) -> Result<(), String> {
        let Shared { seat, roster, control_listener, .. } = self.shared;
        let no_verdict =
            |cause: &dyn std::fmt::Display| format!("none could be asked ({cause}); try again");
        let topics = seat.session.children(&Folder::Topics.path()).await;
        let Some(model) = topics.map_err(|it| no_verdict(&it))?.pop() else { return Ok(()) };
        let setting = |(name, value): &(String, String)| AlterableConfig {
            name: name.clone(),
            value: Some(value.clone()),
            ..Default::default()
        };
        let resource = AlterConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: model,
            configs: config.iter().map(setting).collect(),
            ..Default::default()
        };
        let request = AlterConfigsRequest {
            resources: vec![resource],
            validate_only: true,
            ..Default::default()
        };
        let endpoints = roster.borrow().shuffled(control_listener);
        let mut connection = dial_any(endpoints).await.map_err(|it| no_verdict(&it))?;
        let response = connection.call(&request, 2).await.map_err(|it| no_verdict(&it))?;
        match response.responses.into_iter().find(|result| result.error_code.is_error()) {
            // The topic has been deleted meanwhile, or this broker has yet to hear of it.
            Some(result) if result.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Ok(()),
            Some(result) => {
                Err(result.error_message.unwrap_or_else(|| result.error_code.to_string()))
            }
            None => Ok(()),
        }
    }
}
