use std::fmt;

use serde::{Deserialize, Serialize};

/// Why the store has no room for some bulk work. It prints as the cause, without the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortage {
    /// The bytes that are in use or set aside for work under way, or else the size of the file.
    pub used: u64,
    /// What `used` may come to through such work.
    pub limit: u64,
    /// The store's quota.
    pub quota: u64,
    /// Whether the quota is `store.quota.bytes`, as the store does not tell its own.
    pub is_quota_assumed: bool,
    /// Whether it is the store's file that is too large. Compaction does not shrink that.
    pub needs_defrag: bool,
}

impl Shortage {
    /// What is held back, why, and what to do.
    pub fn warning(&self) -> String {
        format!("moves and new partitions are held back, as {self}; {}", self.remedy())
    }

    /// What makes room, to follow a semicolon.
    pub fn remedy(&self) -> String {
        let defrag = if self.needs_defrag { ", then run `etcdctl defrag --cluster`" } else { "" };
        let setting =
            if self.is_quota_assumed { " and set store.quota.bytes to match" } else { "" };
        format!(
            "compact etcd with `etcdctl compact REVISION` or --auto-compaction-retention{defrag}, \
             or raise its --quota-backend-bytes{setting}"
        )
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [used, limit, quota] = [self.used, self.limit, self.quota].map(Size);
        let taken = if self.needs_defrag { "are in its file" } else { "are taken" };
        let assumed = if self.is_quota_assumed { "assumed " } else { "" };
        write!(
            f,
            "the store is too near its {assumed}quota of {quota} ({used} {taken}, and what is over \
             {limit} is kept for elections)"
        )
    }
}

struct Size(u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 >> 20 {
            ..16 => write!(f, "{} KiB", self.0 >> 10),
            mebibytes => write!(f, "{mebibytes} MiB"),
        }
    }
}
