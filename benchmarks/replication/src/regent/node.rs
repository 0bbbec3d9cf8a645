//! The process of one Regent node, with default settings.

use std::path::PathBuf;

use anyhow::Result;
use cluster::{Cluster, NodeHandle, Roles};
use replication::{Failure, Offset, Replicated, Snapshot, Source, StateMachine};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::{Heavy, TOPIC};
use crate::table::{Put, Table};

/// What it prints once it has joined.
pub(super) const JOINED: &str = "the node has joined";

/// What the process is to run.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(super) store: String,
    pub(super) id: i32,
    pub(super) port: u16,
    pub(super) folder: PathBuf,
    pub(super) role: Role,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Role {
    /// It holds no shards, so that the controller's memory is not counted as theirs.
    Controller,
    Tables,
    HeavyTables,
}

pub(crate) async fn serve(Brief { store, id, port, folder, role }: Brief) -> Result<()> {
    let builder = Cluster::connect(&store).await?.node(id).listen(format!("127.0.0.1:{port}"));
    // On one runtime it has as many tokio threads as openraft.
    let builder = builder.runtime(Handle::current());
    match role {
        Role::Controller => run(builder.roles(Roles::Controller).join().await?.handle()).await,
        Role::Tables => {
            let node = Replicated::<Table>::open(folder, builder.roles(Roles::Broker), TOPIC);
            run(node.await?.handle()).await
        }
        Role::HeavyTables => {
            let node = Replicated::<Heavy>::open(folder, builder.roles(Roles::Broker), TOPIC);
            run(node.await?.handle()).await
        }
    }
}

async fn run(node: &NodeHandle) -> Result<()> {
    node.ready().await?;
    println!("{JOINED}");
    Ok(node.stopped().await?)
}

impl StateMachine for Table {
    type Command = Put;
    type Reply = Option<String>;
    type Query = String;
    type Answer = Option<String>;

    fn apply(&mut self, put: Put, _: Offset) -> Result<Self::Reply, Failure> {
        Ok(self.put(put))
    }

    fn query(&self, key: String) -> Result<Self::Answer, Failure> {
        Ok(self.get(&key))
    }

    fn snapshot(&self) -> Result<Snapshot, Failure> {
        Ok(Snapshot::of(self.clone()))
    }

    fn restore(from: Source<'_>) -> Result<Self, Failure> {
        from.value()
    }
}
