//! Nodes that work on every shard that they are given, and a record of who has owned what.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;
use std::time::Duration;

use cluster::testing::TestCluster;
use cluster::{
    BrokerId, Change, Jobs, LeaderEpoch, Lease, NodeBuilder, NodeHandle, PartitionIndex, Settings,
};
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

pub(crate) const TOPIC: &str = "jobs";
pub(crate) const SHARDS: i32 = 32;
/// Only a test that fails waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Default)]
pub(crate) struct Fleet {
    pub(crate) net: TestCluster,
    pub(crate) nodes: BTreeMap<BrokerId, (NodeHandle, JoinHandle<()>)>,
    pub(crate) record: watch::Sender<Record>,
    /// How long a worker takes to stop once its lease has ended.
    pub(crate) wind_down: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Record {
    pub(crate) owners: BTreeMap<PartitionIndex, BrokerId>,
    epochs: BTreeMap<PartitionIndex, LeaderEpoch>,
    released: BTreeMap<PartitionIndex, Instant>,
    pub(crate) handovers: usize,
    pub(crate) longest_gap: Duration,
    violations: Vec<String>,
}

/// Is on record as a shard's owner until it is dropped.
struct Ownership(watch::Sender<Record>, PartitionIndex);

impl Ownership {
    fn begin(
        record: &watch::Sender<Record>,
        node: BrokerId,
        shard: PartitionIndex,
        epoch: LeaderEpoch,
    ) -> Self {
        record.send_modify(|record| {
            if let Some(other) = record.owners.insert(shard, node) {
                record.violations.push(format!("{node} and {other} both own shard {shard}"));
            }
            if record.epochs.insert(shard, epoch) >= Some(epoch) {
                record.violations.push(format!("the epoch of shard {shard} has not risen"));
            }
            if let Some(released) = record.released.remove(&shard) {
                record.handovers += 1;
                record.longest_gap = record.longest_gap.max(released.elapsed());
            }
        });
        Self(record.clone(), shard)
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        self.0.send_modify(|record| {
            record.owners.remove(&self.1);
            record.released.insert(self.1, Instant::now());
        });
    }
}

impl Record {
    pub(crate) fn count(&self, node: BrokerId) -> usize {
        self.owners.values().filter(|&&owner| owner == node).count()
    }
}

impl Fleet {
    pub(crate) async fn any_node(&self) -> NodeBuilder {
        self.net.client().any_node().await.unwrap()
    }

    /// Starts that many nodes at once, all under new ids.
    pub(crate) async fn grow(&mut self, count: usize) {
        let join = |_| async { Jobs::join(self.any_node().await, TOPIC, SHARDS).await.unwrap() };
        for jobs in soon(futures_util::future::join_all((0..count).map(join))).await {
            self.work(jobs, |_| {});
        }
    }

    pub(crate) fn work(&mut self, mut jobs: Jobs, on_lease: impl Fn(&Lease) + Send + 'static) {
        let (handle, record, wind_down) =
            (jobs.handle().clone(), self.record.clone(), self.wind_down);
        let id = handle.id();
        let task = tokio::spawn(async move {
            while let Some(lease) = jobs.next().await {
                on_lease(&lease);
                let ownership = Ownership::begin(&record, id, lease.shard(), lease.epoch());
                tokio::spawn(async move {
                    lease.ended().await;
                    if !wind_down.is_zero() {
                        sleep(wind_down).await;
                    }
                    drop(ownership);
                });
            }
        });
        self.nodes.insert(id, (handle, task));
    }

    /// Starts a node that handles its changes itself.
    pub(crate) async fn start_plain(&mut self, id: i32) {
        let (mut node, record) =
            (soon(self.net.node(id).join()).await.unwrap(), self.record.clone());
        let handle = node.handle().clone();
        soon(handle.ready()).await.unwrap();
        let task = tokio::spawn(async move {
            while let Some(change) = node.next().await {
                let Change::Lead(offer) = change else { continue };
                let (shard, leadership) = (offer.replica().partition.partition, offer.ready(0));
                let ownership = Ownership::begin(&record, BrokerId(id), shard, leadership.epoch());
                tokio::spawn(async move {
                    leadership.ended().await;
                    drop(ownership);
                });
            }
        });
        self.nodes.insert(BrokerId(id), (handle, task));
    }

    pub(crate) fn ids(&self) -> Vec<BrokerId> {
        self.nodes.keys().copied().collect()
    }

    pub(crate) fn any_handle(&self) -> &NodeHandle {
        &self.nodes.values().next().unwrap().0
    }

    /// Says whether the handover was complete.
    pub(crate) async fn leave(&mut self, id: BrokerId) -> bool {
        self.nodes.remove(&id).unwrap().0.leave(PATIENCE).await
    }

    pub(crate) fn crash(&mut self, id: BrokerId) {
        self.nodes.remove(&id).unwrap().1.abort();
    }

    /// Waits until every shard is owned by a running node, and the record passes `test`.
    #[track_caller]
    pub(crate) fn until(&self, test: impl Fn(&Record) -> bool) -> impl Future<Output = ()> {
        let caller = Location::caller();
        async move {
            let is_owned = |record: &Record| {
                let owned = record.owners.values().filter(|id| self.nodes.contains_key(id));
                i32::try_from(owned.count()) == Ok(SHARDS)
            };
            let mut record = self.record.subscribe();
            let reached = record.wait_for(|it| is_owned(it) && test(it));
            let is_reached = timeout(PATIENCE, reached).await.is_ok();
            let record = self.record.borrow();
            assert_eq!(record.violations, [""; 0]);
            assert!(is_reached, "{caller} waited in vain: {:?} on {:?}", record.owners, self.ids());
        }
    }

    /// Waits until no node has two shards more than another.
    #[track_caller]
    pub(crate) fn until_even(&self) -> impl Future<Output = ()> {
        self.until(|record| {
            let counts: BTreeSet<_> = self.nodes.keys().map(|&id| record.count(id)).collect();
            counts.last().unwrap() - counts.first().unwrap() <= 1
        })
    }

    /// The handovers since the last call, and the longest that one of them left a shard unowned.
    pub(crate) fn take_handovers(&self) -> (usize, Duration) {
        let mut taken = Default::default();
        self.record.send_modify(|it| {
            taken = (std::mem::take(&mut it.handovers), std::mem::take(&mut it.longest_gap));
        });
        taken
    }
}

pub(crate) fn settings(changes: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    for (name, value) in changes {
        settings.set(name, value).unwrap();
    }
    settings
}

/// Turns a hang into a failure that names the line that waited.
#[track_caller]
pub(crate) fn soon<T>(future: impl Future<Output = T>) -> impl Future<Output = T> {
    let caller = Location::caller();
    let bounded = timeout(PATIENCE, Box::pin(future));
    bounded.map(move |outcome| outcome.unwrap_or_else(|_| panic!("{caller} waited in vain")))
}
