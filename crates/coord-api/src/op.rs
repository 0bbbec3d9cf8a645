use std::collections::BTreeSet;

use bytes::Bytes;

use crate::{Refusal, StoreError, Version, ZPath};

/// One step of an atomic transaction.
///
/// Every condition is judged against the tree as it was before the transaction, so a transaction
/// may write a path only once, and may not write below a tree that it deletes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Requires a znode to exist at `version`.
    Check {
        /// The znode.
        path: ZPath,
        /// The version that it must have.
        version: Version,
    },
    /// Creates a znode that must not exist. Its parents are implied.
    Create {
        /// The znode, or the start of its name if it is sequential.
        path: ZPath,
        /// Its bytes.
        data: Bytes,
        /// How it is named and how long it lives.
        mode: CreateMode,
    },
    /// Replaces the bytes of a znode that must exist. An ephemeral keeps its owner.
    Set {
        /// The znode.
        path: ZPath,
        /// Its new bytes.
        data: Bytes,
        /// The version that it must have, if any.
        version: Option<Version>,
    },
    /// Deletes a znode that must exist. One with children may be refused, or may leave them.
    Delete {
        /// The znode.
        path: ZPath,
        /// The version that it must have, if any.
        version: Option<Version>,
    },
    /// Deletes whatever stands at or below a path, which may be nothing.
    ///
    /// A store may delete descendants ahead of the transaction, each batch under the
    /// transaction's [`Op::Check`]s. The znode at `path` itself goes with the transaction.
    DeleteTree {
        /// The top of the tree.
        path: ZPath,
    },
}

/// How a new znode is named and how long it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CreateMode {
    /// It stays until it is deleted.
    Persistent,
    /// It is deleted when the creating session ends.
    Ephemeral,
    /// Persistent, with ten digits appended that rise with each such znode under one parent.
    Sequential,
}

impl Op {
    /// An [`Op::Check`].
    pub fn check(path: ZPath, version: Version) -> Self {
        Self::Check { path, version }
    }

    /// Creates a persistent znode.
    pub fn create(path: ZPath, data: impl Into<Bytes>) -> Self {
        Self::Create { path, data: data.into(), mode: CreateMode::Persistent }
    }

    /// Creates a znode that dies with the session.
    pub fn create_ephemeral(path: ZPath, data: impl Into<Bytes>) -> Self {
        Self::Create { path, data: data.into(), mode: CreateMode::Ephemeral }
    }

    /// Creates a znode named `prefix` and a counter.
    pub fn create_sequential(prefix: ZPath, data: impl Into<Bytes>) -> Self {
        Self::Create { path: prefix, data: data.into(), mode: CreateMode::Sequential }
    }

    /// Writes a znode that was last seen at `version`, or was seen absent.
    pub fn put(path: ZPath, data: impl Into<Bytes>, version: Option<Version>) -> Self {
        match version {
            Some(_) => Self::Set { path, data: data.into(), version },
            None => Self::create(path, data),
        }
    }

    /// Deletes a znode that was last seen at `version`.
    pub fn delete(path: ZPath, version: Version) -> Self {
        Self::Delete { path, version: Some(version) }
    }

    /// The path that it concerns.
    pub fn path(&self) -> &ZPath {
        match self {
            Self::Check { path, .. }
            | Self::Create { path, .. }
            | Self::Set { path, .. }
            | Self::Delete { path, .. }
            | Self::DeleteTree { path } => path,
        }
    }

    /// The condition that it fails, given the version of what stands at its path.
    pub fn refusal(&self, found: Option<Version>) -> Option<Refusal> {
        let wanted = match self {
            Self::Create { mode: CreateMode::Sequential, .. } | Self::DeleteTree { .. } => {
                return None;
            }
            Self::Create { .. } => return found.map(|_| Refusal::Exists),
            Self::Check { version, .. } => Some(*version),
            Self::Set { version, .. } | Self::Delete { version, .. } => *version,
        };
        match found {
            None => Some(Refusal::Missing),
            Some(found) => wanted.filter(|&wanted| wanted != found).map(|_| Refusal::OtherVersion),
        }
    }

    /// What it counts against [`Limits::bytes`].
    ///
    /// The path counts three times, for the conditions, reads and implied parents that a store
    /// sends along with it.
    pub fn size(&self) -> usize {
        const FRAMING: usize = 128;
        let data = match self {
            Self::Create { data, .. } | Self::Set { data, .. } => data.len(),
            Self::Check { .. } | Self::Delete { .. } | Self::DeleteTree { .. } => 0,
        };
        FRAMING + 3 * self.path().as_str().len() + data
    }

    /// What it counts against [`Limits::ops`]: a store may need a second write for a counter or
    /// for a tree's descendants.
    pub fn slots(&self) -> usize {
        match self {
            Self::Create { mode: CreateMode::Sequential, .. } | Self::DeleteTree { .. } => 2,
            _ => 1,
        }
    }
}

/// The largest transaction that a store takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Limits {
    /// The greatest sum of [`Op::slots`].
    pub ops: usize,
    /// The greatest sum of [`Op::size`].
    pub bytes: usize,
}

impl Limits {
    /// Rejects a transaction that no state of the tree could make acceptable.
    pub fn validate(self, ops: &[Op]) -> Result<(), StoreError> {
        let reject =
            |cause| Err(StoreError::Rejected(format!("the transaction {cause}; split it")));
        if !self.admit(ops) {
            return reject(format!("exceeds {} operations or {} bytes", self.ops, self.bytes));
        }
        let deleted_trees: Vec<_> =
            ops.iter().filter(|op| matches!(op, Op::DeleteTree { .. })).map(Op::path).collect();
        let mut written = BTreeSet::new();
        for op in ops.iter().filter(|op| !matches!(op, Op::Check { .. })) {
            let path = op.path();
            let sequential = matches!(op, Op::Create { mode: CreateMode::Sequential, .. });
            if !sequential && !written.insert(path) {
                return reject(format!("writes {path} twice"));
            }
            if let Some(top) = deleted_trees.iter().find(|top| path.below(top).is_some()) {
                return reject(format!("writes {path} and deletes the tree {top}"));
            }
        }
        Ok(())
    }

    /// Whether `ops` fit into one transaction.
    pub fn admit(self, ops: &[Op]) -> bool {
        ops.iter().map(Op::slots).sum::<usize>() <= self.ops
            && ops.iter().map(Op::size).sum::<usize>() <= self.bytes
    }
}

/// A transaction that was applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Committed {
    /// The full path of each sequential znode that it created, in order.
    pub sequential: Vec<ZPath>,
}
