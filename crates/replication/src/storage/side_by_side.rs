//! Work on many replicas' files. A disk does several syncs at once in about the time of one.

use std::sync::Mutex;
use std::thread;

use tracing::Span;

use crate::lock;

const MOST_THREADS: usize = 16;
/// Fewer are not worth a thread.
const REPLICAS_PER_THREAD: usize = 64;

/// Runs `job` for each of `replicas`, and gives the outcomes in any order. This blocks.
pub(crate) fn side_by_side<R, T: Send>(
    replicas: impl ExactSizeIterator<Item = R> + Send,
    job: impl Fn(R) -> T + Sync,
) -> Vec<T> {
    let threads = replicas.len().div_ceil(REPLICAS_PER_THREAD).min(MOST_THREADS);
    let outcomes = Mutex::new(Vec::with_capacity(replicas.len()));
    let (queue, span) = (Mutex::new(replicas), Span::current());
    let next = || lock(&queue).next();
    let work = || {
        let _span = span.enter();
        while let Some(replica) = next() {
            let outcome = job(replica);
            lock(&outcomes).push(outcome);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // Without it the others take longer, and nothing is lost.
            drop(thread::Builder::new().spawn_scoped(scope, work));
        }
        work();
    });
    std::mem::take(&mut lock(&outcomes))
}
