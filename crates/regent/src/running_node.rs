//! A node together with its data plane.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cluster::{Handover, NodeBuilder, NodeHandle};
use replica_log::ReplicaLog;
use tempfile::TempDir;
use tokio::task::{self, JoinSet};
use tokio::time;

use crate::recordless;

/// How long the disk has to finish its work once the node has stopped.
const DISK_DEADLINE: Duration = Duration::from_secs(5);

/// A running node whose changes are being answered.
#[derive(Debug)]
pub(crate) struct RunningNode {
    node: NodeHandle,
    /// One task, which owns the node. Dropping the set ends both.
    data_plane: JoinSet<Result<()>>,
}

impl RunningNode {
    /// Recovers the log in `folder`, if there is one, and starts the node without waiting for its
    /// store.
    pub(crate) async fn start(builder: NodeBuilder, folder: Option<PathBuf>) -> Result<Self> {
        let mut data_plane = JoinSet::new();
        let node;
        if let Some(folder) = folder {
            let running =
                task::spawn_blocking(|| ReplicaLog::open(folder)).await??.start(builder)?;
            node = running.handle().clone();
            data_plane.spawn(async { Ok(running.serve().await?) });
        } else {
            let running = builder.start()?;
            node = running.handle().clone();
            data_plane.spawn(async { Ok(recordless::serve(running).await?) });
        }
        Ok(Self { node, data_plane })
    }

    pub(crate) fn node(&self) -> &NodeHandle {
        &self.node
    }

    /// Waits until it has stopped. An error says why, if nobody asked it to or its disk hangs.
    pub(crate) async fn stopped(&mut self) -> Result<()> {
        let overdue = async {
            let stopped = self.node.stopped().await;
            time::sleep(DISK_DEADLINE).await;
            stopped
        };
        tokio::select! {
            biased;
            ended = self.data_plane.join_next() => {
                ended.map_or(Ok(()), |ended| ended.context("the node's data plane has crashed")?)
            }
            stopped = overdue => {
                stopped?;
                bail!(
                    "node {} has stopped, but its disk has not finished a read or a write \
                     {DISK_DEADLINE:?} later; check the disk before starting it again",
                    self.node.id()
                )
            }
        }
    }

    /// Hands over what it can within `deadline`, and stops. It fails if more could have been.
    pub(crate) async fn leave(mut self, deadline: Duration) -> Result<()> {
        let (id, handover) = (self.node.id(), self.node.shut_down(deadline).await);
        self.stopped().await?;
        ensure!(
            handover != Handover::Failed,
            "node {id} has stopped while it led partitions whose other replicas had not caught up; \
             those wait for it, so start it again before stopping another node"
        );
        if handover != Handover::Complete {
            tracing::warn!("node {id} stops without completing a handover");
        }
        Ok(())
    }

    /// As [`leave`](Self::leave), for when the whole cluster stops and no handover is expected.
    pub(crate) async fn stop(mut self, deadline: Duration) -> Result<()> {
        self.node.leave(deadline).await;
        self.stopped().await
    }

    /// Stops as a killed process would. On return its folder is free.
    pub(crate) async fn crash(mut self) {
        self.data_plane.shutdown().await;
    }
}

/// A place for logs that need not outlive the program. Dropping it removes them.
pub(crate) fn temporary_folder() -> Result<TempDir> {
    TempDir::with_prefix("regent-").map_err(|cause| {
        anyhow!(
            "cannot make a temporary folder for the logs: {cause}; set TMPDIR to a writable one"
        )
    })
}
