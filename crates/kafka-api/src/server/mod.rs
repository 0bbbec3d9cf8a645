//! The answering end.

mod brokers;
mod cluster;
mod configs;
mod desk;
mod host;
mod items;
mod partitions;
mod relay;
mod topics;

use std::sync::Arc;

use wire::{Api, ApiKey, CodecError, Incoming, Reply, Service};

use self::desk::Desk;
pub use self::host::Host;
use crate::orders::{leader_and_isr, stop_replica, update_metadata};

const SERVED: [ApiKey; 16] = [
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
];

/// Serves Kafka's control, admin and metadata APIs for a [`Host`]. Give it to [`wire::serve`].
///
/// As in Kafka, a connection's requests are carried out one at a time, so each sees the effect of
/// those before it. Every wait has a deadline.
#[derive(Debug)]
pub struct Server<H> {
    host: Arc<H>,
    desk: Desk<H>,
}

impl<H: Host> Server<H> {
    /// A server for `host`.
    pub fn new(host: H) -> Self {
        let host = Arc::new(host);
        Self { desk: Desk::new(Arc::clone(&host)), host }
    }
}

impl<H: Host> Service for Server<H> {
    fn apis(&self) -> Vec<Api> {
        SERVED.map(|key| Api { key, versions: key.versions() }).into()
    }

    async fn handle(&self, call: Incoming) -> Result<Reply, CodecError> {
        let (host, header) = (&*self.host, call.header());
        Ok(match header.api_key {
            ApiKey::LeaderAndIsr => {
                call.reply(&leader_and_isr::serve(host, &call.decode()?, header.api_version)?)
            }
            ApiKey::UpdateMetadata => call.reply(&update_metadata::serve(host, &call.decode()?)),
            ApiKey::StopReplica => call.reply(&stop_replica::serve(host, &call.decode()?)?),
            ApiKey::AlterPartition => call.reply(&self.alter_isr(header, call.decode()?).await),
            ApiKey::ControlledShutdown => call.reply(&self.shut_down(header, call.decode()?).await),
            ApiKey::Metadata => call.reply(&self.metadata(header, call.decode()?).await?),
            ApiKey::DescribeCluster => call.reply(&self.describe_cluster(call.decode()?).await),
            ApiKey::CreateTopics => call.reply(&self.create_topics(header, call.decode()?).await),
            ApiKey::DeleteTopics => call.reply(&self.delete_topics(header, call.decode()?).await),
            ApiKey::CreatePartitions => call.reply(&self.grow_topics(header, call.decode()?).await),
            ApiKey::AlterPartitionReassignments => {
                call.reply(&self.reassign(header, call.decode()?).await)
            }
            ApiKey::ListPartitionReassignments => {
                call.reply(&self.list_moves(header, call.decode()?).await)
            }
            ApiKey::ElectLeaders => call.reply(&self.elect(header, call.decode()?).await),
            ApiKey::DescribeConfigs => {
                call.reply(&self.describe_configs(header, call.decode()?).await)
            }
            ApiKey::AlterConfigs => call.reply(&self.replace_configs(header, call.decode()?).await),
            ApiKey::IncrementalAlterConfigs => {
                call.reply(&self.edit_configs(header, call.decode()?).await)
            }
            other => Reply::close(format!("{other} is not served here")),
        })
    }
}
