//! Asks each broker how large its replicas are, and how far behind.

use std::collections::BTreeMap;
use std::time::Duration;

use controller_proto::{NodeInfo, PartitionInfo};
use futures_util::stream::{self, StreamExt};
use node_core::Metadata;
use replica_fsm::{BrokerId, TopicName, TopicPartition};
use tokio::time;
use wire::messages::{
    DescribableLogDirTopic, DescribeLogDirsRequest, DescribeLogDirsResponse, DescribeLogDirsResult,
};
use wire::{ClientError, ConnectionError, ErrorCode};

use super::Admin;
use crate::client::deadline_after;

const BROKERS_AT_ONCE: usize = 64;
/// A broker with more is asked for all that it has, as a request may name only so many.
const MOST_NAMED: usize = 100_000;

/// One of a broker's log folders.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogDir {
    /// Its path on the broker.
    pub path: String,
    /// Whether its disk has failed.
    pub has_failed: bool,
    /// The size of its volume, if the broker tells.
    pub total_bytes: Option<u64>,
    /// What is free of that.
    pub usable_bytes: Option<u64>,
    /// The replicas in it. A copy that Kafka is making from another folder is left out.
    pub replicas: BTreeMap<TopicPartition, ReplicaLog>,
}

/// One replica's log. `None` stands for what its broker does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicaLog {
    /// Its size on disk.
    pub size_bytes: Option<u64>,
    /// How many records it is behind the high watermark.
    pub lag: Option<u64>,
}

/// Why a broker has not described its log folders.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LogDirsError {
    /// It is not registered, or is known to hang, and so was not asked.
    #[error("it is down or hangs; see `regent status`")]
    Down,
    /// It does not serve `DescribeLogDirs`.
    #[error("it keeps no log, or its release does not describe one")]
    NotServed,
    /// It refused, with this code.
    #[error("it refused with {0}; check that this client may describe the cluster")]
    Refused(ErrorCode),
    /// It gave no answer, for this reason.
    #[error("{0}")]
    Unanswered(String),
}

type Partitions<'a> = BTreeMap<&'a TopicName, Vec<i32>>;

impl Admin {
    /// Asks each broker that has a replica of one of `partitions` about those replicas.
    ///
    /// A broker is asked once, at its address in `metadata`. It has the [patience](Self::with_patience)
    /// to accept, and as long for each of two answers. One that fails spoils no other's result.
    pub async fn log_dirs<'a>(
        &self,
        metadata: &Metadata,
        partitions: impl IntoIterator<Item = &'a PartitionInfo>,
    ) -> BTreeMap<BrokerId, Result<Vec<LogDir>, LogDirsError>> {
        let mut wanted = BTreeMap::<_, Partitions<'_>>::new();
        for PartitionInfo { partition: at, assignment, .. } in partitions {
            for &id in assignment.replicas() {
                wanted.entry(id).or_default().entry(&at.topic).or_default().push(at.partition.0);
            }
        }
        let requests: Vec<_> = wanted.into_iter().map(|(id, it)| (id, request(it))).collect();
        let deadline = deadline_after(self.timeout);
        let ask = |(id, request)| async move {
            let Some(node) = metadata.node(id).filter(|node| node.hang.is_none()) else {
                return (id, Err(LogDirsError::Down));
            };
            let result = time::timeout_at(deadline, self.ask_log_dirs(node, request)).await;
            (id, result.unwrap_or_else(|_| Err(too_slow(self.timeout))))
        };
        stream::iter(requests).map(ask).buffer_unordered(BROKERS_AT_ONCE).collect().await
    }

    async fn ask_log_dirs(
        &self,
        node: &NodeInfo,
        request: DescribeLogDirsRequest,
    ) -> Result<Vec<LogDir>, LogDirsError> {
        let (address, patience) = (node.endpoint.to_string(), self.patience.min(self.timeout / 4));
        let exchange = async {
            let transport = &self.directory.transport;
            let mut connection = transport.connect(&address, "regent-client", patience).await?;
            let version = connection.best_version::<DescribeLogDirsRequest>().await?;
            connection.call(&request, version).await
        };
        match exchange.await {
            Ok(response) => read(response),
            Err(ClientError { failure: ConnectionError::NoCommonVersion(_), .. }) => {
                Err(LogDirsError::NotServed)
            }
            Err(error) => Err(LogDirsError::Unanswered(error.to_string())),
        }
    }
}

fn too_slow(timeout: Duration) -> LogDirsError {
    LogDirsError::Unanswered(format!("not all brokers could be asked in {timeout:?}; allow longer"))
}

fn request(wanted: Partitions<'_>) -> DescribeLogDirsRequest {
    let is_few = wanted.values().map(|numbers| 1 + numbers.len()).sum::<usize>() <= MOST_NAMED;
    let topics = wanted.into_iter().map(|(topic, partitions)| DescribableLogDirTopic {
        topic: topic.to_string(),
        partitions,
        ..Default::default()
    });
    DescribeLogDirsRequest { topics: is_few.then(|| topics.collect()), ..Default::default() }
}

fn read(response: DescribeLogDirsResponse) -> Result<Vec<LogDir>, LogDirsError> {
    if response.error_code.is_error() {
        return Err(LogDirsError::Refused(response.error_code));
    }
    Ok(response.results.into_iter().map(read_dir).collect())
}

fn read_dir(dir: DescribeLogDirsResult) -> LogDir {
    let known = |number| u64::try_from(number).ok();
    let mut replicas = BTreeMap::new();
    for topic in dir.topics {
        let Ok(name) = topic.name.parse::<TopicName>() else { continue };
        for it in topic.partitions.iter().filter(|it| !it.is_future_key) {
            let log =
                ReplicaLog { size_bytes: known(it.partition_size), lag: known(it.offset_lag) };
            replicas.insert(TopicPartition::new(name.clone(), it.partition_index), log);
        }
    }
    LogDir {
        path: dir.log_dir,
        has_failed: dir.error_code.is_error(),
        total_bytes: known(dir.total_bytes),
        usable_bytes: known(dir.usable_bytes),
        replicas,
    }
}
