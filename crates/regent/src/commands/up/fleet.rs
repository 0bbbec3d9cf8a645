//! The embedded nodes, which the dashboard may stop and start.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future;
use std::time::Duration;

use anyhow::{Context, Result};
use cluster::{Access, BrokerId, Cluster, Settings};
use futures_util::future::{join_all, try_join_all};
use tempfile::TempDir;
use tokio::sync::mpsc;

use crate::dashboard::{Action, Press};
use crate::hosted::Hosted;
use crate::member::{self, Member};

const LEAVE_DEADLINE: Duration = Duration::from_secs(2);

/// What a node keeps from one life to the next.
#[derive(Debug)]
pub(super) struct Place {
    pub(super) port: u16,
    pub(super) rack: Option<String>,
}

pub(super) struct Fleet {
    cluster: Cluster,
    access: Access,
    settings: Settings,
    hosted: Hosted,
    places: BTreeMap<BrokerId, Place>,
    running: BTreeMap<BrokerId, Member>,
    logs: TempDir,
}

impl Fleet {
    pub(super) fn new(
        cluster: Cluster,
        access: Access,
        settings: Settings,
        places: BTreeMap<BrokerId, Place>,
        hosted: Hosted,
    ) -> Result<Self> {
        let logs = member::temporary_folder()?;
        Ok(Self { cluster, access, settings, hosted, places, running: BTreeMap::new(), logs })
    }

    pub(super) async fn start_all(&mut self) -> Result<()> {
        for id in self.places.keys().copied().collect::<Vec<_>>() {
            self.start(id).await?;
        }
        Ok(())
    }

    /// Waits until a node stops without having been asked to.
    pub(super) async fn failure(&mut self) -> anyhow::Error {
        match try_join_all(self.running.values_mut().map(Member::stopped)).await {
            Ok(_) => future::pending().await,
            Err(error) => error,
        }
    }

    /// Carries out each press in turn, until a node fails.
    pub(super) async fn obey(&mut self, mut presses: mpsc::Receiver<Press>) -> Result<Infallible> {
        loop {
            let Press { node, action, done } = tokio::select! {
                Some(press) = presses.recv() => press,
                error = self.failure() => return Err(error),
            };
            let outcome = match action {
                Action::Start => self.start(node).await,
                Action::Stop => self.stop(node).await,
            };
            // The browser may have gone meanwhile.
            let _ = done.send(outcome);
        }
    }

    /// Stops every node, and only then removes the logs.
    pub(super) async fn stop_all(self) -> Result<()> {
        let stops = self.running.into_values().map(|member| member.stop(LEAVE_DEADLINE));
        let outcome = join_all(stops).await.into_iter().collect();
        drop(self.logs);
        outcome
    }

    async fn start(&mut self, id: BrokerId) -> Result<()> {
        if self.running.contains_key(&id) {
            return Ok(());
        }
        let place = self.places.get_mut(&id).with_context(|| format!("there is no node {id}"))?;
        let node = self.cluster.node(id).listen(format!("127.0.0.1:{}", place.port));
        let node =
            place.rack.iter().fold(node.access(self.access.clone()), cluster::NodeBuilder::rack);
        let folder = self.logs.path().join(id.to_string());
        let member = Member::start(node.settings(self.settings.clone()), Some(folder)).await?;
        place.port = member.node().endpoint().port;
        self.hosted.started(member.node());
        self.running.insert(id, member);
        Ok(())
    }

    async fn stop(&mut self, id: BrokerId) -> Result<()> {
        let Some(member) = self.running.remove(&id) else { return Ok(()) };
        self.hosted.stopped(id);
        member.stop(LEAVE_DEADLINE).await
    }
}
