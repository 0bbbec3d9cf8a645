//! The text of a plan.

use std::collections::BTreeMap;

use cluster::{Assignment, TopicPartition};
use znodes::{ListEntry, PartitionList, Unreadable};

/// Where each partition is to go.
pub(crate) type Moves = BTreeMap<TopicPartition, Assignment>;

pub(super) fn parse_moves(text: &str) -> Result<Moves, String> {
    parse(text, r#"{"topic":"T","partition":0,"replicas":[1,2]}"#, ListEntry::replicas)
}

pub(super) fn parse_partitions(text: &str) -> Result<Vec<TopicPartition>, String> {
    Ok(parse(text, r#"{"topic":"T","partition":0}"#, |_| Ok(()))?.into_keys().collect())
}

/// Takes all of a plan or none of it, since half a plan is rarely what its author wants.
fn parse<T>(
    text: &str,
    example: &str,
    detail: impl Fn(&ListEntry) -> Result<T, Unreadable>,
) -> Result<BTreeMap<TopicPartition, T>, String> {
    let list = PartitionList::parse(text.as_bytes())
        .map_err(|cause| format!(r#"{cause}; write {{"partitions":[{example}]}}"#))?;
    let mut plan = BTreeMap::new();
    for (number, entry) in (1_u32..).zip(&list.entries) {
        let bad_entry = |cause| format!("entry {number}: {cause}; write {example}");
        let partition = entry.partition().map_err(bad_entry)?;
        if plan.insert(partition.clone(), detail(entry).map_err(bad_entry)?).is_some() {
            return Err(format!("entry {number} repeats {partition}; keep one of the two"));
        }
    }
    if plan.is_empty() {
        return Err(format!("it lists no partition; add an entry such as {example}"));
    }
    Ok(plan)
}
