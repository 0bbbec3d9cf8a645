//! Creates the topic behind some jobs, or checks the one that exists.

use std::fmt::Display;
use std::time::Duration;

use crate::runtime::RECONNECT_PAUSE;
use crate::{Cluster, Error, ErrorCode, Metadata, NewTopic, NodeHandle, StoreError, TopicName};

/// How long a topic that exists may take to show in a node's metadata.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct JobTopic {
    pub(super) name: TopicName,
    count: i32,
}

impl JobTopic {
    pub(super) fn new(name: &str, count: i32) -> Result<Self, Error> {
        if count < 1 {
            return Err(unfit(name, format_args!("{count} shards are too few; ask for 1 or more")));
        }
        Ok(Self { name: name.parse().map_err(|cause| unfit(name, cause))?, count })
    }

    pub(super) async fn ensure(&self, cluster: &Cluster, node: &NodeHandle) -> Result<(), Error> {
        self.create_if_missing(node).await?;
        let told = node.metadata_where(|metadata| self.is_exclusive(metadata).is_some());
        let Ok(metadata) = tokio::time::timeout(PATIENCE, told).await else {
            return Err(self.unfit("its topic is being deleted; try again once that is gone"));
        };
        if self.is_exclusive(&*metadata?) == Some(false) {
            return Err(self.unfit(
                "its topic lets a new leader start before the old one has stopped; set \
                 exclusive.leadership.enable=true on it, or choose another name",
            ));
        }
        match self.stored_count(cluster, node).await? {
            // Growing it would give some work two owners, while nodes divide it by different counts.
            Some(count) if i32::try_from(count) != Ok(self.count) => Err(self.unfit(format_args!(
                "its topic has {count} shards, not {}; ask for {count}, or choose another name",
                self.count
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn unfit(&self, cause: impl Display) -> Error {
        unfit(self.name.as_str(), cause)
    }

    /// Keeps trying for as long as no controller answers and the node runs.
    async fn create_if_missing(&self, node: &NodeHandle) -> Result<(), Error> {
        loop {
            node.ready().await?;
            if node.metadata().topics.contains_key(&self.name) {
                return Ok(());
            }
            match node.admin().create_topic(self.to_create()).await {
                Err(error) if error.code() == ErrorCode::REQUEST_TIMED_OUT => {
                    tracing::warn!("cannot create topic {}, and keep trying: {error}", self.name);
                }
                Err(error) if error.code() != ErrorCode::TOPIC_ALREADY_EXISTS => {
                    return Err(self.unfit(error));
                }
                _ => return Ok(()),
            }
        }
    }

    /// The metadata may have only some of a new topic's partitions. Keeps trying for as long as the
    /// store is away and the node runs.
    async fn stored_count(
        &self,
        cluster: &Cluster,
        node: &NodeHandle,
    ) -> Result<Option<usize>, Error> {
        loop {
            match cluster.stored_topic(&self.name).await {
                Err(Error::Store(
                    cause @ (StoreError::Unavailable(_) | StoreError::SessionEnded),
                )) => {
                    tracing::debug!("cannot read topic {}, and keep trying: {cause}", self.name);
                    tokio::time::sleep(RECONNECT_PAUSE).await;
                    node.ready().await?;
                }
                found => return Ok(found?.map(|(_, count)| count)),
            }
        }
    }

    /// The last two settings overrule defaults that are meant for records, under which a crashed
    /// node's shards would wait for its return.
    fn to_create(&self) -> NewTopic {
        NewTopic::spread(self.name.as_str(), self.count, 1)
            .config("exclusive.leadership.enable", true)
            .config("min.insync.replicas", 1)
            .config("unclean.leader.election.enable", true)
    }

    /// `None` while the node has not heard of the topic.
    fn is_exclusive(&self, metadata: &Metadata) -> Option<bool> {
        Some(metadata.topics.get(&self.name)?.partitions.first()?.exclusive)
    }
}

fn unfit(name: &str, cause: impl Display) -> Error {
    Error::Jobs { name: name.to_owned(), cause: cause.to_string() }
}
