//! Keeps long work on large requests off the threads that answer probes and renew the session.

use std::future::poll_fn;
use std::task::Poll;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

/// A smaller request is dealt with in about a millisecond.
const LARGE_BYTES: usize = 32 << 10;

/// One turn for each of the runtime's workers, which bounds the threads and what they decode at once.
/// A runtime without workers has no other thread to hand its tasks to.
pub(super) struct HeavyWork(Option<Semaphore>);

impl HeavyWork {
    pub(super) fn new(runtime: &Handle) -> Self {
        let has_workers = runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
        Self(has_workers.then(|| Semaphore::new(runtime.metrics().num_workers())))
    }

    /// Runs the `work` on a request of so many `bytes`. If that is large, the worker's other tasks go
    /// to another thread for as long as each poll takes.
    pub(super) async fn run<T>(&self, bytes: usize, work: impl Future<Output = T>) -> T {
        let Some(turns) = self.0.as_ref().filter(|_| bytes >= LARGE_BYTES) else {
            return work.await;
        };
        let mut work = Box::pin(work);
        loop {
            let turn = turns.acquire().await;
            let polled = poll_fn(|cx| Poll::Ready(block_in_place(|| work.as_mut().poll(cx)))).await;
            drop(turn);
            match polled {
                Poll::Ready(output) => return output,
                Poll::Pending => next_wake().await,
            }
        }
    }
}

async fn next_wake() {
    let mut is_woken = false;
    poll_fn(
        |_| if std::mem::replace(&mut is_woken, true) { Poll::Ready(()) } else { Poll::Pending },
    )
    .await;
}
