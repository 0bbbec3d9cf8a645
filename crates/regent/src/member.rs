//! A node together with its data plane.

use std::time::Duration;

use anyhow::Result;
use cluster::{NodeBuilder, NodeHandle};
use tokio::task::JoinSet;

use crate::recordless;

/// A running node whose changes are being answered. Dropping it is a crash.
#[derive(Debug)]
pub(crate) struct Member {
    node: NodeHandle,
    _data_plane: JoinSet<()>,
}

impl Member {
    /// Starts the node, without waiting for its store.
    pub(crate) fn start(builder: NodeBuilder) -> Result<Self> {
        let node = builder.start()?;
        let handle = node.handle().clone();
        let mut data_plane = JoinSet::new();
        data_plane.spawn(recordless::run(node));
        Ok(Self { node: handle, _data_plane: data_plane })
    }

    pub(crate) fn node(&self) -> &NodeHandle {
        &self.node
    }

    /// Hands over what it can within `deadline`, and stops.
    pub(crate) async fn leave(self, deadline: Duration) -> Result<()> {
        if !self.node.leave(deadline).await {
            tracing::warn!("node {} stops before all its leaderships have moved", self.node.id());
        }
        Ok(self.node.stopped().await?)
    }
}
