//! The node's port: Regent's own requests, and those of the service that shares it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use controller_core::inspect::{Finding, Question};
use controller_core::{Answer, Envelope, Outcome, Request, RequestError};
use kafka_api::{Host, Server};
use node_core::{Probe, ProbeAnswer};
use wire::{Api, CodecError, Incoming, Reply, Service};

use super::Shared;
use super::heavy::HeavyWork;
use crate::{Access, BrokerId, Metadata};

pub(super) struct Port {
    own: Server<NodeHost>,
    data: Option<DataService>,
    heavy: HeavyWork,
}

/// Any [`Service`], with its type forgotten.
pub(crate) struct DataService {
    apis: Vec<Api>,
    handler: Box<dyn Handler>,
}

#[async_trait]
trait Handler: Send + Sync {
    async fn start(&self, incoming: Incoming) -> Result<Reply, CodecError>;
}

#[async_trait]
impl<S: Service> Handler for S {
    async fn start(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        self.handle(incoming).await
    }
}

impl DataService {
    pub(crate) fn new(service: impl Service) -> Self {
        Self { apis: service.apis(), handler: Box::new(service) }
    }
}

impl fmt::Debug for DataService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.apis.fmt(f)
    }
}

impl Port {
    pub(super) fn new(
        shared: Arc<Shared>,
        access: Access,
        mut data: Option<DataService>,
        heavy: HeavyWork,
    ) -> Self {
        let transport = shared.transport.clone();
        let own = Server::new(NodeHost(shared)).with_access(access).with_transport(transport);
        let taken = own.apis();
        if let Some(data) = &mut data {
            data.apis.retain(|api| taken.iter().all(|own| own.key != api.key));
        }
        Self { own, data, heavy }
    }

    async fn dispatch(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        let key = incoming.header().api_key;
        match self.data.as_ref().filter(|data| data.apis.iter().any(|api| api.key == key)) {
            Some(data) => match self.own.access().refusal(&incoming)? {
                Some(refusal) => Ok(refusal),
                None => data.handler.start(incoming).await,
            },
            None => self.own.handle(incoming).await,
        }
    }
}

impl Service for Port {
    fn apis(&self) -> Vec<Api> {
        let data = self.data.iter().flat_map(|data| data.apis.clone());
        self.own.apis().into_iter().chain(data).collect()
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        self.heavy.run(incoming.size(), self.dispatch(incoming)).await
    }
}

struct NodeHost(Arc<Shared>);

impl Host for NodeHost {
    fn id(&self) -> BrokerId {
        self.0.id
    }

    fn metadata(&self) -> Arc<Metadata> {
        self.0.metadata()
    }

    async fn metadata_changed(&self, since_version: u64) {
        let mut status = self.0.broadcasts.status.subscribe();
        let _ = status.wait_for(|status| status.metadata_version != since_version).await;
    }

    fn order(&self, envelope: Envelope) -> Answer {
        self.0.with_core(|core, now| core.order(now, &envelope))
    }

    fn probe(&self, probe: Probe) -> ProbeAnswer {
        self.0.with_core(|core, _| core.answer_probe(probe))
    }

    async fn call(&self, requests: Vec<Request>) -> Vec<Outcome> {
        self.0.queue().call(requests).await
    }

    async fn inspect(&self, question: Question) -> Result<Finding, RequestError> {
        self.0.queue().inspect(question).await
    }
}
