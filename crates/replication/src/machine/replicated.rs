use std::marker::PhantomData;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cluster::{Handover, NodeBuilder, NodeHandle, PartitionIndex, TopicName};
use tokio::task::{self, JoinSet};

use super::StateMachine;
use super::machines::Machines;
use super::service::MachineService;
use crate::Error;
use crate::driver::Driver;
use crate::log::LogFolder;

/// A node that runs a [`StateMachine`] for each shard that it is given of one topic.
///
/// Dropping it is a crash, which loses nothing that was acknowledged. To hand its leaderships over
/// first, call [`shut_down`](Self::shut_down).
#[derive(Debug)]
#[must_use = "dropping it stops the node"]
pub struct Replicated<M> {
    node: NodeHandle,
    topic: TopicName,
    driver: Weak<Driver>,
    /// One task, which owns the node. Dropping the set ends both.
    serving: JoinSet<Result<(), Error>>,
    machine: PhantomData<fn() -> M>,
}

/// How a node keeps its shards.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Options {
    snapshot_after: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { snapshot_after: 16 << 20 }
    }
}

impl Options {
    /// Sets how many bytes a shard's log grows by before a snapshot trims it. The default is 16 MiB.
    /// If the last snapshot is larger, its size counts instead.
    pub fn snapshot_after(self, bytes: u64) -> Self {
        Self { snapshot_after: bytes.max(1) }
    }
}

impl<M: StateMachine> Replicated<M> {
    /// Recovers the shards of `topic` in `folder`, and has `node` join its cluster with them.
    ///
    /// It returns once the node is ready, and keeps trying while the store cannot be reached. The
    /// topic need not exist yet.
    pub async fn open(
        folder: impl AsRef<Path>,
        node: NodeBuilder,
        topic: &str,
    ) -> Result<Self, Error> {
        Self::open_with(folder, node, topic, Options::default()).await
    }

    /// As [`open`](Self::open), with other options than the default.
    pub async fn open_with(
        folder: impl AsRef<Path>,
        node: NodeBuilder,
        topic: &str,
        options: Options,
    ) -> Result<Self, Error> {
        let mut started = Self::start(folder.as_ref(), node, topic, options).await?;
        tokio::select! {
            ready = started.node.ready() => ready?,
            Some(ended) = started.serving.join_next() => outcome(ended).and(Err(cluster::Error::Stopped.into()))?,
        }
        Ok(started)
    }

    /// Does not wait for the store.
    pub(crate) async fn start(
        folder: &Path,
        node: NodeBuilder,
        topic: &str,
        options: Options,
    ) -> Result<Self, Error> {
        let (topic, folder): (TopicName, _) = (topic.parse()?, folder.to_owned());
        let machines = Machines::<M>::new(topic.clone(), options.snapshot_after);
        let logs = outcome(task::spawn_blocking(|| LogFolder::open(folder)).await)?;
        let running = logs.start_with(node, Some(machines.clone()), |replicas| MachineService {
            replicas,
            machines,
            held_bytes: Arc::default(),
        })?;
        let (node, mut serving) = (running.handle().clone(), JoinSet::new());
        let driver = Arc::downgrade(running.replicas().driver());
        serving.spawn(running.serve());
        Ok(Self { node, topic, driver, serving, machine: PhantomData })
    }

    /// The node's state and controls.
    pub fn handle(&self) -> &NodeHandle {
        &self.node
    }

    /// Says how much work `shard` is, as [`cluster::Leadership::report_load`] does. It does nothing
    /// unless this node leads the shard, so every node may call it for every shard.
    pub fn report_load(&self, shard: impl Into<PartitionIndex>, load: u64) {
        let (Some(driver), index) = (self.driver.upgrade(), shard.into()) else { return };
        if let Some(shard) =
            driver.look(|state| state.named(self.topic.as_str())?.get(&index).cloned())
        {
            shard.with_leadership(|leadership| leadership.report_load(load));
        }
    }

    /// Waits until the node has stopped and its folder is free. An error says why, if nobody asked it
    /// to. Cancelling the wait is harmless.
    pub async fn stopped(&mut self) -> Result<(), Error> {
        self.serving.join_next().await.map_or(Ok(()), outcome)
    }

    /// Hands over what it can within `deadline`, and stops.
    pub async fn shut_down(mut self, deadline: Duration) -> Result<Handover, Error> {
        let handover = self.node.shut_down(deadline).await;
        self.stopped().await.map(|()| handover)
    }

    /// Stops as a killed process would. Unlike a drop, this waits until the folder is free.
    pub async fn crash(mut self) {
        self.serving.shutdown().await;
    }
}

fn outcome<T>(ended: Result<Result<T, Error>, task::JoinError>) -> Result<T, Error> {
    ended.unwrap_or_else(|cause| Err(cluster::Error::System(cause.to_string()).into()))
}
