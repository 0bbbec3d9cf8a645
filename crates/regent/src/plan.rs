//! Kafka's plan files, for `reassign` and `elect`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use cluster::{Assignment, TopicPartition};
use znodes::{ListEntry, PartitionList, Unreadable};

use crate::exit::wrong_usage;
use crate::input;

/// Where each partition is to go.
pub(crate) type Moves = BTreeMap<TopicPartition, Assignment>;

pub(crate) fn read_moves(path: &Path) -> Result<Moves> {
    read(path, r#"{"topic":"T","partition":0,"replicas":[1,2]}"#, ListEntry::replicas)
}

pub(crate) fn read_partitions(path: &Path) -> Result<Vec<TopicPartition>> {
    Ok(read(path, r#"{"topic":"T","partition":0}"#, |_| Ok(()))?.into_keys().collect())
}

/// Takes all of a file or none of it, since half a plan is rarely what its author wants.
fn read<T>(
    path: &Path,
    example: &str,
    detail: impl Fn(&ListEntry) -> Result<T, Unreadable>,
) -> Result<BTreeMap<TopicPartition, T>> {
    let flawed = |flaw: String| wrong_usage(format_args!("{}: {flaw}", path.display()));
    let list = PartitionList::parse(input::read_text(path)?.as_bytes())
        .map_err(|cause| flawed(format!(r#"{cause}; write {{"partitions":[{example}]}}"#)))?;
    let mut plan = BTreeMap::new();
    for (number, entry) in (1_u32..).zip(&list.entries) {
        let bad_entry = |cause| flawed(format!("entry {number}: {cause}; write {example}"));
        let partition = entry.partition().map_err(bad_entry)?;
        if plan.insert(partition.clone(), detail(entry).map_err(bad_entry)?).is_some() {
            return Err(flawed(format!("entry {number} repeats {partition}; keep one of the two")));
        }
    }
    if plan.is_empty() {
        return Err(flawed(format!("it lists no partition; add an entry such as {example}")));
    }
    Ok(plan)
}
