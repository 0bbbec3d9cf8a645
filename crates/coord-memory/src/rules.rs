//! What a transaction must satisfy before any of it is applied.

use coord_api::{CreateMode, Op, Refusal, Stat};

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
