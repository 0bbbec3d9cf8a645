use std::time::Duration;

use controller_proto::Digest;
use node_core::Metadata;
use replica_fsm::{BrokerId, TopicName};
use wire::messages::{MetadataRequest, MetadataRequestTopic};
use wire::{ClientError, Connection};
use znodes::{ClusterId, Endpoint};

use super::{Directory, controller_address};
use crate::convert::{Malformed, metadata};
use crate::tags;

const METADATA_VERSION: i16 = 12;

/// Why a node gave no [`View`].
#[derive(Debug, thiserror::Error)]
pub(crate) enum PeerError {
    #[error(transparent)]
    Unanswered(#[from] ClientError),
    #[error("the answer from {0} is garbled: {1}")]
    Garbled(Endpoint, Malformed),
    #[error("{0} now belongs to another cluster, {1}; make a new client to reach that one")]
    OtherCluster(Endpoint, ClusterId),
}

/// What to ask a node about the cluster.
#[derive(Clone, Copy)]
pub(crate) struct Question<'a> {
    /// `None` asks for every topic.
    pub(crate) topics: Option<&'a [TopicName]>,
    /// The version that this node gave last, if the answer is to wait for another.
    pub(crate) seen: Option<u64>,
    /// How long the node may wait for its metadata to be complete and new.
    pub(crate) wait: Duration,
    /// Asks for the answer's digest. If that is this one, the topics are left out.
    pub(crate) known: Option<Digest>,
}

impl Question<'_> {
    /// The nodes and the controller, at once.
    pub(crate) const NODES: Self =
        Self { topics: Some(&[]), seen: None, wait: Duration::ZERO, known: None };

    pub(crate) fn request(self) -> MetadataRequest {
        let named = |name: &TopicName| MetadataRequestTopic {
            name: Some(name.to_string()),
            ..Default::default()
        };
        let mut request = MetadataRequest {
            topics: self.topics.map(|names| names.iter().map(named).collect()),
            allow_auto_topic_creation: false,
            ..Default::default()
        };
        let wait = self.wait.as_millis().try_into().unwrap_or(u32::MAX);
        tags::WANTS_EXTRAS.write(&mut request.tags, true);
        tags::SEEN_VERSION.write_optional(&mut request.tags, self.seen);
        tags::MAX_WAIT_MS.write_optional(&mut request.tags, Some(wait));
        tags::KNOWN_DIGEST.write_optional(&mut request.tags, self.known.map(|it| it.0));
        request
    }
}

/// What one node knows of the cluster.
pub(crate) struct View {
    pub(crate) metadata: Metadata,
    /// Whether the node takes itself for the controller.
    pub(crate) is_controller: bool,
    /// Whether it is one of Kafka's brokers, which tell of no move and no minimum ISR.
    pub(crate) is_kafkas: bool,
    /// The address that it advertises, if it says who it is.
    pub(crate) advertised: Option<Endpoint>,
    /// If it was asked for one, and can tell.
    pub(crate) digest: Option<Digest>,
    /// Whether that is the one which was asked with, so that the topics are left out.
    pub(crate) is_known: bool,
}

/// A connection to one node.
pub(crate) struct Peer {
    pub(crate) address: Endpoint,
    pub(crate) connection: Connection,
}

impl Peer {
    pub(crate) async fn open(
        address: Endpoint,
        timeout: Duration,
        directory: &Directory,
    ) -> Result<Self, PeerError> {
        let transport = &directory.transport;
        let connection = transport.connect(&address.to_string(), "regent-client", timeout).await?;
        Ok(Self { address, connection })
    }

    /// Asks, and tells `directory`. Beyond the question's own wait, the node has `grace` to answer.
    pub(crate) async fn view(
        &mut self,
        question: Question<'_>,
        grace: Duration,
        directory: &Directory,
    ) -> Result<View, PeerError> {
        self.connection.set_timeout(question.wait.saturating_add(grace));
        let response = self.connection.call(&question.request(), METADATA_VERSION).await?;
        let garbled = |flaw| PeerError::Garbled(self.address.clone(), flaw);
        let metadata = metadata::read(&response).map_err(garbled)?;
        let speaker = tags::ANSWERED_BY.read_optional(&response.tags);
        let speaker = speaker.map_err(|flaw| garbled(flaw.into()))?.map(BrokerId);
        let advertised = speaker.and_then(|id| Some(metadata.node(id)?.endpoint.clone()));
        let is_controller = match speaker {
            Some(id) => metadata.controller == Some(id),
            // Kafka's brokers do not say who they are.
            None => controller_address(&metadata) == Some(&self.address),
        };
        let discovered = directory.learn(&metadata);
        discovered.map_err(|cluster| PeerError::OtherCluster(self.address.clone(), cluster))?;
        let digest = tags::DIGEST.read_optional(&response.tags);
        let digest = digest.map_err(|flaw| garbled(flaw.into()))?.map(Digest);
        let (is_kafkas, is_known) =
            (speaker.is_none(), digest.is_some() && digest == question.known);
        Ok(View { metadata, is_controller, is_kafkas, advertised, digest, is_known })
    }
}
