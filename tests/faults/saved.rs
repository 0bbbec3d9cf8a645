//! Saving the store, losing it, and going back to what was saved.

use std::process::Command;

use anyhow::Result;
use integration_tests::{Cluster, Id, Snapshot, Store, regent};
use test_servers::{ENSEMBLE_SIZE, Scratch, stdout_of};

use crate::history::{Checkpoint, History};
use crate::plan::Saving;

pub(crate) enum Saved {
    Snapshot(Snapshot, Checkpoint),
    Backup(Scratch),
    /// The member that no longer follows the primary.
    Standby(usize),
}

impl Saved {
    pub(crate) fn take(how: Saving, store: &mut Store, history: &mut History) -> Result<Self> {
        match how {
            Saving::Snapshot => {
                let checkpoint = history.checkpoint(store)?;
                Ok(Self::Snapshot(store.snapshot()?, checkpoint))
            }
            Saving::Backup => {
                let folder = Scratch::new()?;
                stdout_of(&mut store_command("backup", store, &folder))?;
                Ok(Self::Backup(folder))
            }
            Saving::Standby => {
                let standby = (store.contact() + 1) % ENSEMBLE_SIZE;
                store.hold_back(standby).map(|()| Self::Standby(standby))
            }
        }
    }

    /// Returns those of the `running` nodes that have exited, as all must when the store is wiped.
    pub(crate) fn go_back(
        self,
        cluster: &mut Cluster,
        history: &mut History,
        running: Vec<Id>,
    ) -> Result<Vec<Id>> {
        match self {
            Self::Snapshot(snapshot, checkpoint) => {
                history.go_back(&cluster.store, checkpoint)?;
                cluster.store.roll_back(&snapshot)?;
                Ok(Vec::new())
            }
            Self::Backup(folder) => {
                history.go_back(&cluster.store, Checkpoint::empty())?;
                cluster.store.wipe()?;
                running.iter().try_for_each(|&id| cluster.await_failure(id))?;
                stdout_of(&mut store_command("restore", &cluster.store, &folder))?;
                Ok(running)
            }
            Self::Standby(standby) => cluster.store.fail_over(standby).map(|()| Vec::new()),
        }
    }
}

fn store_command(verb: &str, store: &Store, folder: &Scratch) -> Command {
    let mut command = regent();
    command.args(["store", verb, "--store", &store.url()]).arg(folder.path().join("backup"));
    command
}
