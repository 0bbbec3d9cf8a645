//! The answering end.

mod balance;
mod brokers;
mod cluster;
mod configs;
mod dispatcher;
mod host;
mod inspect;
mod items;
mod manage;
mod partitions;
mod relay;
mod topics;

use std::sync::Arc;

use tokio::sync::{Mutex, Semaphore};
use wire::{Api, ApiKey, CodecError, Incoming, Reply, Service, Transport};

use self::dispatcher::RequestDispatcher;
pub use self::host::Host;
use crate::orders::{leader_and_isr, stop_replica, update_metadata};
use crate::{Access, probe};

const SERVED: [ApiKey; 20] = [
    ApiKey::Metadata,
    ApiKey::LeaderAndIsr,
    ApiKey::StopReplica,
    ApiKey::UpdateMetadata,
    ApiKey::ControlledShutdown,
    ApiKey::CreateTopics,
    ApiKey::DeleteTopics,
    ApiKey::DescribeConfigs,
    ApiKey::AlterConfigs,
    ApiKey::CreatePartitions,
    ApiKey::ElectLeaders,
    ApiKey::IncrementalAlterConfigs,
    ApiKey::AlterPartitionReassignments,
    ApiKey::ListPartitionReassignments,
    ApiKey::AlterPartition,
    ApiKey::DescribeCluster,
    ApiKey::Inspect,
    ApiKey::Balance,
    ApiKey::Probe,
    ApiKey::Manage,
];

/// Serves Kafka's control, admin and metadata APIs for a [`Host`]. Give it to [`wire::serve`].
///
/// As in Kafka, a connection's requests are carried out one at a time, so each sees the effect of
/// those before it. Every wait has a deadline.
#[derive(Debug)]
pub struct Server<H> {
    host: Arc<H>,
    dispatcher: RequestDispatcher<H>,
    access: Access,
    transport: Transport,
    /// A few bytes can ask for every partition, so the answers to these two take turns.
    descriptions: Arc<Semaphore>,
    sweeps: Mutex<()>,
}

impl<H: Host> Server<H> {
    /// A server for `host`. On a port with TLS it takes every peer for a mere client.
    pub fn new(host: H) -> Self {
        let host = Arc::new(host);
        Self {
            dispatcher: RequestDispatcher::new(Arc::clone(&host)),
            host,
            access: Access::default(),
            transport: Transport::default(),
            descriptions: Arc::new(Semaphore::new(cluster::LARGE_AT_ONCE)),
            sweeps: Mutex::default(),
        }
    }

    /// Sets who may do more than a client.
    #[must_use]
    pub fn with_access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Sets how it connects to the controller, to pass on a request that it has admitted.
    #[must_use]
    pub fn with_transport(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    /// What it checks each request against. So must any other service on its port.
    pub fn access(&self) -> &Access {
        &self.access
    }
}

impl<H: Host> Service for Server<H> {
    fn apis(&self) -> Vec<Api> {
        SERVED.map(|key| Api { key, versions: key.versions() }).into()
    }

    async fn handle(&self, call: Incoming) -> Result<Reply, CodecError> {
        if let Some(refusal) = self.access.refusal(&call)? {
            return Ok(refusal);
        }
        let (host, header) = (&*self.host, call.header());
        let role = self.access.role(call.identity());
        Ok(match header.api_key {
            ApiKey::LeaderAndIsr => {
                call.reply(&leader_and_isr::serve(host, &call.decode()?, header.api_version)?)
            }
            ApiKey::UpdateMetadata => call.reply(&update_metadata::serve(host, &call.decode()?)),
            ApiKey::StopReplica => call.reply(&stop_replica::serve(host, &call.decode()?)?),
            ApiKey::Probe => call.reply(&probe::serve(host, &call.decode()?)),
            ApiKey::AlterPartition => call.reply(&self.alter_isr(header, call.decode()?).await),
            ApiKey::ControlledShutdown => call.reply(&self.shut_down(header, call.decode()?).await),
            ApiKey::Metadata => self.metadata(&call, role).await?,
            ApiKey::DescribeCluster => {
                call.reply(&self.describe_cluster(role, call.decode()?).await)
            }
            ApiKey::CreateTopics => call.reply(&self.create_topics(header, call.decode()?).await),
            ApiKey::DeleteTopics => call.reply(&self.delete_topics(header, call.decode()?).await),
            ApiKey::CreatePartitions => call.reply(&self.grow_topics(header, call.decode()?).await),
            ApiKey::AlterPartitionReassignments => {
                call.reply(&self.reassign(header, call.decode()?).await)
            }
            ApiKey::ListPartitionReassignments => {
                call.reply(&self.list_moves(header, call.decode()?).await)
            }
            ApiKey::Balance => call.reply(&self.balance(header, call.decode()?).await),
            ApiKey::Manage => call.reply(&self.manage(header, call.decode()?).await),
            ApiKey::ElectLeaders => call.reply(&self.elect(header, call.decode()?).await),
            ApiKey::DescribeConfigs => {
                call.reply(&self.describe_configs(header, call.decode()?).await)
            }
            ApiKey::AlterConfigs => call.reply(&self.replace_configs(header, call.decode()?).await),
            ApiKey::IncrementalAlterConfigs => {
                call.reply(&self.edit_configs(header, call.decode()?).await)
            }
            ApiKey::Inspect => call.reply(&self.inspect(header, role, call.decode()?).await),
            other => Reply::close(format!("{other} is not served here")),
        })
    }
}
