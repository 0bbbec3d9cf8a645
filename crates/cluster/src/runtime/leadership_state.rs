//! The latest state of one leadership, and who is woken by which change of it.

use std::sync::atomic::{AtomicU64, Ordering};

use node_core::LeaderStatus;
use tokio::sync::{Notify, watch};

use crate::{LeaderEpoch, Offset, PartitionEpoch};

/// The latest state of one leadership, as the core has reported it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeadershipState {
    pub(crate) leader_epoch: LeaderEpoch,
    pub(crate) partition_epoch: PartitionEpoch,
    pub(crate) high_watermark: Offset,
    pub(crate) confirmed_round: u64,
    pub(crate) under_min_isr: bool,
    pub(crate) is_over: bool,
}

/// Writers, readers and followers wait apart, so that none is woken by the traffic of the others.
#[derive(Debug)]
pub(crate) struct LeadershipWatch {
    /// Its receivers are woken only by what can settle a write.
    state: watch::Sender<LeadershipState>,
    begun_round: AtomicU64,
    pub(crate) read_began: Notify,
    pub(crate) read_settled: Notify,
    pub(crate) stored_changed: Notify,
}

impl LeadershipState {
    pub(crate) fn epochs(&self) -> (LeaderEpoch, PartitionEpoch) {
        (self.leader_epoch, self.partition_epoch)
    }
}

impl LeadershipWatch {
    pub(super) fn new(leader_epoch: LeaderEpoch) -> Self {
        Self {
            state: watch::Sender::new(LeadershipState {
                leader_epoch,
                partition_epoch: PartitionEpoch(0),
                high_watermark: Offset(0),
                confirmed_round: 0,
                under_min_isr: false,
                is_over: false,
            }),
            begun_round: AtomicU64::new(0),
            read_began: Notify::new(),
            read_settled: Notify::new(),
            stored_changed: Notify::new(),
        }
    }

    pub(crate) fn state(&self) -> LeadershipState {
        *self.state.borrow()
    }

    pub(crate) fn subscribe_to_commits(&self) -> watch::Receiver<LeadershipState> {
        self.state.subscribe()
    }

    pub(crate) fn begun_round(&self) -> u64 {
        self.begun_round.load(Ordering::SeqCst)
    }

    pub(crate) fn begin_round(&self, serial: u64) {
        self.begun_round.fetch_max(serial, Ordering::SeqCst);
        self.read_began.notify_waiters();
    }

    pub(super) fn update(&self, latest: LeaderStatus) {
        let (mut settles_reads, mut is_stored_anew) = (false, false);
        self.state.send_if_modified(|state| {
            let crosses_minimum = state.under_min_isr != latest.under_min_isr;
            let settles_writes = crosses_minimum || state.high_watermark != latest.high_watermark;
            settles_reads = crosses_minimum || state.confirmed_round != latest.confirmed_round;
            is_stored_anew = state.epochs() != (latest.leader_epoch, latest.partition_epoch);
            state.leader_epoch = latest.leader_epoch;
            state.partition_epoch = latest.partition_epoch;
            state.high_watermark = latest.high_watermark;
            state.confirmed_round = latest.confirmed_round;
            state.under_min_isr = latest.under_min_isr;
            settles_writes
        });
        if settles_reads {
            self.read_settled.notify_waiters();
        }
        if is_stored_anew {
            self.stored_changed.notify_waiters();
        }
    }

    pub(super) fn end(&self) {
        self.state.send_modify(|state| state.is_over = true);
        self.read_began.notify_waiters();
        self.read_settled.notify_waiters();
    }
}

/// Waits until `check` gives a value, trying it again whenever `changed` is notified.
pub(crate) async fn wait_for<T>(changed: &Notify, check: impl Fn() -> Option<T>) -> T {
    loop {
        let notified = changed.notified();
        if let Some(value) = check() {
            return value;
        }
        notified.await;
    }
}
