//! Every partition's state, in one letter each.

use cluster::{BrokerId, Metadata, PartitionIndex, PartitionInfo, TopicName};
use serde::Serialize;

use crate::health;

/// With more partitions than this, the page has no room to show their leaders.
const MOST_WITH_LEADERS: usize = 2000;

#[derive(Debug, Serialize)]
pub(super) struct Map<'a> {
    runs: Vec<Run<'a>>,
}

/// Partitions in a row: a whole topic, unless the node is still being told of it.
#[derive(Debug, Serialize)]
struct Run<'a> {
    topic: &'a TopicName,
    first: PartitionIndex,
    states: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    leaders: Option<Vec<Option<BrokerId>>>,
}

impl<'a> Map<'a> {
    pub(super) fn of(metadata: &'a Metadata) -> Self {
        let has_leaders = metadata.partitions().nth(MOST_WITH_LEADERS).is_none();
        let runs = metadata.topics.values().flat_map(|topic| topic.partitions.chunk_by(is_next));
        let runs = runs.map(|run| Run {
            topic: &run[0].partition.topic,
            first: run[0].partition.partition,
            states: run.iter().map(|partition| letter(partition, metadata)).collect(),
            leaders: has_leaders
                .then(|| run.iter().map(|it| health::live_leader(it, metadata)).collect()),
        });
        Self { runs: runs.collect() }
    }
}

fn is_next(one: &PartitionInfo, other: &PartitionInfo) -> bool {
    one.partition.partition.0.checked_add(1) == Some(other.partition.partition.0)
}

/// The worst that is true of it.
fn letter(partition: &PartitionInfo, metadata: &Metadata) -> char {
    match health::live_leader(partition, metadata) {
        None => 'x',
        Some(_) if health::is_under_min_isr(partition, metadata) => 'i',
        Some(_) if health::is_stalled(partition, metadata) => 's',
        Some(_) if health::is_under_replicated(partition) => 'u',
        Some(_) if partition.assignment.is_moving() => 'm',
        Some(leader) if leader != partition.assignment.preferred() => 'p',
        Some(_) => '.',
    }
}
