//! What a transaction must satisfy before any of it is applied.

use std::collections::BTreeSet;

use coord_api::{CreateMode, Limits, Op, Refusal, Stat, StoreError};

/// Rejects a transaction that no state of the tree could make acceptable.
pub(crate) fn vet(ops: &[Op], limits: Limits) -> Result<(), StoreError> {
    let reject = |cause| Err(StoreError::Rejected(format!("the transaction {cause}; split it")));
    if !limits.admit(ops) {
        return reject(format!("exceeds {} operations or {} bytes", limits.ops, limits.bytes));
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

/// The condition that `op` fails, given what stands at its path.
pub(crate) fn refusal(op: &Op, found: Option<Stat>) -> Option<Refusal> {
    let wanted = match op {
        Op::Create { mode: CreateMode::Sequential, .. } | Op::DeleteTree { .. } => return None,
        Op::Create { .. } => return found.map(|_| Refusal::Exists),
        Op::Check { version, .. } => Some(*version),
        Op::Set { version, .. } | Op::Delete { version, .. } => *version,
    };
    match (found, wanted) {
        (None, _) => Some(Refusal::Missing),
        (Some(stat), Some(wanted)) if stat.version != wanted => Some(Refusal::OtherVersion),
        (Some(_), _) => None,
    }
}
