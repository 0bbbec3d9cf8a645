//! Losing the store, and getting it back from a backup or from a snapshot of its own.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use coord_api::{Select, ZPath, Znode};
use coord_memory::Tree;
use recovery::{Backup, Restore};
use replica_fsm::{BrokerId, Moment};
use znodes::Key;

use super::network::{Party, TIMEOUT};
use super::store::{Store, StoreMail};
use super::{Happening, World};

#[derive(Clone, Debug, Default)]
pub(super) struct Restores {
    backup: Option<Backup>,
    pub(super) snapshot: Option<Store>,
    /// Whether the store has ever been lost.
    pub(super) has_begun: bool,
    /// Whether nodes can reach a store that has lost everything.
    pub(super) is_wiped: bool,
    /// From a rollback until a node has found it out: the nodes whose disks are sure to show it.
    pub(super) unnoticed: Option<BTreeSet<BrokerId>>,
    pub(super) is_unfinished: bool,
}

impl World {
    pub(super) fn back_up(&mut self) -> Result<()> {
        let time = UNIX_EPOCH + self.now.since(Moment::START);
        self.restores.backup = Some(Backup::of(&self.whole_tree(), time)?);
        Ok(())
    }

    /// Every node is cut off until it has noticed, and stays so. Then the store is a new, empty one.
    pub(super) fn lose_store(&mut self) -> Result<()> {
        self.cut_off_store()?;
        self.replace_store(Tree::with_limits(self.store.tree.limits()));
        Ok(())
    }

    /// The store is a new, empty one at once, and nodes have time to find it so.
    pub(super) fn wipe_store(&mut self) -> Result<()> {
        for id in self.hosts.keys().copied().collect::<Vec<_>>() {
            // One that has never joined would found a new cluster.
            if self.hosts[&id].disk.cluster.is_none() {
                self.crash(id);
            }
        }
        self.history.cut_short.extend(self.store.sessions.keys());
        self.replace_store(Tree::with_limits(self.store.tree.limits()));
        self.restores.is_wiped = true;
        self.let_all_notice()
    }

    /// Every node is cut off until it has noticed. Then the store is as it was at the snapshot, with
    /// the sessions of that time, which run out anew.
    pub(super) fn roll_back(&mut self) -> Result<()> {
        let snapshot = self.restores.snapshot.clone().context("there is no snapshot")?;
        self.cut_off_store()?;
        // A stamp is stored only once the one before it is known to be.
        let is_behind = |&id: &BrokerId| {
            let [then, now] = [&snapshot.tree, &self.store.tree]
                .map(|tree| tree.get(&Key::Stamp(id).path()).map_or(-1, |it| it.stat.version.0));
            self.setup.keeps_stamps && now > then + 1 && !self.hosts[&id].was_damaged
        };
        self.restores.unnoticed = Some(self.hosts.keys().copied().filter(is_behind).collect());
        self.replace_store(snapshot.tree);
        for session in snapshot.sessions.into_keys() {
            self.after(
                self.setup.session_timeout,
                Happening::Store(StoreMail::CheckExpiry(session)),
            );
        }
        self.history.forget_epochs(self.stored_epoch().unwrap_or_default());
        self.history.unclean_is_possible = true;
        for partition in self.stored_partitions() {
            self.check_state(&partition.replica.partition);
        }
        self.note_edited_plans();
        self.mend();
        Ok(())
    }

    fn cut_off_store(&mut self) -> Result<()> {
        let cuts = self.hosts.keys().map(|&id| (Party::Host(id), Party::Store));
        self.network.cuts.extend(cuts);
        self.let_all_notice()
    }

    fn let_all_notice(&mut self) -> Result<()> {
        for id in self.hosts.keys().copied().collect::<Vec<_>>() {
            self.resume(id);
            self.set_stalled(id, false);
        }
        self.wait(self.setup.session_timeout * 2 + 8 * TIMEOUT + Duration::from_secs(1))
    }

    fn replace_store(&mut self, mut tree: Tree) {
        // Real stores do not give out each other's session ids.
        let last = self.store.tree.open_session();
        self.store.operator = tree.open_session();
        while self.store.operator <= last {
            tree.end_session(self.store.operator);
            self.store.operator = tree.open_session();
        }
        self.store.tree = tree;
        self.store.sessions.clear();
        self.store.watches.clear();
        self.history.forget_registrations();
        self.history.forget_removed();
        self.note_stored_topics();
        self.restores.has_begun = true;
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
        (self.restores.is_wiped, self.restores.is_unfinished) = (false, leap.is_none());
        let Some(leap) = leap else { return Ok(()) };
        for ops in restore.transactions(&claim, &self.whole_tree(), limits) {
            self.store.tree.commit(self.store.operator, &ops)?;
        }
        self.check_restore(leap);
        // A partition whose replicas are gone is led again only by an unclean election.
        self.history.unclean_is_possible = true;
        self.note_edited_plans();
        Ok(())
    }

    fn whole_tree(&self) -> Vec<Znode> {
        self.store.tree.read(&[Select::Tree(ZPath::root())])
    }
}
