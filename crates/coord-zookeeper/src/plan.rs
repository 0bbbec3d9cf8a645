//! From a caller's transaction to ZooKeeper's multis, with no I/O.
//!
//! A multi lets each step see the steps before it, while the contract judges every condition
//! against the tree as it was. The two agree when the steps run in this order: checks, the znodes
//! of deleted trees, sets and deletes, and last the creates, each after its parents.

use std::collections::{HashMap, HashSet};
use std::iter::successors;
use std::slice;

use coord_api::{CreateMode, Op, StoreError, ZPath};

use crate::chroot::{Chroot, REQUEST_BYTES};

#[cfg(test)]
mod tests;

/// The server writes the creator's identities into each new ACL, and cannot read back a log entry
/// of over twice its `jute.maxbuffer`. The caller's own creates are too few to come near that, and
/// this allowance keeps the implied parents few enough too.
const CREATOR_BYTES: usize = 256;

/// One operation of a multi.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step<'a> {
    /// The caller's operation at this index.
    Asked(usize, &'a Op),
    /// Creates an implied parent.
    Parent(ZPath),
    /// Deletes one znode of a tree.
    Prune(&'a ZPath),
}

/// What was seen of the tree. If it is out of date, a step fails and nothing is applied.
#[derive(Debug, Default)]
pub(crate) struct ObservedTree {
    /// Ancestors of the znodes to create that do not exist.
    pub(crate) missing: HashSet<ZPath>,
    /// The znodes of the trees to delete, parents first.
    pub(crate) to_delete: Vec<ZPath>,
}

/// The multis to send, in order.
#[derive(Debug)]
pub(crate) struct Multis<'a> {
    /// Parents and descendants that do not fit into the transaction, each batch under its checks.
    pub(crate) ahead: Vec<Vec<Step<'a>>>,
    pub(crate) transaction: Vec<Step<'a>>,
}

/// A transaction that keeps the contract's rules.
#[derive(Debug)]
pub(crate) struct Transaction<'a> {
    ops: &'a [Op],
    chroot: &'a Chroot,
    /// The index of each write, apart from sequential creates, whose paths are not known yet.
    writes: HashMap<&'a ZPath, usize>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(ops: &'a [Op], chroot: &'a Chroot) -> Result<Self, StoreError> {
        chroot.limits().validate(ops)?;
        let mut writes = HashMap::with_capacity(ops.len());
        for (index, op) in ops.iter().enumerate() {
            let path = op.path();
            let may_be_root = matches!(op, Op::Check { .. } | Op::DeleteTree { .. });
            if chroot.hides(path) || (path.is_root() && !may_be_root) {
                let reason = format!("{path} is not ours to write; use another path");
                return Err(StoreError::Rejected(reason));
            }
            if !matches!(op, Op::Check { .. } | Op::Create { mode: CreateMode::Sequential, .. }) {
                writes.insert(path, index);
            }
        }
        Ok(Self { ops, chroot, writes })
    }

    /// The znodes that must exist, or be created, for the creates to succeed.
    pub(crate) fn parents(&self) -> HashSet<ZPath> {
        let creates = self.ops.iter().filter(|op| matches!(op, Op::Create { .. }));
        creates.flat_map(|op| ancestors(op.path())).filter(|path| !path.is_root()).collect()
    }

    pub(crate) fn plan(&self, observed: &'a ObservedTree) -> Result<Multis<'a>, StoreError> {
        let mut steps: Vec<_> = self.checks().collect();
        steps.extend(
            observed.to_delete.iter().rev().filter(|path| !path.is_root()).map(Step::Prune),
        );
        steps.extend(self.asked(|op| matches!(op, Op::Set { .. } | Op::Delete { .. })));
        self.push_creates(observed, &mut steps);
        if self.cost(&steps) <= REQUEST_BYTES {
            Ok(Multis { ahead: Vec::new(), transaction: steps })
        } else {
            self.split(steps)
        }
    }

    fn asked(&self, wanted: fn(&Op) -> bool) -> impl Iterator<Item = Step<'a>> {
        let ops = self.ops.iter().enumerate();
        ops.filter(move |(_, op)| wanted(op)).map(|(index, op)| Step::Asked(index, op))
    }

    fn checks(&self) -> impl Iterator<Item = Step<'a>> {
        self.asked(|op| matches!(op, Op::Check { .. }))
    }

    fn write_to(&self, path: &ZPath) -> Option<(usize, &'a Op)> {
        self.writes.get(path).map(|&index| (index, &self.ops[index]))
    }

    fn push_creates(&self, observed: &ObservedTree, steps: &mut Vec<Step<'a>>) {
        let mut placed = HashSet::new();
        for (index, op) in self.ops.iter().enumerate() {
            let Op::Create { path, mode, .. } = op else { continue };
            if *mode != CreateMode::Sequential && !placed.insert(path.clone()) {
                continue;
            }
            let first = steps.len();
            steps.push(Step::Asked(index, op));
            for parent in ancestors(path).take_while(|parent| placed.insert(parent.clone())) {
                match self.write_to(&parent) {
                    Some((index, op @ Op::Create { .. })) => steps.push(Step::Asked(index, op)),
                    Some((_, Op::Delete { .. })) => steps.push(Step::Parent(parent)),
                    _ if observed.missing.contains(&parent) => steps.push(Step::Parent(parent)),
                    _ => {}
                }
            }
            steps[first..].reverse();
        }
    }

    /// Moves ahead of the transaction every step that can go there without changing its outcome.
    fn split(&self, steps: Vec<Step<'a>>) -> Result<Multis<'a>, StoreError> {
        let checks: Vec<_> = self.checks().collect();
        // Every batch repeats the checks, so what they look at must be the last to go.
        let checked: HashSet<_> = checks.iter().flat_map(|check| lineage(check.path())).collect();
        let is_written = |path: &ZPath| self.writes.contains_key(path);
        let is_remade = |path: ZPath| {
            matches!(self.write_to(&path), Some((_, Op::Create { .. } | Op::Delete { .. })))
        };
        let (movable, transaction): (Vec<_>, Vec<_>) =
            steps.into_iter().partition(|step| match step {
                Step::Asked(..) => false,
                Step::Prune(path) => !is_written(path) && !checked.contains(*path),
                Step::Parent(path) => !lineage(path).any(is_remade),
            });
        if self.cost(&transaction) > REQUEST_BYTES {
            return Err(too_large());
        }

        let room = REQUEST_BYTES - self.cost(&checks);
        let mut ahead: Vec<Vec<_>> = Vec::new();
        let mut left = 0;
        for step in movable {
            let cost = self.cost(slice::from_ref(&step));
            if let Some(batch) = ahead.last_mut().filter(|_| cost <= left) {
                batch.push(step);
                left -= cost;
            } else {
                left = room.checked_sub(cost).ok_or_else(too_large)?;
                ahead.push(checks.iter().cloned().chain([step]).collect());
            }
        }
        Ok(Multis { ahead, transaction })
    }

    fn cost(&self, steps: &[Step<'_>]) -> usize {
        let data = |step: &Step<'_>| match step {
            Step::Asked(_, Op::Create { data, .. } | Op::Set { data, .. }) => data.len(),
            Step::Parent(_) => CREATOR_BYTES,
            _ => 0,
        };
        steps.iter().map(|step| self.chroot.cost(step.path()) + data(step)).sum()
    }
}

impl Step<'_> {
    pub(crate) fn path(&self) -> &ZPath {
        match self {
            Self::Asked(_, op) => op.path(),
            Self::Parent(path) => path,
            Self::Prune(path) => path,
        }
    }
}

pub(crate) fn deleted_trees(ops: &[Op]) -> impl Iterator<Item = &ZPath> {
    ops.iter().filter(|op| matches!(op, Op::DeleteTree { .. })).map(Op::path)
}

fn too_large() -> StoreError {
    StoreError::Rejected("the transaction is too large for ZooKeeper; split it".to_owned())
}

/// From the parent up to the root.
fn ancestors(path: &ZPath) -> impl Iterator<Item = ZPath> + use<> {
    successors(path.parent(), ZPath::parent)
}

/// From the path itself up to the root.
fn lineage(path: &ZPath) -> impl Iterator<Item = ZPath> + use<> {
    successors(Some(path.clone()), ZPath::parent)
}
