//! Tells the controller how much room a replica takes, for balancing.
//!
//! Only a leader that begins, writes or trims looks at its size, so an idle one costs nothing.

use std::sync::atomic::Ordering;

use super::Shard;

/// A smaller change would not alter a plan.
const LEAST_CHANGE: u64 = 64 << 10;
const LEAST_PART: u64 = 32;

/// Reports the size of its log and snapshot, if it leads.
pub(super) fn report(shard: &Shard) {
    let bytes = shard.log.bytes();
    shard.reported_bytes.store(bytes, Ordering::Relaxed);
    shard.with_leadership(|leadership| leadership.report_bytes(bytes));
}

pub(super) fn report_if_changed(shard: &Shard) {
    let reported = shard.reported_bytes.load(Ordering::Relaxed);
    if shard.log.bytes().abs_diff(reported) >= LEAST_CHANGE.max(reported / LEAST_PART) {
        report(shard);
    }
}
