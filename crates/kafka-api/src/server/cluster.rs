//! What every node answers about the cluster, from what it has been told.

use std::sync::Arc;
use std::time::Duration;

use node_core::Metadata;
use tokio::{task, time};
use wire::messages::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse, MetadataRequest,
    MetadataResponse,
};
use wire::{CodecError, ErrorCode, Incoming, Reply, Uuid};

use super::{Host, Server};
use crate::access::Role;
use crate::convert::metadata::{Description, registered};
use crate::tags;

/// How long a node that has just started or registered lets a client wait for complete metadata.
pub(super) const DEFAULT_WAIT: Duration = Duration::from_secs(3);
const MAX_WAIT: Duration = Duration::from_secs(30);

/// A longer description is built on a blocking thread, as the threads that serve requests also
/// renew the session.
const LARGE_PARTITIONS: usize = 2_000;
pub(super) const LARGE_AT_ONCE: usize = 2;

const BROKER_ENDPOINTS: i8 = 1;
const KRAFT_CONTROLLER_ENDPOINTS: i8 = 2;

// Kafka's operations, as bits. Altering and describing each have a second, for settings.
const READ: i32 = 1 << 3;
const WRITE: i32 = 1 << 4;
const CREATE: i32 = 1 << 5;
const DELETE: i32 = 1 << 6;
const ALTER: i32 = 1 << 7 | 1 << 11;
const DESCRIBE: i32 = 1 << 8 | 1 << 10;
const CLUSTER_ACTION: i32 = 1 << 9;
const IDEMPOTENT_WRITE: i32 = 1 << 12;

const fn topic_operations(role: Role) -> i32 {
    match role {
        Role::Client => READ | WRITE | DESCRIBE,
        Role::Admin | Role::Node => topic_operations(Role::Client) | CREATE | DELETE | ALTER,
    }
}

const fn cluster_operations(role: Role) -> i32 {
    match role {
        Role::Client => DESCRIBE | IDEMPOTENT_WRITE,
        Role::Admin => cluster_operations(Role::Client) | CREATE | ALTER,
        Role::Node => cluster_operations(Role::Admin) | CLUSTER_ACTION,
    }
}

impl<H: Host> Server<H> {
    /// Whether a Metadata request is from one of Regent's clients, which want more than Kafka's
    /// brokers can tell.
    pub fn wants_extras(call: &Incoming) -> Result<bool, CodecError> {
        tags::WANTS_EXTRAS.read(&call.decode::<MetadataRequest>()?.tags)
    }

    pub(super) async fn metadata(&self, call: &Incoming, role: Role) -> Result<Reply, CodecError> {
        let (mut request, version) = (call.decode::<MetadataRequest>()?, call.header().api_version);
        let with_extras = tags::WANTS_EXTRAS.read(&request.tags)?;
        let seen = tags::SEEN_VERSION.read_optional(&request.tags)?;
        let known = tags::KNOWN_DIGEST.read_optional(&request.tags)?;
        let wait = tags::MAX_WAIT_MS.read_optional(&request.tags)?;
        let wait = wait.map_or(DEFAULT_WAIT, |ms| Duration::from_millis(ms.into()).min(MAX_WAIT));
        // Version 0 has no null, and asks for every topic with an empty list.
        request.topics.take_if(|topics| version == 0 && topics.is_empty());

        let metadata = self.await_metadata(seen, wait).await;
        // librdkafka asks again after an answer with nothing in it. Given a topic and no broker, it
        // drops every broker that it knows, and then has none left to ask.
        if metadata.nodes.is_empty() && !with_extras {
            request.topics = Some(Vec::new());
        }
        let digest = known.and_then(|_| digest_of(&request, &metadata));
        let is_known = move |digest: Option<u64>| digest.is_some() && digest == known;
        let is_large = !is_known(digest) && asks_for_much(&request, &metadata);
        let (answered_by, responder) = (self.host.id(), call.responder());
        let answer = move |mut request: MetadataRequest, metadata: &Metadata, digest| {
            if is_known(digest) {
                request.topics = Some(Vec::new());
            }
            let description = Description { metadata, answered_by, version, with_extras };
            let mut response = describe(&description, &request, role);
            tags::DIGEST.write_optional(&mut response.tags, digest);
            responder.reply(&response)
        };
        if !is_large {
            return Ok(answer(request, &metadata, digest));
        }
        drop(metadata);
        let turn = Arc::clone(&self.descriptions).acquire_owned().await;
        let metadata = self.host.metadata();
        let digest = known.and_then(|_| digest_of(&request, &metadata));
        let job = move || turn.map(|_turn| answer(request, &metadata, digest)).ok();
        let made = task::spawn_blocking(job).await;
        Ok(made.ok().flatten().unwrap_or_else(|| Reply::close("cannot describe the cluster")))
    }

    pub(super) async fn describe_cluster(
        &self,
        role: Role,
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
            response.cluster_authorized_operations = cluster_operations(role);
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

/// `None` unless the request names its topics.
fn digest_of(request: &MetadataRequest, metadata: &Metadata) -> Option<u64> {
    let names = request.topics.as_ref()?.iter();
    let names = names.map(|it| it.name.as_deref().filter(|_| it.topic_id == Uuid::ZERO));
    Some(metadata.digest_of(names.collect::<Option<Vec<_>>>()?.into_iter()).0)
}

fn asks_for_much(request: &MetadataRequest, metadata: &Metadata) -> bool {
    let mut total = 0;
    let mut is_much = |partitions: usize| {
        total += partitions.max(1);
        total > LARGE_PARTITIONS
    };
    match &request.topics {
        // An id is found by going through all topics.
        Some(wanted) if wanted.iter().all(|it| it.topic_id == Uuid::ZERO) => {
            let mut found = wanted.iter().map(|it| metadata.topics.get(it.name.as_deref()?));
            found.any(|topic| is_much(topic.map_or(0, |topic| topic.partitions.len())))
        }
        _ => metadata.topics.values().any(|topic| is_much(topic.partitions.len())),
    }
}

fn describe(
    description: &Description<'_>,
    request: &MetadataRequest,
    role: Role,
) -> MetadataResponse {
    let mut response = description.of(request.topics.as_deref());
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(role);
    }
    if request.include_topic_authorized_operations {
        for topic in &mut response.topics {
            topic.topic_authorized_operations = topic_operations(role);
        }
    }
    response
}
