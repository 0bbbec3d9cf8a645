//! Every partition's state, in one letter each.

use cluster::health::Conditions;
use cluster::inspect::{Health, Suspect};
use cluster::{BrokerId, Metadata, PartitionIndex, PartitionInfo, TopicName};
use serde::Serialize;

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
    /// Unless the metadata `is_vouched_for`, no partition's state or leader is known.
    pub(super) fn of(metadata: &'a Metadata, is_vouched_for: bool, suspects: &[Suspect]) -> Self {
        let has_leaders = metadata.partitions().nth(MOST_WITH_LEADERS).is_none();
        let known = |info| is_vouched_for.then(|| metadata.conditions(info, suspects));
        let leader =
            |info: &'a PartitionInfo| known(info).filter(|it| !it.offline).and(info.leader);
        let runs = metadata.topics.values().flat_map(|topic| topic.partitions.chunk_by(is_next));
        let runs = runs.map(|run| Run {
            topic: &run[0].partition.topic,
            first: run[0].partition.partition,
            states: run.iter().map(|info| known(info).map_or('?', |it| letter(info, it))).collect(),
            leaders: has_leaders.then(|| run.iter().map(leader).collect()),
        });
        Self { runs: runs.collect() }
    }
}

fn is_next(one: &PartitionInfo, other: &PartitionInfo) -> bool {
    one.partition.partition.0.checked_add(1) == Some(other.partition.partition.0)
}

/// The worst that is true of it.
fn letter(info: &PartitionInfo, conditions: Conditions) -> char {
    match Health::from(conditions) {
        Health::Offline | Health::Deleting => 'x',
        Health::UnderMinIsr => 'i',
        Health::Stalled => 's',
        Health::Unknown => '?',
        Health::UnderReplicated => 'u',
        Health::Healthy if conditions.moving => 'm',
        Health::Healthy if info.leader != Some(info.assignment.preferred()) => 'p',
        Health::Healthy => '.',
    }
}
