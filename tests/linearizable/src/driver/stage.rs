//! The cluster under its clients, and waiting for what a fault must bring about.

use std::mem::discriminant;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use integration_tests::{Cluster, Id, Kind, State, Store, Tree};
use test_servers::{eventually, stdout_of};

use super::clients::Clients;
use super::network::{CLIENTS, NODES, Network, Party};
use crate::history::{Call, Time};
use crate::service::{INSTALLED, SHARDS, TOPIC};

const FIRST_SEGMENT: &str = "00000000000000000000.log";

pub(super) struct Stage {
    pub(super) cluster: Cluster,
    pub(super) network: Network,
}

impl Stage {
    /// Starts nothing but the store, so that the caller has the logs of a start that fails.
    pub(super) fn new() -> Result<Self> {
        let mut cluster = Cluster::new(Store::shared(Kind::Etcd));
        cluster.use_program(Some(&env::current_exe()?));
        cluster.use_disks()?;
        cluster.set("replica.lag.time.max.ms", "1500");
        Ok(Self { network: Network::lay(&mut cluster)?, cluster })
    }

    pub(super) fn start(&mut self) -> Result<()> {
        self.cluster.start(&NODES)?;
        // A topic is spread over the nodes that the controller knows.
        self.cluster.await_agreement()?;
        let mut command = Command::new(env::current_exe()?);
        command.envs(self.network.variables(Party::Client(0))?);
        stdout_of(command.args(["create-topic", &self.cluster.store.url()]))?;
        self.await_in_sync()
    }

    pub(super) fn start_clients(
        &self,
        folder: &Path,
        prefix: &str,
        random: &mut fastrand::Rng,
    ) -> Result<Clients> {
        let mut clients =
            Clients::start(&self.cluster.store, &self.network, folder, prefix, random)?;
        await_all_calls(&mut clients)?;
        Ok(clients)
    }

    pub(super) fn await_in_sync(&mut self) -> Result<()> {
        let check = |tree: Tree| {
            ensure!(tree.nodes() == NODES, "only {:?} are registered", tree.nodes());
            ensure!(tree.partitions().count() == SHARDS, "the topic is missing");
            tree.check_in_sync()
        };
        eventually("every replica to be in sync", || match self.cluster.check_running() {
            Ok(()) => check(self.cluster.tree()?).map(Ok),
            Err(error) => Ok(Err(error)),
        })?
    }

    /// Until then a replica that has nothing would copy the log, and need no snapshot.
    pub(super) fn await_trimmed_logs(&self) -> Result<()> {
        eventually("every log to be trimmed", || {
            for disk in NODES.into_iter().filter_map(|id| self.cluster.disk(id)) {
                for replica in fs::read_dir(disk)? {
                    let first = replica?.path().join(FIRST_SEGMENT);
                    ensure!(!first.exists(), "{} is still there", first.display());
                }
            }
            Ok(())
        })
    }

    pub(super) fn state(&self, shard: usize) -> Result<State> {
        self.cluster.tree()?.state((TOPIC, shard))
    }

    /// Waits until `id` is in no ISR, and so leads nothing.
    pub(super) fn await_exclusion(&self, id: Id) -> Result<()> {
        self.cluster.await_tree(&format!("node {id} to leave every ISR"), |tree| {
            tree.partitions().try_for_each(|shard| {
                let state = tree.state(shard)?;
                ensure!(!state.isr.contains(&id), "{shard:?} has {state:?}");
                Ok(())
            })
        })
    }

    /// Starts nodes that were killed, and waits until each has registered anew.
    pub(super) fn restart(&mut self, ids: &[Id]) -> Result<()> {
        let tree = self.cluster.tree()?;
        for &id in ids {
            self.network.open_port(id)?;
            self.cluster.spawn(id)?;
        }
        ids.iter()
            .try_for_each(|&id| self.cluster.await_registration(id, tree.registration(id).ok()))
    }

    pub(super) fn wipe(&self, id: Id) -> Result<()> {
        Ok(fs::remove_dir_all(self.cluster.disk(id).context("nodes have disks")?)?)
    }

    /// How many snapshots of other nodes this one has restored since it last started.
    pub(super) fn installed(&self, id: Id) -> usize {
        self.cluster.log(id).matches(INSTALLED).count()
    }
}

/// Waits until some client's appends and reads succeed on a shard, from now on.
pub(super) fn await_progress(clients: &mut Clients, shard: usize) -> Result<()> {
    let since = Time::now();
    clients.await_calls(&format!("appends to shard {shard}"), since, |it| {
        it.shard == shard && it.is_append()
    })?;
    clients.await_calls(&format!("reads of shard {shard}"), since, |it| {
        it.shard == shard && it.call == Call::Read
    })
}

/// Waits until every client's calls of every kind succeed on every shard, from now on.
pub(super) fn await_all_calls(clients: &mut Clients) -> Result<()> {
    let since = Time::now();
    for (client, shard) in (0..CLIENTS).flat_map(|it| (0..SHARDS).map(move |shard| (it, shard))) {
        for kind in [Call::Append(0), Call::Read, Call::FollowerRead] {
            let what = format!("client {client}'s calls like {kind:?} on shard {shard}");
            clients.await_calls(&what, since, |it| {
                let is_alike = discriminant(&it.call) == discriminant(&kind);
                is_alike && (it.client, it.shard) == (client, shard)
            })?;
        }
    }
    Ok(())
}
