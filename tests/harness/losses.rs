//! The steps that tests of lost records share.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::{Cluster, Id, JOBS, NOBODY, Record, same, sorted};

/// The controller of [`Cluster::form_with_disks`]. It holds no replica that a test is about.
pub const BYSTANDER: Id = 9;

impl Cluster {
    /// Starts [`BYSTANDER`] as the controller and `ids` beside it, each with a log folder.
    pub fn form_with_disks(&mut self, ids: &[Id]) -> Result<()> {
        self.prepare_disks()?;
        self.form(&[&[BYSTANDER], ids].concat())
    }

    /// Gives each node a log folder, and lifts the holds that put an unclean election off for a
    /// while. A test would be over before they are, and so take a delay for a refusal.
    pub fn prepare_disks(&mut self) -> Result<()> {
        self.set("unclean.leader.election.hold.ms", "0");
        self.set("brake.hold.ms", "0");
        self.use_disks()
    }

    /// Writes five records to `topic`, once every node knows who leads.
    pub fn write(&self, topic: &str) -> Result<BTreeSet<Record>> {
        self.await_agreement()?;
        self.clients().produce(topic, 5)
    }

    /// Kills a node and waits out its session, until which its crash is only a suspicion.
    pub fn kill_for_certain(&mut self, id: Id) -> Result<()> {
        self.kill(id)?;
        self.await_expiry("its session to end", |tree| same(&tree.sessions(id), &0)).map(drop)
    }

    /// Fails if [`JOBS`] has a leader once the controller has asked the live replicas for their
    /// logs, and dealt with their answers.
    pub fn check_leaderless(&self) -> Result<()> {
        self.tree_when_settled(BYSTANDER)?;
        let state = self.tree_when_settled(BYSTANDER)?.state(JOBS)?;
        ensure!(state.leader == NOBODY, "the partition has not waited: {state:?}");
        Ok(())
    }

    /// Waits until [`JOBS`] is led with exactly this ISR, and serves all of `records`.
    pub fn await_whole(&self, isr: &[Id], records: &BTreeSet<Record>) -> Result<()> {
        self.await_tree(&format!("a leader with the ISR {isr:?}"), |tree| {
            let state = tree.state(JOBS)?;
            ensure!(state.leader != NOBODY, "there is no leader");
            same(&sorted(&state.isr), &isr)
        })?;
        self.clients().await_records(JOBS.0, records).map(drop)
    }
}
