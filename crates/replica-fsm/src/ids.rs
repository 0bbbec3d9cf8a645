use derive_more::{Display, From};
use serde::{Deserialize, Serialize};

macro_rules! numbers {
    ($($(#[$doc:meta])+ $name:ident($inner:ty);)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Display, From, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);
    )+};
}

numbers! {
    /// Names a node, and stays the same when it restarts. Never negative.
    BrokerId(i32);
    /// Tells one registration of a broker from the next: the store revision that created it.
    BrokerEpoch(i64);
    /// Rises with each controller election. Brokers refuse requests that carry an older one.
    ControllerEpoch(i32);
    /// Orders the leaderships of one partition. It says nothing about any other partition.
    LeaderEpoch(i32);
    /// Rises with every write of a partition's state, also within one leader epoch.
    PartitionEpoch(i32);
    /// A partition's number within its topic, from 0.
    PartitionIndex(i32);
    /// A position in a partition's log. As an end, it is one past the last record.
    Offset(i64);
    /// Tells one plan of moves from another. Whoever asks for the plan draws it at random.
    PlanId(i64);
}

impl BrokerId {
    /// Reads Kafka's spelling of an optional broker, in which a negative number means none.
    pub fn from_kafka(id: i32) -> Option<Self> {
        (id >= 0).then_some(Self(id))
    }

    /// Kafka's spelling of an optional broker.
    pub fn to_kafka(id: Option<Self>) -> i32 {
        id.map_or(-1, |id| id.0)
    }
}

impl ControllerEpoch {
    /// `None` on overflow: after a wrap, every deposed controller would outrank the new one.
    pub fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }

    /// An epoch past those that may have been used without the store's knowledge.
    #[must_use]
    pub fn leap(self, by: u32) -> Self {
        Self(leap(self.0, by))
    }
}

impl LeaderEpoch {
    /// How far an epoch [leaps](Self::leap) at least when the store has gone back in time. That passes
    /// ten of the leaps that elections make.
    pub const LEAP: u32 = 1_000_000;

    /// `None` on overflow: after a wrap, every deposed leader would outrank the new one.
    pub fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }

    /// An epoch past those that may have been used without the store's knowledge.
    #[must_use]
    pub fn leap(self, by: u32) -> Self {
        Self(leap(self.0, by))
    }
}

/// It never takes more than half of the room that is left.
fn leap(epoch: i32, by: u32) -> i32 {
    epoch.saturating_add_unsigned(by.min(i32::MAX.abs_diff(epoch) / 2))
}

/// How far a replica's log reaches. The greater of two is the better one to elect.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct LogEnd {
    /// The leader epoch of its last record; `None` for an empty log.
    pub last_epoch: Option<LeaderEpoch>,
    /// One past its last record.
    pub offset: Offset,
}

/// What a replica says of its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LogReport {
    /// How far it reaches.
    pub end: LogEnd,
    /// It knows every record before this offset to be committed. More may be.
    pub committed: Offset,
}

impl From<LogEnd> for LogReport {
    fn from(end: LogEnd) -> Self {
        Self { end, committed: Offset(0) }
    }
}
