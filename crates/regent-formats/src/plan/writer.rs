//! Writing a plan.

use std::fmt::{self, Display};

use cluster::{Assignment, BrokerId, TopicPartition};
use serde::Serialize;

use super::VERSION;

/// Moves, written as a plan file of one line.
#[derive(Debug, Serialize)]
pub struct PlanJson {
    version: u8,
    partitions: Vec<Entry>,
}

#[derive(Debug, Serialize)]
struct Entry {
    #[serde(flatten)]
    partition: TopicPartition,
    replicas: Vec<BrokerId>,
}

impl<'a> FromIterator<(&'a TopicPartition, Assignment)> for PlanJson {
    fn from_iter<I: IntoIterator<Item = (&'a TopicPartition, Assignment)>>(moves: I) -> Self {
        let entries = moves.into_iter().map(|(partition, to)| Entry {
            partition: partition.clone(),
            replicas: to.replicas().to_vec(),
        });
        Self { version: VERSION, partitions: entries.collect() }
    }
}

impl Display for PlanJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
