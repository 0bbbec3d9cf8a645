//! The whole cluster, for a controller that is no node and so is told nothing.

use controller_proto::{NodeInfo, PartitionInfo};
use znodes::ClusterId;

use crate::context::Context;

/// The cluster as a controller had it at one moment. It is quick to take, and can be read on any thread.
#[derive(Debug)]
pub struct Snapshot {
    pub(crate) context: Context,
    pub(crate) version: u64,
}

impl Snapshot {
    /// Two snapshots of one term hold the same if they have the same version.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The cluster, if its id is readable.
    pub fn cluster_id(&self) -> Option<&ClusterId> {
        self.context.env.cluster_id.as_ref()
    }

    /// The registered nodes, by rising id.
    pub fn nodes(&self) -> impl Iterator<Item = NodeInfo> + '_ {
        self.context.brokers.infos()
    }

    /// Every partition, a topic at a time, except those that are being deleted.
    pub fn partitions(&self) -> impl Iterator<Item = PartitionInfo> + '_ {
        let cx = &self.context;
        cx.catalog().all().map(|(key, topic, partition)| cx.info(key, topic, partition))
    }
}
