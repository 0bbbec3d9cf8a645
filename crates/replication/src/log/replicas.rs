//! A node's replicas, as the requests on its port see them.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::{Arc, OnceLock};

use cluster::wire::messages::{
    CopySnapshotRequest, DescribeLogDirsPartition, DescribeLogDirsRequest, DescribeLogDirsResponse,
    DescribeLogDirsResult, DescribeLogDirsTopic, FetchRequest,
};
use cluster::wire::{Api, ApiKey, CodecError, Incoming, Reply, Service};
use cluster::{NodeHandle, Offset, ReplicaId};

use super::{Leader, SegmentInfo};
use crate::driver::{self, Driver, Key};

/// The replicas of one node. Clones share them.
///
/// As a [`Service`] it answers followers, and DescribeLogDirs. A node's own service must pass those
/// requests on to it.
#[derive(Clone, Debug, Default)]
pub struct Replicas(
    /// Empty only for the moment between the opening of the node's port and the end of its start.
    Arc<OnceLock<Arc<Driver>>>,
);

/// One log of a node, in any role.
#[derive(Clone, Debug)]
pub struct Replica {
    driver: Arc<Driver>,
    shard: Key,
}

impl Replicas {
    pub(super) fn belong_to(&self, driver: Arc<Driver>) {
        self.0.get_or_init(|| driver);
    }

    pub(crate) fn driver(&self) -> &Arc<Driver> {
        self.0.wait()
    }

    /// Their node.
    pub fn node(&self) -> &NodeHandle {
        &self.driver().node
    }

    /// The replica with this id, if the node holds it.
    pub fn get(&self, id: &ReplicaId) -> Option<Replica> {
        let shard = self.driver().look(|state| state.by_id.get(&id.into()).cloned())?;
        Some(Replica { driver: Arc::clone(self.driver()), shard })
    }

    /// The leadership of the replica with this id, if the node has it.
    pub fn leader(&self, id: &ReplicaId) -> Option<Leader> {
        Leader::of(self.driver(), self.get(id)?.shard)
    }

    /// Answers a Fetch whose `replica_id` says that it is a follower's.
    pub fn serve_follower(&self, incoming: &Incoming, request: FetchRequest) -> Reply {
        driver::serve_follower(self.driver(), incoming, request)
    }

    async fn describe(&self, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
        let driver = self.driver();
        let asked: Option<HashSet<_>> = request.topics.as_ref().map(|topics| {
            let pairs =
                topics.iter().map(|it| it.partitions.iter().map(|&index| (&*it.topic, index)));
            pairs.flatten().collect()
        });
        let mut by_topic = BTreeMap::<_, Vec<_>>::new();
        for shard in driver.look(|state| state.by_id.values().cloned().collect::<Vec<_>>()) {
            let (topic, index) = (&shard.id().partition.topic, shard.id().partition.partition.0);
            if asked.as_ref().is_none_or(|asked| asked.contains(&(topic.as_str(), index))) {
                by_topic.entry(topic.clone()).or_default().push(DescribeLogDirsPartition {
                    partition_index: index,
                    partition_size: signed(shard.log.bytes()),
                    offset_lag: shard.lag(),
                    ..Default::default()
                });
            }
        }
        let topics = by_topic.into_iter().map(|(name, mut partitions)| {
            partitions.sort_by_key(|partition| partition.partition_index);
            DescribeLogDirsTopic { name: name.to_string(), partitions, ..Default::default() }
        });
        let mut folder = DescribeLogDirsResult {
            log_dir: driver.disk.folder.path().display().to_string(),
            topics: topics.collect(),
            ..Default::default()
        };
        if let Ok(disk) = driver.disk.run(|folder| Ok(rustix::fs::statvfs(folder.path())?)).await {
            folder.total_bytes = signed(disk.f_blocks.saturating_mul(disk.f_frsize));
            folder.usable_bytes = signed(disk.f_bavail.saturating_mul(disk.f_frsize));
        }
        DescribeLogDirsResponse { results: vec![folder], ..Default::default() }
    }
}

fn signed(bytes: u64) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}

impl Service for Replicas {
    fn apis(&self) -> Vec<Api> {
        vec![
            Api::of::<FetchRequest>(),
            Api::of::<DescribeLogDirsRequest>(),
            Api::of::<CopySnapshotRequest>(),
        ]
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        Ok(match incoming.header().api_key {
            ApiKey::Fetch => match incoming.decode::<FetchRequest>()? {
                request if request.replica_id >= 0 => self.serve_follower(&incoming, request),
                _ => Reply::close("this node's logs are not for Kafka's consumers"),
            },
            ApiKey::DescribeLogDirs => incoming.reply(&self.describe(incoming.decode()?).await),
            ApiKey::CopySnapshot => {
                incoming.reply(&driver::serve_snapshot(self.driver(), &incoming.decode()?).await)
            }
            other => Reply::close(format!("the log does not serve {other}")),
        })
    }
}

impl Replica {
    /// A lower bound of its high watermark.
    pub fn committed(&self) -> Offset {
        self.shard.committed()
    }

    /// Its segments that have records, oldest first.
    pub fn segments(&self) -> Vec<SegmentInfo> {
        self.shard.log.segments()
    }

    /// Sets the size after which a segment takes no more writes. `None` is the folder's own.
    pub fn set_segment_bytes(&self, segment_bytes: Option<u64>) {
        self.shard.log.set_segment_bytes(segment_bytes.unwrap_or(self.driver.segment_bytes));
    }

    /// Begins a new segment. A failure takes the replica offline.
    pub async fn roll(&self) {
        let (driver, shard) = (Arc::clone(&self.driver), self.shard.clone());
        let roll = move |_: &_| {
            driver::roll(&driver, &shard);
            Ok(())
        };
        drop(self.driver.disk.run(roll).await);
    }

    /// Deletes the segments that end at or before `end`. It does nothing unless they are committed.
    pub async fn delete_before(&self, end: Offset) -> io::Result<()> {
        let ends = self.segments().into_iter().filter(|it| !it.is_active).map(|it| it.offsets.end);
        let Some(end) = ends.take_while(|&it| it <= end).last() else { return Ok(()) };
        let (driver, shard) = (Arc::clone(&self.driver), self.shard.clone());
        let trim = move |_: &_| match driver::begin_snapshot(&driver, &shard, end)? {
            Some(draft) => driver::finish_snapshot(&driver, &shard, draft, |_| Ok(())),
            None => Ok(()),
        };
        self.driver.disk.run_long(trim).await
    }
}
