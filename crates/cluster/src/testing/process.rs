//! What stands in for a node's process: its clock, and tasks that can be frozen.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use coord_api::BootInstant;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::faults::{Faults, Life, Party};

#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub(super) faults: Faults,
    life: Life,
    runtime: Handle,
    started: Instant,
    started_on_lease_clock: BootInstant,
}

impl Process {
    pub(super) fn new(faults: Faults, life: Life, runtime: Handle) -> Self {
        let started = now_on(&runtime);
        Self { faults, life, runtime, started, started_on_lease_clock: BootInstant::now() }
    }

    pub(super) fn party(&self) -> Party {
        Party::Node(self.life)
    }

    pub(crate) fn age(&self) -> Duration {
        now_on(&self.runtime).saturating_duration_since(self.started)
    }

    /// A clock for leases that moves with tokio's.
    pub(crate) fn lease_clock(&self) -> BootInstant {
        self.started_on_lease_clock + self.age()
    }

    pub(crate) fn kill(&self) {
        self.faults.kill(self.life);
    }

    /// Polls `task` only while the process is not paused.
    pub(crate) fn run<F: Future>(&self, task: F) -> impl Future<Output = F::Output> + use<F> {
        let (mut faults, party, mut task) = (self.faults.watch(), self.party(), Box::pin(task));
        poll_fn(move |cx| {
            if faults.look(cx, |state| state.is_paused(party)) {
                Poll::Pending
            } else {
                task.as_mut().poll(cx)
            }
        })
    }
}

/// The service may call from a thread of its own, which would read the real time.
fn now_on(runtime: &Handle) -> Instant {
    let _runtime = runtime.enter();
    Instant::now()
}
