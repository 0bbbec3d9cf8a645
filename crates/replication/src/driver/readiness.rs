//! Keeps a follower out of the ISR while its state machine is far behind its log.
//!
//! Any in-sync replica may be handed the leadership, and answers no client until it has applied its
//! log. So a follower says in each ask whether it is ready. Until it is, its leader serves it, but does
//! not pass on how far it has come.

use std::sync::Arc;

use cluster::{Leadership, NodeHandle, PermitRefused};
use foldhash::HashSet;
use replication_core::Report;

use super::{Driver, Key};
use crate::ShardId;

/// At a leader: the replicas of which one follower has last said that it is not ready.
#[derive(Default)]
pub(super) struct Unready(HashSet<ShardId>);

impl Unready {
    pub(super) fn set(&mut self, key: &Key, is_unready: bool) {
        if is_unready {
            self.0.insert(key.id().into());
        } else if !self.0.is_empty() {
            self.0.remove(&key.id().into());
        }
    }

    /// Takes the offset out of a report that must not bring its follower into the ISR.
    pub(super) fn screen(&self, node: &NodeHandle, key: &Key, report: Report) -> Report {
        if !self.0.contains(&key.id().into()) {
            return report;
        }
        let metadata = node.metadata();
        let info = metadata.partition(&key.id().partition);
        // A commit waits for no machine: neither a member's, nor one that would restore the minimum.
        let is_needed = info.is_none_or(|it| it.isr.contains(&report.token.follower))
            || key.with_leadership(is_under_min_isr) == Some(true);
        Report { offset: report.offset.filter(|_| is_needed), ..report }
    }
}

fn is_under_min_isr(leadership: &Leadership) -> bool {
    matches!(leadership.permit(), Err(PermitRefused::UnderMinIsr))
}

/// At a follower: repeats the asks that have said "not ready". The machine may be ready by now, or the
/// leader may have judged by metadata that was a moment old.
pub(super) fn ask_again(driver: &Arc<Driver>) {
    driver.with(|state| {
        for key in std::mem::take(&mut state.unready) {
            state.engine.ask_again(&key);
        }
    });
}
