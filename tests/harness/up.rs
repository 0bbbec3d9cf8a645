//! Three nodes in one `regent up`, which is how a test gets at the memory store.

use anyhow::{Result, ensure};
use test_servers::{PATIENCE, Process, free_ports};

use crate::program::regent_up;
use crate::store::Store;
use crate::{Clients, Id, Kind, same};

pub struct Up {
    pub clients: Clients,
    process: Process,
}

impl Up {
    pub const NODES: [Id; 3] = [1, 2, 3];

    /// Runs `test` on a new cluster, whose store is in memory if `kind` names none.
    pub fn run(kind: Option<Kind>, test: fn(&Self) -> Result<()>) {
        let mut up = Self::spawn(kind).expect("a process");
        if let Err(error) = up.await_nodes().and_then(|()| test(&up)).and_then(|()| up.stop()) {
            panic!("{error:?}");
        }
    }

    fn spawn(kind: Option<Kind>) -> Result<Self> {
        let url = match kind.map(Store::shared) {
            Some(store) => store.url(),
            None => "memory://".to_owned(),
        };
        let ports = free_ports(Self::NODES.len().try_into()?)?;
        let process = Process::spawn(
            regent_up()
                .args(["--store", &url, "--port", &ports.start.to_string()])
                .args(["--set", "auto.leader.rebalance.enable=false"]),
        )?;
        Ok(Self { clients: Clients::of(ports), process })
    }

    fn await_nodes(&self) -> Result<()> {
        self.clients.await_metadata("the nodes", |it| same(&it.nodes, &Self::NODES))
    }

    fn stop(&mut self) -> Result<()> {
        self.process.interrupt()?;
        let status = self.process.wait(PATIENCE)?;
        ensure!(status.success(), "it ended with {status}");
        Ok(())
    }
}
