//! One deadline for each of many keys.

use std::collections::{BTreeMap, BTreeSet};

use replica_fsm::Moment;

#[derive(Clone, Debug, Default)]
pub(crate) struct Timers<K> {
    by_key: BTreeMap<K, Moment>,
    by_time: BTreeSet<(Moment, K)>,
}

impl<K: Copy + Ord> Timers<K> {
    /// Replaces the key's deadline, if it has one.
    pub(crate) fn set(&mut self, key: K, at: Moment) {
        self.cancel(key);
        self.by_key.insert(key, at);
        self.by_time.insert((at, key));
    }

    pub(crate) fn cancel(&mut self, key: K) {
        if let Some(at) = self.by_key.remove(&key) {
            self.by_time.remove(&(at, key));
        }
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        self.by_time.first().map(|&(at, _)| at)
    }

    /// The earliest first.
    pub(crate) fn pop_due(&mut self, now: Moment) -> Option<K> {
        let &(_, key) = self.by_time.first().filter(|(at, _)| *at <= now)?;
        self.cancel(key);
        Some(key)
    }
}
