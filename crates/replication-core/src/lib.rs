//! The decisions of log replication, for all the replicas of one node.
//!
//! **Invariant:** a follower reports only what it has synced, and a leader counts that report only
//! if the follower's log is a prefix of its own. Nothing here holds a record, or reads a clock or a
//! disk: the [`Engine`] knows a log by its offsets and epochs. So the `replication` crate and the
//! simulator run the same code.
//!
//! A follower has one *link* to each leader, and the leader has one *session* for each such link.
//! Requests and answers name only the replicas that have news, so an idle one costs nothing.

mod engine;
mod follower;
mod history;
mod leader;
mod messages;
mod producers;

pub use crate::engine::{Engine, LogState, Signal};
pub use crate::follower::{Fetch, LinkId, Step};
pub use crate::history::{EpochEnd, Extent, Fingerprint, History, OutOfSequence, Tip};
pub use crate::leader::{Report, SessionId};
pub use crate::messages::{Answer, Ask, Refusal};
pub use crate::producers::{Producers, SequenceError, Sequenced};

#[cfg(test)]
mod tests;
