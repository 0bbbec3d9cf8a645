//! `retention.ms` and `retention.bytes`. Each replica deletes its own oldest segments, as in Kafka.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use cluster::{LogSettings, Offset, ReplicaId};
use replication::log::{Replica, Replicas, SegmentInfo, timestamp_now};
use tokio::time;
use tracing::{debug, info, warn};

const CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, Default, PartialEq, Eq)]
struct Plan {
    rolls: bool,
    deletes_before: Option<Offset>,
}

/// What was last asked of a replica, and whether that failed.
type Enforced = HashMap<ReplicaId, (Replica, bool)>;

pub(crate) async fn enforce(replicas: &Replicas) -> Infallible {
    let mut enforced = Enforced::new();
    loop {
        time::sleep(CHECK_EVERY).await;
        let mut last = std::mem::take(&mut enforced);
        for (id, settings) in with_settings(replicas) {
            let Some(replica) = replicas.get(&id) else { continue };
            let was_failing = last.remove(&id).is_some_and(|(_, has_failed)| has_failed);
            let has_failed = !apply(&id, &replica, settings, was_failing).await;
            enforced.insert(id, (replica, has_failed));
        }
        for (replica, _) in last.values() {
            replica.set_segment_bytes(None);
        }
    }
}

/// The node's replicas of topics that set anything for their logs.
fn with_settings(replicas: &Replicas) -> Vec<(ReplicaId, LogSettings)> {
    let (me, metadata) = (replicas.node().id(), replicas.node().metadata());
    // The settings may have changed while the node was cut off.
    if !metadata.is_complete || metadata.is_store_away {
        return Vec::new();
    }
    let topics = metadata.topics.values().filter(|topic| {
        topic.partitions.first().is_some_and(|it| it.log_settings() != LogSettings::default())
    });
    let own = topics.flat_map(|topic| &topic.partitions).filter(|it| it.assignment.contains(me));
    own.map(|it| {
        (ReplicaId { topic_id: it.topic_id, partition: it.partition.clone() }, it.log_settings())
    })
    .collect()
}

/// Says whether it has succeeded.
async fn apply(
    id: &ReplicaId,
    replica: &Replica,
    settings: LogSettings,
    was_failing: bool,
) -> bool {
    replica.set_segment_bytes(settings.segment_bytes);
    let plan = plan(&replica.segments(), replica.committed(), settings, timestamp_now());
    if plan.rolls {
        replica.roll().await;
    }
    let Some(end) = plan.deletes_before else { return true };
    let (deleted, name) = (replica.delete_before(end).await, &id.partition);
    match &deleted {
        Ok(()) => {
            info!("{name} deletes its records before offset {end}, as its topic's retention asks");
        }
        Err(cause) if was_failing => debug!(replica = %id, %cause, "cannot delete old records"),
        Err(cause) => warn!("{name} cannot delete its old records, and keeps trying: {cause}"),
    }
    deleted.is_ok()
}

fn plan(segments: &[SegmentInfo], committed: Offset, settings: LogSettings, now: i64) -> Plan {
    // A record without a timestamp has no age.
    let is_older = |timestamp: i64, limit: Option<u64>| {
        let age = u64::try_from(now.saturating_sub(timestamp)).ok().filter(|_| timestamp >= 0);
        age.zip(limit).is_some_and(|(age, limit)| age > limit)
    };
    // The active segment is never deleted, so it must end before it alone passes a limit.
    let rolls = segments.last().is_some_and(|last| {
        last.is_active
            && (is_older(last.first_timestamp, settings.segment_ms)
                || is_older(last.first_timestamp, settings.retention_ms)
                || settings.retention_bytes.is_some_and(|limit| last.bytes > limit))
    });
    let mut bytes_after: u64 = segments.iter().map(|segment| segment.bytes).sum();
    let expired = segments.iter().take_while(|segment| {
        bytes_after -= segment.bytes;
        let is_spare = settings.retention_bytes.is_some_and(|limit| bytes_after >= limit);
        !segment.is_active
            && segment.offsets.end <= committed
            && (is_spare || is_older(segment.latest_timestamp, settings.retention_ms))
    });
    Plan { rolls, deletes_before: expired.last().map(|segment| segment.offsets.end) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_committed_segments_past_a_limit_go_and_only_from_the_front() {
        let segment = |(nth, latest_timestamp): (i64, i64)| SegmentInfo {
            offsets: Offset(10 * nth)..Offset(10 * nth + 10),
            bytes: 100,
            first_timestamp: latest_timestamp - 5,
            latest_timestamp,
            is_active: nth == 3,
        };
        let run = |times: [i64; 4], committed, retention_ms, retention_bytes| {
            let mut settings = LogSettings::default();
            (settings.retention_ms, settings.retention_bytes) = (retention_ms, retention_bytes);
            let segments: Vec<_> = (0..).zip(times).map(segment).collect();
            let plan = plan(&segments, Offset(committed), settings, 1000);
            (plan.deletes_before.map(|end| end.0), plan.rolls)
        };
        let times = [100, 200, 900, 950];
        assert_eq!(run(times, 40, None, None), (None, false));
        assert_eq!(run(times, 40, Some(500), None), (Some(20), false));
        assert_eq!(run(times, 15, Some(500), None), (Some(10), false));
        assert_eq!(run(times, 40, Some(10), None), (Some(30), true));
        assert_eq!(run(times, 40, None, Some(200)), (Some(20), false));
        assert_eq!(run(times, 40, None, Some(201)), (Some(10), false));
        assert_eq!(run(times, 40, None, Some(50)), (Some(30), true));
        for first in [-1, 5000] {
            assert_eq!(run([first, 200, 900, 950], 40, Some(500), None), (None, false));
        }
    }
}
