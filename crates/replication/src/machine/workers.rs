//! The threads on which state machines run.
//!
//! Quick machines share one thread, which saves waking another for each. When one is slow, more are
//! started, so that it holds up no other shard.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

pub(super) const MOST_WORKERS: usize = 64;
const PATIENCE: Duration = Duration::from_micros(500);

/// Decides when to start a worker. `T` is a job.
pub(super) struct Workers<T>(Mutex<Queue<T>>);

struct Queue<T> {
    ready: VecDeque<T>,
    running: usize,
    /// When the queue was last empty, or last moved or was given a worker.
    waiting_since: Instant,
}

impl<T> Default for Workers<T> {
    fn default() -> Self {
        Self(Mutex::new(Queue {
            ready: VecDeque::new(),
            running: 0,
            waiting_since: Instant::now(),
        }))
    }
}

impl<T> Workers<T> {
    /// Queues `jobs`, and says whether the caller is to start a worker.
    pub(super) fn push(&self, jobs: impl Iterator<Item = T>) -> bool {
        let mut queue = lock(&self.0);
        if queue.ready.is_empty() {
            queue.waiting_since = Instant::now();
        }
        queue.ready.extend(jobs);
        queue.needs_worker()
    }

    /// A worker's next job, and whether it is to start another worker. With `None` it must end.
    pub(super) fn pop(&self) -> Option<(T, bool)> {
        let mut queue = lock(&self.0);
        let Some(job) = queue.ready.pop_front() else {
            queue.running -= 1;
            return None;
        };
        let needs_help = queue.needs_worker();
        queue.waiting_since = Instant::now();
        Some((job, needs_help))
    }

    pub(super) fn clear(&self) {
        lock(&self.0).ready.clear();
    }
}

impl<T> Queue<T> {
    fn needs_worker(&mut self) -> bool {
        let is_needed = !self.ready.is_empty()
            && self.running < MOST_WORKERS
            && (self.running == 0 || self.waiting_since.elapsed() >= PATIENCE);
        if is_needed {
            (self.running, self.waiting_since) = (self.running + 1, Instant::now());
        }
        is_needed
    }
}
