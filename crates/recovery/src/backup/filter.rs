//! Which znodes belong in a backup.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use coord_api::{ZPath, Znode};
use znodes::{Folder, Key};

use crate::topics::{Topic, TopicFault, Topics, parse_state};

/// The znodes to keep, and how many topics and states were discarded.
pub(super) fn select_znodes(tree: &[Znode]) -> (BTreeMap<ZPath, Bytes>, u64) {
    let (topics, all_topics) = (Topics::of(tree), Folder::Topics.path());
    let parents: BTreeSet<_> = tree.iter().filter_map(|znode| znode.path.parent()).collect();
    let (mut kept, mut discarded) = (BTreeMap::new(), 0);
    for znode in tree.iter().filter(|it| it.stat.owner.is_none() && !is_transient(&it.path)) {
        let key = Key::parse(&znode.path);
        let is_kept = match &key {
            Some(Key::Topic(name)) => topics.0.get(name).is_some_and(is_worth_keeping),
            Some(Key::TopicConfig(name)) => topics.0.get(name).is_none_or(is_worth_keeping),
            // On ZooKeeper an orphan's implied parent would be a topic with no data.
            Some(Key::State(partition)) => parse_state(&znode.data).is_ok_and(|state| {
                topics.owner(partition, znode, Some(&state)).is_some_and(is_worth_keeping)
            }),
            // The readable deltas have been merged, so the first format will do.
            Some(Key::Delta(..) | Key::Format) => false,
            Some(_) => true,
            None if znode.path.below(&all_topics).is_some() => false,
            None => !(znode.data.is_empty() && parents.contains(&znode.path)),
        };
        if is_kept {
            kept.insert(znode.path.clone(), znode.data.clone());
        } else if matches!(key, Some(Key::Topic(_) | Key::State(_) | Key::Delta(..))) {
            discarded += 1;
        }
    }
    (kept, discarded)
}

/// Whether it is a request, a notice, or about a session or this very store. A hand edit may have
/// made such a znode persistent.
pub(super) fn is_transient(path: &ZPath) -> bool {
    let is_transient_key = |key| {
        matches!(
            key,
            Key::Controller
                | Key::Restoring
                | Key::Restored
                | Key::Broker(_)
                | Key::Session(..)
                | Key::Suspicion(..)
                | Key::Standby(_)
                | Key::Barrier(..)
                | Key::Term(..)
                | Key::Leaving(_)
                | Key::Strays(_)
                | Key::Plan
                | Key::PlanPart(_)
                | Key::IsrChange(_)
                | Key::DiskFailure(_)
                | Key::ConfigChange(_)
        )
    };
    matches!(path.as_str().split('/').nth(1), Some("" | "admin"))
        || Key::parse(path).is_some_and(is_transient_key)
}

/// A deletion that has begun may since have been given up, so it must neither go on nor be undone.
/// An unreadable topic can still be mended, unless it is a mere parent.
fn is_worth_keeping(topic: &Topic<'_>) -> bool {
    match &topic.content {
        Ok(content) => !content.deleting,
        Err(TopicFault::Unreadable(_)) => !topic.znode.data.is_empty(),
        Err(TopicFault::SharesId(_)) => false,
    }
}
