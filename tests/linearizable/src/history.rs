//! What clients record about their calls, one line of JSON for each.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// How stale a read from a follower is allowed to be. Every fault lasts longer.
pub(crate) const MAX_STALENESS: Duration = Duration::from_millis(200);

/// No two appends have the same.
pub(crate) type Item = u64;

/// Nanoseconds on the monotonic clock, which all processes of a machine share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time(pub(crate) i64);

impl Time {
    pub(crate) fn now() -> Self {
        let now = clock_gettime(ClockId::Monotonic);
        Self(now.tv_sec * 1_000_000_000 + now.tv_nsec)
    }

    /// Zero if `earlier` is not.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos((self.0 - earlier.0).try_into().unwrap_or(0))
    }
}

/// What a call sees of a list. An item that is lost, repeated or out of order changes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct View {
    pub(crate) length: usize,
    digest: u64,
}

impl View {
    /// The checker's model does the same sum.
    pub(crate) fn with(self, item: Item) -> Self {
        let digest = self.digest.wrapping_mul(1_000_003).wrapping_add(item);
        Self { length: self.length + 1, digest }
    }

    pub(crate) fn of(items: &[Item]) -> Self {
        items.iter().copied().fold(Self::default(), Self::with)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Operation {
    pub(crate) client: usize,
    pub(crate) shard: usize,
    pub(crate) key: String,
    pub(crate) call: Call,
    pub(crate) began: Time,
    pub(crate) ended: Time,
    pub(crate) outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Call {
    Append(Item),
    Read,
    /// Within [`MAX_STALENESS`].
    FollowerRead,
    /// A read of the whole list, after all other calls have ended.
    Audit,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    /// An append sees the list as it was before.
    Saw(View),
    Listed(Vec<Item>),
    /// It is said to have had no effect.
    Failed(String),
    /// It may have had its effect, or may yet.
    Unknown(String),
}

impl Operation {
    pub(crate) fn saw(&self) -> Option<View> {
        match &self.outcome {
            Outcome::Saw(view) => Some(*view),
            Outcome::Listed(items) => Some(View::of(items)),
            Outcome::Failed(_) | Outcome::Unknown(_) => None,
        }
    }

    pub(crate) fn is_append(&self) -> bool {
        matches!(self.call, Call::Append(_))
    }

    pub(crate) fn is_acknowledged_append(&self) -> bool {
        self.is_append() && self.saw().is_some()
    }
}
