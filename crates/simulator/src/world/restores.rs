//! Backing the store up, losing it, and restoring it to a new one whose numbers start again.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use coord_api::{Select, ZPath, Znode};
use coord_memory::Tree;
use node_core::ReplicaId;
use recovery::{Backup, Restore};
use replica_fsm::{Assignment, BrokerId, Moment};

use super::World;
use super::network::{Party, TIMEOUT};

#[derive(Clone, Debug, Default)]
pub(super) struct Restores {
    backup: Option<Backup>,
    pub(super) is_unfinished: bool,
    /// The partitions as the last restore left them.
    restored: Option<BTreeMap<ReplicaId, Assignment>>,
}

impl Restores {
    /// Whether the store has forgotten that the node may hold this replica.
    pub(super) fn may_have_stranded(&self, id: BrokerId, replica: &ReplicaId) -> bool {
        self.restored.as_ref().is_some_and(|all| all.get(replica).is_none_or(|it| !it.contains(id)))
    }
}

impl World {
    pub(super) fn back_up(&mut self) -> Result<()> {
        let time = UNIX_EPOCH + self.now.since(Moment::START);
        self.restores.backup = Some(Backup::of(&self.whole_tree(), time)?);
        Ok(())
    }

    /// Every node is cut off until it has noticed, and stays so. Then the store is a new, empty one.
    pub(super) fn lose_store(&mut self) -> Result<()> {
        for id in self.hosts.keys().copied().collect::<Vec<_>>() {
            self.network.cuts.insert((Party::Host(id), Party::Store));
            self.resume(id);
            self.set_stalled(id, false);
        }
        self.wait(self.setup.session_timeout * 2 + 8 * TIMEOUT + Duration::from_secs(1))?;
        // Real stores do not give out each other's session ids.
        let (mut tree, last) =
            (Tree::with_limits(self.store.tree.limits()), self.store.tree.open_session());
        self.store.operator = tree.open_session();
        while self.store.operator <= last {
            tree.end_session(self.store.operator);
            self.store.operator = tree.open_session();
        }
        self.store.tree = tree;
        self.store.sessions.clear();
        self.history.forget_registrations();
        Ok(())
    }

    /// Without a `leap`, it stops after its first transaction.
    pub(super) fn restore(&mut self, leap: Option<u32>) -> Result<()> {
        let backup = self.restores.backup.as_ref().context("there is no backup")?;
        let (restore, limits) = (Restore::new(backup, leap.unwrap_or(0)), self.store.tree.limits());
        let claim = match restore.claim(&self.whole_tree(), limits) {
            Ok(claim) => claim,
            Err(refusal) => {
                self.say(format_args!("restore: {refusal}"));
                return Ok(());
            }
        };
        self.store.tree.commit(self.store.operator, claim.ops())?;
        self.restores.is_unfinished = leap.is_none();
        let Some(leap) = leap else { return Ok(()) };
        for ops in restore.transactions(&claim, &self.whole_tree(), limits) {
            self.store.tree.commit(self.store.operator, &ops)?;
        }
        let partitions = self.stored_partitions().into_iter();
        let restored = partitions.map(|it| (it.replica, it.assignment)).collect();
        self.check_restore(&restored, leap);
        self.restores.restored = Some(restored);
        self.note_edited_plans();
        Ok(())
    }

    fn whole_tree(&self) -> Vec<Znode> {
        self.store.tree.read(&[Select::Tree(ZPath::root())])
    }
}
