//! A node that serves its logs to Kafka's clients.

use std::path::Path;

use cluster::{NodeBuilder, NodeHandle, Records, ReplicaId};
use replication::log::{self, LogFolder};

use crate::service::LogService;
use crate::{Error, retention};

/// A log folder that is locked and recovered, and ready for its node.
#[derive(Debug)]
pub struct ReplicaLog(LogFolder);

impl ReplicaLog {
    /// Locks `folder`, which is created if need be, and recovers its replicas.
    ///
    /// This blocks while it reads and checks every record. A replica that cannot be read is no
    /// error: it starts offline.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        LogFolder::open(folder).map(Self)
    }

    /// Sets the size after which a segment takes no more writes, for topics without a `segment.bytes`.
    /// The default is 128 MiB.
    #[must_use]
    pub fn with_segment_bytes(self, segment_bytes: u64) -> Self {
        Self(self.0.with_segment_bytes(segment_bytes))
    }

    /// The replicas that the node will say may have lost records.
    pub fn damaged(&self) -> Vec<ReplicaId> {
        self.0.damaged()
    }

    /// What the node will say of its other records when it joins.
    pub fn records(&self) -> Records {
        self.0.records()
    }

    /// Starts `node` on this log, without waiting for the store.
    ///
    /// It sets the node's records, holdings, stamp file and service, and its cluster once that is known.
    pub fn start(self, node: NodeBuilder) -> Result<Running, Error> {
        self.0.start(node, LogService::new).map(Running)
    }
}

/// A started node, whose replicas do nothing until it is [served](Self::serve).
///
/// Dropping it, or the future of `serve`, is a crash. That blocks until the reads and writes under
/// way have ended, so the folder can be opened again at once.
#[derive(Debug)]
#[must_use = "dropping it stops the node"]
pub struct Running(log::Running);

impl Running {
    /// The node's state and controls. To stop in good order, [leave](NodeHandle::leave) while
    /// [`serve`](Self::serve) runs.
    pub fn handle(&self) -> &NodeHandle {
        self.0.handle()
    }

    /// Leads, follows and removes replicas until the node has stopped. An error says why, if
    /// nobody asked it to.
    ///
    /// It needs a tokio runtime with timers. It ends only once the node's file I/O has, so bound the
    /// wait if the disk may hang.
    pub async fn serve(self) -> Result<(), Error> {
        let replicas = self.0.replicas().clone();
        tokio::select! {
            stopped = self.0.serve() => stopped,
            never = retention::enforce(&replicas) => match never {},
        }
    }
}
