//! One of our ports. To brokers and clients it looks like a broker that leads nothing.

use std::sync::Arc;

use kafka_api::Server;
use wire::messages::{
    AlterConfigsRequest, ApiVersion, ApiVersionsResponse, DescribeConfigsRequest,
    DescribeLogDirsResponse, DescribeLogDirsResult, IncrementalAlterConfigsRequest,
    ListGroupsResponse, ListTransactionsResponse,
};
use wire::{ApiKey, CodecError, Connection, Identity, Incoming, Relay, Reply, Service, Transport};

use crate::dial::dial_any;
use crate::facts::BROKER_RESOURCE;
use crate::host::ControllerHost;
use crate::producer_ids;
use crate::term::Shared;

const LOGGER_RESOURCE: i8 = 8;
/// Only a controller serves these two, and we do not: changing SCRAM credentials, and features.
const UNSERVED: [i16; 2] = [51, 57];

pub(crate) struct PortRelay {
    pub(crate) shared: Arc<Shared>,
    pub(crate) server: Server<ControllerHost>,
    /// What a broker answers depends on the listener that it is asked at.
    pub(crate) listener: String,
    /// The port's own, so that nothing which came in plaintext goes on under our certificate.
    pub(crate) transport: Transport,
}

impl Relay for PortRelay {
    async fn answer(&self, call: Incoming) -> Result<Option<Reply>, CodecError> {
        if let Some(refusal) = self.server.access().refusal(&call)? {
            return Ok(Some(refusal));
        }
        Ok(Some(match call.header().api_key {
            ApiKey::ApiVersions => call.reply(&self.shared.apis),
            ApiKey::AllocateProducerIds => {
                call.reply(&producer_ids::allocate(&self.shared.claim, &call.decode()?).await)
            }
            ApiKey::Metadata if Server::<ControllerHost>::wants_extras(&call)? => {
                self.shared.refresh_view().await;
                self.server.handle(call).await?
            }
            ApiKey::AlterPartition
            | ApiKey::ControlledShutdown
            | ApiKey::CreateTopics
            | ApiKey::DeleteTopics
            | ApiKey::CreatePartitions
            | ApiKey::ElectLeaders
            | ApiKey::Inspect
            | ApiKey::Balance
            | ApiKey::Manage
            | ApiKey::AlterPartitionReassignments
            | ApiKey::ListPartitionReassignments => self.server.handle(call).await?,
            // These are asked of every node, so a broker's answer would count twice.
            ApiKey::ListGroups => call.reply(&ListGroupsResponse::default()),
            ApiKey::ListTransactions => call.reply(&ListTransactionsResponse::default()),
            ApiKey::DescribeLogDirs => call.reply(&no_logs()),
            ApiKey::LeaderAndIsr | ApiKey::UpdateMetadata | ApiKey::StopReplica => {
                Reply::close("this is a controller, and takes no orders")
            }
            _ if self.is_about_our_settings(&call)? => self.server.handle(call).await?,
            _ => return Ok(None),
        }))
    }

    fn trusts(&self, sender: &Identity, api_key: i16) -> bool {
        self.server.access().allows(sender, api_key)
    }

    async fn connect(&self) -> Result<Connection, String> {
        let addresses = self.shared.registrations.borrow().shuffled(&self.listener);
        dial_any(&self.transport, addresses).await
    }
}

impl PortRelay {
    /// Tools ask each node about itself, and a broker would refuse a question about another.
    fn is_about_our_settings(&self, call: &Incoming) -> Result<bool, CodecError> {
        let is_us = |kind, name: &str| {
            [BROKER_RESOURCE, LOGGER_RESOURCE].contains(&kind)
                && name.parse() == Ok(self.shared.id.0)
        };
        macro_rules! names_only_us {
            ($request:ty) => {{
                let resources = call.decode::<$request>()?.resources;
                resources.iter().all(|it| is_us(it.resource_type, &it.resource_name))
            }};
        }
        Ok(match call.header().api_key {
            ApiKey::DescribeConfigs => names_only_us!(DescribeConfigsRequest),
            ApiKey::AlterConfigs => names_only_us!(AlterConfigsRequest),
            ApiKey::IncrementalAlterConfigs => names_only_us!(IncrementalAlterConfigsRequest),
            _ => false,
        })
    }
}

/// What we offer, given what a broker does. A client then says plainly what is not supported.
pub(crate) fn offer(mut brokers: ApiVersionsResponse) -> ApiVersionsResponse {
    brokers.api_keys.retain(|api| !UNSERVED.contains(&api.api_key));
    brokers.api_keys.extend([ApiKey::Inspect, ApiKey::Balance, ApiKey::Manage].map(|key| {
        ApiVersion {
            api_key: key.code(),
            min_version: *key.versions().start(),
            max_version: *key.versions().end(),
            ..Default::default()
        }
    }));
    brokers
}

/// Kafka's client takes a list with no directory for a failure to authorize.
fn no_logs() -> DescribeLogDirsResponse {
    let empty = DescribeLogDirsResult { log_dir: "/dev/null".to_owned(), ..Default::default() };
    DescribeLogDirsResponse { results: vec![empty], ..Default::default() }
}
