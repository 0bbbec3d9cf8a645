//! One replica's records, each stamped with the epoch of the leader that took it.

use cluster::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) epoch: LeaderEpoch,
    pub(super) key: String,
    pub(super) value: String,
}

/// Where a log ends. Two logs that share a tip are equal up to it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tip {
    pub(super) epoch: Option<LeaderEpoch>,
    len: usize,
}

impl Tip {
    pub(super) fn offset(self) -> i64 {
        i64::try_from(self.len).unwrap_or(i64::MAX)
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Log(Vec<Record>);

impl Log {
    pub(super) fn tip(&self) -> Tip {
        self.tip_at(self.0.len())
    }

    pub(super) fn append(&mut self, records: impl IntoIterator<Item = Record>) {
        self.0.extend(records);
    }

    /// The key's value, by the records before `end`.
    pub(super) fn value(&self, key: &str, end: Offset) -> Option<String> {
        let visible = self.0.iter().take(usize::try_from(end.0).unwrap_or(0));
        visible.rev().find(|record| record.key == key).map(|record| record.value.clone())
    }

    /// What follows another log's `tip`; or, if that log has diverged, the most that it may keep.
    pub(super) fn after(&self, tip: Tip) -> Result<&[Record], Tip> {
        let shared = self.at_most(tip);
        if shared == tip { Ok(&self.0[tip.len..]) } else { Err(shared) }
    }

    /// Gives back what it cuts.
    pub(super) fn truncate(&mut self, keep: Tip) -> Vec<Record> {
        self.0.split_off(self.at_most(keep).len)
    }

    /// The longest prefix that goes beyond `limit` in neither epoch nor length.
    pub(super) fn at_most(&self, limit: Tip) -> Tip {
        let epoch_end = self.0.partition_point(|record| Some(record.epoch) <= limit.epoch);
        self.tip_at(epoch_end.min(limit.len))
    }

    fn tip_at(&self, len: usize) -> Tip {
        Tip { epoch: self.0[..len].last().map(|record| record.epoch), len }
    }
}
