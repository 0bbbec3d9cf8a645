//! The metadata of topics that one broker has yet to be sent, in bounded memory.

use std::collections::VecDeque;

use controller_proto::MetadataChange;

use super::orders::{self, PARTITIONS_PER_ORDER};
use crate::catalog::Catalog;
use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::topics::TopicManager;

#[derive(Clone, Debug, Default)]
pub(super) struct MetadataQueue {
    /// In the order in which they were made, so that nothing older follows anything newer.
    queue: VecDeque<MetadataChange>,
    /// How many partitions and topics the queue names.
    weight: usize,
    /// Topics to send in full, each from this partition on. Their slices are made one at a time, as
    /// the broker takes them.
    backlog: VecDeque<PartitionKey>,
    /// Whether the list of all topics is to follow the backlog.
    lists_all: bool,
}

impl MetadataQueue {
    pub(super) fn add(&mut self, changes: &[MetadataChange], catalog: &Catalog) {
        for change in changes {
            self.push(change.clone());
        }
        // Past this, sending everything afresh is cheaper.
        if self.weight > 2 * (catalog.partition_count() + PARTITIONS_PER_ORDER) {
            self.resend_all(catalog);
        }
    }

    /// The latest deletions stay, as they alone stop the replicas that this term has started.
    pub(super) fn resend_all(&mut self, catalog: &Catalog) {
        self.queue.retain(|change| matches!(change, MetadataChange::Deleted(_)));
        self.weight = self.queue.iter().map(weight).sum();
        while let Some(oldest) = self.queue.pop_front_if(|_| self.weight > PARTITIONS_PER_ORDER) {
            self.weight -= weight(&oldest);
        }
        self.backlog.clear();
        self.resend(catalog.staying().map(|(key, _)| key), true);
    }

    pub(super) fn resend(&mut self, topics: impl Iterator<Item = TopicKey>, then_list_all: bool) {
        self.backlog.extend(topics.map(|topic| topic.partition(0)));
        self.lists_all |= then_list_all;
    }

    /// The next change, about `most` partitions at most. What the broker knows of a topic that is
    /// set aside may stay.
    pub(super) fn next(&mut self, most: usize, topics: &TopicManager) -> Option<MetadataChange> {
        let catalog = topics.catalog();
        if self.weight < most {
            let keys = std::iter::from_fn(|| next_key(&mut self.backlog, catalog)).take(most);
            for slice in orders::metadata(catalog, keys) {
                self.push(slice);
            }
            if self.backlog.is_empty() && std::mem::take(&mut self.lists_all) {
                let known = catalog.staying().map(|(_, it)| (&it.name, Some(it.partitions.len())));
                let all = known.chain(topics.set_aside().map(|name| (name, None)));
                self.push(MetadataChange::Complete(
                    all.map(|(name, it)| (name.clone(), it)).collect(),
                ));
            }
        }
        let mut change = self.queue.pop_front()?;
        let mut total = weight(&change);
        while let MetadataChange::Partitions(slices) = &mut change
            && let Some(next @ MetadataChange::Partitions(more)) = self.queue.front()
            && total + weight(next) <= most
        {
            total += weight(next);
            slices.extend(more.iter().cloned());
            self.queue.pop_front();
        }
        self.weight -= total;
        Some(change)
    }

    fn push(&mut self, change: MetadataChange) {
        self.weight += weight(&change);
        self.queue.push_back(change);
    }
}

fn next_key(backlog: &mut VecDeque<PartitionKey>, catalog: &Catalog) -> Option<PartitionKey> {
    loop {
        let key = backlog.pop_front()?;
        if catalog.get(key).is_some_and(|(topic, _)| !topic.deleting) {
            backlog.push_front(key.topic.partition(key.index.0 + 1));
            return Some(key);
        }
    }
}

fn weight(change: &MetadataChange) -> usize {
    match change {
        MetadataChange::Partitions(slices) => slices.iter().map(|slice| slice.len()).sum(),
        MetadataChange::Deleted(topics) => topics.len(),
        MetadataChange::Complete(topics) => topics.len(),
        MetadataChange::Compare(_)
        | MetadataChange::CompareAll { .. }
        | MetadataChange::NodesGone(_) => 0,
    }
}
