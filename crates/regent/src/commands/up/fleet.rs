//! The embedded nodes, which the dashboard may stop, start and freeze.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future;
use std::time::Duration;

use anyhow::{Context, Result};
use cluster::{Access, BrokerId, Cluster, Settings};
use futures_util::future::{join_all, try_join_all};
use tempfile::TempDir;
use tokio::sync::mpsc;

use crate::dashboard::{Action, NodeCommand};
use crate::freezable::FreezableThreads;
use crate::hosted::{Hosted, RunState};
use crate::running_node::{self, RunningNode};

const LEAVE_DEADLINE: Duration = Duration::from_secs(2);

/// What stays the same when a node is restarted.
#[derive(Debug)]
pub(super) struct NodeSpec {
    port: u16,
    rack: Option<String>,
    threads: FreezableThreads,
}

impl NodeSpec {
    pub(super) fn new(port: u16, rack: Option<String>) -> Result<Self> {
        Ok(Self { port, rack, threads: FreezableThreads::new()? })
    }
}

pub(super) struct Fleet {
    cluster: Cluster,
    access: Access,
    settings: Settings,
    hosted: Hosted,
    specs: BTreeMap<BrokerId, NodeSpec>,
    running: BTreeMap<BrokerId, RunningNode>,
    logs: TempDir,
}

impl Fleet {
    pub(super) fn new(
        cluster: Cluster,
        access: Access,
        settings: Settings,
        specs: BTreeMap<BrokerId, NodeSpec>,
        hosted: Hosted,
    ) -> Result<Self> {
        let logs = running_node::temporary_folder()?;
        Ok(Self { cluster, access, settings, hosted, specs, running: BTreeMap::new(), logs })
    }

    pub(super) async fn start_all(&mut self) -> Result<()> {
        for id in self.specs.keys().copied().collect::<Vec<_>>() {
            self.start(id).await?;
        }
        Ok(())
    }

    /// Waits until a node stops without having been asked to.
    pub(super) async fn failure(&mut self) -> anyhow::Error {
        match try_join_all(self.running.values_mut().map(RunningNode::stopped)).await {
            Ok(_) => future::pending().await,
            Err(error) => error,
        }
    }

    /// Carries out each command in turn, until a node fails.
    pub(super) async fn handle_commands(
        &mut self,
        mut commands: mpsc::Receiver<NodeCommand>,
    ) -> Result<Infallible> {
        loop {
            let NodeCommand { node, action, done } = tokio::select! {
                Some(command) = commands.recv() => command,
                error = self.failure() => return Err(error),
            };
            let outcome = match action {
                Action::Start => self.start(node).await,
                Action::Stop => self.stop(node).await,
                Action::Freeze => self.freeze(node).await,
                Action::Thaw => self.thaw(node),
            };
            // The browser may have gone meanwhile.
            let _ = done.send(outcome);
        }
    }

    /// Stops every node, and only then removes the logs.
    pub(super) async fn stop_all(mut self) -> Result<()> {
        self.specs.values_mut().for_each(|spec| spec.threads.thaw());
        let stops = self.running.into_values().map(|running| running.stop(LEAVE_DEADLINE));
        let outcome = join_all(stops).await.into_iter().collect();
        drop(self.logs);
        outcome
    }

    async fn start(&mut self, id: BrokerId) -> Result<()> {
        if self.running.contains_key(&id) {
            return Ok(());
        }
        let spec = self.specs.get_mut(&id).with_context(|| format!("there is no node {id}"))?;
        let node = self.cluster.node(id).listen(format!("127.0.0.1:{}", spec.port));
        let mut node = node.access(self.access.clone());
        if let Some(rack) = &spec.rack {
            node = node.rack(rack);
        }
        let folder = self.logs.path().join(id.to_string());
        let running = spec.threads.start(node.settings(self.settings.clone()), folder).await?;
        spec.port = running.node().endpoint().port;
        self.hosted.started(running.node());
        self.running.insert(id, running);
        Ok(())
    }

    async fn stop(&mut self, id: BrokerId) -> Result<()> {
        self.thaw(id)?;
        let Some(running) = self.running.remove(&id) else { return Ok(()) };
        self.hosted.set_state(id, RunState::Stopped);
        running.stop(LEAVE_DEADLINE).await
    }

    async fn freeze(&mut self, id: BrokerId) -> Result<()> {
        if self.running.contains_key(&id) {
            self.threads(id)?.freeze().await;
            self.hosted.set_state(id, RunState::Frozen);
        }
        Ok(())
    }

    fn thaw(&mut self, id: BrokerId) -> Result<()> {
        if self.running.contains_key(&id) {
            self.threads(id)?.thaw();
            self.hosted.set_state(id, RunState::Running);
        }
        Ok(())
    }

    fn threads(&mut self, id: BrokerId) -> Result<&mut FreezableThreads> {
        let spec = self.specs.get_mut(&id).with_context(|| format!("there is no node {id}"))?;
        Ok(&mut spec.threads)
    }
}
