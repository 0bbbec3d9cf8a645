//! The store's history, checked against the invariants.
//!
//! etcd gives every revision, through a watch. The other stores keep no history for their clients,
//! so there the checks see only the snapshots that are read, and miss a state between two polls.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result, ensure};
use integration_tests::{Kind, Revision, Store, Tree, invariants};
use test_servers::eventually;

use crate::ledger::Election;

pub(crate) struct History {
    store: Kind,
    snapshots: Chain,
    revisions: Chain,
    last_revision: i64,
    revision_count: usize,
    elections: BTreeSet<Election>,
}

/// A point in etcd's history that has been checked.
pub(crate) struct Checkpoint {
    revision: i64,
    tree: Tree,
}

impl Checkpoint {
    pub(crate) fn empty() -> Self {
        Self { revision: History::EMPTY_REVISION, tree: Tree::default() }
    }
}

/// Successive trees, each checked against the one before.
#[derive(Default)]
struct Chain {
    last: Tree,
    length: usize,
}

impl History {
    /// The revision of an etcd that nothing has been written to.
    const EMPTY_REVISION: i64 = 1;

    pub(crate) fn new(store: Kind) -> Self {
        Self {
            store,
            snapshots: Chain::default(),
            revisions: Chain::default(),
            last_revision: Self::EMPTY_REVISION,
            revision_count: 0,
            elections: BTreeSet::new(),
        }
    }

    /// The last snapshot that was observed.
    pub(crate) fn latest(&self) -> &Tree {
        &self.snapshots.last
    }

    /// Every unclean election that the store was seen to record.
    pub(crate) fn elections(&self) -> &BTreeSet<Election> {
        &self.elections
    }

    pub(crate) fn observe(&mut self, snapshot: Tree) -> Result<()> {
        self.elections.extend(Election::recorded_in(&snapshot));
        self.snapshots.push(snapshot)
    }

    /// Checks each of etcd's revisions since the last call, and returns the newest.
    pub(crate) fn replay(&mut self, store: &Store) -> Result<i64> {
        let etcd = store.etcd()?;
        let (revisions, present) =
            eventually("etcd's history", || etcd.history_after(self.last_revision))?;
        revisions.into_iter().try_for_each(|revision| self.apply(revision))?;
        ensure!(
            self.revisions.last.znodes == present.znodes,
            "the history ends in\n{}\nbut the store holds\n{present}",
            self.revisions.last
        );
        Ok(self.last_revision)
    }

    /// Checks all that has happened so far. A snapshot that is taken later holds this point too.
    pub(crate) fn checkpoint(&mut self, store: &Store) -> Result<Checkpoint> {
        if self.store == Kind::Etcd {
            self.replay(store)?;
        }
        Ok(Checkpoint { revision: self.last_revision, tree: self.revisions.last.clone() })
    }

    /// Checks the history that the store is about to lose. What follows is checked as the sequel
    /// of `checkpoint`. Polled snapshots start again by their [`Tree::timeline`].
    pub(crate) fn go_back(&mut self, store: &Store, checkpoint: Checkpoint) -> Result<()> {
        self.checkpoint(store)?;
        self.resume_at(checkpoint);
        Ok(())
    }

    fn resume_at(&mut self, Checkpoint { revision, tree }: Checkpoint) {
        self.last_revision = revision;
        self.revisions.last = tree;
    }

    fn apply(&mut self, Revision { number, changes }: Revision) -> Result<()> {
        ensure!(number == self.last_revision + 1, "the history skips to revision {number}");
        self.last_revision = number;
        self.revision_count += 1;
        let mut tree = self.revisions.last.clone();
        for (path, znode) in changes {
            match znode {
                Some(znode) => tree.znodes.insert(path, znode),
                None => tree.znodes.remove(&path),
            };
        }
        self.elections.extend(Election::recorded_in(&tree));
        self.revisions.push(tree).with_context(|| format!("revision {number} is unsound"))
    }
}

impl Chain {
    fn push(&mut self, tree: Tree) -> Result<()> {
        if tree.znodes != self.last.znodes {
            invariants::check(&self.last, &tree)
                .with_context(|| format!("the store went from\n{}\nto\n{tree}", self.last))
                .context("an invariant is broken")?;
            self.last = tree;
            self.length += 1;
        }
        Ok(())
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.store {
            Kind::Etcd => write!(f, "all {} revisions checked", self.revision_count),
            Kind::ZooKeeper | Kind::Postgres => {
                write!(f, "{} polled states checked (not every write)", self.snapshots.length)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use integration_tests::Znode;

    use super::*;

    fn epoch_write(number: i64, epoch: i32) -> Revision {
        let znode =
            Znode { data: epoch.to_string(), created: 2, modified: number, is_ephemeral: false };
        Revision { number, changes: vec![("/controller_epoch".to_owned(), Some(znode))] }
    }

    #[test]
    fn an_epoch_that_falls_for_one_revision_is_caught() {
        let mut history = History::new(Kind::Etcd);
        history.apply(epoch_write(2, 5)).unwrap();
        let error = history.apply(epoch_write(3, 4)).unwrap_err();
        assert_eq!(error.root_cause().to_string(), "the controller epoch fell from 5 to 4");
    }

    #[test]
    fn after_a_rollback_an_epoch_may_fall_only_to_where_it_was() {
        for (epoch, is_sound) in [(6, true), (4, false)] {
            let mut history = History::new(Kind::Etcd);
            history.apply(epoch_write(2, 5)).unwrap();
            let checkpoint = Checkpoint { revision: 2, tree: history.revisions.last.clone() };
            history.apply(epoch_write(3, 9)).unwrap();
            history.resume_at(checkpoint);
            assert_eq!(history.apply(epoch_write(3, epoch)).is_ok(), is_sound);
        }
    }

    #[test]
    fn a_gap_in_the_history_is_caught() {
        assert!(History::new(Kind::Etcd).apply(epoch_write(3, 1)).is_err());
    }
}
