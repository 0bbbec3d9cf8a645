//! The demo's cluster: real nodes, ports and logs, over the in-memory store.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use cluster::{Cluster, Decided, Event, NodeHandle, Reason, Settings};
use coord_api::{Session, Znode};
use tempfile::TempDir;
use tokio::sync::broadcast::{self, error::TryRecvError};
use znodes::{ControllerZnode, Key};

use super::{TIMEOUT, note};
use crate::freezable::FreezableThreads;
use crate::running_node::{self, RunningNode};

/// A death that no live node sees takes this long to be noticed.
const SESSION_TIMEOUT_MS: &str = "1500";

pub(super) struct DemoNodes {
    pub(super) cluster: Cluster,
    session: Arc<dyn Session>,
    running: BTreeMap<i32, RunningNode>,
    threads: BTreeMap<i32, FreezableThreads>,
    /// One for each node that was ever started.
    events: Vec<broadcast::Receiver<Event>>,
    announced: Vec<Event>,
    folder: TempDir,
}

impl DemoNodes {
    pub(super) async fn new() -> Result<Self> {
        let cluster = Cluster::connect("memory://").await?;
        Ok(Self {
            session: cluster.store().connect(TIMEOUT).await?,
            cluster,
            running: BTreeMap::new(),
            threads: BTreeMap::new(),
            events: Vec::new(),
            announced: Vec::new(),
            folder: running_node::temporary_folder()?,
        })
    }

    /// Starts a node, on the log that it had if it has run before.
    pub(super) async fn start(&mut self, id: i32) -> Result<&NodeHandle> {
        let mut settings = Settings::default();
        settings.set("session.timeout.ms", SESSION_TIMEOUT_MS)?;
        // Whoever returns here does so well before the last death is noticed.
        settings.set("unclean.leader.election.hold.ms", "500")?;
        // Leaders are to move only when the script says so.
        settings.set("auto.leader.rebalance.enable", "false")?;
        let builder = self.cluster.node(id).settings(settings);
        let folder = self.folder.path().join(id.to_string());
        let running = self.threads(id)?.start(builder, folder).await?;
        self.events.push(running.node().events());
        Ok(self.running.entry(id).insert_entry(running).into_mut().node())
    }

    pub(super) async fn kill(&mut self, id: i32) -> Result<()> {
        self.running
            .remove(&id)
            .with_context(|| format!("node {id} is not running"))?
            .crash()
            .await;
        Ok(())
    }

    pub(super) fn threads(&mut self, id: i32) -> Result<&mut FreezableThreads> {
        Ok(match self.threads.entry(id) {
            Entry::Occupied(threads) => threads.into_mut(),
            Entry::Vacant(place) => place.insert(FreezableThreads::new()?),
        })
    }

    /// Stops every node, and only then removes the logs.
    pub(super) async fn stop_all(mut self) {
        self.threads.values_mut().for_each(FreezableThreads::thaw);
        for running in self.running.into_values() {
            running.crash().await;
        }
    }

    /// A running node, through whose metadata the cluster is watched.
    pub(super) fn any_node(&self) -> Result<&NodeHandle> {
        self.running.values().next().map(RunningNode::node).context("no node is running")
    }

    /// Prints a znode, and returns it.
    pub(super) async fn show(&self, key: Key) -> Result<Znode> {
        let znode = self.session.read(&[key.select()]).await?.pop();
        let znode = znode.with_context(|| format!("the store has no {}", key.path()))?;
        note(format_args!("{} = {}", znode.path, String::from_utf8_lossy(&znode.data)))?;
        Ok(znode)
    }

    /// Waits for the election that begins `epoch`, and checks that one of `candidates` won it.
    pub(super) async fn expect_controller(&self, candidates: &[i32], epoch: i32) -> Result<()> {
        self.any_node()?.metadata_where(|it| it.controller_epoch.0 >= epoch).await?;
        let holder = ControllerZnode::parse(&self.show(Key::Controller).await?.data)?.holder;
        let stored = znodes::parse_controller_epoch(&self.show(Key::ControllerEpoch).await?.data)?;
        ensure!(
            holder.is_some_and(|id| candidates.contains(&id.0)) && stored.0 == epoch,
            "the controller should be one of {candidates:?}, at epoch {epoch}"
        );
        Ok(())
    }

    /// Every unclean election that a controller has announced so far.
    pub(super) fn unclean_elections(&mut self) -> Result<Vec<Decided>> {
        let unclean = self.announced()?.iter().filter_map(|event| match event {
            Event::Decided(it) if matches!(it.reason, Reason::Unclean { .. }) => Some(it.clone()),
            _ => None,
        });
        Ok(unclean.collect())
    }

    /// Checks that a controller has announced the node's demotion, and prints that.
    pub(super) fn expect_demotion(&mut self, id: i32) -> Result<()> {
        let is_demotion = |event: &&Event| matches!(event, Event::Hung(node, hang) if node.0 == id && hang.demoted);
        let demotion = self.announced()?.iter().rfind(is_demotion);
        let demotion = demotion.with_context(|| format!("node {id} was not demoted"))?;
        note(format_args!("the controller warns: {demotion}"))
    }

    fn announced(&mut self) -> Result<&[Event]> {
        for events in &mut self.events {
            loop {
                match events.try_recv() {
                    Ok(event) => self.announced.push(event),
                    Err(TryRecvError::Empty | TryRecvError::Closed) => break,
                    Err(TryRecvError::Lagged(count)) => bail!("{count} events went unseen"),
                }
            }
        }
        Ok(&self.announced)
    }
}
