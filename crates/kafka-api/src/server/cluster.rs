//! What every node answers about the cluster, from what it has been told.

use std::sync::Arc;
use std::time::Duration;

use node_core::Metadata;
use tokio::time;
use wire::messages::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse, MetadataRequest,
    MetadataResponse,
};
use wire::{CodecError, ErrorCode, RequestHeader};

use super::{Host, Server};
use crate::convert::metadata::{Description, registered};
use crate::tags;

/// How long a node that has just started or registered keeps a client waiting for the whole truth.
pub(super) const DEFAULT_WAIT: Duration = Duration::from_secs(3);
const MAX_WAIT: Duration = Duration::from_secs(30);

const BROKER_ENDPOINTS: i8 = 1;
const KRAFT_CONTROLLER_ENDPOINTS: i8 = 2;

/// There are no ACLs, so every operation that Kafka has for the resource is allowed. Each is one
/// bit: read, write, create, delete, alter, describe, and describing and altering settings.
const TOPIC_OPERATIONS: i32 = 0b0_1101_1111_1000;
/// Create, alter, describe, cluster action, describing and altering settings, idempotent write.
const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

impl<H: Host> Server<H> {
    pub(super) async fn metadata(
        &self,
        header: &RequestHeader,
        request: MetadataRequest,
    ) -> Result<MetadataResponse, CodecError> {
        let with_extras = tags::WANTS_EXTRAS.read(&request.tags)?;
        let seen = tags::SEEN_VERSION.read_optional(&request.tags)?;
        let wait = tags::MAX_WAIT_MS.read_optional(&request.tags)?;
        let wait = wait.map_or(DEFAULT_WAIT, |ms| Duration::from_millis(ms.into()).min(MAX_WAIT));
        let metadata = self.await_metadata(seen, wait).await;
        // Version 0 has no null, and asks for every topic with an empty list.
        let wanted = request.topics.filter(|topics| header.api_version > 0 || !topics.is_empty());
        let description =
            Description { metadata: &metadata, answered_by: self.host.id(), with_extras };
        let mut response = description.of(wanted.as_deref());
        if request.include_cluster_authorized_operations {
            response.cluster_authorized_operations = CLUSTER_OPERATIONS;
        }
        if request.include_topic_authorized_operations {
            for topic in &mut response.topics {
                topic.topic_authorized_operations = TOPIC_OPERATIONS;
            }
        }
        Ok(response)
    }

    pub(super) async fn describe_cluster(
        &self,
        request: DescribeClusterRequest,
    ) -> DescribeClusterResponse {
        if request.endpoint_type != BROKER_ENDPOINTS {
            return DescribeClusterResponse {
                error_code: match request.endpoint_type {
                    KRAFT_CONTROLLER_ENDPOINTS => ErrorCode::MISMATCHED_ENDPOINT_TYPE,
                    _ => ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
                },
                error_message: Some("this cluster has only broker endpoints; ask for those".into()),
                ..Default::default()
            };
        }
        let metadata = self.await_metadata(None, DEFAULT_WAIT).await;
        let brokers = metadata.nodes.iter().map(|node| DescribeClusterBroker {
            broker_id: node.id.0,
            host: node.endpoint.host.clone(),
            port: node.endpoint.port.into(),
            rack: node.rack.clone(),
            ..Default::default()
        });
        let mut response = DescribeClusterResponse {
            cluster_id: metadata.cluster_id.as_ref().map(ToString::to_string).unwrap_or_default(),
            controller_id: registered(&metadata, metadata.controller),
            brokers: brokers.collect(),
            ..Default::default()
        };
        if request.include_cluster_authorized_operations {
            response.cluster_authorized_operations = CLUSTER_OPERATIONS;
        }
        response
    }

    /// The metadata, once it is complete and not the version `seen`, or else after `wait`.
    pub(super) async fn await_metadata(&self, seen: Option<u64>, wait: Duration) -> Arc<Metadata> {
        let news = async {
            loop {
                // Holding a snapshot while waiting would make the node copy it on each change.
                let version = match self.host.metadata() {
                    now if now.is_complete && Some(now.version) != seen => return now,
                    now => now.version,
                };
                self.host.metadata_changed(version).await;
                // A host that is stopping may return at once, which must not starve the timer.
                tokio::task::coop::consume_budget().await;
            }
        };
        time::timeout(wait, news).await.unwrap_or_else(|_| self.host.metadata())
    }
}
