//! Finds the machines that are stuck in the service's code.
//!
//! A commit waits for no machine, and a slow command is slow on every replica. So a stuck machine
//! costs its replica the leadership, and the node nothing.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cluster::{NodeHandle, Progress, Work};
use tracing::warn;

use super::workers::MOST_WORKERS;
use crate::driver::{Key, TICK};
use crate::lock;

#[derive(Default)]
pub(super) struct Watchdog {
    turns: Mutex<Vec<WatchedTurn>>,
    /// Held while every worker is stuck. Then no shard is served, and the node is to be demoted.
    outage: Mutex<Option<Progress>>,
}

struct WatchedTurn {
    shard: Key,
    steps: Arc<AtomicU64>,
    steps_seen: u64,
    /// Counted in ticks, so that a process which was paused raises no alarm.
    silent_for: Duration,
    is_stuck: bool,
}

/// One turn of a machine, which is watched until this is dropped.
pub(super) struct Watch<'a> {
    watchdog: &'a Watchdog,
    steps: Arc<AtomicU64>,
}

impl Watchdog {
    pub(super) fn watch(&self, shard: &Key) -> Watch<'_> {
        let steps = Arc::<AtomicU64>::default();
        lock(&self.turns).push(WatchedTurn {
            shard: shard.clone(),
            steps: Arc::clone(&steps),
            steps_seen: 0,
            silent_for: Duration::ZERO,
            is_stuck: false,
        });
        Watch { watchdog: self, steps }
    }

    pub(super) fn tick(&self, node: &NodeHandle) {
        let Some(timeout) = node.stall_timeout() else { return };
        let (mut turns, mut overdue) = (lock(&self.turns), Vec::new());
        for turn in turns.iter_mut() {
            if turn.tick(timeout) {
                overdue.push(turn.shard.clone());
            }
        }
        let stuck = turns.iter().filter(|turn| turn.is_stuck).count();
        drop(turns);
        for lead in overdue.iter().filter_map(|shard| shard.lead()) {
            lead.leadership.resign();
        }
        let mut outage = lock(&self.outage);
        *outage = (stuck == MOST_WORKERS)
            .then(|| outage.take().unwrap_or_else(|| node.track(Work::Service)));
    }
}

impl WatchedTurn {
    /// Says yes once in each `timeout` without a step, as the replica may be elected again.
    fn tick(&mut self, timeout: Duration) -> bool {
        let steps = self.steps.load(Ordering::Relaxed);
        if steps != self.steps_seen {
            (self.steps_seen, self.silent_for, self.is_stuck) = (steps, Duration::ZERO, false);
            return false;
        }
        self.silent_for += TICK;
        if self.silent_for <= timeout {
            return false;
        }
        if !self.is_stuck {
            warn!(
                "the state machine of {} has been in one call for {timeout:?}, so other replicas \
                 are asked to lead until that ends; make the call quicker, or raise \
                 hang.detection.stall.timeout.ms",
                self.shard.id().partition
            );
        }
        (self.silent_for, self.is_stuck) = (Duration::ZERO, true);
        true
    }
}

impl Watch<'_> {
    /// Notes that a call has returned.
    pub(super) fn step(&self) {
        self.steps.fetch_add(1, Ordering::Relaxed);
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        lock(&self.watchdog.turns).retain(|turn| !Arc::ptr_eq(&turn.steps, &self.steps));
    }
}
