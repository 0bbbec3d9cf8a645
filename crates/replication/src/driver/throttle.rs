//! Limits the rate at which replicas that a move is adding are copied.

use std::sync::Mutex;
use std::time::Duration;

use cluster::{BrokerId, Metadata, ReplicaId};
use tokio::time::Instant;

use crate::lock;

/// A rate may be raised at any time, so no wait is longer.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// How many bytes have been copied beyond what the rate allows, and when that was worked out. It may
/// be below zero by a second's worth.
#[derive(Debug, Default)]
pub(super) struct Throttle(Mutex<(f64, Option<Instant>)>);

#[expect(clippy::cast_precision_loss, reason = "rates are approximate")]
impl Throttle {
    /// Counts `bytes` as copied, in place of those that were `expected` and counted earlier.
    pub(super) fn spend(&self, bytes: usize, expected: usize) {
        lock(&self.0).0 += bytes as f64 - expected as f64;
    }

    /// How long to wait before asking again, unless more may be copied now at `rate` bytes a second.
    pub(super) fn wait(&self, rate: u64) -> Option<Duration> {
        let ((debt, as_of), rate, now) = (&mut *lock(&self.0), rate.max(1) as f64, Instant::now());
        let elapsed = now - as_of.replace(now).unwrap_or(now);
        *debt = (*debt - elapsed.as_secs_f64() * rate).max(-rate);
        let seconds = (*debt / rate).min(LONGEST_WAIT.as_secs_f64());
        (seconds > 0.0).then(|| Duration::from_secs_f64(seconds).max(Duration::from_millis(1)))
    }
}

/// Whether a move is adding `follower` to the partition, and it is not in sync yet.
pub(super) fn is_throttled(metadata: &Metadata, replica: &ReplicaId, follower: BrokerId) -> bool {
    let info = metadata.partition(&replica.partition);
    info.is_some_and(|it| it.assignment.adding().contains(&follower) && !it.isr.contains(&follower))
}

/// Whether the node has yet to hear that `follower` is a replica. A role may come before the metadata
/// that says whether its move is throttled.
pub(super) fn is_undecided(metadata: &Metadata, replica: &ReplicaId, follower: BrokerId) -> bool {
    let info = metadata.partition(&replica.partition);
    info.is_some_and(|it| it.topic_id == replica.topic_id && !it.assignment.contains(follower))
}

/// The most to copy at a time, so that a low rate is kept to from second to second.
pub(super) fn portion(rate: u64) -> usize {
    usize::try_from(rate / 4).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn copying_keeps_to_the_rate_and_idle_time_earns_a_second_at_most() {
        let (throttle, began) = (Throttle::default(), Instant::now());
        throttle.wait(1000);
        tokio::time::sleep(Duration::from_secs(100)).await;
        for _ in 0..41 {
            while let Some(wait) = throttle.wait(1000) {
                tokio::time::sleep(wait).await;
            }
            throttle.spend(250, 0);
        }
        assert_eq!(began.elapsed().as_secs(), 109);
    }
}
